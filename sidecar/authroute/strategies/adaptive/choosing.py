"""From estimates to chances: mostly the best, with exploration where it will pay."""

import math

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array, Record
from authroute.strategies.adaptive.effects import rate_of, slope
from authroute.strategies.adaptive.layout import DRIFT, LASTING
from authroute.strategies.adaptive.watch.filters import SharedTrouble
from authroute.strategies.adaptive.watch.hope import HOPED_LEAD, hope_of
from authroute.strategies.adaptive.watch.replies import best_reply_share, caution
from authroute.strategies.adaptive.work import Work

_OPTIMISM = 1.35
_LASTING_HORIZON = 0.6
_DRIFT_HORIZON = 0.12
_DRIFT_CURIOSITY = 1.3
_SIDE_CURIOSITY = 0.4  # for terms outside the chains
_COMMON_SHARE = 0.8
_FLIGHT_WEIGHT = 1.5
_TEMPERATURE = 0.003  # in log-odds: only near ties are split
_WORRY = 0.2  # a lower chance of trouble is ignored
_PROBING = 0.6
_LEAST_PROBING = 0.001
_PROBING_GAP = 0.04
_SHARED_PROBING = 0.05


@kernel
def choose(
    rows: Array, work: Work, depth: int, arms: int, shared: SharedTrouble, candidates: Array
) -> None:
    """Each candidate is valued at eta + OPTIMISM sqrt(its curiosity), less what incidents cost."""
    log_odds = doubt = 0.0
    for number in range(len(candidates)):
        log_odds += work.arms[number].log_odds / len(candidates)
        doubt += work.arms[number].doubt / len(candidates)
    weight = slope(rate_of(log_odds, doubt))
    reply_share = best_reply_share(work, arms)
    for number, option in enumerate(candidates):
        arm = work.arms[number]
        bonus = _OPTIMISM * math.sqrt(_curiosity(work, depth, number, weight))
        hoped = rate_of(arm.log_odds + bonus, doubt) - caution(work, number, reply_share)
        arm.value = arm.healthy_value = _worth(option, hoped) + option.bonus
        option.rate = rate_of(arm.log_odds, arm.doubt) * shared.left
        option.trouble = arm.trouble
        if arm.trouble > _WORRY:
            contract = min(option.bonus, 0.0) if arm.trouble > 0.5 else option.bonus
            arm.value = _worth(option, hoped * arm.left) + contract
            option.rate *= arm.left
    _lift_caps(work, candidates)
    leader = _split_ties(work, _TEMPERATURE * weight, candidates)
    best = work.arms[leader].value
    dreamt = rate_of(work.arms[leader].log_odds + HOPED_LEAD, doubt)
    rival = _worth(candidates[leader], rate_of(work.arms[leader].log_odds, doubt))
    for number, option in enumerate(candidates):
        arm = work.arms[number]
        if arm.value < best < arm.healthy_value:
            _probe(candidates, number, _chance_of_recovery(arm, best))
        elif arm.value < best and arm.trouble <= _WORRY:
            could_lead = _worth(option, dreamt) + option.bonus > rival + candidates[leader].bonus
            if could_lead and not caution(work, number, reply_share):
                chance = hope_of(rows, work, depth, number, weight)
                _probe(candidates, number, max(chance, _SHARED_PROBING * shared.trouble))


@kernel
def _curiosity(work: Work, depth: int, number: int, weight: float) -> float:
    """The variance that trying this arm could resolve, weighted by the traffic that would profit.

    It is the sum of u ln(1 + u w traffic horizon) over the steps, where u = v o is what is left of
    a variance, with payments in flight counted as outcomes. That is the shape of a Gittins index.
    A node that is well known teaches little to those above it, so their share is cut by its o^2.
    """
    curiosity = 0.0
    passed = 1.0
    for index in range(depth - 1, -1, -1):
        step = work.steps[index]
        if not (step.spans and step.is_taught):
            continue
        cell = work.cells[index, number]
        usual_flights = work.cells[0, number].in_flight * (1 - step.outside)
        coming = _FLIGHT_WEIGHT * weight * (cell.in_flight if step.spans > DRIFT else usual_flights)
        traffic = weight * step.traffic * step.say
        v = step.v[LASTING]
        opening = 1 / (1 + v * (cell.weight[LASTING] + coming))
        common = _COMMON_SHARE * min(step.common_doubt[LASTING], v)
        lasting = opening * (v + opening * common)
        gain = lasting * _log1p(lasting * traffic * _LASTING_HORIZON)
        if step.spans > DRIFT:
            drift = step.v[DRIFT] / (1 + step.v[DRIFT] * (cell.weight[DRIFT] + coming))
            curiosity += _DRIFT_CURIOSITY * drift * _log1p(drift * traffic * _DRIFT_HORIZON)
            curiosity += passed * gain
        else:
            curiosity += _SIDE_CURIOSITY * gain
        passed = passed * opening * opening if step.is_nested else 1.0
    return curiosity


@kernel
def _log1p(x: float) -> float:
    """Most arguments are small, and there a ratio is within 4% at a fraction of the cost."""
    return x * (6 + x) / (6 + 4 * x) if x < 2 else math.log(1 + x)


@kernel
def _worth(option: Record, rate: float) -> float:
    return rate * (1 - option.approval_fee) - (1 - rate) * option.decline_fee


@kernel
def _lift_caps(work: Work, candidates: Array) -> None:
    """An outage outranks a maximum share too: nobody is sent to an acquirer that is down."""
    worst_up = math.inf
    for number in range(len(candidates)):
        if work.arms[number].down < 0.5 and candidates[number].bonus < 0:
            worst_up = min(worst_up, work.arms[number].value)
    for number in range(len(candidates)):
        if work.arms[number].down >= 0.5:
            work.arms[number].value = min(work.arms[number].value, worst_up - 1)


@kernel
def _split_ties(work: Work, temperature: float, candidates: Array) -> int:
    """Chances in proportion to exp(value / temperature). Returns the leader."""
    leader = 0
    for number, option in enumerate(candidates):
        option.score = work.arms[number].value
        if work.arms[number].value > work.arms[leader].value:
            leader = number
    total = 0.0
    for number, option in enumerate(candidates):
        gap = (work.arms[leader].value - work.arms[number].value) / temperature
        option.chance = 0.0 if gap > 12 else math.exp(-gap) if gap else 1.0
        total += option.chance
    for option in candidates:
        option.chance /= total
    return leader


@kernel
def _chance_of_recovery(arm: Record, best: float) -> float:
    """It would lead if healthy, so it is tried about as often as it may be.

    Once that is unlikely, it is tried less where there is little to gain, or probes are in flight.
    """
    healthy = 1 - arm.trouble
    chance = healthy * (_PROBING + (1 - _PROBING) * healthy)
    if healthy >= 0.5:
        return chance
    chance *= min(max((arm.healthy_value - best) / _PROBING_GAP, 0.1), 1.0)
    chance = max(chance, _LEAST_PROBING)
    return chance / (1 + 0.25 * arm.probes * chance)


@kernel
def _probe(candidates: Array, number: int, chance: float) -> None:
    for option in candidates:
        option.chance *= 1 - chance
    candidates[number].chance += chance
