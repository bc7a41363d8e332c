"""Finds the rows that bear on a payment: a node at each of its levels, and their cells."""

import numpy as np

from authroute.arrays.fading_sums import Sums, fade_into
from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, fetch_ahead, find_cell, find_node
from authroute.arrays.types import Array, Record
from authroute.strategies.adaptive.layout import (
    AHEAD,
    ALL,
    BIN,
    BIN8,
    COMPANY,
    INTERACTION,
    ISSUER,
    KINDS,
    LEVELS,
    MERCHANT,
    RECENT,
    VARIANT,
    Work,
)

_USUAL_HOPS = 4
_LEVEL_BITS, _LEVEL_SHIFT = np.uint64(4), np.uint64(60)


@kernel
def field_at(payment: Record, level: int) -> np.uint64:
    return (
        np.uint64(1),
        payment.issuer_country,
        payment.issuer,
        np.uint64(payment.bin6),
        np.uint64(payment.bin8),
        payment.company,
        payment.merchant,
        payment.variant,
        payment.interaction,
    )[level]


@kernel
def level_of(key: np.uint64) -> int:
    return np.int64(key >> _LEVEL_SHIFT)  # type: ignore[return-value]


@kernel
def trace(work: Work, payment: Record, is_retry: bool) -> int:
    """Set each step's level and key. Returns how many steps there are."""
    root = key = np.uint64(is_retry)
    depth, opens_chain = 0, True
    for level in range(len(LEVELS)):
        if level in (COMPANY, VARIANT, INTERACTION):
            key, opens_chain = root, True
        field = field_at(payment, level)
        if field:
            key = mix(key, field) >> _LEVEL_BITS | np.uint64(level) << _LEVEL_SHIFT
            step = work.steps[depth]
            step.key, step.level, step.opens_chain = key, level, opens_chain
            depth, opens_chain = depth + 1, False
    return depth


@kernel
def look_ahead(table: Table, work: Work, payments: Array, start: int) -> None:
    """Only the levels with many nodes: the others' rows are in the cache already."""
    if start % AHEAD or len(payments) == 1:
        return
    count = 0
    for payment in payments[start : start + AHEAD]:
        for index in range(trace(work, payment, False)):
            work.coming_keys[count] = work.steps[index].key
            count += ISSUER <= work.steps[index].level <= BIN8
    fetch_ahead(table, work.coming_keys[:count], work.coming_rows, _USUAL_HOPS)


@kernel
def gather(evidence: Sums, work: Work, depth: int, arms: int, time: float) -> None:
    """Read the sums of the traced steps, for the first `arms` of `work.arms`."""
    table, fade, above = evidence.known, evidence.fade, ALL
    for index in range(depth):
        step = work.steps[index]
        step.node = find_node(table, step.key)
        fade_into(step.sums, table.rows[step.node], fade, time)
        step.distinct, first = 1, step.level
        if step.level > BIN8:
            step.distinct = 1 - min(step.sums[RECENT] / (work.steps[0].sums[RECENT] + 1e-9), 1.0)
        # A level stands in for any that are missing above it.
        if ALL < step.level <= BIN or step.level == MERCHANT:
            first = max(above + 1, COMPANY * (step.level == MERCHANT))
        for kind in range(KINDS):
            variance = work.variances[step.level, kind]
            for level in range(first, step.level):
                variance += work.variances[level, kind]
            step.variance[kind] = variance * step.distinct
        above = step.level
        for arm in range(arms):
            cell = work.cells[index, arm]
            cell.row = find_cell(table, step.node, work.arms[arm].acquirer)
            fade_into(cell.sums, table.rows[cell.row], fade, time)
