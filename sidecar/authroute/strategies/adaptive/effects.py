"""Estimates each acquirer's log-odds of approval, if healthy, from the gathered sums.

    eta(a) = FIRST_LOG_ODDS + the sum of theta(a) over both spans of every leaf step

In a chain, a node's theta includes that of the node above it, so only the leaf's is added.
"""

import math

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array
from authroute.strategies.adaptive.layout import DRIFT, LASTING
from authroute.strategies.adaptive.work import Work

FIRST_LOG_ODDS = 1.0
_TAIL = 0.25  # how far a node's own evidence may stretch its variances
_LEAST_SLOPE = 0.01


@kernel
def estimate(plan: Array, work: Work, depth: int, arms: int) -> None:
    for arm in range(arms):
        work.arms[arm].log_odds = FIRST_LOG_ODDS
        work.arms[arm].doubt = 0.0
    for index in range(depth):
        step = work.steps[index]
        term = plan[step.term]
        for span in range(step.spans):
            v = term.v[span] * step.scale
            c = term.c[span] * step.scale
            _weigh(work, index, arms, span, v, c)
            if span == LASTING and step.spans > DRIFT:
                v, c = _stretched(work, index, arms, v, c)
                _weigh(work, index, arms, span, v, c)
            for arm in range(arms if step.is_leaf else 0):
                work.arms[arm].log_odds += work.cells[index, arm].effect[span]
                work.arms[arm].doubt += work.cells[index, arm].doubt[span]


@kernel
def effect_above(work: Work, index: int, arm: int, span: int) -> float:
    """mu"""
    return work.cells[index - 1, arm].effect[span] if work.steps[index].is_nested else 0.0


@kernel
def _weigh(work: Work, index: int, arms: int, span: int, v: float, c: float) -> None:
    """The exact posterior of one node, given the node above.

    o(a) = 1 / (1 + v W(a))                    how much is left to learn
    K = c / (1 + c sum(o W))                   the variance of the common part
    C = K sum(o (S - W mu))                    its mean
    d(a) = o(a) (S(a) - W(a) (mu(a) + C))      the acquirer's own part is v d(a)
    theta(a) = mu(a) + C + v d(a)
    V(a) = v o + K o^2 + (o (1 - K o W))^2 V_above(a)
    """
    step = work.steps[index]
    weight = total = 0.0
    for arm in range(arms):
        cell = work.cells[index, arm]
        opening = 1 / (1 + v * cell.weight[span])
        above = effect_above(work, index, arm, span)
        cell.opening[span] = opening
        cell.effect[span] = above
        cell.pull[span] = opening * (cell.total[span] - cell.weight[span] * above)
        weight += opening * cell.weight[span]
        total += cell.pull[span]
    common_opening = 1 / (1 + c * weight)
    common_doubt = c * common_opening
    common = common_doubt * total
    step.v[span] = v
    step.common_doubt[span] = common_doubt
    step.common_pull[span] = common_opening * total
    for arm in range(arms):
        cell = work.cells[index, arm]
        opening = cell.opening[span]
        cell.pull[span] -= opening * cell.weight[span] * common
        cell.effect[span] += common + v * cell.pull[span]
        cell.doubt[span] = opening * (v + common_doubt * opening)
        if step.is_nested:
            inherited = opening * (1 - common_doubt * opening * cell.weight[span])
            cell.doubt[span] += inherited * inherited * work.cells[index - 1, arm].doubt[span]


@kernel
def _stretched(work: Work, index: int, arms: int, v: float, c: float) -> tuple[float, float]:
    """One step of EM for a Student-t: a node that is far from the one above may go further.

    v' = v + TAIL (E[own part^2] - v), and c likewise.
    """
    step = work.steps[index]
    common_doubt = step.common_doubt[LASTING]
    squares = 0.0
    for arm in range(arms):
        cell = work.cells[index, arm]
        own = v * cell.pull[LASTING]
        closed = 1 - cell.opening[LASTING]
        squares += own * own + v * cell.opening[LASTING] + closed * closed * common_doubt
    common = c * step.common_pull[LASTING]
    return v + _TAIL * (squares / arms - v), c + _TAIL * (common * common + common_doubt - c)


@kernel
def rate_of(log_odds: float, doubt: float) -> float:
    """p, the mean of the rate: 1 / (1 + exp(-eta / sqrt(1 + pi V / 8)))"""
    return 1 / (1 + math.exp(-log_odds / math.sqrt(1 + math.pi / 8 * doubt)))


@kernel
def slope(rate: float) -> float:
    """w = p (1 - p), of the rate against the log-odds. It is also what one outcome weighs."""
    return max(rate * (1 - rate), _LEAST_SLOPE)
