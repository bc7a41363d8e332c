"""Estimates each acquirer's log-odds of approval, if healthy, from the sums on a payment's path.

The model is a hierarchical logistic regression with Gaussian random effects (partial pooling). At
each level, acquirer a has the effect

    theta(a) = mu(a) + a part common to all acquirers + a part of its own

where mu(a) is its effect at the level above, or 0, and the parts have the prior variances c and v.
A cell's sums stand for a Gaussian observation of theta(a), with mean S / W and precision W, so each
level's posterior has a closed form. A level has a lasting effect and may have a drifting one.
These are its spans. The log-odds are

    eta(a) = PRIOR_LOG_ODDS + the sum of theta(a) over the spans of every leaf level

In a chain, a level's theta includes that of the level above it, so only the leaf's is added.

Reference: Gelman and Hill (2007), "Data Analysis Using Regression and Multilevel/Hierarchical
Models".
"""

import math
from typing import NamedTuple

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array
from authroute.payments.fields import MAX_OPTIONS
from authroute.strategies.adaptive.layout import BY_SPAN, LASTING
from authroute.strategies.adaptive.lookup import MAX_LEVELS, Path

PRIOR_LOG_ODDS = 1.0
_TAIL = 0.25  # how far a level's own evidence may stretch its variances
_LEAST_INFORMATION = 0.01

_LEVEL = np.dtype(
    [
        ("v", *BY_SPAN),  # as used here: scaled, and stretched
        ("common_variance", *BY_SPAN),  # K
        ("common_gradient", *BY_SPAN),  # C / c
    ]
)
_CELL = np.dtype(
    [
        ("shrinkage", *BY_SPAN),  # o
        ("gradient", *BY_SPAN),  # d
        ("effect", *BY_SPAN),  # theta
        ("variance", *BY_SPAN),  # V
    ]
)
_ARM = np.dtype([("log_odds", "f8"), ("variance", "f8")])  # eta, and its posterior variance


class Posterior(NamedTuple):
    """What `estimate` works out from a path, with the same indices as the path."""

    levels: Array
    cells: Array  # [level, arm]
    arms: Array


def new_posterior() -> Posterior:
    return Posterior(
        np.zeros(MAX_LEVELS, _LEVEL),
        np.zeros((MAX_LEVELS, MAX_OPTIONS), _CELL),
        np.zeros(MAX_OPTIONS, _ARM),
    )


@kernel
def estimate(plan: Array, path: Path, posterior: Posterior) -> None:
    """Fills `posterior` from a gathered path and the variances in the plan, from the root down."""
    arms = len(path.acquirers)
    for arm in range(arms):
        posterior.arms[arm].log_odds = PRIOR_LOG_ODDS
        posterior.arms[arm].variance = 0.0
    for index in range(len(path.levels)):
        level = path.levels[index]
        term = plan[level.term]
        for span in range(level.spans):
            v = term.v[span] * level.scale
            c = term.c[span] * level.scale
            _condition(path, index, span, v, c, posterior)
            if span == LASTING and level.is_chained:
                v, c = _student_t_variances(posterior, index, arms, v, c)
                _condition(path, index, span, v, c, posterior)
            for arm in range(arms if level.is_leaf else 0):
                posterior.arms[arm].log_odds += posterior.cells[index, arm].effect[span]
                posterior.arms[arm].variance += posterior.cells[index, arm].variance[span]


@kernel
def _condition(path: Path, index: int, span: int, v: float, c: float, posterior: Posterior) -> None:
    """The exact posterior of one level, given the level above, by Gaussian conditioning.

    o(a) = 1 / (1 + v W(a))                    the shrinkage: 1 with no evidence, and 0 with much
    K = c / (1 + c sum(o W))                   the posterior variance of the common part
    C = K sum(o (S - W mu))                    its mean
    d(a) = o(a) (S(a) - W(a) (mu(a) + C))      the log-likelihood's gradient; the own part is v d(a)
    theta(a) = mu(a) + C + v d(a)
    V(a) = v o + K o^2 + (o (1 - K o W))^2 V_above(a)
    """
    arms = len(path.acquirers)
    level = path.levels[index]
    weight = 0.0
    total = 0.0
    for arm in range(arms):
        sums = path.cells[index, arm]
        cell = posterior.cells[index, arm]
        shrinkage = 1 / (1 + v * sums.weight[span])
        above = posterior.cells[index - 1, arm].effect[span] if level.is_nested else 0.0
        cell.shrinkage[span] = shrinkage
        cell.effect[span] = above
        cell.gradient[span] = shrinkage * (sums.total[span] - sums.weight[span] * above)
        weight += shrinkage * sums.weight[span]
        total += cell.gradient[span]
    common_shrinkage = 1 / (1 + c * weight)
    common_variance = c * common_shrinkage
    common = common_variance * total
    fit = posterior.levels[index]
    fit.v[span] = v
    fit.common_variance[span] = common_variance
    fit.common_gradient[span] = common_shrinkage * total
    for arm in range(arms):
        sums = path.cells[index, arm]
        cell = posterior.cells[index, arm]
        shrinkage = cell.shrinkage[span]
        cell.gradient[span] -= shrinkage * sums.weight[span] * common
        cell.effect[span] += common + v * cell.gradient[span]
        cell.variance[span] = shrinkage * (v + common_variance * shrinkage)
        if level.is_nested:
            inherited = shrinkage * (1 - common_variance * shrinkage * sums.weight[span])
            parent = posterior.cells[index - 1, arm]
            cell.variance[span] += inherited * inherited * parent.variance[span]


@kernel
def _student_t_variances(
    posterior: Posterior, index: int, arms: int, v: float, c: float
) -> tuple[float, float]:
    """One step of EM for a Student-t prior: a level that is far from the one above may go further.

    v' = v + TAIL (E[own part^2] - v), and c likewise.
    """
    fit = posterior.levels[index]
    common_variance = fit.common_variance[LASTING]
    squares = 0.0
    for arm in range(arms):
        cell = posterior.cells[index, arm]
        own = v * cell.gradient[LASTING]
        learned = 1 - cell.shrinkage[LASTING]
        squares += own * own + v * cell.shrinkage[LASTING] + learned * learned * common_variance
    common = c * fit.common_gradient[LASTING]
    return v + _TAIL * (squares / arms - v), c + _TAIL * (common * common + common_variance - c)


@kernel
def rate_of(log_odds: float, variance: float) -> float:
    """Gives the posterior mean of the approval rate, by the probit approximation.

    p = 1 / (1 + exp(-eta / sqrt(1 + pi V / 8)))
    """
    return 1 / (1 + math.exp(-log_odds / math.sqrt(1 + math.pi / 8 * variance)))


@kernel
def fisher_information(rate: float) -> float:
    """Gives w = p (1 - p): what one outcome tells of the log-odds, and the slope of p in them."""
    return max(rate * (1 - rate), _LEAST_INFORMATION)
