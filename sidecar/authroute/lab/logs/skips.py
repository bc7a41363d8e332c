"""The account of the rows that are not used: how many for each cause, and where the first are."""

from collections import Counter

import numpy as np

from authroute.arrays.types import Array

_MOST_LINES = 5


class Skips:
    def __init__(self) -> None:
        self.counts = Counter[str]()
        self.lines: dict[str, list[int]] = {}

    def add(self, cause: str, lines: Array) -> None:
        if len(lines):
            self.counts[cause] += len(lines)
            first = [*self.lines.get(cause, ()), *lines[:_MOST_LINES].tolist()]
            self.lines[cause] = sorted(first)[:_MOST_LINES]


class Sieve:
    """Rows are skipped for the first cause that applies."""

    def __init__(self, lines: Array, skips: Skips) -> None:
        self.is_used = np.ones(len(lines), bool)
        self._lines = lines
        self._skips = skips

    def skip(self, cause: str, is_skipped: Array) -> Array:
        """Returns the rows that this cause has taken."""
        taken = np.flatnonzero(self.is_used & is_skipped)
        self.is_used[taken] = False
        self._skips.add(cause, self._lines[taken])
        return taken
