"""The names under which checkpoints and a fleet keep what was learned.

A table's name ends in a hash of its fields' names and types. If one of these names changes, an
upgraded sidecar starts that table from nothing. To rename a field, use `catalogue.Renamed`.
"""

import pytest

from authroute import strategies
from authroute.arrays.catalogue import Renamed, Tables
from authroute.config.parsing import parse_config
from authroute.routing.state import State

# Every State opens these. Contracts are counted in the tallies.
COMMON = {"tallies#390b5e0f", "guard#390b5e0f", "pending#0cc7d975", "expired-shares#c4e377b2"}
BY_STRATEGY = {
    "adaptive": [
        "keys#d3d1a2cf",
        "replies#82d56954",
        "status#358a1a74",
        "plan#7ed8d54a",
        "lessons#d2fd8258",
        "suspects#35b64ea7",
        "sightings#545c425f",
        "candidates#bde1ccc1",
        "delays#e5bfa37b",
        "held#b26329e5",
        "wheel#ca0c9309",
        "early-failures#a7aa5fee",
    ],
    "play-the-winner": ["keys#eb83edb2"],
    "greedy-pursuit": ["keys#98759ccd"],
    "gradient": ["keys#ddbb1615"],
    "exp31": ["keys#bbd0acba"],
    "thompson": ["keys#3fea9f0e"],
    "weighted-split": ["keys#3fea9f0e"],
    "ucb": ["keys#fe3d0396"],
    "softmax": ["keys#3fea9f0e"],
    "gittins": ["keys#3fea9f0e"],
    "ab-test": ["keys#3306ca5c"],
    "success-rate-window": ["keys#fe3d0396"],
    "multi-fingered": ["keys#3fea9f0e"],
}


def router_with(config):
    return State(parse_config(config.encode()), Tables(100)).router


@pytest.mark.parametrize("strategy", strategies.NAMES)
def test_tables_keep_their_stored_names(strategy):
    own = {f"/{strategy}/{name}" for name in BY_STRATEGY[strategy]}
    assert set(router_with(f"strategy = '{strategy}'").tables.by_name) == COMMON | own


def test_what_an_older_fleet_left_is_looked_for_under_its_names():
    router = router_with("")
    own = {f"/adaptive/{name}" for name in ("effects", "terms", "replies")}
    assert set(router.carried()) == {"tallies", "guard", *own}


def test_a_renamed_field_reads_what_was_saved_under_its_old_name():
    before = Tables(10)
    saved = before.open("counts", [("old", "f8")])
    saved.rows["old"][0] = 7
    after = Tables(10)
    after.dormant = dict.fromkeys(before.by_name, (saved.rows, 1))
    table = after.open("counts", [(Renamed("new", stored_as="old"), "f8")])
    assert table.rows["new"][0] == 7
    assert list(after.by_name) == list(before.by_name)
