"""What the model believes, for people."""

import math

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.table import find_node
from authroute.arrays.types import Array, Record
from authroute.statistics.proportions import Z_95
from authroute.strategies.adaptive.health import believe
from authroute.strategies.adaptive.layout import (
    ALL,
    BIN8,
    DOWN,
    FAST,
    LASTING,
    LEVELS,
    SLOW,
    USE,
    WEIGHT,
    Memory,
    Work,
)
from authroute.strategies.adaptive.path import level_of, trace
from authroute.strategies.adaptive.rates import BASE_VARIANCE, slope
from authroute.strategies.base import Estimate, Incident

_SURE, _WELL, _MOST_LISTED = 0.75, 0.1, 1000
_TROUBLE = np.dtype(
    [
        ("acquirer", "u8"),
        ("level", "i8"),
        ("where", "u8"),
        ("trouble", "f8"),
        ("down", "f8"),
        ("is_shared", "?"),
    ]
)
_VAGUE = 4.0  # the variance of the log-odds when nothing is known


def estimates(work: Work, payment: Record, candidates: Array) -> list[Estimate]:
    """Straight after `rank` has worked on this payment."""
    steps = work.steps[: trace(work, payment, bool(payment["attempt"]))]
    return [
        _estimate(steps, work.cells[: len(steps), number], work.arms[number], float(option["rate"]))
        for number, option in enumerate(candidates)
    ]


def _estimate(steps: Array, cells: Array, arm: Record, rate: float) -> Estimate:
    """The interval is for this kind of payment, so it includes what is unknown about its BIN."""
    healthy = min(max(float(arm["rate"]), 0.001), 0.999)
    variance, witnesses = 0.0, np.zeros(len(steps))
    for index, (step, cell) in enumerate(zip(steps, cells, strict=True)):
        weights, variances = cell["sums"][WEIGHT : WEIGHT + 6 : 2], step["variance"]
        variance += sum(variances[s] / (1 + weights[s] * variances[s]) for s in (SLOW, FAST))
        is_side = step["level"] > BIN8
        tried = weights[SLOW] if is_side else slope(healthy) * cell["sums"][USE]
        own = variances[LASTING] + BASE_VARIANCE * step["distinct"] if index else _VAGUE
        opening = 1 / (1 + tried * own)
        variance = (variance if is_side else variance * opening**2) + own * opening
        if not is_side:
            opening = 1 / (1 + tried * variances[LASTING]) if index else 0.0
            witnesses *= opening
            witnesses[index] = 1 - opening
        elif abs(cell["effect"][LASTING]) > abs(arm["effect"][LASTING]) / 2 > 0:
            witnesses[index] = 1 + abs(cell["effect"][LASTING])
    odds, reach = healthy / (1 - healthy), math.exp(Z_95 * math.sqrt(variance))
    low, high = (each / (1 + each) for each in (odds / reach, odds * reach))
    witness = int(witnesses.argmax())
    sums = cells[witness]["sums"]
    outcomes = (
        sums[WEIGHT + 2 * SLOW] / slope(healthy) if steps[witness]["level"] > BIN8 else sums[USE]
    )
    incident = f"{_severity(arm['down'], arm['trouble'])}, {arm['trouble']:.0%} sure"
    left = min(rate / healthy, 1.0)
    return Estimate(
        rate,
        min(low * left, rate),
        max(high * (left + (1 - left) * (1 - arm["trouble"])), rate),
        outcomes,
        LEVELS[steps[witness]["level"]],
        incident if arm["trouble"] > 0.5 else "",
    )


def incidents(memory: Memory, now: float) -> list[Incident]:
    """Trouble that every acquirer has is not listed, nor is trouble within a wider incident."""
    rows = np.zeros(_MOST_LISTED, _TROUBLE)
    found = [
        Incident(acquirer, LEVELS[level], where * (level != ALL), _severity(down, trouble), trouble)
        for acquirer, level, where, trouble, down, is_shared in rows[
            : _list(memory, now, rows, np.zeros(DOWN + 1))
        ].tolist()
        if not is_shared or (level == ALL and down > 0.5)
    ]
    everywhere = {each.acquirer for each in found if each.scope == LEVELS[ALL]}
    return [each for each in found if each.scope == LEVELS[ALL] or each.acquirer not in everywhere]


@kernel
def _list(memory: Memory, now: float, out: Array, belief: Array) -> int:
    table, count = memory.evidence.known, 0
    for suspect in memory.suspects.rows[: memory.suspects.header[0].used]:
        first, watched, is_anyone_well = count, 0, False
        cell = table.rows[find_node(table, suspect.key)].sibling
        while cell and count < len(out):
            row = table.rows[cell]
            believe(belief, row, now, 0.0, 0.0)
            is_anyone_well |= belief.sum() < _WELL and row.watched > 0
            watched += row.watched > 0
            if belief.sum() > _SURE:
                own = out[count]
                own.acquirer, own.level, own.where = row.key, level_of(suspect.key), suspect.where
                own.trouble, own.down, count = belief.sum(), belief[DOWN], count + 1
            cell = row.sibling
        for own in out[first:count]:
            own.is_shared = watched > 1 and not is_anyone_well
    return count


def _severity(down: float, trouble: float) -> str:
    return "outage" if down > trouble / 2 else "brownout"
