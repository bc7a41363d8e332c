"""Estimates each acquirer's approval rate, if healthy, from the gathered sums.

Every row holds what its own traffic says of its whole chain. Going down a chain, each level's
estimate is its own evidence shrunk towards the level above, which is exact for a Gaussian tree.
"""

from authroute.arrays.jit import kernel
from authroute.strategies.adaptive.layout import (
    APPROVALS,
    BIN8,
    COMMON_SLOW,
    FAST,
    LASTING,
    OUTCOMES,
    SLOW,
    TOTAL,
    USE,
    WEIGHT,
    Work,
)

BASE_VARIANCE = 0.12  # of a node's log-odds about its parent's, whatever the acquirer
_FIRST_GUESS, _FIRST_GUESS_OUTCOMES = 0.7, 2.0
_TAIL = 0.3  # how far a node's own evidence may stretch its variance, for heavy tails


@kernel
def estimate(work: Work, depth: int, arms: int) -> float:
    """Set the arms' effects and rates. Returns the usual rate of such a payment."""
    usual = _usual_rate(work, depth, arms)
    for number in range(arms):
        arm = work.arms[number]
        arm.effect[LASTING], arm.effect[SLOW], arm.effect[FAST] = arm.inherited, 0, 0
    for index in range(depth):
        _stretch(work, index, arms)
        _descend(work, index, arms, LASTING)
        _descend(work, index, arms, SLOW)
        _descend(work, index, arms, FAST)
    in_use = used = 0.0
    for number in range(arms):
        arm = work.arms[number]
        in_use, used = in_use + arm.use * arm.effect[LASTING], used + arm.use
    for number in range(arms):
        arm = work.arms[number]
        effect = arm.effect[LASTING] - in_use / max(used, 0.5) + arm.effect[SLOW] + arm.effect[FAST]
        arm.rate = usual + slope(usual) * effect
    return usual


@kernel
def slope(rate: float) -> float:
    """Of the rate against the log-odds. It is also what one outcome weighs."""
    return max(rate * (1 - rate), 0.01)


@kernel
def _usual_rate(work: Work, depth: int, arms: int) -> float:
    """Over the acquirers in use. Their shares go through the very same filter as the approvals,
    so that an acquirer is never credited for the ease of the payments that it was sent."""
    rate = _FIRST_GUESS
    for number in range(arms):
        work.arms[number].use = 1 / arms
    for index in range(depth):
        step = work.steps[index]
        is_side = step.level > BIN8  # its sums are of what the earlier chains got wrong
        weight = slope(rate) * BASE_VARIANCE if index else 1 / _FIRST_GUESS_OUTCOMES
        replaced = 0.0 if is_side else step.sums[OUTCOMES]
        surprise = step.sums[APPROVALS] - replaced * rate
        if index:
            opening = 1 / (1 + weight * step.sums[OUTCOMES])
            weight *= 1 + _TAIL * ((surprise * opening) ** 2 * BASE_VARIANCE + opening - 1)
        share = weight / (1 + weight * step.sums[OUTCOMES])
        step.rate_before = rate * is_side
        rate += share * surprise
        for number in range(arms):
            arm, cell = work.arms[number], work.cells[index, number]
            cell.use_before = arm.use * is_side
            arm.use += share * (cell.sums[USE] - replaced * arm.use)
    for number in range(arms):
        work.arms[number].use = min(max(work.arms[number].use, 0.0), 1.0)
    return min(max(rate, 0.001), 0.999)


@kernel
def _above(work: Work, index: int, arm: int, span: int) -> float:
    return 0.0 if work.steps[index].opens_chain else work.cells[index - 1, arm].effect[span]


@kernel
def _stretch(work: Work, index: int, arms: int) -> None:
    """One step of EM for a Student-t: a node that is far from its parent may go further."""
    variance, squares = work.steps[index].variance[LASTING], 0.0
    for arm in range(arms):
        sums = work.cells[index, arm].sums
        opening = 1 / (1 + sums[WEIGHT] * variance)
        pull = (sums[TOTAL] - sums[WEIGHT] * _above(work, index, arm, LASTING)) * opening
        squares += pull * pull * variance + opening
    work.steps[index].variance[LASTING] *= 1 + _TAIL * (squares / arms - 1)


@kernel
def _descend(work: Work, index: int, arms: int, span: int) -> None:
    """What all of a node's acquirers share in a drift is set apart, and credited to none."""
    step, common_kind = work.steps[index], COMMON_SLOW + span - SLOW
    variance = step.variance[span]
    surprise = weight = common = common_opening = 0.0
    for arm in range(arms):
        cell = work.cells[index, arm]
        own_weight, above = cell.sums[WEIGHT + 2 * span], _above(work, index, arm, span)
        opening = cell.opening[span] = 1 / (1 + own_weight * variance)
        cell.effect[span] = above
        cell.pull[span] = (cell.sums[TOTAL + 2 * span] - own_weight * above) * opening
        surprise, weight = surprise + cell.pull[span], weight + own_weight * opening
    if span != LASTING:
        common_opening = 1 / (1 + weight * step.variance[common_kind])
        common = step.variance[common_kind] * surprise * common_opening
    for arm in range(arms):
        cell = work.cells[index, arm]
        opening = cell.opening[span]
        own = cell.pull[span] - cell.sums[WEIGHT + 2 * span] * opening * common
        cell.effect[span] += common + variance * own
        work.arms[arm].effect[span] += common + variance * own
        cell.pull[span] = own * opening
        if span != LASTING:
            cell.pull[common_kind] = surprise * common_opening * common_opening * opening
