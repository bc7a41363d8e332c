"""Turns one outcome into additions to the sums along its path. The acquirer used is arm 0.

This is an online Gauss-Newton step, as in an extended Kalman filter. The outcome's log-likelihood
is replaced by a quadratic about the present estimate, with the Fisher information w = p (1 - p) and
the residual r = result - p. Each cell on the path then gains

    W += k w g^2            S += k (w g^2 theta + r g)

The sensitivity g is how far the prediction moves with that cell's theta. The reach k, at most 1,
discounts the outcome for what is still unknown of the other terms.

Three sample weights, each between 0 and 1, scale w and r:

    incident weight    low during an incident (incidents/filters.py); applies to every level
    outlier weight     low for an outlier merchant (incidents/outliers.py); shared levels only
    volume weight      low for a very large merchant (lookup.py); shared levels only
"""

from typing import NamedTuple

import numpy as np

from authroute.arrays.decaying_sums import add_at, exp_decay
from authroute.arrays.jit import kernel
from authroute.arrays.table import touch_cell
from authroute.arrays.types import Array, Record
from authroute.payments.fields import MAX_OPTIONS
from authroute.strategies.adaptive.layout import (
    DRIFT,
    DRIFT_S,
    FLIGHT_S,
    LASTING,
    LASTING_S,
    SPANS,
    SPELL_S,
    TRAFFIC_S,
    Model,
    as_evidence,
    as_term_stats,
)
from authroute.strategies.adaptive.lookup import MAX_LEVELS, Path, is_probe, sums_of
from authroute.strategies.adaptive.posterior import Posterior

_MAKING_UP = 2.0  # 1 in theory, but false failures also make the drifts livelier
_LEAST_SENSITIVITY = 1e-3


class Observation(NamedTuple):
    """One outcome, as the update takes it."""

    outcomes: float  # 1 for an outcome, 0 for a correction, and -1 for one taken back
    information: float  # w
    least_information: float  # that W gains, as a step from a rate near 0 or 1 would overshoot
    residual: float  # r
    incident_weight: float
    outlier_weight: float
    age_s: float
    is_landing: bool  # it was counted as in flight to this acquirer
    is_subsampled: bool  # it also counts in the terms' statistics


class Sensitivities(NamedTuple):
    """What `update` passes from each level to the one above. Nothing else reads it."""

    cells: Array  # g, by [level, arm, span]
    reach: Array  # k, by [level, span]


def new_sensitivities() -> Sensitivities:
    return Sensitivities(np.zeros((MAX_LEVELS, MAX_OPTIONS, SPANS)), np.zeros((MAX_LEVELS, SPANS)))


@kernel
def update(
    model: Model,
    path: Path,
    posterior: Posterior,
    payment: Record,
    observation: Observation,
    sensitivities: Sensitivities,
    buffer: Array,
) -> None:
    """Adds an observation to the model's sums, from the leaves up. The path is `touch_path`'s."""
    now = model.status.rows[1].now
    information = observation.information
    curvature = max(information, observation.least_information)
    lasting_kept = exp_decay(observation.age_s / LASTING_S)
    drift_kept = exp_decay(observation.age_s / DRIFT_S)
    spell_kept = exp_decay(observation.age_s / SPELL_S)
    amounts = as_evidence(buffer)
    outcomes = observation.outcomes * lasting_kept
    traffic = observation.outcomes * exp_decay(observation.age_s / TRAFFIC_S)
    landed = exp_decay(observation.age_s / FLIGHT_S) if observation.is_landing else 0.0
    own_weight = observation.incident_weight * lasting_kept
    shared_weight = own_weight * observation.outlier_weight * path.levels[0].volume_weight
    # The incident weight counts twice here, as an incident is no reason to expect more drift.
    stats_weight = shared_weight * observation.incident_weight
    for index in range(len(path.levels) - 1, -1, -1):
        level = path.levels[index]
        if not level.is_updated:
            continue
        term = model.plan.rows[level.term]
        evidence = sums_of(model, level)
        sample_weight = shared_weight if level.is_shared else own_weight
        weight = sample_weight * curvature * observation.outcomes
        residual = sample_weight * observation.residual
        for span in range(level.spans):
            freshness = (drift_kept if level.is_chained else spell_kept) if span else 1.0
            _pass_up(path, posterior, index, span, information, freshness, sensitivities)
            if observation.is_subsampled:
                _note_variances(
                    path, posterior, sensitivities, index, span, stats_weight, observation, term
                )
        if observation.is_subsampled and outcomes > 0:
            _note_use(path, posterior, index, outcomes, information, term)
        for arm in range(len(path.acquirers) if level.is_chained else 1):
            if arm and abs(sensitivities.cells[index, arm, LASTING]) < _LEAST_SENSITIVITY:
                continue
            _clear(amounts)
            if arm == 0:
                amounts.outcomes = outcomes
                amounts.in_flight = -landed if level.is_chained or is_probe(payment) else 0.0
            if level.spans > LASTING:
                amounts.weight, amounts.total = _message(
                    posterior, sensitivities, index, arm, LASTING, weight, residual
                )
            if level.spans > DRIFT:
                drift_weight, amounts.drift_total = _message(
                    posterior, sensitivities, index, arm, DRIFT, weight, residual
                )
                amounts.drift_weight = drift_weight
                amounts.drift_fill = drift_weight * (term.v[DRIFT] + term.c[DRIFT])
            row = touch_cell(evidence.table, level.node, path.acquirers[arm]) if arm else level.used
            add_at(evidence, row, now, buffer)
        _clear(amounts)
        amounts.outcomes = outcomes
        amounts.traffic = traffic
        add_at(evidence, level.node, now, buffer)


@kernel
def remaining_influence(path: Path, posterior: Posterior, weight_since: float) -> float:
    """Gives the share of an outcome's influence that is left after others of this weight in all.

    With one term it would be whole, as its sums keep every outcome. With several, each has since
    made up for the others' errors: about 1 / (1 + MAKING_UP weight_since (sum of u - largest u)),
    where u is a level's own posterior variance times its share of the traffic.
    """
    variance = 0.0
    largest = 0.0
    for index in range(len(path.levels)):
        level = path.levels[index]
        fit = posterior.levels[index]
        for span in range(level.spans if level.is_updated else 0):
            shrinkage = posterior.cells[index, 0].shrinkage[span]
            own = shrinkage * (fit.v[span] + shrinkage * fit.common_variance[span])
            own *= 1 - level.outside
            variance += own
            largest = max(largest, own)
    return 1 / (1 + _MAKING_UP * weight_since * (variance - largest))


@kernel
def _message(
    posterior: Posterior,
    sensitivities: Sensitivities,
    index: int,
    arm: int,
    span: int,
    weight: float,
    residual: float,
) -> tuple[float, float]:
    """What one cell's W and S gain: k w g^2, and k (w g^2 theta + r g)."""
    sensitivity = sensitivities.cells[index, arm, span]
    reach = sensitivities.reach[index, span]
    curvature = weight * sensitivity * sensitivity
    total = curvature * posterior.cells[index, arm].effect[span] + residual * sensitivity
    return reach * curvature, reach * total


@kernel
def _pass_up(
    path: Path,
    posterior: Posterior,
    index: int,
    span: int,
    information: float,
    freshness: float,
    sensitivities: Sensitivities,
) -> None:
    """Sets this level's g(a) and k, from those of the level below.

    At a leaf, g is 1 for the acquirer used, and k = 1 / (1 + w (V of all other levels)).
    Above it, g is what the level below lets through: however busy, a level is only one draw from
    the level above.
    """
    level = path.levels[index]
    g = sensitivities.cells
    reach = sensitivities.reach
    arms = len(path.acquirers)
    if level.is_leaf:
        for arm in range(arms):
            g[index, arm, span] = 0.0
        g[index, 0, span] = freshness
        others = posterior.arms[0].variance - posterior.cells[index, 0].variance[span]
        reach[index, span] = 1 / (1 + information * others)
    else:
        shrunk = _shrunk_sum(posterior, g, index + 1, arms, span)
        for arm in range(arms):
            g[index, arm, span] = _sensitivity_above(
                path, posterior, g, index + 1, arm, span, shrunk
            )
        reach[index, span] = reach[index + 1, span]


@kernel
def _shrunk_sum(posterior: Posterior, g: Array, index: int, arms: int, span: int) -> float:
    """The sum of g(a) o(a) over a level's arms."""
    shrunk = 0.0
    for arm in range(arms):
        shrunk += g[index, arm, span] * posterior.cells[index, arm].shrinkage[span]
    return shrunk


@kernel
def _sensitivity_above(
    path: Path, posterior: Posterior, g: Array, index: int, arm: int, span: int, shrunk: float
) -> float:
    """The chain rule, for one level: g_above(a) = o(a) (g(a) - K W(a) sum(g o))."""
    common_variance = posterior.levels[index].common_variance[span]
    common = common_variance * path.cells[index, arm].weight[span] * shrunk
    return posterior.cells[index, arm].shrinkage[span] * (g[index, arm, span] - common)


@kernel
def _note_variances(
    path: Path,
    posterior: Posterior,
    sensitivities: Sensitivities,
    index: int,
    span: int,
    sample_weight: float,
    observation: Observation,
    term: Record,
) -> None:
    """Adds to the sums from which search/empirical_bayes.py learns the term's variances.

    With x the slope of eta against a variance u, I gains w x^2 and G gains x (w x u + r).
    For v, x = sum(g_above d). For c, x = sum(g_above) C / c. Variances are shared by all merchants.
    """
    g = sensitivities.cells
    arms = len(path.acquirers)
    scale = path.levels[index].scale
    weight = sample_weight * observation.information * observation.outcomes
    residual = sample_weight * observation.residual
    shrunk = _shrunk_sum(posterior, g, index, arms, span)
    by_v = 0.0
    by_c = 0.0
    for arm in range(arms):
        above = _sensitivity_above(path, posterior, g, index, arm, span, shrunk) * scale
        by_v += above * posterior.cells[index, arm].gradient[span]
        by_c += above * posterior.levels[index].common_gradient[span]
    stats = as_term_stats(term.stats)
    stats.v_information[span] += weight * by_v * by_v
    stats.v_evidence[span] += by_v * (weight * by_v * term.v[span] + residual)
    stats.c_information[span] += weight * by_c * by_c
    stats.c_evidence[span] += by_c * (weight * by_c * term.c[span] + residual)


@kernel
def _note_use(
    path: Path, posterior: Posterior, index: int, outcomes: float, information: float, term: Record
) -> None:
    """Adds to the sums from which search/planning.py decides whether the term is worth keeping."""
    level = path.levels[index]
    arms = len(path.acquirers)
    stats = as_term_stats(term.stats)
    if not level.is_private:
        stats.outcomes += outcomes
        stats.variety += outcomes * level.outside
    if level.spans and arms > 1:
        squared_gap = _squared_gap(posterior, index, level.spans, arms)
        stats.gaps += outcomes * information * information * squared_gap


@kernel
def _squared_gap(posterior: Posterior, index: int, spans: int, arms: int) -> float:
    """The mean square of what a level puts between two acquirers: twice the own parts' variance.

    Where a term has no effect, chance alone makes the square of an own part v o (1 - o).
    """
    fit = posterior.levels[index]
    total = 0.0
    squares = 0.0
    chance = 0.0
    for arm in range(arms):
        cell = posterior.cells[index, arm]
        own = 0.0
        for span in range(spans):
            own += fit.v[span] * cell.gradient[span]
            chance += fit.v[span] * cell.shrinkage[span] * (1 - cell.shrinkage[span])
        total += own
        squares += own * own
    return 2 * ((squares - total * total / arms) / (arms - 1) - chance / arms)


@kernel
def _clear(amounts: Record) -> None:
    amounts.outcomes = 0.0
    amounts.traffic = 0.0
    amounts.in_flight = 0.0
    amounts.weight = 0.0
    amounts.total = 0.0
    amounts.drift_fill = 0.0
    amounts.drift_weight = 0.0
    amounts.drift_total = 0.0
