"""What the model keeps. The symbols are those of docs/adaptive.md."""

import math
from typing import NamedTuple

import numpy as np

from authroute.arrays.bulletin import Outbox, new_outbox
from authroute.arrays.fading_sums import Sums, new_sums, sum_fields
from authroute.arrays.hashing import mix
from authroute.arrays.intrinsics import namer
from authroute.arrays.table import Fields, Table, bare, touch_node
from authroute.payments.fields import MAX_OPTIONS
from authroute.payments.records import PAYMENT
from authroute.strategies.adaptive.terms import MOST_TRAITS, STANDING, WATCHED_ONLY
from authroute.strategies.adaptive.traits import MAX_NAMES
from authroute.strategies.base import OpenTable

_DAY_S = 86_400.0

# An effect has a part that lasts and, in a chain, a part that drifts.
LASTING, DRIFT = range(2)
SPANS = 2
LASTING_S = 90 * _DAY_S
DRIFT_S = 4.5 * _DAY_S
TRAFFIC_S = 3.3 * _DAY_S
FLIGHT_S = 600.0  # a payment whose outcome never comes fades from the count
ALARM_S = 120.0
REPLIES_S = _DAY_S
LESSONS_S = 30 * _DAY_S
SCOUT_MEMORY = 70_000  # outcomes

MAX_FOUND = 14
MAX_TERMS = len(STANDING) + len(WATCHED_ONLY) + MAX_NAMES + MAX_FOUND
BUCKET_BITS = 10

SEVERITIES = (0.75, 0.4, 0.005, 0.002)  # what an incident leaves of the approval rate
MILD, SEVERE, DOWN, REFUSED = range(len(SEVERITIES))
BY_SEVERITY = "f8", (len(SEVERITIES),)
BY_SPAN = "f8", (SPANS,)

# The sums of each acquirer's cell. A node has only the two counts, and in place of a weight, the
# outcomes that were taken back.
_EVIDENCE_LIFETIMES_S = {
    "outcomes": LASTING_S,
    "weight": LASTING_S,  # W
    "total": LASTING_S,  # S
    "traffic": TRAFFIC_S,
    "in_flight": FLIGHT_S,
    "drift_fill": DRIFT_S / 2,  # W * (v + c), which damps it and the next two
    "drift_weight": DRIFT_S / 2,
    "drift_total": DRIFT_S,
}
EVIDENCE = np.dtype([(name, "f8") for name in _EVIDENCE_LIFETIMES_S])
TAKEN_BACK = list(_EVIDENCE_LIFETIMES_S).index("weight")
# What each pod keeps beside them for itself. A node's filter is for trouble at every acquirer.
_WATCH: Fields = [
    ("watched", "f8"),  # when the latest payment that it has heard of was made
    ("odds", "f4", (len(SEVERITIES),)),  # against healthy
    ("support", "f4"),  # where it explains an incident best: the other scopes' belief in it
    ("hope", "f4"),  # the log-odds, above the usual, that the acquirer has become the best
    ("surprise", "f4"),  # the sum of recent residuals
    ("heft", "f4"),  # and of their weights
]
# What a term's outcomes have said of it.
LESSON = np.dtype(
    [
        ("outcomes", "f8"),
        ("nominations", "f8"),  # by a scout
        ("variety", "f8"),  # the sum of the shares of traffic that lay outside their nodes
        ("gaps", "f8"),  # the sum of the squared gaps that it makes between acquirers' rates
        ("v_information", *BY_SPAN),  # I
        ("v_evidence", *BY_SPAN),  # G
        ("c_information", *BY_SPAN),
        ("c_evidence", *BY_SPAN),
    ]
)
# Of one acquirer. The last two count each outcome by the trust that it had.
REPLIES = np.dtype([(name, "f8") for name in ("answered", "sent", "unreached", "trusted")])
# What a pod tells its fleet of a filter. The first two never fade, so that differences are exact.
ALARM = np.dtype(
    [
        ("outcomes", "f8"),
        ("log_ratios", *BY_SEVERITY),
        ("seconds", "f8"),  # watched
        ("beliefs", *BY_SEVERITY),  # times those seconds
    ]
)
_ALARM_LIFETIMES_S = [math.inf] * (1 + len(SEVERITIES)) + [ALARM_S] * (1 + len(SEVERITIES))
as_evidence, as_lesson, as_replies, as_alarm = map(namer, (EVIDENCE, LESSON, REPLIES, ALARM))


def count_in(sums: np.dtype) -> int:
    return sums.itemsize // 8


_STATUS: Fields = [
    ("now", "f8"),  # see clock.py
    ("strays", "i8"),
    ("outcomes", "i8"),  # that this pod has taken in, or been shown
    ("study_debt", "f8"),  # outcomes that were studied beyond the allowance
    ("studied", "f8"),  # when the latest of their payments was made
    ("swings", "f8", (MAX_OPTIONS,)),  # what the latest residuals share, by acquirer's digest
    ("crowding", "f8"),  # the mean of 1 / say over the outcomes that were studied
    ("review_at", "i8"),  # a count of them
    ("terms", "i8"),  # in the plan
    ("tags", "i8", (MAX_NAMES,)),  # of the attributes, by slot
]
# A term that is in use.
_PLANNED: Fields = [
    ("id", "u8"),
    ("seed", "u8"),
    ("slots", "u4", (MOST_TRAITS,)),
    ("level", "i8"),
    ("chain", "i8"),
    ("spans", "i8"),
    ("is_retry", "?"),
    ("is_found", "?"),
    ("has_merchant", "?"),
    ("may_be_private", "?"),
    ("first_v", "f8"),
    ("v", *BY_SPAN),
    ("c", *BY_SPAN),
    ("lesson", "f8", (count_in(LESSON),)),  # since the last review
]
# The sums of residuals and of their weights, for one acquirer at one set of values.
_BUCKET = np.dtype([("owner", "u4"), ("total", "f4"), ("weight", "f4")])
# A combination that the scout is trying out.
_CANDIDATE: Fields = [
    ("id", "u8"),
    ("slots", "u4", (MOST_TRAITS,)),
    ("is_tried", "?"),
    ("is_retry", "?"),
    ("evidence", "f8"),
    ("information", "f8"),
    ("buckets", _BUCKET, (2**BUCKET_BITS,)),
]
_SUSPECT: Fields = [
    ("term", "u8"),
    ("values", "u8", (MOST_TRAITS,)),
    ("owner", "u8"),  # the merchant, if the node is private
]


# An outcome as the scout saw it, for the other pods' scouts.
STUDY = np.dtype(
    [("payment", PAYMENT), ("acquirer", "u8"), ("weight", "f4"), ("residual", "f4"), ("say", "f4")],
    align=True,
)


class Model(NamedTuple):
    """All that a route reads."""

    evidence: Sums
    replies: Sums
    status: Table  # its one record is row 1
    plan: Table  # its terms are the rows from 1, in order


class Learner(NamedTuple):
    """What only an outcome needs besides."""

    lessons: Sums
    alarms: Sums  # kept only in a fleet
    studies: Outbox  # likewise
    suspects: Table  # nodes that have looked troubled, so that listing incidents needs no scan
    sightings: Table  # of attributes' values that have no node
    candidates: Table


def open_model(open_table: OpenTable) -> Model:
    keys = open_table("keys", [*sum_fields(count_in(EVIDENCE)), *_WATCH])
    replies = open_table("replies", sum_fields(count_in(REPLIES)), 100)
    return Model(
        new_sums(keys, list(_EVIDENCE_LIFETIMES_S.values()), damped=3),
        new_sums(replies, [REPLIES_S] * count_in(REPLIES)),
        _numbered(open_table("status", _STATUS, 100), 1),
        _numbered(open_table("plan", _PLANNED, 2 * MAX_TERMS), MAX_TERMS),
    )


def open_learner(open_table: OpenTable) -> Learner:
    lessons = open_table("lessons", sum_fields(count_in(LESSON)), 2000)
    alarms = open_table("alarms", sum_fields(count_in(ALARM)), 50_000)
    return Learner(
        new_sums(lessons, [LESSONS_S] * count_in(LESSON)),
        new_sums(alarms, _ALARM_LIFETIMES_S),
        new_outbox(2048, STUDY),
        open_table("suspects", _SUSPECT, 2000),
        open_table("sightings", [("count", "i8")], 16_384),
        open_table("candidates", _CANDIDATE, 1000),
    )


def _numbered(table: Table, count: int) -> Table:
    """A table that serves as a plain array. A new table fills its rows in order."""
    for number in range(table.header["keys"][0], count):
        touch_node(bare(table), np.uint64(mix(number, 0)))
    return table
