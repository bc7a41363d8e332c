"""Turns one outcome into additions to the sums along its path. The acquirer used is arm 0."""

from typing import NamedTuple

from authroute.arrays.fading_sums import add_at, kept
from authroute.arrays.jit import kernel
from authroute.arrays.table import touch_cell
from authroute.arrays.types import Record
from authroute.strategies.adaptive.layout import (
    DRIFT,
    DRIFT_S,
    FLIGHT_S,
    LASTING,
    LASTING_S,
    TAKEN_BACK,
    TRAFFIC_S,
    Model,
    as_evidence,
    as_lesson,
)
from authroute.strategies.adaptive.path import is_probe
from authroute.strategies.adaptive.work import Work

_SHARED_DRIFT = 0.8
_FILLING = 1.4  # a drift is forgotten this much faster than its variance alone would have it
_MAKING_UP = 2.0  # 1 in theory, but false failures also make the drifts livelier
_LEAST_SENSITIVITY = 1e-3


class Teaching(NamedTuple):
    outcomes: float  # 1 for an outcome, 0 for a correction, and -1 for one taken back
    slope: float  # w
    residual: float  # r, the result less p
    trust: float  # little during an incident
    credence: float  # of its merchant, as a witness to what holds for others
    age_s: float
    is_landing: bool  # it was counted as in flight to this acquirer
    is_studied: bool  # for what it says of the terms


@kernel
def teach(
    model: Model, work: Work, depth: int, arms: int, payment: Record, teaching: Teaching
) -> None:
    """The path has been touched and estimated."""
    evidence = model.evidence
    now = model.status.rows[1].now
    lasting_kept = kept(teaching.age_s / LASTING_S)
    drift_kept = kept(teaching.age_s / DRIFT_S)
    amounts = as_evidence(work.sums)
    outcomes = teaching.outcomes * lasting_kept
    traffic = teaching.outcomes * kept(teaching.age_s / TRAFFIC_S)
    landed = kept(teaching.age_s / FLIGHT_S) if teaching.is_landing else 0.0
    trust = teaching.trust * lasting_kept
    shared_trust = trust * teaching.credence * work.steps[0].say
    lesson_trust = shared_trust * teaching.trust  # an incident is no reason to expect more drift
    for index in range(depth - 1, -1, -1):
        step = work.steps[index]
        if not step.is_taught:
            continue
        term = model.plan.rows[step.term]
        step_trust = shared_trust if step.is_shared else trust
        weight = step_trust * teaching.slope * teaching.outcomes
        residual = step_trust * teaching.residual
        for span in range(step.spans):
            _pass_up(work, index, arms, span, teaching.slope, drift_kept if span else 1.0)
            if teaching.is_studied:
                _note_variances(term, work, index, arms, span, lesson_trust, teaching)
        if teaching.is_studied and outcomes > 0:  # a fleet needs a count that only grows
            _note_use(term, work, index, arms, outcomes, teaching.slope)
        for arm in range(arms if step.spans > DRIFT else 1):
            cell = work.cells[index, arm]
            if arm and abs(cell.sensitivity[LASTING]) < _LEAST_SENSITIVITY:
                continue
            _clear(amounts)
            if arm == 0:
                amounts.outcomes = outcomes
                amounts.in_flight = -landed if step.spans > DRIFT or is_probe(payment) else 0.0
            if step.spans > LASTING:
                amounts.weight, amounts.total = _message(step, cell, LASTING, weight, residual)
            if step.spans > DRIFT:
                drift_weight, amounts.drift_total = _message(step, cell, DRIFT, weight, residual)
                amounts.drift_weight = drift_weight
                amounts.drift_fill = _FILLING * drift_weight * (term.v[DRIFT] + term.c[DRIFT])
            row = (
                touch_cell(evidence.known, step.node, work.arms[arm].acquirer) if arm else step.used
            )
            add_at(evidence, row, now, work.sums)
        _clear(amounts)
        amounts.outcomes = outcomes
        amounts.traffic = traffic
        work.sums[TAKEN_BACK] = max(-outcomes, 0.0)
        add_at(evidence, step.node, now, work.sums)


@kernel
def still_felt(work: Work, depth: int, weight_since: float) -> float:
    """The share of an outcome's pull that is left after others of this weight in all.

    With one term it would be whole, as its sums keep every outcome. With several, each has since
    made up for the others' errors: about 1 / (1 + MAKING_UP weight_since (sum of u - largest u)),
    where u is a node's own variance times its share of the traffic.
    """
    doubt = largest = 0.0
    for index in range(depth):
        step = work.steps[index]
        for span in range(step.spans if step.is_taught else 0):
            opening = work.cells[index, 0].opening[span]
            own = opening * (step.v[span] + opening * step.common_doubt[span]) * (1 - step.outside)
            doubt += own
            largest = max(largest, own)
    return 1 / (1 + _MAKING_UP * weight_since * (doubt - largest))


@kernel
def _message(
    step: Record, cell: Record, span: int, weight: float, residual: float
) -> tuple[float, float]:
    """What one cell's W and S gain: k w g^2, and k (w g^2 theta + r g)."""
    sensitivity = cell.sensitivity[span]
    curvature = weight * sensitivity * sensitivity
    total = curvature * cell.effect[span] + residual * sensitivity
    return step.reach[span] * curvature, step.reach[span] * total


@kernel
def _pass_up(work: Work, index: int, arms: int, span: int, slope: float, freshness: float) -> None:
    """Set g(a), how far the prediction moves with this node's theta(a), and k, the outcome's reach.

    At a leaf, g is 1 for the acquirer used, and k = 1 / (1 + w (V of all other steps)).
    Above it, g is what the node below lets through: however busy, a node is only one witness.
    """
    step = work.steps[index]
    if step.is_leaf:
        for arm in range(arms):
            work.cells[index, arm].sensitivity[span] = 0.0
        used = work.cells[index, 0]
        used.sensitivity[span] = freshness
        step.reach[span] = 1 / (1 + slope * (work.arms[0].doubt - used.doubt[span]))
    else:
        opened = _opened(work, index + 1, arms, span)
        for arm in range(arms):
            work.cells[index, arm].sensitivity[span] = _let_through(
                work, index + 1, arm, span, opened
            )
        step.reach[span] = work.steps[index + 1].reach[span]
    if span == LASTING and step.spans > DRIFT:
        # Outcomes of one week share that week's drift, so together they say less of what lasts.
        used = work.cells[index, 0]
        shared = used.weight[DRIFT] * step.v[DRIFT] * used.sensitivity[span]
        step.reach[span] /= 1 + _SHARED_DRIFT * shared


@kernel
def _opened(work: Work, index: int, arms: int, span: int) -> float:
    """sum(g o)"""
    opened = 0.0
    for arm in range(arms):
        opened += work.cells[index, arm].sensitivity[span] * work.cells[index, arm].opening[span]
    return opened


@kernel
def _let_through(work: Work, index: int, arm: int, span: int, opened: float) -> float:
    """g_above(a) = o(a) (g(a) - K W(a) sum(g o))"""
    cell = work.cells[index, arm]
    common = work.steps[index].common_doubt[span] * cell.weight[span] * opened
    return cell.opening[span] * (cell.sensitivity[span] - common)


@kernel
def _note_variances(
    term: Record, work: Work, index: int, arms: int, span: int, trust: float, teaching: Teaching
) -> None:
    """Would a larger variance have predicted this better? The answers are Gauss-Newton terms.

    With x the slope of eta against a variance u, I gains w x^2 and G gains x (w x u + r).
    For v, x = sum(g_above d). For c, x = sum(g_above) C / c. Variances are shared by all merchants.
    """
    step = work.steps[index]
    weight = trust * teaching.slope * teaching.outcomes
    residual = trust * teaching.residual
    opened = _opened(work, index, arms, span)
    by_v = by_c = 0.0
    for arm in range(arms):
        above = _let_through(work, index, arm, span, opened) * step.scale
        by_v += above * work.cells[index, arm].pull[span]
        by_c += above * step.common_pull[span]
    lesson = as_lesson(term.lesson)
    lesson.v_information[span] += weight * by_v * by_v
    lesson.v_evidence[span] += by_v * (weight * by_v * term.v[span] + residual)
    lesson.c_information[span] += weight * by_c * by_c
    lesson.c_evidence[span] += by_c * (weight * by_c * term.c[span] + residual)


@kernel
def _note_use(
    term: Record, work: Work, index: int, arms: int, outcomes: float, slope: float
) -> None:
    step = work.steps[index]
    lesson = as_lesson(term.lesson)
    if not step.is_private:
        lesson.outcomes += outcomes
        lesson.variety += outcomes * step.outside
    if step.spans and arms > 1:
        lesson.gaps += outcomes * slope * slope * _squared_gap(work, index, arms)


@kernel
def _squared_gap(work: Work, index: int, arms: int) -> float:
    """The mean square of what this node puts between two acquirers: twice the own parts' variance.

    Where a term has no effect, chance alone makes the square of an own part v o (1 - o).
    """
    step = work.steps[index]
    total = squares = chance = 0.0
    for arm in range(arms):
        cell = work.cells[index, arm]
        own = 0.0
        for span in range(step.spans):
            own += step.v[span] * cell.pull[span]
            chance += step.v[span] * cell.opening[span] * (1 - cell.opening[span])
        total += own
        squares += own * own
    return 2 * ((squares - total * total / arms) / (arms - 1) - chance / arms)


@kernel
def _clear(amounts: Record) -> None:
    amounts.outcomes = amounts.traffic = amounts.in_flight = 0.0
    amounts.weight = amounts.total = 0.0
    amounts.drift_fill = amounts.drift_weight = amounts.drift_total = 0.0
