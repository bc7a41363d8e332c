"""What the model keeps, and the scratch space in which one payment is worked out."""

import math
from typing import NamedTuple

import numpy as np

from authroute.arrays.fading_sums import Sums, new_sums, sum_fields
from authroute.arrays.table import Table
from authroute.arrays.types import Array
from authroute.payments.fields import MAX_OPTIONS
from authroute.strategies.base import OpenTable

_HOUR_S, _DAY_S = 3600.0, 86_400.0

# Four chains of levels. Within a chain, each level lies inside the one before.
LEVELS = (
    *("all", "issuer_country", "issuer", "bin", "bin8"),
    *("company", "merchant"),
    "variant",
    "interaction",
)
ALL, COUNTRY, ISSUER, BIN, BIN8, COMPANY, MERCHANT, VARIANT, INTERACTION = range(len(LEVELS))

# An acquirer's effect has a part for each span of memory. The two that drift each have a
# counterpart that is common to all acquirers. Each of the five kinds has a variance per level.
LASTING, SLOW, FAST, COMMON_SLOW, COMMON_FAST = range(5)
SPANS, KINDS = 3, 5
_SPANS_S = 75 * _DAY_S, 3.3 * _DAY_S, 5 * _HOUR_S
FAST_S = _SPANS_S[FAST]
FLIGHT_S = 600.0  # a payment whose outcome never comes fades from the count

# A cell's sums: its use, a weight and a weighted total for each span, and payments in flight.
USE, WEIGHT, TOTAL, IN_FLIGHT, SUMS = 0, 1, 2, 7, 8
# A node's sums, in the same places and so with the same memories.
OUTCOMES, APPROVALS, UNREACHED, RECENT = range(4)
_LIFETIMES_S = (_SPANS_S[LASTING], *np.repeat(_SPANS_S, 2), FLIGHT_S)

SEVERITIES = (0.75, 0.4, 0.005)  # what an incident leaves of the approval rate
DOWN = len(SEVERITIES) - 1
_FILTER_FIELDS = [("watched", "f8"), ("odds", "f4", (len(SEVERITIES),)), ("streak", "f4")]
# What a pod tells its fleet of a filter: outcomes and log-likelihood ratios, which never fade so
# that differences are exact; then seconds watched, and belief times seconds.
RATIOS, SECONDS, BELIEFS = 1, 4, 5
_ALARM_LIFETIMES_S = (*[math.inf] * SECONDS, *[120.0] * (1 + len(SEVERITIES)))
_LESSON_LIFETIMES_S = (30 * _DAY_S,) * (1 + 2 * len(LEVELS))

AHEAD = 32  # payments whose rows are fetched together

# One level of one payment.
_STEP = np.dtype(
    [
        ("key", "u8"),
        ("level", "i8"),
        ("node", "i8"),
        ("opens_chain", "i8"),
        ("sums", "f8", (SUMS,)),
        ("variance", "f8", (KINDS,)),
        ("distinct", "f8"),  # 0 for a node that holds all traffic, and so says nothing new
        ("rate_before", "f8"),  # what earlier chains expect
    ]
)
# One acquirer at one level.
_CELL = np.dtype(
    [
        ("row", "i8"),
        ("sums", "f8", (SUMS,)),
        ("effect", "f8", (SPANS,)),  # of its chain, down to this level
        ("opening", "f8", (SPANS,)),  # 1 / (1 + weight * variance): how much is left to learn
        ("pull", "f8", (KINDS,)),  # how its effect would move with a larger variance
        ("use_before", "f8"),
        ("belief", "f8", (len(SEVERITIES),)),
    ]
)
# One acquirer, over all levels.
_ARM = np.dtype(
    [
        ("acquirer", "u8"),
        ("use", "f8"),  # its share of the outcomes behind the usual rate
        ("inherited", "f8"),  # by a retry, from first attempts
        ("effect", "f8", (SPANS,)),
        ("rate", "f8"),  # if healthy
        ("trouble", "f8"),  # the chance of any incident
        ("down", "f8"),
        ("left", "f8"),  # the share of its rate that brownouts are expected to leave
        ("probes", "f8"),  # in flight where the trouble is
        ("healthy_value", "f8"),
        ("value", "f8"),
        ("contrast", "f8"),  # in an outcome: whether it was used, less its usual use
        ("vagueness", "f8"),
    ]
)


class Work(NamedTuple):
    variances: Array  # [level, kind]
    lessons: Array  # evidence on the variances from the batch in hand, a row for each kind
    steps: Array
    cells: Array  # [step, arm]
    arms: Array
    amounts: Array
    coming_keys: Array  # of the next AHEAD payments
    coming_rows: Array


class Memory(NamedTuple):
    evidence: Sums
    lessons: Sums
    alarms: Sums  # kept only in a fleet
    suspects: Table  # nodes that have looked troubled, so that listing incidents needs no scan


def open_memory(open_table: OpenTable) -> Memory:
    return Memory(
        new_sums(open_table("keys", [*sum_fields(SUMS), *_FILTER_FIELDS]), _LIFETIMES_S),
        new_sums(
            open_table("lessons", sum_fields(len(_LESSON_LIFETIMES_S)), 100), _LESSON_LIFETIMES_S
        ),
        new_sums(
            open_table("alarms", sum_fields(len(_ALARM_LIFETIMES_S)), 50_000), _ALARM_LIFETIMES_S
        ),
        open_table("suspects", [("where", "u8")], 1000),
    )


def new_work() -> Work:
    return Work(
        np.zeros((len(LEVELS), KINDS)),
        np.zeros((KINDS, len(_LESSON_LIFETIMES_S))),
        np.zeros(len(LEVELS), _STEP),
        np.zeros((len(LEVELS), MAX_OPTIONS), _CELL),
        np.zeros(MAX_OPTIONS, _ARM),
        np.zeros(SUMS),
        np.zeros(AHEAD * len(LEVELS), np.uint64),
        np.zeros(AHEAD * len(LEVELS), np.int64),
    )
