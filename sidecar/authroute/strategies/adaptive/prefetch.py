"""Loads the rows of a batch's next payments into the CPU's cache, before they are looked up."""

from typing import NamedTuple

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, fetch_ahead
from authroute.arrays.types import Array
from authroute.strategies.adaptive.terms import ROOT_KEY, Kind, level_key

_AHEAD = 32  # payments whose rows are fetched together
_USUAL_HOPS = 4


class Prefetch(NamedTuple):
    """Room for the keys and rows of the next few payments."""

    keys: Array
    rows: Array


def new_prefetch() -> Prefetch:
    return Prefetch(np.zeros(_AHEAD * 4, np.uint64), np.zeros(_AHEAD * 4, np.int64))


@kernel
def look_ahead(table: Table, payments: Array, start: int, prefetch: Prefetch) -> None:
    """Loads only the levels of cards, as the others are in the cache already."""
    if start % _AHEAD or len(payments) == 1:
        return
    count = 0
    for payment in payments[start : start + _AHEAD]:
        key = np.uint64(ROOT_KEY)
        values = (
            payment.issuer_country,
            payment.issuer,
            np.uint64(payment.bin6),
            np.uint64(payment.bin8),
        )
        for place, value in enumerate(values):
            if value:
                key = level_key(Kind.COUNTRY.value + place, key, value)
                prefetch.keys[count] = key
                count += place > 0
    fetch_ahead(table, prefetch.keys[:count], prefetch.rows, _USUAL_HOPS)
