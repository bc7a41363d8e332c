"""Notices incidents. Each cell runs a small hidden Markov filter: healthy, two brownouts, down.

A filter judges an outcome against what the other levels' filters expect, so the blame settles on
the level that explains the failures best. Its state is the odds of each severity against healthy.
"""

import math

import numpy as np

from authroute.arrays.fading_sums import add, kept, locate
from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, find_cell, find_node, mark_changed, touch_node
from authroute.arrays.types import Array, Record
from authroute.payments.reasons import Result
from authroute.strategies.adaptive.layout import (
    BELIEFS,
    BIN,
    BIN8,
    DOWN,
    IN_FLIGHT,
    OUTCOMES,
    RATIOS,
    RECENT,
    SECONDS,
    SEVERITIES,
    UNREACHED,
    USE,
    Memory,
    Work,
)
from authroute.strategies.adaptive.path import field_at, level_of

_COUNT = len(SEVERITIES)
_USUAL_LENGTH_S = 3000.0
_USUAL_BELIEF = 0.0015  # the share of time spent at each severity
_BIN_SHARE = 0.25  # of that, for a single BIN
# Incidents also begin and end with outcomes, for traffic that is faster than the clock can tell.
_ONSET_PER_OUTCOME, _END_PER_OUTCOME = 2e-4, 0.003
_LEAST_UNREACHED = 0.003  # how often a healthy acquirer cannot be reached, at least
_QUIET = 0.02  # lower odds are read as healthy
_SUSPECT, _SHARED = 1.0, 0.1
# Once a BIN's declines in a row have cost this many approvals, as in card testing, more of them
# say nothing about wider levels.
_WITNESS_STREAK = 3.0


@kernel
def assess(rows: Array, work: Work, depth: int, arms: int, time: float) -> None:
    """Set each arm's chance of trouble and of being down, and what brownouts leave of its rate."""
    for number in range(arms):
        arm = work.arms[number]
        healthy = up = left = 1.0
        worst = 0.0
        for index in range(depth):
            cell = work.cells[index, number]
            if _total(rows[cell.row].odds) > _QUIET:
                believe(cell.belief, rows[cell.row], time, 0.0, 0.0)
                trouble, down = _total(cell.belief), cell.belief[DOWN]
                healthy, up = healthy * (1 - trouble), up * (1 - down)
                left *= min((_left(cell.belief) - down * SEVERITIES[DOWN]) / (1 - down + 1e-9), 1.0)
                if trouble > worst:
                    worst, arm.probes = trouble, max(cell.sums[IN_FLIGHT], 0.0)
        arm.trouble, arm.down, arm.left = 1 - healthy, 1 - up, left


@kernel
def believe(belief: Array, row: Record, time: float, outcomes: float, onset: float) -> None:
    """The chance of each severity now."""
    stays = kept(max(time - row.watched, 0.0) * (1 / _USUAL_LENGTH_S)) if row.watched else 0.0
    scale = stays * (1 - _END_PER_OUTCOME * outcomes) / (1.0 + _total(row.odds))
    for severity in range(_COUNT):
        belief[severity] = row.odds[severity] * scale + onset * (
            1 - stays + _ONSET_PER_OUTCOME * outcomes
        )


@kernel
def expect(rows: Array, work: Work, depth: int, time: float) -> float:
    """How far to trust arm 0's outcome: an incident is not to be remembered as a poor acquirer.

    It is set before the outcome is seen, so it biases nothing. A little always gets through, so
    that a change for good is learned in the end.
    """
    trust = 1.0
    for index in range(depth):
        step, cell = work.steps[index], work.cells[index, 0]
        onset = _USUAL_BELIEF * (_BIN_SHARE if step.level in (BIN, BIN8) else 1.0)
        believe(cell.belief, rows[cell.row], time, 1.0, onset)
        known = step.sums[OUTCOMES] / (step.sums[OUTCOMES] + 100)
        trust *= 1 - known * (0.95 * _total(cell.belief) + 0.05 * cell.belief[DOWN])
    return trust


@kernel
def watch(
    memory: Memory,
    work: Work,
    depth: int,
    arms: int,
    usual: float,
    payment: Record,
    outcome: Record,
) -> None:
    """Update arm 0's filters, after `expect`. A correction undoes its failure."""
    root, left, is_repeat = work.steps[0].sums, 1.0, False
    # A cautious healthy rate: an estimate that is too high would look like a brownout for ever.
    rate = (
        min(max(min(work.arms[0].rate, usual), 0.01), 0.985)
        * (root[OUTCOMES] + 1)
        / (root[OUTCOMES] + 20)
    )
    unreached = max(root[UNREACHED] / (work.cells[0, 0].sums[USE] + 100), _LEAST_UNREACHED)
    for index in range(depth):
        left *= _left(work.cells[index, 0].belief)
        if work.steps[index].level == BIN:
            row = memory.evidence.known.rows[work.cells[index, 0].row]
            row.streak = row.streak + rate if outcome.result == Result.DECLINED else 0.0
            is_repeat = row.streak > _WITNESS_STREAK
    for index in range(depth):
        step, cell = work.steps[index], work.cells[index, 0]
        wider = work.steps[0 if step.opens_chain else index - 1].sums[RECENT]
        # A node that is the level above under another name would only split the blame.
        is_alias = index > 0 and step.sums[RECENT] >= 0.95 * wider
        if step.level not in (BIN, BIN8) and (is_alias or is_repeat):
            continue
        row, ratios = memory.evidence.known.rows[cell.row], work.amounts[RATIOS:SECONDS]
        others = left / _left(cell.belief)
        for severity in range(_COUNT):
            ratios[severity] = _ratio(outcome.result, severity, rate, others, unreached)
            if outcome.note:
                # The failure may have raised every level, so none is excused by the others now.
                undone = ratios[severity] if outcome.teaches else 1.0
                undone /= _ratio(outcome.replaces, severity, rate, 1.0, unreached)
                # It speaks of the time of its payment, and says little of trouble since.
                ratios[severity] = undone ** kept((outcome.time - payment.time) / _USUAL_LENGTH_S)
        seconds = min(max(outcome.time - row.watched, 0.0), 120.0)
        _update(row, cell.belief, ratios, outcome.time)
        if cell.belief[0] + cell.belief[1] > _SHARED:
            _couple(memory.evidence.known, work.cells[index, 1:arms], ratios)
        if step.level not in (BIN, BIN8):
            if _total(row.odds) > _SUSPECT:
                suspect = memory.suspects.rows[touch_node(memory.suspects, step.key)]
                suspect.where = field_at(payment, step.level)
            if memory.alarms.sharing[0]:
                _raise_alarm(memory, work, index, seconds, outcome)


@kernel
def _ratio(result: int, severity: int, rate: float, others: float, unreached: float) -> float:
    """How much likelier a result is at this severity than when healthy.

    `others` is what the other levels' incidents leave of the rate.
    """
    remains = SEVERITIES[severity]
    if result == Result.APPROVED:
        return remains
    if result == Result.DECLINED:
        return (1 - rate * others * remains) / (1 - rate * others)
    # In an incident, half of what is lost is lost this way.
    return (2 * unreached + 1 - others * remains) / (2 * unreached + 1 - others)


@kernel
def _couple(table: Table, others: Array, ratios: Array) -> None:
    """Brownouts at several acquirers at once are most likely one event, which ends for all."""
    for cell in others:
        odds = table.rows[cell.row].odds
        if odds[0] + odds[1] > _SHARED:
            mark_changed(table, cell.row)
            scale = 1 / (1 + _END_PER_OUTCOME * (odds[0] + odds[1]))
            odds[0], odds[1] = odds[0] * ratios[0] * scale, odds[1] * ratios[1] * scale


@kernel
def _raise_alarm(memory: Memory, work: Work, index: int, seconds: float, outcome: Record) -> None:
    amounts, belief = work.amounts, work.cells[index, 0].belief
    amounts[0], amounts[SECONDS] = 1, seconds
    for severity in range(_COUNT):
        amounts[RATIOS + severity] = math.log(amounts[RATIOS + severity])
        amounts[BELIEFS + severity] = seconds * belief[severity]
    add(memory.alarms, work.steps[index].key, outcome.acquirer, outcome.time, amounts)


@kernel
def hear_alarms(memory: Memory, work: Work, news: Array, time: float) -> None:
    """Take the other pods' outcomes as one observation. A newcomer takes their beliefs instead."""
    alarms, belief, ratios = memory.alarms.known, work.cells[0, 0].belief, work.amounts
    for change in news:
        outcomes = change.sums[0]
        if not change.cell or outcomes < 0.5:
            continue
        total = alarms.rows[find_cell(alarms, find_node(alarms, change.key), change.cell)].sums
        row = memory.evidence.known.rows[locate(memory.evidence.known, change.key, change.cell)]
        believe(belief, row, time, min(outcomes, 100.0), _USUAL_BELIEF)
        for severity in range(_COUNT):
            ratios[severity] = math.exp(min(change.sums[RATIOS + severity], 30.0))
            if outcomes > max(0.9 * total[0], 100.0):
                shared = total[BELIEFS + severity] / (total[SECONDS] + 1)
                belief[severity], ratios[severity] = min(max(shared, 0.0), 0.99), 1.0
        _update(row, belief, ratios, time)
        if _total(row.odds) > _SUSPECT and level_of(change.key) not in (BIN, BIN8):
            touch_node(memory.suspects, change.key)


@kernel
def _update(row: Record, belief: Array, ratios: Array, time: float) -> None:
    scale = 1 / max(1 - _total(belief), 1e-6)
    for severity in range(_COUNT):
        row.odds[severity] = belief[severity] * scale * ratios[severity]
    row.watched = time


@kernel
def _total(chances: Array) -> float:
    return np.float64(chances[0]) + chances[1] + chances[DOWN]


@kernel
def _left(belief: Array) -> float:
    lost = 0.0
    for severity in range(_COUNT):
        lost += belief[severity] * (1 - SEVERITIES[severity])
    return 1 - lost
