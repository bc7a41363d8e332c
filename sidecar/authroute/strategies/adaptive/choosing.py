"""Turns the estimates into each candidate's chance of going first.

The rule is an upper confidence bound (UCB). Each candidate is valued at its log-odds plus a bonus

    UCB_SCALE sqrt(the variance that trying it could resolve)

less its fees and what incidents cost, and the highest value leads. A softmax splits only near ties.
Two kinds of probe then take a little of the leader's chance: for an acquirer in an incident that
would lead if it were healthy, and for one that seems worse (incidents/cusum.py).

Reference: Auer, Cesa-Bianchi and Fischer (2002), "Finite-time analysis of the multiarmed bandit
problem".
"""

import math

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array, Record
from authroute.payments.fields import MAX_OPTIONS
from authroute.strategies.adaptive.incidents.cusum import TESTED_LEAD, probe_chance
from authroute.strategies.adaptive.incidents.filters import SharedTrouble
from authroute.strategies.adaptive.incidents.replies import best_reply_share, silence_penalty
from authroute.strategies.adaptive.layout import DRIFT, LASTING
from authroute.strategies.adaptive.lookup import Path
from authroute.strategies.adaptive.posterior import Posterior, fisher_information, rate_of

_UCB_SCALE = 1.3
_LASTING_HORIZON = 0.6
_DRIFT_HORIZON = 0.2
_SPELL_HORIZON = 0.013
_SIDE_BONUS = 0.4  # for terms outside the chains
_COMMON_SHARE = 0.8
_TEMPERATURE = 0.003  # in log-odds: only near ties are split
_LEAST_TROUBLE = 0.2  # a lower chance of trouble is ignored
_PROBING = 0.6
_LEAST_PROBING = 0.001
_PROBING_GAP = 0.04
_SHARED_PROBING = 0.05

_SCORE = np.dtype([("value", "f8"), ("healthy_value", "f8")])


def new_scores() -> Array:
    """Gives room for each candidate's value, with and without its incidents. `choose` fills it."""
    return np.zeros(MAX_OPTIONS, _SCORE)


@kernel
def choose(
    rows: Array,
    path: Path,
    posterior: Posterior,
    reply_counts: Array,
    health: Array,
    shared: SharedTrouble,
    scores: Array,
    candidates: Array,
) -> None:
    """Sets the chance, score, rate and trouble of the candidates, which are the first arms."""
    log_odds = 0.0
    variance = 0.0
    for arm in range(len(candidates)):
        log_odds += posterior.arms[arm].log_odds / len(candidates)
        variance += posterior.arms[arm].variance / len(candidates)
    information = fisher_information(rate_of(log_odds, variance))
    reply_share = best_reply_share(reply_counts, len(path.acquirers))
    for arm, option in enumerate(candidates):
        estimated = posterior.arms[arm]
        own = health[arm]
        score = scores[arm]
        bonus = _UCB_SCALE * math.sqrt(_resolvable_variance(path, posterior, arm, information))
        upper = rate_of(estimated.log_odds + bonus, variance)
        upper -= silence_penalty(reply_counts[arm], path.cells[0, arm], reply_share)
        score.healthy_value = _worth(option, upper) + option.bonus
        score.value = score.healthy_value
        option.rate = rate_of(estimated.log_odds, estimated.variance) * shared.rate_factor
        option.trouble = own.trouble
        if own.trouble > _LEAST_TROUBLE:
            contract = min(option.bonus, 0.0) if own.trouble > 0.5 else option.bonus
            score.value = _worth(option, upper * own.rate_factor) + contract
            option.rate *= own.rate_factor
    _lift_caps(health, candidates, scores)
    leader = _split_ties(scores, _TEMPERATURE * information, candidates)
    best = scores[leader].value
    tested = rate_of(posterior.arms[leader].log_odds + TESTED_LEAD, variance)
    rival = _worth(candidates[leader], rate_of(posterior.arms[leader].log_odds, variance))
    least_chance = _SHARED_PROBING * shared.trouble  # any of them may be the first to recover
    for arm, option in enumerate(candidates):
        score = scores[arm]
        if score.value >= best:
            continue
        if score.healthy_value > best:
            chance = _chance_of_recovery(health[arm], score.healthy_value, best)
        else:
            could_lead = _worth(option, tested) + option.bonus > rival + candidates[leader].bonus
            root = path.cells[0, arm]
            if not could_lead or silence_penalty(reply_counts[arm], root, reply_share):
                continue
            chance = 0.0
            if health[arm].trouble <= _LEAST_TROUBLE:
                cost = (best - score.value) / _PROBING_GAP
                chance = probe_chance(rows, path, arm, information, cost)
        _probe(arm, max(chance, least_chance), candidates)


@kernel
def _resolvable_variance(path: Path, posterior: Posterior, arm: int, information: float) -> float:
    """The variance that trying this arm could resolve, weighted by the traffic that would profit.

    It is the sum of u ln(1 + u w traffic horizon) over the levels, where u = v o is what is left of
    a variance. That is the shape of a Gittins index.
    A level that is well known tells little of those above it, so their share is cut by its o^2.
    """
    resolvable = 0.0
    passed = 1.0
    for index in range(len(path.levels) - 1, -1, -1):
        level = path.levels[index]
        if not (level.spans and level.is_updated):
            continue
        cell = posterior.cells[index, arm]
        fit = posterior.levels[index]
        traffic = information * level.traffic * level.volume_weight
        v = fit.v[LASTING]
        shrinkage = cell.shrinkage[LASTING]
        common = _COMMON_SHARE * min(fit.common_variance[LASTING], v)
        lasting = shrinkage * (v + shrinkage * common)
        gain = lasting * _log1p(lasting * traffic * _LASTING_HORIZON)
        resolvable += (passed if level.is_chained else _SIDE_BONUS) * gain
        if level.spans > DRIFT:
            drift = fit.v[DRIFT] * cell.shrinkage[DRIFT]
            horizon = _DRIFT_HORIZON if level.is_chained else _SPELL_HORIZON
            resolvable += drift * _log1p(drift * traffic * horizon)
        passed = passed * shrinkage * shrinkage if level.is_nested else 1.0
    return resolvable


@kernel
def _log1p(x: float) -> float:
    """Most arguments are small, and there a ratio is within 4% at a fraction of the cost."""
    return x * (6 + x) / (6 + 4 * x) if x < 2 else math.log(1 + x)


@kernel
def _worth(option: Record, rate: float) -> float:
    return rate * (1 - option.approval_fee) - (1 - rate) * option.decline_fee


@kernel
def _lift_caps(health: Array, candidates: Array, scores: Array) -> None:
    """An outage outranks a maximum share too: nobody is sent to an acquirer that is down."""
    worst_up = math.inf
    for arm in range(len(candidates)):
        if health[arm].down < 0.5 and candidates[arm].bonus < 0:
            worst_up = min(worst_up, scores[arm].value)
    for arm in range(len(candidates)):
        if health[arm].down >= 0.5:
            scores[arm].value = min(scores[arm].value, worst_up - 1)


@kernel
def _split_ties(scores: Array, temperature: float, candidates: Array) -> int:
    """Sets chances in proportion to exp(value / temperature), and gives the leader."""
    leader = 0
    for arm, option in enumerate(candidates):
        option.score = scores[arm].value
        if scores[arm].value > scores[leader].value:
            leader = arm
    total = 0.0
    for arm, option in enumerate(candidates):
        gap = (scores[leader].value - scores[arm].value) / temperature
        option.chance = 0.0 if gap > 12 else math.exp(-gap) if gap else 1.0
        total += option.chance
    for option in candidates:
        option.chance /= total
    return leader


@kernel
def _chance_of_recovery(health: Record, healthy_value: float, best: float) -> float:
    """An acquirer that would lead if healthy is tried about as often as it may be healthy.

    Once that is unlikely, it is tried less where there is little to gain, or probes are in flight.
    """
    healthy = 1 - health.trouble
    chance = healthy * (_PROBING + (1 - _PROBING) * healthy)
    if healthy >= 0.5:
        return chance
    chance *= min(max((healthy_value - best) / _PROBING_GAP, 0.1), 1.0)
    chance = max(chance, _LEAST_PROBING)
    return chance / (1 + 0.25 * health.probes * chance)


@kernel
def _probe(arm: int, chance: float, candidates: Array) -> None:
    for option in candidates:
        option.chance *= 1 - chance
    candidates[arm].chance += chance
