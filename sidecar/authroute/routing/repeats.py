"""Gives a repeated request the same answer, for as long as nothing is learned or changed.

The draw alone would not: chances also move with the clock and with the payments in flight.
"""

from typing import NamedTuple

import numpy as np

from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.recent_set import Recent, find, new_recent, remember
from authroute.arrays.types import Array
from authroute.payments.reasons import Reason
from authroute.routing.draw import attempt_of
from authroute.strategies.published.keyed import key_of

CAPACITY = 1 << 18
_ANSWER = np.dtype([("order", "u8"), ("advised", "u8"), ("chance", "f8")])
_EVERY_KEY_FIELD = 0xFF


class Memo(NamedTuple):
    requests: Recent
    answers: Array
    epoch: Array


def new_memo() -> Memo:
    return Memo(new_recent(CAPACITY), np.zeros(CAPACITY, _ANSWER), np.zeros(1, np.int64))


@kernel
def recall(memo: Memo, epoch: int, payments: Array, options: Array, decisions: Array) -> None:
    if memo.epoch[0] != epoch:  # start the ring again, so that the slots in use stay in the cache
        memo.epoch[0], memo.requests.added[0] = epoch, 0
    for i, payment in enumerate(payments):
        decision = decisions[i]
        if decision.reason != Reason.LEARNED:
            continue
        request = mix(attempt_of(payment), key_of(payment, _EVERY_KEY_FIELD))
        request = mix(mix(request, payment.amount_minor), epoch)
        for option in options[i, : decision.offered]:
            request = mix(request + np.uint64(option.offered_at), option.acquirer)
            request += np.uint64(option.constraint)
        slot = find(memo.requests, request)
        if slot < 0:
            answer = memo.answers[remember(memo.requests, request, False)]
            answer.order, answer.advised = decision.order, payment.advised
            answer.chance = payment.chance
        else:
            answer = memo.answers[slot]
            decision.order, payment.advised = answer.order, answer.advised
            payment.chance = answer.chance
