"""Records that a pod tells its fleet as they are, since they do not add up. Some may be missed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.lazy import lazy_zeros
from authroute.arrays.types import Array, Record


class Outbox(NamedTuple):
    records: Array  # a ring
    added: Array  # one count: all that were ever added


class Bulletin(NamedTuple):
    outbox: Outbox
    on_news: Callable[[Array], None]  # given other pods' records


def new_outbox(capacity: int, dtype: np.dtype) -> Outbox:
    return Outbox(lazy_zeros(capacity, dtype), np.zeros(1, np.int64))


@kernel
def post(outbox: Outbox) -> Record:
    """The caller sets every field."""
    outbox.added[0] += 1
    return outbox.records[(outbox.added[0] - 1) % len(outbox.records)]
