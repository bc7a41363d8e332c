"""Counts each outcome once per payment, attempt and acquirer, within the duplicate window."""

from typing import NamedTuple

from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.recent_set import Recent, find, flag_at, new_recent, remember
from authroute.arrays.types import Array
from authroute.payments.reasons import Verdict
from authroute.payments.records import Result
from authroute.routing.draw import attempt_of

_SIDE_WINDOW = 1 << 20


class Ledger(NamedTuple):
    final: Recent  # flagged if the card may have been charged
    pending: Recent
    taught: Recent  # learned from while the journal could not be written, and not yet counted


def new_ledger(window: int) -> Ledger:
    side = min(window, _SIDE_WINDOW)
    return Ledger(new_recent(window), new_recent(side), new_recent(side))


@kernel
def enter(
    ledger: Ledger, is_saving: bool, payments: Array, outcomes: Array, is_new: Array, is_safe: Array
) -> None:
    """Give each valid outcome its verdict.

    `is_new` marks the final outcomes to learn from. `is_safe` marks those for which nothing heard
    says that the card was charged or is in a challenge.
    """
    for i, outcome in enumerate(outcomes):
        if outcome.verdict != Verdict.ACCEPTED:
            continue
        payment = payments[i]
        payment.time = min(payment.time, outcome.time)
        outcome.teaches &= not payment.do_not_learn
        entry = mix(attempt_of(payment), outcome.acquirer)
        final, is_final = find(ledger.final, entry), outcome.result != Result.PENDING
        may_be_charged = outcome.result == Result.APPROVED or outcome.result == Result.UNKNOWN
        was_pending = not may_be_charged and find(ledger.pending, entry) >= 0
        is_safe[i] = not (was_pending or (final >= 0 and flag_at(ledger.final, final)))
        if final >= 0 or (was_pending and not is_final):
            outcome.verdict = Verdict.DUPLICATE if is_saving else Verdict.NOT_SAVING
            continue
        is_new[i] = is_final and find(ledger.taught, entry) < 0
        if is_saving:
            remember(ledger.final if is_final else ledger.pending, entry, may_be_charged)
        else:
            outcome.verdict = Verdict.NOT_SAVING
            if is_new[i]:
                remember(ledger.taught, entry, False)
