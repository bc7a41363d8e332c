"""What time it is: the machine's, or under `--clock event` that of the latest request."""

import time
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from authroute.arrays.types import Array

_LATEST_MS = 10**14  # the year 5138
_time_of = attrgetter("time_unix_ms")


class WallClock:
    def now(self) -> float:
        return time.time()

    def stamp(self, requests: Sequence[object]) -> float | Array:
        return self.now()


class EventClock(WallClock):
    def __init__(self) -> None:
        self._latest = 0.0

    def now(self) -> float:
        return self._latest or time.time()

    def stamp(self, requests: Sequence[object]) -> float | Array:
        """A request with no time, or an absurd one, takes the latest."""
        millis = np.fromiter(map(_time_of, requests), np.int64, len(requests))
        is_given = (millis > 0) & (millis < _LATEST_MS)
        if is_given.any():
            self._latest = float(millis[is_given][-1] / 1000)
        return np.where(is_given, millis / 1000, self.now())
