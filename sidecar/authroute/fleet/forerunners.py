"""Takes over what pods of an earlier format left in Redis, which keeps it under other names."""

from typing import Any

import numpy as np

from authroute.arrays.fading_sums import Forerunner, Sums, adopt, loose_row
from authroute.arrays.table import row_type
from authroute.arrays.types import Array
from authroute.routing.router import Router

_PREFIX = "authroute:1:sums:"
_KEYS_AT_ONCE = 1000
_ENOUGH = 0.9  # of the old keys: with as many new ones, another pod has done it


async def take_over(client: Any, router: Router) -> None:
    """Before the first exchange, which then offers what was taken as seeds."""
    for name, (sums, _, older) in router.shared().items():
        if not older:
            continue
        old_name = f"{_PREFIX}{name.rpartition('/')[0]}/{older.name}"
        async with client.pipeline(transaction=False) as counting:
            old, new = await counting.hlen(old_name).hlen(_PREFIX + name).execute(False)
        if isinstance(old, int) and _ENOUGH * old > (new if isinstance(new, int) else 0):
            await _take(client, old_name, older, sums)


async def _take(client: Any, name: str, older: Forerunner, sums: Sums) -> None:
    dtype = loose_row(row_type(older.fields)["sums"].shape[0])
    first = _rows([await client.hget(name, older.first_key.to_bytes(8, "little"))], dtype)
    cursor = 0
    while True:
        cursor, values = await client.hscan(name, cursor, count=_KEYS_AT_ONCE)
        if len(rows := _rows(list(values.values()), dtype)):
            adopt(sums.known, older.convert(rows, first))
        if not cursor:
            return


def _rows(values: list[bytes | None], dtype: np.dtype) -> Array:
    """Of the values that are whole keys."""
    keys = (np.frombuffer(v, dtype) for v in values if v and not len(v) % dtype.itemsize)
    sound = [key for key in keys if not key["cell"][0] and (np.abs(key["sums"]) < 1e30).all()]
    return np.concatenate([np.zeros(0, dtype), *sound])
