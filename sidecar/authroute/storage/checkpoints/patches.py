"""Checkpoints as a series of patches, so that saving costs in step with traffic, not with state.

The state is a few named arrays. A patch holds the rows of each that changed since the last patch,
and the next stretch of a sweep through all rows. The cursor (lap, array, row) says how far the
sweep has come. Restoring writes the patches over empty arrays, oldest first.

What always holds:

- A patch is cut on the event loop, between two batches. With those before it, it gives exactly the
  state after its journal record.
- Once the sweep has gone a whole lap past a patch, later ones hold all that it did, and it can go.
- The sweep covers as many bytes as changed, so the store holds about twice the state.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from authroute.arrays.catalogue import Tables
from authroute.arrays.recent_set import Recent, relink
from authroute.arrays.table import rows_for, take_changed
from authroute.arrays.types import Array
from authroute.config.schema import Config
from authroute.routing.commands import Command
from authroute.routing.state import State
from authroute.storage.frames import Frame, Kind, encode

_SWEEP_PER_CHANGED_BYTE = 1  # so the store holds about twice the state
_LEAST_SWEEP_BYTES = 16 << 10
_LEDGER = "ledger/"

Cursor = tuple[int, str, int]  # lap, array, row


class Patch(NamedTuple):
    sequence: int  # of the last journal frame that it reflects
    cursor: Cursor
    meta: dict[str, Any]
    parts: list[Array]  # for each array in meta: row numbers, then rows

    def frame(self) -> bytes:
        parts = [part.view(np.uint8).data for part in self.parts]
        return encode(Kind.PATCH, self.sequence, self.meta | {"cursor": self.cursor}, parts)


class _Saved(NamedTuple):
    rows: Array  # opaque
    added: int  # rows ever added; a ring has no more than its length
    changed: Array


class Cutter:
    def __init__(self, state: State, cursor: Cursor = (0, "", 0)) -> None:
        self._state, self._cursor = state, cursor
        self._added = {name: int(ring.added[0]) for name, ring in _rings(state)}
        self._sequence = -1

    def cut(self, sequence: int) -> Patch | None:
        """None when nothing has happened since the last."""
        arrays = dict(sorted(self._arrays()))
        changed_bytes = sum(len(each.changed) * each.rows.itemsize for each in arrays.values())
        if not changed_bytes and sequence == self._sequence:
            return None
        self._sequence = sequence
        swept = self._sweep(arrays, _SWEEP_PER_CHANGED_BYTE * changed_bytes + _LEAST_SWEEP_BYTES)
        parts = []
        for name, saved in arrays.items():
            numbers = np.concatenate(
                [saved.changed, swept.get(name, ())], dtype="i4", casting="unsafe"
            )
            parts += [numbers, saved.rows.take(numbers)]
        meta = {
            "arrays": [(n, a.rows.itemsize, len(a.rows), a.added) for n, a in arrays.items()],
            "totals": self._state.totals.dump(),
            "commands": self._state.router.commands.dump(),
        }
        return Patch(sequence, self._cursor, meta, parts)

    def _arrays(self) -> Iterator[tuple[str, _Saved]]:
        tables = self._state.router.tables
        for name, table in tables.by_name.items():
            yield (
                name,
                _Saved(_opaque(table.rows), int(table.header["used"][0]), take_changed(table)),
            )
        for name, (rows, used) in tables.dormant.items():
            yield name, _Saved(rows, used, np.arange(0))
        for name, ring in _rings(self._state):
            added, size = int(ring.added[0]), len(ring.digests)
            changed = np.arange(max(self._added[name], added - size), added) % size
            self._added[name] = added
            yield name, _Saved(_opaque(ring.digests), added, changed)

    def rewrite_rings(self) -> None:
        """After a change of their size, which moves every entry."""
        self._added = dict.fromkeys(self._added, 0)

    def _sweep(self, arrays: dict[str, _Saved], budget: int) -> dict[str, Array]:
        lap, at, row = self._cursor
        swept = {}
        for name, saved in arrays.items():
            if name < at:
                continue
            start, used = row if name == at else 0, min(saved.added, len(saved.rows))
            end = min(used, start + budget // saved.rows.itemsize)
            swept[name] = np.arange(start, end)
            budget -= max(end - start, 0) * saved.rows.itemsize
            if end < used:
                self._cursor = lap, name, end
                return swept
        self._cursor = lap + 1, "", 0
        return swept


def restore(config: Config, frames: Iterable[Frame]) -> tuple[State, Cutter, int]:
    """The state that these patches leave, its cutter, and its journal sequence."""
    arrays: dict[str, Array] = {}
    meta, sequence = None, 0
    for frame in frames:
        meta, sequence = frame.meta, frame.sequence
        for index, (name, size, capacity, _) in enumerate(meta["arrays"]):
            is_ring = name.startswith(_LEDGER)
            if name not in arrays or (is_ring and capacity != len(arrays[name])):
                length = capacity if is_ring else rows_for(config.limits.keys)
                arrays[name] = np.zeros(max(length, capacity), (np.void, size))
            elif capacity > len(arrays[name]):
                arrays[name].resize(capacity, refcheck=False)
            numbers, rows = frame.parts[2 * index : 2 * index + 2]
            arrays[name][np.frombuffer(numbers, "i4")] = np.frombuffer(rows, arrays[name].dtype)
    if meta is None:
        state = State(config)
        return state, Cutter(state), 0
    counts = {name: count for name, _, _, count in meta["arrays"]}
    tables = Tables(config.limits.keys)
    tables.dormant = {
        n: (arrays[n], used) for n, used in counts.items() if not n.startswith(_LEDGER)
    }
    state = State(config, tables)
    state.totals.restore(meta["totals"])
    state.router.obey(map(Command.model_validate, meta["commands"]))
    resized = [_refill(ring, arrays[name].view("u8"), counts[name]) for name, ring in _rings(state)]
    cutter = Cutter(state, tuple(meta["cursor"]))
    if any(resized):
        cutter.rewrite_rings()
    return state, cutter, sequence


def _refill(ring: Recent, digests: Array, added: int) -> bool:
    is_resized = len(digests) != len(ring.digests)
    held = digests[:added]
    if is_resized:
        held = np.roll(held, -(added % len(digests)) * (added > len(digests)))[-len(ring.digests) :]
    ring.digests[: len(held)], ring.added[0] = held, len(held) if is_resized else added
    relink(ring)
    return is_resized


def _rings(state: State) -> Iterator[tuple[str, Recent]]:
    return ((_LEDGER + name, ring) for name, ring in state.ledger._asdict().items())


def _opaque(rows: Array) -> Array:
    return rows.view((np.void, rows.itemsize))
