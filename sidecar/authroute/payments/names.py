"""The digests by which records name acquirers, rules and decision points."""

import numpy as np

from authroute.arrays.hashing import digest
from authroute.arrays.jit import kernel

NAME_BITS = np.uint64(2**48 - 1)


@kernel
def name_of(acquirer: np.uint64) -> np.uint64:
    """The part of a digest that survives a reset, which changes the top bits to start afresh.

    Compare by this wherever configuration names an acquirer.
    """
    return acquirer & NAME_BITS


def name_digest(acquirer: str) -> np.uint64:
    return digest(acquirer) & NAME_BITS


def short_digest(name: str) -> int:
    """A rule or a decision point, as a token holds it. Only the empty name is 0."""
    return int(digest(name)) % (2**32 - 1) + 1 if name else 0
