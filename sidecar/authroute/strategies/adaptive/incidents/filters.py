"""Detects incidents. Each cell runs a hidden Markov filter over healthy and the SEVERITIES.

This is the forward algorithm. A filter's state is the odds of each severity against healthy, and
each outcome takes it through two steps:

    predict_belief    b = the chance of each severity, after incidents have begun and ended
    update_odds       odds = the outcome's likelihood ratio * b / (1 - sum(b))

Three severities are passing: two brownouts and an outage. A refusal lasts, as when an account is
blocked or not set up. Each level also has a shared filter in its node row, for trouble at all
acquirers at once, which is the issuer's or the merchant's and demotes nobody. An acquirer's own
filter is conditional on there being none, so one acquirer's failures alone cannot keep the shared
filter up. While all is quiet, that one only follows the filter of the acquirer last used.

A filter judges an outcome against what the payment's other filters expect, so the blame settles on
the scope that explains the failures best. Its clock is when payments were made, not reported.

Reference: Rabiner (1989), "A tutorial on hidden Markov models and selected applications in speech
recognition".
"""

from typing import NamedTuple

import numpy as np

from authroute.arrays.decaying_sums import Sums, exp_decay
from authroute.arrays.jit import kernel
from authroute.arrays.table import row_number
from authroute.arrays.types import Array, Record
from authroute.payments.fields import MAX_OPTIONS
from authroute.payments.reasons import Result
from authroute.strategies.adaptive.layout import (
    BY_SEVERITY,
    DOWN,
    MILD,
    REFUSED,
    SEVERE,
    SEVERITIES,
)
from authroute.strategies.adaptive.lookup import (
    MAX_LEVELS,
    Path,
    arm_of,
    faded_sums,
    merchant_index,
)
from authroute.strategies.adaptive.terms import Kind

QUIET = 0.02  # lower odds are read as healthy
_PASSING_S = 6500.0
_REFUSAL_S = 45 * 86_400.0
# Incidents also begin and end with outcomes, for traffic that is faster than the clock can tell.
_ONSET_PER_OUTCOME = 2e-4
_END_PER_OUTCOME = 0.003
_REFUSAL_END_PER_OUTCOME = 0.0003
SHARED_ONSET = 0.25  # of an acquirer's own
_PRIVATE_ONSET = 0.1  # of trouble for one large merchant alone, against trouble for all
_SETTLING_OUTCOMES = 100  # of a level's traffic, which count even in an incident that lasts
_ALIAS_SHARE = 0.97
_LEAST_ALIAS_TRAFFIC = 20.0

# By kind: the share of time spent at each passing severity, and the share that is refused.
_USUAL = {
    Kind.ALL: (0.002, 0),
    Kind.COUNTRY: (0.002, 0.002),
    Kind.ISSUER: (0.0012, 0),
    Kind.BIN: (0.0012, 0),
    Kind.BIN8: (0.0006, 0),
    Kind.COMPANY: (0.001, 0.002),
    Kind.MERCHANT: (0.001, 0.018),
    Kind.VARIANT: (0.001, 0.002),
    Kind.INTERACTION: (0.001, 0.002),
    Kind.OTHER: (0.001, 0.002),
    Kind.ACCOUNT: (0, 0.015),
    Kind.LIMIT: (0, 0.008),
    Kind.LATE: (0.002, 0),
    Kind.UNMONITORED: (0, 0),
}
PASSING_SHARES = tuple(float(_USUAL[kind][0]) for kind in Kind)
REFUSED_SHARES = tuple(float(_USUAL[kind][1]) for kind in Kind)

_ARM_HEALTH = np.dtype(
    [
        ("trouble", "f8"),  # the chance of an incident of its own, at any level
        ("down", "f8"),  # the chance of an outage or a refusal
        ("rate_factor", "f8"),  # the share of its rate that incidents are expected to leave
        ("worst", "f8"),  # the highest chance of trouble at any one level
        ("probes", "f8"),  # payments in flight at that level
    ]
)
_LEVEL_BELIEFS = np.dtype(
    [
        ("rate_factor", "f8"),  # the share of the rate that this level's incidents leave
        ("is_monitored", "?"),  # the fields below are set only if so
        ("runs_shared", "?"),  # the shared filter runs, and does not just follow
        ("own", *BY_SEVERITY),  # in trouble at the acquirer used, unless all are
        ("shared", *BY_SEVERITY),  # in trouble at every acquirer, if that filter runs
    ],
    align=True,
)


class Health(NamedTuple):
    """What the filters say of a route's candidates. `assess_health` fills it."""

    arms: Array
    belief: Array  # room for the belief of one filter at a time


class SharedTrouble(NamedTuple):
    """A payment's chance of trouble at all acquirers, and the share of its rate that is left."""

    trouble: float
    rate_factor: float


def new_health() -> Health:
    return Health(np.zeros(MAX_OPTIONS, _ARM_HEALTH), np.zeros(len(SEVERITIES)))


def new_beliefs() -> Array:
    """Gives room for what each level expects of an outcome. `predict_filters` fills it."""
    return np.zeros(MAX_LEVELS, _LEVEL_BELIEFS)


@kernel
def predict_belief(
    belief: Array, row: Record, time: float, outcomes: float, passing: float, refused: float
) -> None:
    """Writes to `belief` the chance of each severity at `time`, after this many more outcomes.

    b = stays (1 - END outcomes) odds / (1 + sum(odds)) + share (1 - stays + ONSET outcomes)
    where stays = exp(-elapsed / the usual length), and the shares are `passing` and `refused`.
    """
    elapsed = max(time - row.observed_at, 0.0)
    stays = exp_decay(elapsed * (1 / _PASSING_S)) if row.observed_at else 0.0
    lasts = exp_decay(elapsed * (1 / _REFUSAL_S)) if row.observed_at else 0.0
    scale = 1 / (1.0 + total(row.odds))
    onset = _ONSET_PER_OUTCOME * outcomes
    for severity in range(REFUSED):
        held = row.odds[severity] * scale * stays * (1 - _END_PER_OUTCOME * outcomes)
        belief[severity] = held + passing * (1 - stays + onset)
    held = row.odds[REFUSED] * scale * lasts * (1 - _REFUSAL_END_PER_OUTCOME * outcomes)
    belief[REFUSED] = held + refused * (1 - lasts + onset)


@kernel
def assess_health(
    evidence: Sums, path: Path, arms: int, time: float, health: Health, buffer: Array
) -> SharedTrouble:
    """Fills `health` for the path's first `arms`, and gives the trouble that all of them share."""
    rows = evidence.table.rows
    belief = health.belief
    well = 1.0
    no_severe = 1.0
    shared_factor = 1.0
    for level in path.levels:
        if total(rows[level.node].odds) > QUIET:
            predict_belief(belief, rows[level.node], time, 0.0, 0.0, 0.0)
            well *= 1 - total(belief)
            no_severe *= 1 - belief[SEVERE] - belief[DOWN]
            shared_factor *= rate_factor_of(belief)
    for own in health.arms[:arms]:
        own.trouble = 0.0
        own.down = 0.0
        own.worst = 0.0
        own.rate_factor = 1.0
    for level in path.levels:
        row = row_number(rows[level.node].sibling if level.kind != Kind.UNMONITORED else 0)
        while row:
            is_troubled = total(rows[row].odds) > QUIET
            arm = arm_of(path.acquirers, arms, rows[row].key) if is_troubled else -1
            if arm >= 0:
                predict_belief(belief, rows[row], time, 0.0, 0.0, 0.0)
                discount_shared(belief, well, no_severe)
                in_flight = faded_sums(evidence, row, time, buffer).in_flight
                _add_trouble(health.arms[arm], belief, in_flight)
            row = row_number(rows[row].sibling)
    return SharedTrouble(1 - well, shared_factor)


@kernel
def discount_shared(belief: Array, no_trouble: float, no_severe: float) -> None:
    """A brownout that is no worse than everyone's is not an acquirer's own."""
    belief[MILD] *= no_trouble
    belief[SEVERE] *= no_severe


@kernel
def _add_trouble(arm: Record, belief: Array, in_flight: float) -> None:
    arm.trouble += (1 - arm.trouble) * total(belief)
    arm.down += (1 - arm.down) * (belief[DOWN] + belief[REFUSED])
    arm.rate_factor *= rate_factor_of(belief)
    if total(belief) > arm.worst:
        arm.worst = total(belief)
        arm.probes = max(in_flight, 0.0)


@kernel
def predict_filters(
    rows: Array, levels: Array, time: float, freshness: float, beliefs: Array
) -> tuple[float, float]:
    """Fills `beliefs` for an outcome. Gives its incident weight, and the share of p that is left.

    The weight keeps an incident from being remembered as a poor acquirer. It is set before the
    result is seen, so it biases nothing. Only a fresh payment can show a refusal, as an old one's
    may have ended: `freshness` falls from 1 to 0 with the payment's age.
    """
    incident_weight = 1.0
    rate_factor = 1.0
    for index in range(len(levels)):
        level = levels[index]
        belief = beliefs[index]
        cell = rows[level.used]
        belief.rate_factor = 1.0
        belief.is_monitored = _is_monitored(levels, index) or total(cell.odds) > QUIET
        if not belief.is_monitored:
            continue
        rarity = _PRIVATE_ONSET if level.is_private else 1.0
        passing = rarity * PASSING_SHARES[level.kind]
        refusing = rarity * REFUSED_SHARES[level.kind] * freshness
        predict_belief(belief.own, cell, time, 1.0, passing, refusing)
        node = rows[level.node]
        belief.runs_shared = passing > 0 and max(total(cell.odds), total(node.odds)) > QUIET
        belief.shared[:] = 0
        if belief.runs_shared:
            predict_belief(belief.shared, node, time, 1.0, SHARED_ONSET * passing, 0.0)
            # Shared trouble that has just ended leaves the acquirer well.
            kept = 1 / max((1 + total(node.odds)) * (1 - total(belief.shared)), 1.0)
            for severity in range(REFUSED):
                belief.own[severity] *= kept
        seen = levels[0 if level.kind == Kind.LATE else index].traffic
        discount = seen / (seen + _SETTLING_OUTCOMES)
        shared = total(belief.shared)
        refused = belief.own[REFUSED]
        incident_weight *= 1 - refused - discount * (total(belief.own) - refused)
        incident_weight *= 1 - discount * shared
        own_loss = (1 - shared) * (1 - rate_factor_of(belief.own))
        belief.rate_factor = rate_factor_of(belief.shared) - own_loss
        rate_factor *= belief.rate_factor
    return incident_weight, rate_factor


@kernel
def _is_monitored(levels: Array, index: int) -> bool:
    """A level that is a wider one under another name would only split the blame."""
    level = levels[index]
    if level.kind == Kind.UNMONITORED:
        return False
    wider = levels[index - 1 if level.is_nested else 0]
    is_of_account = level.kind == Kind.ACCOUNT or level.kind == Kind.LIMIT
    if is_of_account or (level.is_private and not level.is_nested):
        wider = levels[merchant_index(levels[:index])]
    return not index or level.traffic < max(_ALIAS_SHARE * wider.traffic, _LEAST_ALIAS_TRAFFIC)


@kernel
def likelihood_ratio(
    result: int, severity: int, rate: float, others: float, unreached: float
) -> float:
    """Gives how much likelier a result is at this severity than when healthy.

    `rate` is the healthy approval rate, `others` is the share of it that the other filters'
    incidents leave, and `unreached` is how often a healthy acquirer cannot be reached.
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
def update_odds(row: Record, belief: Array, ratios: Array, time: float) -> None:
    """Applies Bayes' rule to the filter in `row`: odds = ratio b / (1 - sum(b))."""
    scale = 1 / max(1 - total(belief), 1e-6)
    for severity in range(len(SEVERITIES)):
        row.odds[severity] = belief[severity] * scale * ratios[severity]
    row.observed_at = time


@kernel
def total(chances: Array) -> float:
    """Gives the sum over the severities, of beliefs or of odds."""
    return np.float64(chances[MILD]) + chances[SEVERE] + chances[DOWN] + chances[REFUSED]


@kernel
def rate_factor_of(belief: Array) -> float:
    """Gives the share of the approval rate that is expected to be left, under this belief."""
    lost = 0.0
    for severity in range(len(SEVERITIES)):
        lost += belief[severity] * (1 - SEVERITIES[severity])
    return 1 - lost
