"""The additions that Redis has lately acknowledged, to send again if it loses them."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from authroute.fleet.pool import Pool

MOST_BYTES = 32 << 20
_LASTS_S = 3600

Additions = list[tuple[Pool, bytes]]


class _Batch(NamedTuple):
    sequence: int
    time: float
    additions: Additions

    @property
    def size(self) -> int:
        return sum(len(rows) for _, rows in self.additions)


class History:
    def __init__(self) -> None:
        self._oldest = 1
        self._batches: deque[_Batch] = deque()
        self._bytes = 0

    def oldest(self, now: float) -> int:
        """The sequence number from which on it has them all."""
        batches = self._batches
        while batches and (self._bytes > MOST_BYTES or abs(now - batches[0].time) > _LASTS_S):
            self._bytes -= batches[0].size
            self._oldest = batches.popleft().sequence + 1
        return self._oldest

    def keep(self, sequence: int, now: float, additions: Additions) -> None:
        self._batches.append(_Batch(sequence, now, additions))
        self._bytes += self._batches[-1].size

    def after(self, sequence: int) -> Iterator[Additions]:
        return (batch.additions for batch in self._batches if batch.sequence > sequence)

    def restart(self, sequence: int) -> None:
        """After a gap. Another copy of Redis may have the earlier batches, or their replay."""
        self._batches.clear()
        self._bytes = 0
        self._oldest = sequence
