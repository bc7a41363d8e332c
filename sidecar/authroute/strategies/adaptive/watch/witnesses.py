"""Keeps one merchant from moving the others, by its volume or by false reports.

The root's cell and each merchant's hold the recent sums R of residuals and H of their weights. A
merchant whose residuals at an acquirer differ surely from everyone else's teaches its own terms in
full, and the others hardly at all, until its own terms have caught up.
"""

from authroute.arrays.fading_sums import kept
from authroute.arrays.jit import kernel
from authroute.arrays.types import Array, Record
from authroute.strategies.adaptive.path import merchant_step
from authroute.strategies.adaptive.work import Work

_MEMORY_S = 6 * 3600.0
_FIRST_HEFT = 25.0  # the others' residuals start out as 0, with this weight
_SURE = 6.0  # squared standard errors
_TOLERANCE = 0.01  # in squared log-odds


@kernel
def credence_of(
    rows: Array, work: Work, depth: int, time: float, residual: float, weight: float
) -> float:
    """Notes this outcome too, and comes before the filters move `watched`.

    gap = R / H - R_others / H_others
    credence = 1 / (1 + max(0, gap^2 - SURE (1 / H + 1 / H_others)) / TOLERANCE)
    """
    index = merchant_step(work, depth)
    root = rows[work.steps[0].used]
    _fade(root, time)
    credence = 1.0
    if index and work.steps[index].is_watched:
        own = rows[work.steps[index].used]
        _fade(own, time)
        own_heft = own.heft + 1e-6
        other_heft = max(root.heft - own.heft, 0.0) + _FIRST_HEFT
        gap = own.surprise / own_heft - (root.surprise - own.surprise) / other_heft
        excess = max(gap * gap - _SURE * (1 / own_heft + 1 / other_heft), 0.0)
        credence = 1 / (1 + excess / _TOLERANCE)
        own.surprise += residual
        own.heft += weight
    root.surprise += residual
    root.heft += weight
    return credence


@kernel
def _fade(row: Record, time: float) -> None:
    factor = kept(max(time - row.watched, 0.0) * (1 / _MEMORY_S))
    row.surprise *= factor
    row.heft *= factor
