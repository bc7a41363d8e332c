"""The scratch space in which one payment is worked out. The symbols are docs/adaptive.md's."""

from typing import NamedTuple

import numpy as np

from authroute.arrays.types import Array
from authroute.payments.fields import MAX_OPTIONS
from authroute.strategies.adaptive.layout import (
    ALARM,
    BY_SEVERITY,
    BY_SPAN,
    EVIDENCE,
    LESSON,
    MAX_TERMS,
    count_in,
)
from authroute.strategies.adaptive.traits import SLOTS

AHEAD = 32  # payments whose rows are fetched together

# One term of one payment.
_STEP = np.dtype(
    [
        ("key", "u8"),
        ("term", "u4"),  # its place in the plan
        ("level", "i8"),
        ("spans", "i8"),
        ("node", "u4"),
        ("used", "u4"),  # the row of the cell that an outcome is for
        ("is_nested", "?"),  # in the step before
        ("is_leaf", "?"),  # no step is nested in it
        ("is_shared", "?"),  # with other merchants
        ("is_private", "?"),  # a large merchant's own copy of a shared step
        ("is_taught", "?"),  # a retry teaches only the terms of retries
        ("is_watched", "?"),
        ("is_stirred", "?"),  # its node's own filter is running
        ("say", "f8"),  # of the payment's merchant here
        ("traffic", "f8"),
        ("outside", "f8"),  # the share of traffic that is not in this node
        ("scale", "f8"),  # of its term's variances
        ("v", *BY_SPAN),
        ("common_doubt", *BY_SPAN),  # K
        ("common_pull", *BY_SPAN),  # C / c
        ("reach", *BY_SPAN),  # k
        ("belief", *BY_SEVERITY),  # in trouble at the acquirer used
        ("shared_belief", *BY_SEVERITY),  # and at every acquirer
    ],
    align=True,
)
# One acquirer at one step.
_CELL = np.dtype(
    [
        ("row", "u4"),
        ("outcomes", "f8"),
        ("in_flight", "f8"),
        ("weight", *BY_SPAN),  # W
        ("total", *BY_SPAN),  # S
        ("opening", *BY_SPAN),  # o
        ("pull", *BY_SPAN),  # d
        ("effect", *BY_SPAN),  # theta
        ("doubt", *BY_SPAN),  # V
        ("sensitivity", *BY_SPAN),  # g
    ],
    align=True,
)
# One acquirer, over all steps.
_ARM = np.dtype(
    [
        ("acquirer", "u8"),
        ("log_odds", "f8"),  # eta
        ("doubt", "f8"),  # its variance
        ("trouble", "f8"),  # the chance of an incident of its own
        ("down", "f8"),
        ("left", "f8"),  # the share of its rate that those are expected to leave
        ("worst", "f8"),  # the strongest of those beliefs
        ("probes", "f8"),  # in flight where that is
        ("belief", *BY_SEVERITY),  # of the filter in hand
        ("ratios", *BY_SEVERITY),  # by which that is to be updated
        ("healthy_value", "f8"),
        ("value", "f8"),
        ("answered", "f8"),
        ("sent", "f8"),
        ("unreached", "f8"),
        ("trusted", "f8"),
    ]
)


class Work(NamedTuple):
    values: Array  # of the traits, by slot
    steps: Array
    cells: Array  # [step, arm]
    arms: Array
    sums: Array  # read from one row, or to be added to one
    coming_keys: Array  # of the next AHEAD payments
    coming_rows: Array


def new_work() -> Work:
    return Work(
        np.zeros(SLOTS, np.uint64),
        np.zeros(2 * MAX_TERMS, _STEP),
        np.zeros((2 * MAX_TERMS, MAX_OPTIONS), _CELL),
        np.zeros(MAX_OPTIONS, _ARM),
        np.zeros(max(map(count_in, (EVIDENCE, LESSON, ALARM)))),
        np.zeros(AHEAD * 4, np.uint64),
        np.zeros(AHEAD * 4, np.int64),
    )
