"""A bad configuration file never stops the sidecar, and never lifts a restriction."""

import signal

import pytest

from authroute_client.v1 import router_pb2 as api
from tests.harness import eventually

BRAZIL = "[[rules]]\nname = 'br'\nmatch.issuer_country = 'BR'\nallow = 'b'\n"


def test_it_goes_on_with_the_last_good_one(new_sidecar):
    sidecar = new_sidecar(config="# first").start()
    good = "salt = 'pepper' # 4111111111111111\nacquirers.b.ramp = {start = 2020-01-01, days = 2}\n"
    sidecar.reconfigure(good + BRAZIL)
    version = sidecar.stats().config_version
    eventually(lambda: version in (sidecar.state / "config.json").read_text())
    for bad, cause in (
        ("mode = 'shadwo'", "line 1: mode"),
        ("", "it is empty"),
        (None, "cannot be read"),
    ):
        sidecar.config.unlink() if bad is None else sidecar.config.write_text(bad)
        stats = sidecar.restart(signal.SIGKILL).stats()
        assert stats.config_version == version and cause in stats.problems["config"]
        decision = sidecar.route(issuer_country="BR")
        assert (decision.acquirers, decision.source) == (["b"], api.SOURCE_LEARNED)
    assert b"4111111111111111" not in sidecar.everything_written()
    sidecar.config.write_text(good + BRAZIL)
    assert eventually(lambda: not sidecar.stats().problems)


@pytest.mark.parametrize(
    ("rest", "allowed"),
    [(BRAZIL, ["b"]), (BRAZIL.replace("match", "mach"), ["a", "b"]), ("[[", ["a", "b"])],
)
def test_with_none_it_gives_the_static_order_and_keeps_what_restrictions_it_can(
    new_sidecar, rest, allowed
):
    sidecar = new_sidecar(config="\nstrategy = 'tompson'\n" + rest).start()
    assert sidecar.stats().problems["config"].startswith("using the static order")
    assert rest != BRAZIL or "line 2: strategy: 'tompson' is not one of" in sidecar.log.read_text()
    sidecar.teach({"a": 0.5, "b": 0.9})
    sidecar.ctl("resume")
    decision = sidecar.route()
    assert (decision.acquirers, decision.source) == (["a", "b"], api.SOURCE_STATIC)
    assert decision.reason.startswith("no-config")
    assert sidecar.route(issuer_country="BR").acquirers == allowed
    sidecar.reconfigure("# mended")
    assert sidecar.share("b") > 0.95 and not sidecar.stats().problems


def test_a_valid_file_that_cannot_be_built_is_a_bad_one(new_sidecar):
    impossible = f"strategy = 'ab-test'\nparameters.size = {10**400}\n"
    sidecar = new_sidecar(config=impossible + BRAZIL).start()
    assert sidecar.stats().problems["config"].startswith("using the static order")
    assert sidecar.route(issuer_country="BR").acquirers == ["b"]
