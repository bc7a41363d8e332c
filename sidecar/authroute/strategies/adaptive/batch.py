"""The model's steps, over a batch."""

import math

import numpy as np

from authroute.arrays.fading_sums import Sums, add, kept, locate
from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, find_node
from authroute.arrays.types import Array, Record
from authroute.payments.fields import MAX_OPTIONS
from authroute.payments.reasons import Result
from authroute.strategies.adaptive.choosing import choose
from authroute.strategies.adaptive.health import assess, expect, watch
from authroute.strategies.adaptive.layout import (
    FAST_S,
    FLIGHT_S,
    IN_FLIGHT,
    LASTING,
    OUTCOMES,
    USE,
    Memory,
    Work,
)
from authroute.strategies.adaptive.path import gather, look_ahead, trace
from authroute.strategies.adaptive.rates import estimate
from authroute.strategies.adaptive.teaching import SETTLING_OUTCOMES, Lesson, teach
from authroute.strategies.adaptive.variances import file_lessons, recall_variances

_LOG_STEPS = 2.0**19


@kernel
def rank(memory: Memory, work: Work, payments: Array, options: Array) -> None:
    """A retry has estimates of its own, which start from those of first attempts."""
    recall_variances(memory.lessons, work)
    evidence = memory.evidence
    for i, payment in enumerate(payments):
        look_ahead(evidence.known, work, payments, i)
        candidates, depth, usual = options[i, : payment.candidates], 0, 0.0
        for number, option in enumerate(candidates):
            work.arms[number].acquirer = option.acquirer
        for stage in range(1 + (payment.attempt > 0)):
            depth = trace(work, payment, stage > 0)
            usual = _work_out(evidence, work, depth, len(candidates), stage > 0, payment.time)
            if not stage:
                assess(evidence.known.rows, work, depth, len(candidates), payment.time)
        choose(work, depth, usual, candidates)


@kernel
def count_flights(evidence: Sums, work: Work, payments: Array) -> None:
    work.amounts[:] = 0
    work.amounts[IN_FLIGHT] = 1
    for payment in payments:
        if payment.do_not_learn or payment.is_repeat or not payment.advised:
            continue
        for index in range(trace(work, payment, payment.attempt > 0)):
            add(evidence, work.steps[index].key, payment.advised, payment.time, work.amounts)


@kernel
def learn(memory: Memory, work: Work, payments: Array, outcomes: Array) -> None:
    """A retry says nothing about first attempts, unless the acquirer could not be reached."""
    recall_variances(memory.lessons, work)
    evidence = memory.evidence
    for i, payment in enumerate(payments):
        look_ahead(evidence.known, work, payments, i)
        outcome, depth, arms, usual, trust = outcomes[i], 0, 0, 0.0, 1.0
        if not (outcome.teaches or outcome.note):
            continue
        for stage in range(1 + (payment.attempt > 0)):
            depth = trace(work, payment, stage > 0)
            for index in range(depth):
                locate(evidence.known, work.steps[index].key, outcome.acquirer)
            arms = arms if stage else _line_up(evidence.known, work, outcome)
            usual = _work_out(evidence, work, depth, arms, stage > 0, outcome.time)
            if not stage:
                trust = expect(evidence.known.rows, work, depth, outcome.time)
                if _speaks_of_health(payment, outcome):
                    watch(memory, work, depth, arms, usual, payment, outcome)
        _teach_both(evidence, work, depth, arms, usual, trust, payment, outcome)
    if len(outcomes):
        file_lessons(memory.lessons, work, outcomes[-1].time)


@kernel
def _speaks_of_health(payment: Record, outcome: Record) -> bool:
    """A timeout that turns out to be a decline still counts towards an incident."""
    if outcome.note and outcome.teaches and outcome.result != Result.APPROVED:
        return False
    first_heard = outcome.replaces if outcome.note else outcome.result
    return first_heard > Result.DECLINED or not payment.attempt


@kernel
def _teach_both(
    evidence: Sums,
    work: Work,
    depth: int,
    arms: int,
    usual: float,
    trust: float,
    payment: Record,
    outcome: Record,
) -> None:
    """Take back the failure that an outcome corrects, if any, and teach the outcome in its place.

    Both steps use the weight that the failure had, and the same estimates, so they leave every
    weight as it was and move only the totals. Meanwhile the failure held its acquirer's lasting
    rate down by trust / n at its n-th outcome, so those outcomes looked like an upward drift. In
    all, that excess is trust * ln(n now / n then).
    """
    age_s = outcome.time - payment.time
    seen = max(work.steps[0].sums[OUTCOMES], 0.0)
    used = max(work.cells[0, 0].sums[USE], 0.0)
    log_count = math.log(used + SETTLING_OUTCOMES)
    is_correction = outcome.note > 0 and used > 0
    excess = 0.0
    if is_correction:
        trust, log_count_then = _read_note(outcome.note)
        seen *= min(max(math.exp(log_count_then) - SETTLING_OUTCOMES, 0.0) / used, 1.0)
        if outcome.result == Result.APPROVED or not outcome.teaches:
            excess = (
                trust * max(log_count - log_count_then, 0.0) * (1.0 if outcome.teaches else usual)
            )
    is_landing = outcome.acquirer == payment.advised and not outcome.replaces
    landed = kept(age_s / FLIGHT_S) if is_landing else 0.0
    for is_taking_back in (True, False):
        if is_taking_back:
            # With nothing in its place, take no more than the shortest memory still holds.
            weight = -trust if outcome.teaches else -trust * kept(age_s / FAST_S)
            was_unreached = outcome.replaces > Result.DECLINED
            lesson = Lesson(outcome.time, False, was_unreached, weight, seen, 0.0, excess)
        else:
            won = outcome.result == Result.APPROVED
            lesson = Lesson(
                outcome.time, won, outcome.result > Result.DECLINED, trust, seen, landed, 0.0
            )
        if is_correction if is_taking_back else outcome.teaches > 0:
            teach(evidence, work, depth, arms, usual, lesson)
    outcome.note = _note(trust, log_count) if outcome.teaches else 0


@kernel
def _note(trust: float, log_count: float) -> int:
    """One less the trust in the top byte, and the logarithm of the count of outcomes below it."""
    return round(255 * (1 - trust)) << 24 | round(log_count * _LOG_STEPS)


@kernel
def _read_note(note: int) -> tuple[float, float]:
    return 1 - (note >> 24) / 255, (note & 0xFFFFFF) / _LOG_STEPS


@kernel
def _work_out(
    evidence: Sums, work: Work, depth: int, arms: int, is_retry: bool, time: float
) -> float:
    for number in range(arms):
        work.arms[number].inherited = work.arms[number].effect[LASTING] if is_retry else 0.0
    gather(evidence, work, depth, arms, time)
    return estimate(work, depth, arms)


@kernel
def _line_up(table: Table, work: Work, outcome: Record) -> int:
    """The acquirer used, and then any others that have had a noticeable share."""
    arms, work.arms[0].acquirer = 1, outcome.acquirer
    node = table.rows[find_node(table, work.steps[0].key)]
    cell = np.int64(node.sibling)
    while cell and arms < MAX_OPTIONS:
        row = table.rows[cell]
        if row.key != outcome.acquirer and row.sums[USE] >= 1e-4 * node.sums[USE]:
            work.arms[arms].acquirer = row.key
            arms += 1
        cell = np.int64(row.sibling)
    return arms
