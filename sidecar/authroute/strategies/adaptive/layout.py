"""The tables in which the model keeps what it has learned, and the fields of their rows.

The main table has a node row for each level, and under it a cell row for each acquirer. Evidence is
kept as sums that decay with time (arrays/decaying_sums.py). The symbols in the
comments are those of posterior.py and update.py.
"""

from typing import NamedTuple

import numpy as np

from authroute.arrays.catalogue import Renamed
from authroute.arrays.decaying_sums import Sums, new_sums, sum_fields
from authroute.arrays.hashing import mix
from authroute.arrays.intrinsics import namer
from authroute.arrays.table import Fields, Table, bare, touch_node
from authroute.arrays.types import Array
from authroute.payments.fields import MAX_OPTIONS
from authroute.strategies.adaptive.features import MAX_NAMES
from authroute.strategies.adaptive.feedback.delays import DELAYS
from authroute.strategies.adaptive.feedback.early_failures import EARLY, MAX_WATCHED
from authroute.strategies.adaptive.feedback.holding import HELD, MAX_HELD, WHEEL
from authroute.strategies.adaptive.terms import FIXED_TERMS, INCIDENT_TERMS, MOST_FEATURES
from authroute.strategies.base import OpenTable

_DAY_S = 86_400.0

# An effect has a part that lasts and, in some terms, a part that drifts.
LASTING, DRIFT = range(2)
SPANS = 2
LASTING_S = 90 * _DAY_S
DRIFT_S = 4.5 * _DAY_S
SPELL_S = 4 * 3600.0  # in place of DRIFT_S, outside the chains
TRAFFIC_S = 3.3 * _DAY_S
FLIGHT_S = 600.0  # a payment whose outcome never comes fades from the count
REPLIES_S = _DAY_S
TERM_STATS_S = 30 * _DAY_S
SEARCH_MEMORY = 70_000  # outcomes

MAX_FOUND = 14
MAX_TERMS = len(FIXED_TERMS) + len(INCIDENT_TERMS) + MAX_NAMES + MAX_FOUND
BUCKET_BITS = 10

SEVERITIES = (0.75, 0.4, 0.005, 0.002)  # what an incident leaves of the approval rate
MILD, SEVERE, DOWN, REFUSED = range(len(SEVERITIES))
BY_SEVERITY = "f8", (len(SEVERITIES),)
BY_SPAN = "f8", (SPANS,)


def _evidence_lifetimes_s(drift_s: float) -> dict[str, float]:
    """The sums of each acquirer's cell. A level's node row has only `outcomes` and `traffic`."""
    return {
        "outcomes": LASTING_S,
        "weight": LASTING_S,  # W
        "total": LASTING_S,  # S
        "traffic": TRAFFIC_S,
        "in_flight": FLIGHT_S,
        "drift_fill": drift_s / 2,  # W * (v + c), which damps it and the next two
        "drift_weight": drift_s / 2,
        "drift_total": drift_s,
    }


EVIDENCE = np.dtype([(name, "f8") for name in _evidence_lifetimes_s(DRIFT_S)])
# What a row keeps beside them. A node row's filter is for trouble at all acquirers.
_MONITORING: Fields = [
    (Renamed("observed_at", stored_as="watched"), "f8"),  # when its latest payment was made
    ("odds", "f4", (len(SEVERITIES),)),  # against healthy
    ("support", "f4"),  # where it explains an incident best: the other scopes' belief in it
    (Renamed("cusum", stored_as="hope"), "f4"),  # see incidents/cusum.py
    (Renamed("recent_residual", stored_as="surprise"), "f4"),  # see incidents/outliers.py
    (Renamed("recent_weight", stored_as="heft"), "f4"),
]
# The statistics of one term, which decide its variances and whether it stays in use.
TERM_STATS = np.dtype(
    [
        ("outcomes", "f8"),
        ("nominations", "f8"),  # by the interaction search
        ("variety", "f8"),  # the sum of the shares of traffic that lay outside their levels
        ("gaps", "f8"),  # the sum of the squared gaps that it makes between acquirers' rates
        ("v_information", *BY_SPAN),  # I
        ("v_evidence", *BY_SPAN),  # G
        ("c_information", *BY_SPAN),
        ("c_evidence", *BY_SPAN),
    ]
)
# The counts of one acquirer. The last two count each outcome by its incident weight.
REPLIES = np.dtype([(name, "f8") for name in ("answered", "sent", "unreached", "weighted")])
as_evidence, as_term_stats, as_replies = map(namer, (EVIDENCE, TERM_STATS, REPLIES))


def count_in(sums: np.dtype) -> int:
    """Gives the number of sums in a record of this type."""
    return sums.itemsize // 8


def new_buffer() -> Array:
    """Gives room for the sums of any one row, as they are read from it or added to it."""
    return np.zeros(max(map(count_in, (EVIDENCE, TERM_STATS))))


_STATUS: Fields = [
    ("now", "f8"),  # see clock.py
    ("strays", "i8"),
    ("outcomes", "i8"),  # that it has taken in
    (Renamed("subsample_debt", stored_as="study_debt"), "f8"),  # outcomes beyond the allowance
    (Renamed("subsampled_at", stored_as="studied"), "f8"),  # when its latest payment was made
    (Renamed("mean_residuals", stored_as="swings"), "f8", (MAX_OPTIONS,)),  # recent, by acquirer
    ("crowding", "f8"),  # the mean of 1 / volume weight over the subsample
    ("review_at", "i8"),  # the count of outcomes at which the plan is next reviewed
    ("terms", "i8"),  # in the plan
    ("tags", "i8", (MAX_NAMES,)),  # of the attributes, by slot
]
# A term that is in use.
_PLANNED: Fields = [
    ("id", "u8"),
    ("seed", "u8"),
    ("slots", "u4", (MOST_FEATURES,)),
    (Renamed("kind", stored_as="level"), "i8"),
    ("chain", "i8"),
    ("spans", "i8"),
    ("is_retry", "?"),
    ("is_found", "?"),
    ("has_merchant", "?"),
    ("may_be_private", "?"),
    (Renamed("prior_v", stored_as="first_v"), "f8"),
    ("v", *BY_SPAN),
    ("c", *BY_SPAN),
    (Renamed("stats", stored_as="lesson"), "f8", (count_in(TERM_STATS),)),  # since the last review
]
# The sums of residuals and of their weights, for one acquirer at one set of values.
_BUCKET = np.dtype([("owner", "u4"), ("total", "f4"), ("weight", "f4")])
# An interaction that the search is trying out.
_CANDIDATE: Fields = [
    ("id", "u8"),
    ("slots", "u4", (MOST_FEATURES,)),
    ("is_tried", "?"),
    ("is_retry", "?"),
    ("evidence", "f8"),
    ("information", "f8"),
    ("buckets", _BUCKET, (2**BUCKET_BITS,)),
]
_SUSPECT: Fields = [
    ("term", "u8"),
    ("values", "u8", (MOST_FEATURES,)),
    ("owner", "u8"),  # the merchant, if the level is private
]


class Model(NamedTuple):
    """All that a route reads."""

    evidence: Sums
    side_decay: Array  # in place of the evidence's own, for the levels outside the chains
    replies: Sums
    status: Table  # its one record is row 1
    plan: Table  # its terms are the rows from 1, in order


class Learner(NamedTuple):
    """What is needed besides, to learn from what was sent."""

    term_stats: Sums
    suspects: Table  # levels that have looked troubled, so that listing incidents needs no scan
    sightings: Table  # of attributes' values that have no level
    candidates: Table
    delays: Table  # by acquirer
    held: Table
    wheel: Table  # its one record is row 1
    early: Table


def open_model(open_table: OpenTable) -> Model:
    keys = open_table("keys", [*sum_fields(count_in(EVIDENCE)), *_MONITORING])
    replies = open_table("replies", sum_fields(count_in(REPLIES)), 100)
    return Model(
        new_sums(keys, list(_evidence_lifetimes_s(DRIFT_S).values()), damped=3),
        new_sums(keys, list(_evidence_lifetimes_s(SPELL_S).values()), damped=3).decay,
        new_sums(replies, [REPLIES_S] * count_in(REPLIES)),
        _numbered(open_table("status", _STATUS, 100), 1),
        _numbered(open_table("plan", _PLANNED, 2 * MAX_TERMS), MAX_TERMS),
    )


def open_learner(open_table: OpenTable) -> Learner:
    # The names are stored in checkpoints, so they stay as they were first written.
    term_stats = open_table("lessons", sum_fields(count_in(TERM_STATS)), 2000)
    return Learner(
        new_sums(term_stats, [TERM_STATS_S] * count_in(TERM_STATS)),
        open_table("suspects", _SUSPECT, 2000),
        open_table("sightings", [("count", "i8")], 16_384),
        open_table("candidates", _CANDIDATE, 1000),
        open_table("delays", DELAYS, 1000),
        open_table("held", HELD, MAX_HELD),
        _numbered(open_table("wheel", WHEEL, 100), 1),
        open_table("early-failures", EARLY, MAX_WATCHED),
    )


def _numbered(table: Table, count: int) -> Table:
    """A table that serves as a plain array. A new table fills its rows in order."""
    for number in range(table.header["keys"][0], count):
        touch_node(bare(table), np.uint64(mix(number, 0)))
    return table
