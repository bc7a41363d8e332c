"""From estimates to chances: mostly the best, with exploration where it will pay."""

import math

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array, Record
from authroute.strategies.adaptive.layout import (
    BIN8,
    IN_FLIGHT,
    LASTING,
    OUTCOMES,
    RECENT,
    SLOW,
    USE,
    WEIGHT,
    Work,
)
from authroute.strategies.adaptive.rates import slope

_OPTIMISM = 1.45
_LASTING_HORIZON, _SLOW_HORIZON, _SLOW_OPTIMISM = 0.46, 0.12, 1.5
_FLIGHT_WEIGHT = 1.5
_TEMPERATURE = 0.0055  # in log-odds: only near ties are split
_WORRY = 0.2  # a lower chance of trouble is ignored
_PROBING, _LEAST_PROBING, _PROBING_GAP = 0.45, 0.002, 0.04
_BLIND_FLIGHTS, _FLIGHTS_PER_OUTCOME, _MOST_CAUTION = 200, 20, 0.2


@kernel
def choose(work: Work, depth: int, usual: float, candidates: Array) -> None:
    count, scale = len(candidates), slope(usual)
    shared_trouble, shared_left, best = 1.0, 0.0, -math.inf
    for number in range(count):
        shared_trouble = min(shared_trouble, work.arms[number].trouble)
        shared_left += work.arms[number].left / count
    for number in range(count):
        arm, option = work.arms[number], candidates[number]
        hoped = arm.rate + _OPTIMISM * scale * math.sqrt(_doubt(work, depth, number, scale))
        hoped -= _caution(work.cells[0, number].sums)
        arm.value = arm.healthy_value = _worth(option, hoped) + option.bonus
        left = 1.0
        if arm.trouble > _WORRY:
            # A brownout that every acquirer seems to have is the issuer's, and demotes nobody.
            left = (1 - arm.down) * (arm.left + shared_trouble * (shared_left - arm.left))
            is_alone = arm.trouble - shared_trouble > 0.5 or arm.down > 0.5
            arm.value = _worth(option, hoped * left) + (
                min(option.bonus, 0.0) if is_alone else option.bonus
            )
        option.rate, option.trouble = min(max(arm.rate, 0.0), 1.0) * left, arm.trouble
    _lift_caps(work, candidates)
    for number in range(count):
        candidates[number].score = work.arms[number].value
        best = max(best, work.arms[number].value)
    total = 0.0
    for number in range(count):
        gap = (best - work.arms[number].value) / (_TEMPERATURE * scale)
        candidates[number].chance = 0.0 if gap > 12 else math.exp(-gap) if gap else 1.0
        total += candidates[number].chance
    for option in candidates:
        option.chance /= total
    for number in range(count):
        if work.arms[number].value < best < work.arms[number].healthy_value:
            _probe(work.arms[number], best, number, candidates)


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
def _probe(arm: Record, best: float, number: int, candidates: Array) -> None:
    """It would lead if healthy, so it is tried about as often as it may be."""
    healthy = 1 - arm.trouble
    chance = healthy * (_PROBING + (1 - _PROBING) * healthy)
    if healthy < 0.5:
        chance *= min(max((arm.healthy_value - best) / _PROBING_GAP, 0.1), 1.0)
        chance = max(chance, _LEAST_PROBING)
        chance /= 1 + 0.25 * arm.probes * chance
    for option in candidates:
        option.chance *= 1 - chance
    candidates[number].chance += chance


@kernel
def _worth(option: Record, rate: float) -> float:
    return rate * (1 - option.approval_fee) - (1 - rate) * option.decline_fee


@kernel
def _doubt(work: Work, depth: int, number: int, scale: float) -> float:
    """The variance that trying this arm could resolve, weighted by the traffic that would profit.

    The weight, ln(1 + variance * traffic), follows the shape of the Gittins index.
    """
    doubt, passed = 0.0, 1.0
    for index in range(depth - 1, -1, -1):
        step, sums = work.steps[index], work.cells[index, number].sums
        coming = max(sums[IN_FLIGHT], 0.0) * scale * _FLIGHT_WEIGHT
        traffic, recent = step.sums[RECENT] * scale, sums[WEIGHT + 2 * SLOW] + coming
        tried = recent
        if step.level <= BIN8:  # a comparison's weight is mostly owed to its rarer side
            unused = max(step.sums[OUTCOMES] - sums[USE], 0.0)
            tried = coming + sums[WEIGHT] * step.sums[OUTCOMES] / (2 * unused + 1)
        opening = 1 / (1 + tried * step.variance[LASTING])
        lasting = step.variance[LASTING] * opening
        slow = step.variance[SLOW] / (1 + recent * step.variance[SLOW])
        doubt += lasting * _log1p(lasting * traffic * _LASTING_HORIZON) * passed
        doubt += slow * _log1p(slow * traffic * _SLOW_HORIZON) * _SLOW_OPTIMISM
        passed = 1.0 if step.opens_chain else passed * opening
    return doubt


@kernel
def _log1p(x: float) -> float:
    """Most arguments are small, and there a ratio is within 4% at a fraction of the cost."""
    return x * (6 + x) / (6 + 4 * x) if x < 2 else math.log(1 + x)


@kernel
def _caution(sums: Array) -> float:
    """A penalty once far more is in flight to an acquirer than it has ever answered."""
    excess = sums[IN_FLIGHT] / (_BLIND_FLIGHTS + _FLIGHTS_PER_OUTCOME * sums[USE]) - 1
    return _MOST_CAUTION * excess / (1 + excess) if excess > 0 else 0.0
