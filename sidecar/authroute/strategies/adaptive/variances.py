"""Learns how much each level matters, at each span of memory, and so how fast it drifts.

Each outcome asks of each variance: would a larger one have predicted this better? The answers are
Gauss-Newton terms, which add up.
"""

import numpy as np

from authroute.arrays.fading_sums import Sums, add
from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.table import find_node
from authroute.strategies.adaptive.layout import (
    ALL,
    COUNTRY,
    ISSUER,
    KINDS,
    LASTING,
    LEVELS,
    SPANS,
    Work,
)

# In squared log-odds, by level and kind. Each is also how far the truth is expected to be from
# it. Acquirers differ most overall and then by issuer, since the issuer is who decides.
_FIRST_VARIANCES = np.full((len(LEVELS), KINDS), (0.012, 0.004, 0.001, 0.0015, 0.0015))
_FIRST_VARIANCES[ALL, :2], _FIRST_VARIANCES[COUNTRY, :2] = (0.05, 0.002), (0.01, 0.002)
_FIRST_VARIANCES[ISSUER, :2] = 0.018, 0.007
_LEAST_SHARE, _MOST = 0.05, 1.0


@kernel
def recall_variances(lessons: Sums, work: Work) -> None:
    for kind in range(KINDS):
        sums = lessons.known.rows[find_node(lessons.known, mix(kind, 0))].sums
        for level in range(len(LEVELS)):
            first = _FIRST_VARIANCES[level, kind]
            variance = (
                first * (1 + sums[2 + 2 * level] * first) / (1 + sums[1 + 2 * level] * first**2)
            )
            work.variances[level, kind] = min(max(variance, first * _LEAST_SHARE), _MOST)


@kernel
def note_lessons(work: Work, depth: int, arms: int, weight: float, surprise: float) -> None:
    """The acquirer used is arm 0."""
    for kind in range(KINDS):
        span, passed = kind if kind < SPANS else kind - 2, 1.0
        work.lessons[kind, 0] += 1
        for index in range(depth - 1, -1, -1):
            step, cell = work.steps[index], work.cells[index, 0]
            pull = cell.pull[kind]
            for number in range(arms if kind == LASTING else 0):
                pull -= work.arms[number].use * work.cells[index, number].pull[kind]
            pull *= passed * step.distinct
            passed = 1.0 if step.opens_chain else passed * cell.opening[span]
            wanted = pull * work.variances[step.level, kind] + surprise
            work.lessons[kind, 1 + 2 * step.level] += weight * pull * pull
            work.lessons[kind, 2 + 2 * step.level] += weight * pull * wanted


@kernel
def file_lessons(lessons: Sums, work: Work, time: float) -> None:
    for kind in range(KINDS):
        add(lessons, mix(kind, 0), np.uint64(0), time, work.lessons[kind])
        work.lessons[kind] = 0
    recall_variances(lessons, work)
