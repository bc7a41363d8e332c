"""Notices an outage while its declines are being held back for approvals that come later.

Declines that arrive before their approvals are no sign of trouble, unless they are most of what was
sent. So while an acquirer's failures are held, each of its levels keeps moving sums of the payments
that this pod sent, and of the approvals that the early failures were expected to be. With p as the
usual rate, that is a share p in an outage, and p (1 - p) in health. A level raises an alarm at

    failed > max(p (1 - p / 2), LEAST_ALARM) (sent + PRIOR_SENT)

The incident filters then see its failures at once, and not its approvals, which are from before.
"""

import math

import numpy as np

from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.table import Fields, Table, find_node, mark_changed, touch_node
from authroute.arrays.types import Array
from authroute.strategies.adaptive.terms import Kind

MAX_WATCHED = 50_000
WATCH_S = 3600.0  # since a failure was last held
_PRIOR_SENT = 4.0
_LEAST_ALARM = 0.3  # p (1 - p) is at most 0.25, whatever other payments the level has
# The sums remember about 20 payments, but at least the few seconds that a decline takes.
_KEPT_PER_SEND = 0.95
_LEAST_MEMORY_S = 5.0
_MOST_MEMORY_S = 600.0

EARLY: Fields = [("at", "f8"), ("sent", "f4"), ("failed", "f4")]


@kernel
def count_send(early: Table, levels: Array, acquirer: np.uint64, now: float) -> None:
    for level in levels:
        if level.kind != Kind.UNMONITORED:
            row = early.rows[touch_node(early, mix(level.key, acquirer))]
            elapsed = max(now - row.at, 0.0)
            kept = max(_KEPT_PER_SEND, 1 - elapsed / _LEAST_MEMORY_S)
            kept *= math.exp(-elapsed / _MOST_MEMORY_S)
            row.sent = kept * row.sent + 1
            row.failed *= kept
            row.at = now


@kernel
def count_failure(
    early: Table, levels: Array, acquirer: np.uint64, beliefs: Array, rate: float
) -> None:
    """A level counts it only as far as the incidents of other levels do not explain it.

    Otherwise one large merchant's trouble would hide the approvals of all the others. `rate`
    allows for all the incidents in `beliefs`.
    """
    for index, level in enumerate(levels):
        place = find_node(early, mix(level.key, acquirer))
        if place:
            early.rows[place].failed += rate / beliefs[index].rate_factor
            mark_changed(early, place)


@kernel
def raises_alarm(early: Table, levels: Array, acquirer: np.uint64, now: float, rate: float) -> bool:
    """Says whether any level does."""
    most = max(rate * (1 - rate / 2), _LEAST_ALARM)
    is_alarming = False
    for level in levels:
        place = find_node(early, mix(level.key, acquirer))
        if place:
            row = early.rows[place]
            kept = math.exp(-max(now - row.at, 0.0) / _MOST_MEMORY_S)
            is_alarming |= kept * row.failed > most * (kept * row.sent + _PRIOR_SENT)
    return is_alarming
