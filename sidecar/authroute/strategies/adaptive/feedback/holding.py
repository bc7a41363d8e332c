"""Keeps the outcomes that are held back until they are due, in a timing wheel.

Time is cut into ticks, and each tick has a slot of the wheel, which counts its outcomes. An outcome
is a row of its own, whose key is its slot and its number there. Both are tables, so a checkpoint
saves them.

Reference: Varghese and Lauck (1987), "Hashed and hierarchical timing wheels".
"""

from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.table import Fields, Table, find_node, mark_changed, touch_node
from authroute.payments.records import OUTCOME, PAYMENT

MAX_HELD = 200_000  # any more are learned as they come
_TICK_S = 10.0
_SLOTS = 1024

HELD: Fields = [
    ("payment", PAYMENT),
    ("outcome", OUTCOME),
    ("was_observed", "?"),  # the incident filters have seen it, and gave it the next weight
    ("incident_weight", "f4"),
]
WHEEL: Fields = [("tick", "i8"), ("counts", "i4", (_SLOTS,))]  # all earlier ticks are empty


@kernel
def hold(held: Table, wheel: Table, due: float, now: float) -> int:
    """Gives the row in which to keep an outcome until `due`, or 0 if there is no need or room."""
    state = wheel.rows[1]
    keys = held.header[0].keys
    first = state.tick if keys else int(now / _TICK_S)
    tick = min(round(due / _TICK_S), first + _SLOTS - 1)
    if tick * _TICK_S <= now or keys >= MAX_HELD:
        return 0
    slot = tick % _SLOTS
    state.tick = first
    state.counts[slot] += 1
    mark_changed(wheel, 1)
    return touch_node(held, mix(1 + slot, state.counts[slot]))


@kernel
def take_due(held: Table, wheel: Table, now: float) -> int:
    """Gives the row of an outcome that is due, or 0. The caller must then remove the row.

    After the clock was set back, every outcome is due.
    """
    state = wheel.rows[1]
    for _ in range(_SLOTS if held.header[0].keys else 0):
        slot = state.tick % _SLOTS
        count = state.counts[slot]
        if count:
            state.counts[slot] -= 1
            mark_changed(wheel, 1)
            return find_node(held, mix(1 + slot, count))
        if state.tick == int(now / _TICK_S):
            break
        state.tick += 1
        mark_changed(wheel, 1)
    return 0
