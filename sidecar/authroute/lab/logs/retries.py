"""Tells retries from first attempts, and finds the first attempt that each retry follows.

A retry is of a card that has just failed, so it is approved less often. Counting it as a payment
would make the acquirer that takes the retries look worse than it is. And a failure that a retry
saved has cost no sale, so a payment is judged by how it ended.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.lab.logs.log import Log, in_batches, in_parts, repeated_rows

_RETRY_WITHIN_MS = 60_000


class Retries(NamedTuple):
    numbers: Array  # of each row's attempt, from 0
    first: Array  # the row of each row's first attempt; its own, if none earlier is known
    rule: str  # a sentence on how retries were recognised


def find_retries(log: Log) -> Retries:
    """Follows each payment by its id, or else as like attempts that come soon after a failure.

    A column of attempt numbers also marks the retries that cannot be followed in either way.
    """
    rows = log.rows
    numbers = np.zeros(log.rows_used, np.uint8)
    first = np.arange(log.rows_used, dtype=np.int32)
    rules = []
    if "attempt" in rows:
        lowest = int(rows["attempt"].min(where=rows["attempt"] >= 0, initial=1))
        numbers = (rows["attempt"] - lowest).clip(0).astype(np.uint8)
        rules.append(f"'{log.mapping['attempt']}' above {lowest} is a retry")
    if log.has_counts:
        rule = "rows of counts cannot show retries, so each attempt counts as a payment"
        return Retries(numbers, first, rules[0] if rules else rule)
    has_clock = "time" in rows and not log.is_timed_in(3_600_000)
    if "id" in rows and _follow(rows, numbers, first, ["id"], _sharing_an_id(log)):
        rules.append(f"an attempt after a failure with the same '{log.mapping['id']}' is a retry")
    elif "amount_minor" in rows and has_clock:
        _follow(rows, numbers, first, ["segment", "amount_minor"], _close_to_a_like_row(log))
        roles = (role for role in ("amount", *log.segments.columns) if role in log.mapping)
        fields = ", ".join(log.mapping[role] for role in roles)
        rules = rules or [f"an attempt within 60 s of a failure with the same {fields} is a retry"]
    rules = rules or ["nothing in the log shows retries, so each attempt counts as a payment"]
    return Retries(numbers, first, ", and ".join(rules))


def _sharing_an_id(log: Log) -> Array:
    return repeated_rows(log.rows["id"], log.rows["id"] > 0)


def _close_to_a_like_row(log: Log) -> Array:
    """Returns every row that has a like one within _RETRY_WITHIN_MS, and few others.

    Two such rows share a window of twice that length, in one of two grids that are half a window
    apart.
    """
    rows = log.rows
    like = pl.DataFrame({name: rows[name] for name in ("segment", "amount_minor", "time")})
    is_close = np.zeros(log.rows_used, bool)
    digests = np.zeros(log.rows_used, np.uint64)
    for shift in (0, _RETRY_WITHIN_MS):
        window = (pl.col("time") + shift) // (2 * _RETRY_WITHIN_MS)
        for part in in_batches(log.rows_used):
            digests[part] = like[part].with_columns(window).hash_rows().to_numpy()
        is_close[repeated_rows(digests, rows["amount_minor"] > 0)] = True
    return np.flatnonzero(is_close)


def _follow(
    rows: dict[str, Array], numbers: Array, first: Array, same: list[str], among: Array
) -> bool:
    """Joins each of the rows `among` to the failure before it that has the `same` columns, if any.

    It updates `numbers` and `first`, and says whether it found any retry.
    """
    has_any = False
    by_id = same == ["id"]
    times = rows.get("time", np.zeros(1))
    is_newest_first = bool(times[0] > times[-1])
    in_order = times[::-1] if is_newest_first else times
    # Like attempts of one moment may be different payments, so a sorted file's order is believed.
    is_believed = not by_id and (in_order[1:] >= in_order[:-1]).all()
    payment = pl.DataFrame({name: rows[name][among] for name in same}).hash_rows().to_numpy()
    for part in in_parts(payment):
        own = among[part]
        # Otherwise an error comes before a decline of the same moment, and an approval last.
        keys = {"payment": payment[part], "time": rows["time"][own] if "time" in rows else 0 * own}
        keys |= {
            "number": numbers[own],
            "meaning": rows["meaning"][own] * (not is_believed),
            "row": own,
        }
        frame = pl.DataFrame(keys).sort(list(keys), descending=[False] * 4 + [is_newest_first])
        own = frame["row"].to_numpy()
        is_retry = (np.diff(frame["payment"].to_numpy()) == 0) & (rows["approved"][own[:-1]] == 0)
        if not by_id:
            is_retry &= np.diff(rows["time"][own]) <= _RETRY_WITHIN_MS
            if "attempt" in rows:
                is_retry &= numbers[own[1:]] > numbers[own[:-1]]
        places = np.arange(1, len(own))
        starts = np.maximum.accumulate(places * ~is_retry)
        first[own[1:]] = own[starts]
        numbers[own[1:]] = np.maximum(numbers[own[1:]], np.minimum(places - starts, 255))
        has_any |= bool(is_retry.any())
    return has_any
