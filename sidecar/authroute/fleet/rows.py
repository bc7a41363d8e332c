"""Moves sums between a pod's tables and the rows that travel.

A pod knows the fleet's totals plus its own unsent additions. Only additions are ever added in
Redis, so what was downloaded or restored cannot be counted again.
"""

import numpy as np

from authroute.arrays.fading_sums import Sums, address_of, fade_into, locate
from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, find_cell, find_node
from authroute.arrays.types import Array, Record

_LEAST_KEPT = 0.8  # totals lighter than this share of what a pod knows have been wiped


@kernel
def take_unsent(sums: Sums, now: float, out: Array) -> int:
    """Move the oldest additions to `out`. Returns how many rows that filled."""
    table = sums.unsent
    count = 0
    header = table.header[0]
    taken = min(header.changed, len(out))
    for number in table.changed[:taken]:
        table.is_changed[number] = False
        if table.rows[number].key:  # or else it was evicted
            out[count].key, out[count].cell = address_of(table.rows, number)
            fade_into(out[count].sums, table.rows[number], sums.fade, now)
            table.rows[number].sums[:] = 0
            count += 1
    header.changed -= taken
    for place in range(header.changed):
        table.changed[place] = table.changed[place + taken]
    return count


@kernel
def copy_seeds(sums: Sums, nodes: Array, now: float, out: Array, spare: Array) -> tuple[int, int]:
    """Copy whole keys to `out`, less what is unsent. Returns how many nodes and rows were done."""
    rows = sums.known.rows
    count = 0
    for done, node in enumerate(nodes):
        if not rows[node].touched:
            continue
        number = int(np.int64(node))
        first = count
        while number:
            if count == len(out):
                return done, first
            out[count].key, out[count].cell = address_of(rows, number)
            _acknowledged(sums, out[count], now, out[count].sums, spare[0].sums)
            number = int(np.int64(rows[number].sibling))
            count = count + 1
    return len(nodes), count


@kernel
def absorb(sums: Sums, totals: Array, now: float, news: Array, wiped: Array, spare: Array) -> int:
    """Take in totals, which come a key at a time with the node first. `news` gets what each row
    adds to what was known. Keys that Redis has forgotten go to `wiped`; returns how many."""
    known = sums.known
    is_wiped = False
    count = 0
    for i, total in enumerate(totals):
        change = news[i]
        change.key = total.key
        change.cell = total.cell
        _acknowledged(sums, total, now, change.sums, spare[0].sums)
        fade_into(total.sums, total, sums.fade, now)
        if not total.cell:
            is_wiped = total.sums[0] < _LEAST_KEPT * change.sums[0] - 0.01
            if is_wiped:
                wiped[count] = find_node(known, total.key)
                count += 1
        if is_wiped:
            change.sums[:] = 0
            continue
        row = known.rows[locate(known, total.key, total.cell)]
        row.at = now
        for index in range(len(row.sums)):
            row.sums[index] = total.sums[index] + spare[0].sums[index]
            change.sums[index] = total.sums[index] - change.sums[index]
    return count


@kernel
def _acknowledged(sums: Sums, address: Record, now: float, result: Array, unsent: Array) -> None:
    fade_into(result, _row_at(sums.known, address), sums.fade, now)
    fade_into(unsent, _row_at(sums.unsent, address), sums.fade, now)
    for index in range(len(result)):
        result[index] -= unsent[index]


@kernel
def _row_at(table: Table, address: Record) -> Record:
    node = find_node(table, address.key)
    return table.rows[find_cell(table, node, address.cell) if address.cell else node]
