"""Evidence as sums that fade with time. They add up in any order, so a fleet can pool them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from authroute.jit import kernel
from authroute.strategies.records import Array, Record
from authroute.strategies.table import Fields, Table, new_table, touch_cell, touch_node

MAX_UNSENT_KEYS = 200_000


class Sums(NamedTuple):
    known: Table  # the totals that decisions read
    unsent: Table  # what this pod has added and the fleet has not yet been given
    fade: Array  # per second, for each sum
    sharing: Array  # one flag: whether to keep `unsent`


def sum_fields(count: int) -> Fields:
    """A row's sums are as of `at`."""
    return [("at", "f8"), ("sums", "f8", (count,))]


def new_sums(known: Table, lifetimes_s: Sequence[float]) -> Sums:
    unsent = new_table(known.rows.dtype, MAX_UNSENT_KEYS)
    return Sums(known, unsent, 1 / np.array(lifetimes_s, np.float64), np.zeros(1, np.bool_))


@kernel
def add(sums: Sums, key: np.uint64, cell_key: np.uint64, time: float, amounts: Array) -> None:
    """Add to a key's cell, or to its node if `cell_key` is 0."""
    add_to(sums.known, sums.fade, key, cell_key, time, amounts)
    if sums.sharing[0]:
        add_to(sums.unsent, sums.fade, key, cell_key, time, amounts)


@kernel
def add_to(
    table: Table, fade: Array, key: np.uint64, cell_key: np.uint64, time: float, amounts: Array
) -> None:
    node = touch_node(table, key)
    row = table.rows[touch_cell(table, node, cell_key) if cell_key else node]
    age(row, fade, time)
    for index in range(len(fade)):
        row.sums[index] += amounts[index]


@kernel
def age(row: Record, fade: Array, time: float) -> None:
    """Bring a row to `time`. After a clock was set back, it simply carries on from there."""
    elapsed = time - row.at
    if elapsed > 0:
        rate, factor = 0.0, 1.0
        for index in range(len(fade)):
            if fade[index] != rate:
                rate, factor = fade[index], kept(fade[index] * elapsed)
            row.sums[index] *= factor
    row.at = time


@kernel
def kept(lifetimes: float) -> float:
    """exp(-lifetimes). Busy rows age by tiny steps, where the series is exact and far cheaper."""
    if lifetimes < 0.01:
        return 1 - lifetimes * (1 - lifetimes * (0.5 - lifetimes / 6))
    return math.exp(-lifetimes)
