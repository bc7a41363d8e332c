"""Notices incidents. Each cell runs a small hidden Markov filter over healthy and the SEVERITIES.

A filter's state is the odds of each severity against healthy. Three are passing: two brownouts and
an outage. A refusal lasts, as when an account is blocked or not set up. Each node has a filter too,
for trouble at all acquirers at once, which is the issuer's or the merchant's and demotes nobody.
While all is quiet, that one only follows the filter of the acquirer last used.

A filter judges an outcome against what the payment's other filters expect, so the blame settles on
the scope that explains the failures best. Its clock is when payments were made, not reported.
"""

from typing import NamedTuple

import numpy as np

from authroute.arrays.fading_sums import Sums, kept
from authroute.arrays.jit import kernel
from authroute.arrays.table import row_number
from authroute.arrays.types import Array, Record
from authroute.payments.reasons import Result
from authroute.strategies.adaptive.layout import DOWN, MILD, REFUSED, SEVERE, SEVERITIES
from authroute.strategies.adaptive.path import merchant_step, place_of, sums_of
from authroute.strategies.adaptive.terms import Level
from authroute.strategies.adaptive.work import Work

QUIET = 0.02  # lower odds are read as healthy
_PASSING_S = 6500.0
_REFUSAL_S = 45 * 86_400.0
# Incidents also begin and end with outcomes, for traffic that is faster than the clock can tell.
_ONSET_PER_OUTCOME = 2e-4
_END_PER_OUTCOME = 0.003
_REFUSAL_END_PER_OUTCOME = 0.0003
SHARED_ONSET = 0.25  # of an acquirer's own
_PRIVATE_ONSET = 0.1  # of trouble for one large merchant alone, against trouble for all
_TRICKLE = 0.05  # of outcomes that teach during an incident, so that a change for good is learned
_SETTLING_OUTCOMES = 100
_ALIAS_SHARE = 0.97
_LEAST_ALIAS_TRAFFIC = 20.0

# By level: the share of time spent at each passing severity, and the share that is refused.
_USUAL = {
    Level.ALL: (0.002, 0),
    Level.COUNTRY: (0.002, 0.002),
    Level.ISSUER: (0.0012, 0),
    Level.BIN: (0.0012, 0),
    Level.BIN8: (0.0006, 0),
    Level.COMPANY: (0.001, 0.002),
    Level.MERCHANT: (0.001, 0.018),
    Level.VARIANT: (0.001, 0.002),
    Level.INTERACTION: (0.001, 0.002),
    Level.OTHER: (0.001, 0.002),
    Level.ACCOUNT: (0, 0.015),
    Level.LIMIT: (0, 0.008),
    Level.LATE: (0.002, 0),
    Level.UNWATCHED: (0, 0),
}
PASSING_SHARES = tuple(float(_USUAL[level][0]) for level in Level)
REFUSED_SHARES = tuple(float(_USUAL[level][1]) for level in Level)


class SharedTrouble(NamedTuple):
    """Of a payment: the chance of trouble at all acquirers, and what that leaves of the rate."""

    trouble: float
    left: float


@kernel
def believe(
    belief: Array, row: Record, time: float, outcomes: float, passing: float, refused: float
) -> None:
    """The chance of each severity at this time, and after this many outcomes.

    b = stays (1 - END outcomes) odds / (1 + sum(odds)) + share (1 - stays + ONSET outcomes)
    where stays = exp(-elapsed / the usual length), and the shares are `passing` and `refused`.
    """
    elapsed = max(time - row.watched, 0.0)
    stays = kept(elapsed * (1 / _PASSING_S)) if row.watched else 0.0
    lasts = kept(elapsed * (1 / _REFUSAL_S)) if row.watched else 0.0
    scale = 1 / (1.0 + total(row.odds))
    onset = _ONSET_PER_OUTCOME * outcomes
    for severity in range(REFUSED):
        held = row.odds[severity] * scale * stays * (1 - _END_PER_OUTCOME * outcomes)
        belief[severity] = held + passing * (1 - stays + onset)
    held = row.odds[REFUSED] * scale * lasts * (1 - _REFUSAL_END_PER_OUTCOME * outcomes)
    belief[REFUSED] = held + refused * (1 - lasts + onset)


@kernel
def assess(evidence: Sums, work: Work, depth: int, arms: int, time: float) -> SharedTrouble:
    """Set each arm's chance of trouble and of being down, and what is left of its rate."""
    rows = evidence.known.rows
    well = no_severe = shared_left = 1.0
    for step in work.steps[:depth]:
        if total(rows[step.node].odds) > QUIET:
            belief = step.shared_belief
            believe(belief, rows[step.node], time, 0.0, 0.0, 0.0)
            well *= 1 - total(belief)
            no_severe *= 1 - belief[SEVERE] - belief[DOWN]
            shared_left *= left_by(belief)
    for arm in work.arms[:arms]:
        arm.trouble = arm.down = arm.worst = 0.0
        arm.left = 1.0
    for step in work.steps[:depth]:
        row = row_number(rows[step.node].sibling if step.level != Level.UNWATCHED else 0)
        while row:
            number = place_of(work, arms, rows[row].key) if total(rows[row].odds) > QUIET else -1
            if number >= 0:
                belief = step.belief
                believe(belief, rows[row], time, 0.0, 0.0, 0.0)
                excuse(belief, well, no_severe)
                _add_trouble(
                    work.arms[number], belief, sums_of(evidence, work, row, time).in_flight
                )
            row = row_number(rows[row].sibling)
    return SharedTrouble(1 - well, shared_left)


@kernel
def excuse(belief: Array, no_trouble: float, no_severe: float) -> None:
    """A brownout that is no worse than everyone's is not an acquirer's own."""
    belief[MILD] *= no_trouble
    belief[SEVERE] *= no_severe


@kernel
def _add_trouble(arm: Record, belief: Array, in_flight: float) -> None:
    arm.trouble += (1 - arm.trouble) * total(belief)
    arm.down += (1 - arm.down) * (belief[DOWN] + belief[REFUSED])
    arm.left *= left_by(belief)
    if total(belief) > arm.worst:
        arm.worst = total(belief)
        arm.probes = max(in_flight, 0.0)


@kernel
def expect(
    rows: Array, work: Work, depth: int, time: float, freshness: float
) -> tuple[float, float]:
    """Set the steps' beliefs for arm 0. Returns the trust in its outcome, and what is left of p.

    An incident is not to be remembered as a poor acquirer. The trust is set before the outcome is
    seen, so it biases nothing. Only fresh payments can show a refusal: an old one may have ended.
    """
    trust = left = 1.0
    for index in range(depth):
        step = work.steps[index]
        own = rows[step.used]
        step.is_watched = _is_watched(work, index) or total(own.odds) > QUIET
        if not step.is_watched:
            continue
        rarity = _PRIVATE_ONSET if step.is_private else 1.0
        passing = rarity * PASSING_SHARES[step.level]
        refusing = rarity * REFUSED_SHARES[step.level] * freshness
        believe(step.belief, own, time, 1.0, passing, refusing)
        seen = work.steps[0 if step.level == Level.LATE else index].traffic
        doubted = (1 - _TRICKLE) * seen / (seen + _SETTLING_OUTCOMES)
        refused = step.belief[REFUSED]
        trust *= 1 - refused - doubted * (total(step.belief) - refused)
        left *= left_by(step.belief)
        node = rows[step.node]
        step.is_stirred = passing > 0 and max(total(own.odds), total(node.odds)) > QUIET
        if step.is_stirred:
            believe(step.shared_belief, node, time, 1.0, SHARED_ONSET * passing, 0.0)
            trust *= 1 - doubted * total(step.shared_belief)
            left *= left_by(step.shared_belief)
    return trust, left


@kernel
def _is_watched(work: Work, index: int) -> bool:
    """A node that is a wider one under another name would only split the blame."""
    step = work.steps[index]
    if step.level == Level.UNWATCHED:
        return False
    wider = work.steps[index - 1 if step.is_nested else 0]
    is_of_account = step.level == Level.ACCOUNT or step.level == Level.LIMIT
    if is_of_account or (step.is_private and not step.is_nested):
        wider = work.steps[merchant_step(work, index)]
    return not index or step.traffic < max(_ALIAS_SHARE * wider.traffic, _LEAST_ALIAS_TRAFFIC)


@kernel
def ratio(result: int, severity: int, rate: float, others: float, unreached: float) -> float:
    """How much likelier a result is at this severity than when healthy.

    `others` is what the other filters' incidents leave of the rate.
    """
    remains = SEVERITIES[severity]
    if result == Result.APPROVED:
        return remains
    if result == Result.DECLINED:
        return (1 - rate * others * remains) / (1 - rate * others)
    if severity == REFUSED:  # a refusal is an answer
        return 1.0
    # In an incident, half of what is lost is lost this way.
    return (2 * unreached + 1 - others * remains) / (2 * unreached + 1 - others)


@kernel
def update(row: Record, belief: Array, ratios: Array, time: float) -> None:
    """odds = ratio b / (1 - sum(b))"""
    scale = 1 / max(1 - total(belief), 1e-6)
    for severity in range(len(SEVERITIES)):
        row.odds[severity] = belief[severity] * scale * ratios[severity]
    row.watched = time


@kernel
def total(chances: Array) -> float:
    return np.float64(chances[MILD]) + chances[SEVERE] + chances[DOWN] + chances[REFUSED]


@kernel
def left_by(belief: Array) -> float:
    lost = 0.0
    for severity in range(len(SEVERITIES)):
        lost += belief[severity] * (1 - SEVERITIES[severity])
    return 1 - lost
