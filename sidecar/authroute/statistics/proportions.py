"""Textbook statistics of proportions."""

import math

from authroute.arrays.jit import kernel

Z_95 = 1.959964


def wilson(wins: float, tries: float) -> tuple[float, float]:
    """A 95% interval."""
    centre = (wins + Z_95**2 / 2) / (tries + Z_95**2)
    variance = wins * (tries - wins) / max(tries, 1) + Z_95**2 / 4
    half = Z_95 * math.sqrt(variance) / (tries + Z_95**2)
    return max(centre - half, 0.0), min(centre + half, 1.0)


@kernel
def two_proportion_z(wins: float, tries: float, other_wins: float, other_tries: float) -> float:
    """Thesis 3.1. Positive when the first is higher, and 0 when nothing can be said."""
    pooled = (wins + other_wins) / max(tries + other_tries, 1)
    if not (tries and other_tries and 0 < pooled < 1):
        return 0.0
    error = math.sqrt(pooled * (1 - pooled) * (1 / tries + 1 / other_tries))
    return (wins / tries - other_wins / other_tries) / error


@kernel
def normal_below(z: float) -> float:
    return 0.5 * math.erfc(-z * math.sqrt(0.5))
