"""Keeps the outcomes that are held back until they are due, in a timing wheel.

Time is cut into ticks, and each tick has a slot of the wheel, which counts its outcomes. An outcome
is a row of its own, whose key is its slot and its number there. Both are tables, so a checkpoint
saves them.

Outcomes leave evenly over their tick. Those that are held are of one kind, so a run of them would
look like an incident, or like the end of one.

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
WHEEL: Fields = [
    ("tick", "i8"),  # all earlier ticks are empty
    ("taken_at", "f8"),  # when an outcome last left
    ("counts", "i4", (_SLOTS,)),
]


@kernel
def hold(held: Table, wheel: Table, due: float, now: float) -> int:
    """Gives the row in which to keep an outcome until `due`, or 0 if there is no need or room."""
    state = wheel.rows[1]
    keys = held.header[0].keys
    first = state.tick if keys else int(now / _TICK_S)
    tick = min(int(due / _TICK_S), first + _SLOTS - 1)
    if tick * _TICK_S <= now or keys >= MAX_HELD:
        return 0
    slot = tick % _SLOTS
    state.tick = first
    state.counts[slot] += 1
    mark_changed(wheel, 1)
    return touch_node(held, mix(1 + slot, state.counts[slot]))


@kernel
def count_due(held: Table, wheel: Table, now: float) -> int:
    """Gives how many outcomes are due. After the clock has leapt, either way, they all are."""
    state = wheel.rows[1]
    present = int(now / _TICK_S)
    if not (held.header[0].keys and 0 <= present - state.tick < _SLOTS):
        return held.header[0].keys
    due = 0
    for tick in range(state.tick, present):
        due += state.counts[tick % _SLOTS]
    if not due:
        state.tick = present
        mark_changed(wheel, 1)
    since = min(max(state.taken_at, present * _TICK_S), now)
    share = (now - since) / ((present + 1) * _TICK_S - since)
    return due + int(share * state.counts[present % _SLOTS])


@kernel
def take_next(held: Table, wheel: Table, now: float) -> int:
    """Gives the row of the earliest outcome, which the caller must then remove, or 0."""
    state = wheel.rows[1]
    state.taken_at = now
    mark_changed(wheel, 1)
    for _ in range(_SLOTS):
        slot = state.tick % _SLOTS
        if state.counts[slot]:
            state.counts[slot] -= 1
            return find_node(held, mix(1 + slot, state.counts[slot] + 1))
        state.tick += 1
    return 0
