"""The names of an archive's objects, and the entries of its indexes.

An index is a sorted array of little-endian 64-bit entries. The top 40 bits are those of the digest
of a payment's id. The rest are how far its piece's first sequence number is past the run's. Digests
are spread evenly, so a reader knows about where to look, and reads only that.
"""

from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from authroute.arrays.types import Array
from authroute.storage.journal.files import SUFFIX

PIECES = "journal"
LATE = "late"
INDEXES = "index"
ENTRY = np.dtype("<u8")
MOST_OFFSET = 2**24 - 1
_ID_BITS = ~np.uint64(MOST_OFFSET)
_DAY_S = 86_400
_EPOCH = date(1970, 1, 1)


class Days(NamedTuple):
    """Both ends count."""

    first: date = date.min
    last: date = date.max

    @property
    def start_s(self) -> int:
        return (self.first - _EPOCH).days * _DAY_S

    @property
    def end_s(self) -> int:
        return ((self.last - _EPOCH).days + 1) * _DAY_S


class Run(NamedTuple):
    day: str
    first: int  # sequence number
    name: str  # the writer's id, and then the run's

    @classmethod
    def of_index(cls, path: str) -> "Run":
        *_, day, name = path.removesuffix(".ids").split("/")
        first, _, rest = name.partition("-")
        return cls(day, int(first), rest)

    def index_path(self) -> str:
        return f"{INDEXES}/{self.day}/{self.first:016d}-{self.name}.ids"

    def piece_path(self, first: int) -> str:
        return f"{PIECES}/{self.day}/{first:016d}-{self.name}{SUFFIX}"

    def late_path(self, first: int, day: str) -> str:
        return f"{LATE}/{day}/{first:016d}-{self.name}.late"


def entries_of(ids: Array, offset: int) -> Array:
    return (ids & _ID_BITS | np.uint64(offset)).astype(ENTRY)


def day_numbers(times: Array) -> Array:
    """Any time that no calendar has is taken to the nearest that one does."""
    return np.clip(np.nan_to_num(times) // _DAY_S, 0, (date.max - _EPOCH).days).astype(np.int64)


def day_of(number: int) -> date:
    return _EPOCH + timedelta(int(number))
