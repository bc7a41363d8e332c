"""Works out how long to hold an outcome back, so that those which are learned are a fair sample.

If declines take 15 minutes and approvals two seconds, all the latest payments seem approved. This
is delayed feedback. So each acquirer has the distribution function F of its approvals' delays, and
that of its failures'. Where they differ, the quicker result is held back, by quantile mapping:

    the age at which it is learned = F_other^-1(F_own(its delay)), if that is later

Both kinds then reach the model with the same distribution of delays. Where a Kolmogorov-Smirnov
test finds no difference, nothing is held.

Reference: Chapelle (2014), "Modeling delayed feedback in display advertising".
"""

import math

from authroute.arrays.jit import kernel
from authroute.arrays.table import Fields
from authroute.arrays.types import Array, Record

# The first bin ends at _FIRST_EDGE_S, and two bins double the delay. The last has no end.
_BINS = 24
_FIRST_EDGE_S = 4.0
_LAST = _BINS - 1
_LEAST_MEMORY = 5000.0  # outcomes
_MEMORY_PER_HELD = 20.0
_LEAST_GAP = 0.1  # between the two distribution functions
_CRITICAL_GAP = 1.6  # of the test, for a false alarm about once in 100
_USUAL_SHARE = 0.9
_USUAL_FACTOR = 3.0
_FIRST_INFORMATION = 0.12
_SETTLING = 30.0  # outcomes of the rarer kind
_LATE_WEIGHT = 0.05  # so that one backlog of reports does not become the usual delay

# One acquirer's record, for failures and for approvals. `within` counts the recent outcomes that
# came by the end of each bin, and `seen` all that ever came.
DELAYS: Fields = [("within", "f8", (2, _BINS)), ("seen", "f8", (2,)), ("failure_held_at", "f8")]


@kernel
def count_delay(
    delays: Record, is_approved: bool, delay_s: float, is_late: bool, held: int
) -> None:
    """Both kinds fade together, or a change in all delays would look like a difference.

    The memory must span many delays, or a shift of traffic would look like a change in them. `held`
    is the number of outcomes that are being held, which is about as many as come in one delay.
    """
    own = delays.within[int(is_approved)]
    other = delays.within[int(not is_approved)]
    weight = _LATE_WEIGHT if is_late else 1.0
    kept = 1 - weight / (_LEAST_MEMORY + _MEMORY_PER_HELD * held)
    first = _bin_of(delay_s)
    for place in range(_BINS):
        own[place] = kept * own[place] + (weight if place >= first else 0.0)
        other[place] *= kept
    delays.seen[int(is_approved)] += 1


@kernel
def usual_delay(delays: Record) -> float:
    """Gives the delay up to which a result is not late. It is the same for both kinds."""
    slower = max(
        _quantile(delays.within[0], _USUAL_SHARE), _quantile(delays.within[1], _USUAL_SHARE)
    )
    return _USUAL_FACTOR * slower


@kernel
def fair_delay(delays: Record, is_approved: bool, delay_s: float, uniform: float) -> float:
    """Gives the age at which to learn an outcome, or 0. `uniform` places it within its bin."""
    own = delays.within[int(is_approved)]
    other = delays.within[int(not is_approved)]
    per_own = 1 / (own[_LAST] + 1e-9)
    per_other = 1 / (other[_LAST] + 1e-9)
    gap = 0.0
    for place in range(_BINS):
        gap = max(gap, own[place] * per_own - other[place] * per_other)
    if gap < max(_LEAST_GAP, _CRITICAL_GAP * math.sqrt(per_own + per_other)):
        return 0.0
    place = _bin_of(delay_s)
    before = own[place - 1] if place else 0.0
    return _quantile(other, (before + uniform * (own[place] - before)) * per_own)


@kernel
def least_information(delays: Record) -> float:
    """Gives a floor for an outcome's Fisher information, which falls as both kinds are seen.

    Until then no delays can be compared, so the rate may be near 0 or 1 only for want of the slow
    results. Such an estimate would have too little weight to stand up to them when they come.
    """
    rarer = min(delays.seen[0], delays.seen[1])
    return _FIRST_INFORMATION * _SETTLING / (_SETTLING + rarer)


@kernel
def _bin_of(delay_s: float) -> int:
    if delay_s <= _FIRST_EDGE_S:
        return 0
    return min(math.ceil(2 * math.log2(delay_s / _FIRST_EDGE_S)), _LAST)


@kernel
def _quantile(within: Array, share: float) -> float:
    """Gives the delay within which this share of the outcomes came, or 0 in the first bin."""
    wanted = min(share, 1.0) * within[_LAST]
    if wanted <= within[0]:
        return 0.0
    place = 1
    while within[place] < wanted:
        place += 1
    part = (wanted - within[place - 1]) / (within[place] - within[place - 1])
    return _FIRST_EDGE_S * 2 ** ((place - 1 + part) / 2)
