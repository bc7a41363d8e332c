"""Counts what each acquirer was sent and has answered. One that never answers never looks bad."""

import numpy as np

from authroute.arrays.fading_sums import Sums, add, fade_into
from authroute.arrays.jit import kernel
from authroute.arrays.table import find_cell, find_node
from authroute.strategies.adaptive.layout import as_replies
from authroute.strategies.adaptive.work import Work

_KEY = np.uint64(1)
_BLIND_FLIGHTS = 200
_FLIGHTS_PER_OUTCOME = 20
_BLIND_OVERDUE = 20
_OVERDUE_PER_ANSWER = 5
_MOST_CAUTION = 0.2


@kernel
def count_reply(
    replies: Sums,
    work: Work,
    acquirer: np.uint64,
    now: float,
    sent: float,
    answered: float,
    unreached: float,
    trusted: float,
) -> None:
    amounts = as_replies(work.sums)
    amounts.sent = sent
    amounts.answered = answered
    amounts.unreached = unreached
    amounts.trusted = trusted
    add(replies, _KEY, np.uint64(0), now, work.sums)
    add(replies, _KEY, acquirer, now, work.sums)


@kernel
def read_replies(replies: Sums, work: Work, arms: int, now: float) -> None:
    node = find_node(replies.known, _KEY)
    sums = as_replies(work.sums)
    for number in range(arms):
        arm = work.arms[number]
        row = replies.known.rows[find_cell(replies.known, node, arm.acquirer)]
        fade_into(work.sums, row, replies.fade, now)
        arm.sent = sums.sent
        arm.answered = sums.answered
        arm.unreached = sums.unreached
        arm.trusted = sums.trusted


@kernel
def best_reply_share(work: Work, arms: int) -> float:
    """A gateway may report only some of its outcomes, or none."""
    best = 0.0
    for number in range(arms):
        arm = work.arms[number]
        best = max(best, arm.answered / (max(arm.sent, arm.answered) + _BLIND_OVERDUE))
    return best


@kernel
def caution(work: Work, number: int, reply_share: float) -> float:
    """A penalty on the rate, once far more is in flight or overdue than it has answered."""
    arm = work.arms[number]
    root = work.cells[0, number]
    rush = root.in_flight / (_BLIND_FLIGHTS + _FLIGHTS_PER_OUTCOME * root.outcomes)
    overdue = reply_share * (arm.sent - root.in_flight) - arm.answered
    silence = overdue / (_BLIND_OVERDUE + _OVERDUE_PER_ANSWER * arm.answered)
    excess = max(rush, silence) - 1
    return _MOST_CAUTION * excess / (1 + excess) if excess > 0 else 0.0
