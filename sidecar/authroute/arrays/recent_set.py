"""A set of the most recent digests: a ring, with hash chains that run from newer to older.

Nothing is ever unlinked. A link is followed only while it leads to something older, which an
overwritten slot is not. Each entry carries one flag, in its digest's lowest bit.
"""

from typing import NamedTuple

import numpy as np

from authroute.arrays.jit import allocating_kernel, kernel
from authroute.arrays.types import Array

_FLAG = np.uint64(1)


class Recent(NamedTuple):
    digests: Array
    older: Array  # the next slot of the same bucket, plus one
    newest: Array  # each bucket's first slot, plus one
    added: Array  # one count: all that were ever added


def new_recent(capacity: int) -> Recent:
    links = np.zeros(capacity, np.int32), np.zeros(1 << (capacity // 4).bit_length(), np.int32)
    return Recent(np.zeros(capacity, np.uint64), *links, np.zeros(1, np.int64))


@kernel
def find(recent: Recent, digest: np.uint64) -> int:
    """Its slot, or -1."""
    if not recent.added[0]:
        return -1
    capacity, bucket = len(recent.digests), _bucket(recent, digest)
    latest = (recent.added[0] - 1) % capacity
    slot, last_age = recent.newest[bucket] - 1, -1
    while slot >= 0:
        age = latest - slot + (capacity if slot > latest else 0)
        if age <= last_age or _bucket(recent, recent.digests[slot]) != bucket:
            break
        if recent.digests[slot] | _FLAG == digest | _FLAG:
            return slot
        slot, last_age = recent.older[slot] - 1, age
    return -1


@kernel
def remember(recent: Recent, digest: np.uint64, flag: bool) -> int:
    slot = recent.added[0] % len(recent.digests)
    recent.added[0] += 1
    recent.digests[slot] = digest & ~_FLAG | np.uint64(flag)
    _link(recent, slot)
    return slot


@kernel
def flag_at(recent: Recent, slot: int) -> bool:
    return bool(recent.digests[slot] & _FLAG)


@allocating_kernel
def relink(recent: Recent) -> None:
    """Rebuild the chains after `digests` and `added` were restored."""
    capacity = len(recent.digests)
    for count in range(max(recent.added[0] - capacity, 0), recent.added[0]):
        _link(recent, count % capacity)


@kernel
def _bucket(recent: Recent, digest: np.uint64) -> int:
    return int(np.int64(digest >> _FLAG) & (len(recent.newest) - 1))


@kernel
def _link(recent: Recent, slot: int) -> None:
    bucket = _bucket(recent, recent.digests[slot])
    recent.older[slot], recent.newest[bucket] = recent.newest[bucket], slot + 1
