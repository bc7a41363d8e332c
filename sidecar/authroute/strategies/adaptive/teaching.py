"""Turns one outcome into additions to the sums along its path."""

from typing import NamedTuple

from authroute.arrays.fading_sums import Sums, add_at
from authroute.arrays.jit import kernel
from authroute.arrays.table import mark_changed, touch_cell
from authroute.strategies.adaptive.layout import (
    APPROVALS,
    COMMON_FAST,
    COMMON_SLOW,
    FAST,
    IN_FLIGHT,
    ISSUER,
    LASTING,
    OUTCOMES,
    RECENT,
    SLOW,
    TOTAL,
    UNREACHED,
    USE,
    WEIGHT,
    Work,
)
from authroute.strategies.adaptive.rates import slope
from authroute.strategies.adaptive.variances import note_lessons

SETTLING_OUTCOMES = 10  # until then the usual rate is a guess, and its error is nobody's doing
_SHARED_DRIFT, _STEP_SKEW = 1.25, 0.35
_LEAST_USE = 0.002  # an acquirer used less than this for such payments is not compared


class Lesson(NamedTuple):
    time: float
    won: bool
    unreached: bool
    trust: float  # its weight: little during an incident
    seen: float  # outcomes before it
    landed: float  # what is left of it in the count of payments in flight
    excess: float  # approvals to take from the acquirer's drifts; see batch._teach_both


@kernel
def teach(evidence: Sums, work: Work, depth: int, arms: int, usual: float, lesson: Lesson) -> None:
    """The acquirer used is arm 0. The path has been touched and estimated."""
    weight = slope(usual) * lesson.trust * lesson.seen / (lesson.seen + SETTLING_OUTCOMES)
    surprise = (lesson.won - work.arms[0].rate) / slope(usual)
    note_lessons(work, depth, arms, weight, surprise)
    # Lasting effects learn only by comparison with the acquirers that such payments usually get.
    # The side that is less well known takes more of the step.
    reach = 0.0
    for number in range(arms):
        arm = work.arms[number]
        arm.contrast = (number == 0) - arm.use
        known = work.cells[min(ISSUER, depth - 1), number].sums[WEIGHT]
        arm.vagueness = (known + 5) ** -_STEP_SKEW if arms > 2 else 1.0
        reach += abs(arm.contrast) * arm.vagueness
    for number in range(arms):
        if number == 0 or work.arms[number].use > _LEAST_USE:
            _teach_arm(evidence, work, depth, number, (weight, surprise, reach), lesson)
    amounts = work.amounts
    amounts[:] = 0
    amounts[OUTCOMES] = amounts[RECENT] = lesson.trust
    amounts[UNREACHED] = lesson.trust * lesson.unreached
    for index in range(depth):
        amounts[APPROVALS] = lesson.trust * (lesson.won - work.steps[index].rate_before)
        add_at(evidence, work.steps[index].node, lesson.time, amounts)


@kernel
def _teach_arm(
    evidence: Sums,
    work: Work,
    depth: int,
    number: int,
    news: tuple[float, float, float],
    lesson: Lesson,
) -> None:
    weight, surprise, reach = news
    arm, used, amounts = work.arms[number], work.arms[0], work.amounts
    curvature = weight * abs(arm.contrast) * reach / arm.vagueness
    push = weight * arm.contrast * (surprise + used.effect[SLOW] + used.effect[FAST])
    amounts[:] = 0
    amounts[IN_FLIGHT] = -lesson.landed * (number == 0)
    own = weight if number == 0 else 0.0
    excess = lesson.excess if number == 0 else 0.0
    lasting = slow = fast = 0.0
    leaf = work.cells[0, number]
    for index in range(depth - 1, -1, -1):
        step, cell = work.steps[index], work.cells[index, number]
        if index == depth - 1 or work.steps[index + 1].opens_chain:
            leaf = cell
            lasting = slow = fast = 1.0
        # Outcomes of one week share that week's drift, so together they say less of what lasts.
        drift = work.cells[index, 0].sums[WEIGHT + 2 * SLOW] * step.variance[SLOW]
        lasting /= 1 + _SHARED_DRIFT * drift * used.contrast
        amounts[USE] = lesson.trust * ((number == 0) - cell.use_before)
        amounts[WEIGHT] = lasting * curvature
        amounts[TOTAL] = lasting * (curvature * leaf.effect[LASTING] + push)
        amounts[WEIGHT + 2 * SLOW], amounts[WEIGHT + 2 * FAST] = slow * own, fast * own
        slow_total = own * (leaf.effect[SLOW] + used.effect[FAST] + surprise)
        amounts[TOTAL + 2 * SLOW] = slow * (slow_total - excess)
        amounts[TOTAL + 2 * FAST] = fast * (own * (leaf.effect[FAST] + surprise) - excess)
        cell.row = cell.row if cell.row else touch_cell(evidence.known, step.node, arm.acquirer)
        mark_changed(evidence.known, cell.row)
        add_at(evidence, cell.row, lesson.time, amounts)
        # However much traffic a node has, it is only one witness to the level above.
        lasting *= cell.opening[LASTING]
        if number == 0:
            slow /= 1 + cell.sums[WEIGHT + 2 * SLOW] * (
                step.variance[SLOW] + step.variance[COMMON_SLOW]
            )
            fast /= 1 + cell.sums[WEIGHT + 2 * FAST] * (
                step.variance[FAST] + step.variance[COMMON_FAST]
            )
