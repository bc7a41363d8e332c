"""A strategy's gain over the log's own routing, out of sample and within strata.

In each stratum the gain is the sum over acquirers of (payments moved there) * (rate seen there).
The strategy chose before it saw those rates, so noise cancels out and is not counted as gain.
"""

import math
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from authroute.arrays.types import Array
from authroute.lab.backtest.rehearsal import Rehearsal
from authroute.lab.backtest.strata import Strata
from authroute.lab.backtest.weighting import Weighting
from authroute.statistics.proportions import Z_95

MOST_TAUGHT = 5_000_000  # a larger log is thinned, which can only understate a gain
_PRIOR_ATTEMPTS = 10  # a small cell's variance leans on its stratum's rate


def estimate_gain(
    strategy: str, strata: Strata, segments: Array, weighting: Weighting | None
) -> dict[str, Any]:
    rehearsal = Rehearsal(strategy, segments, min(MOST_TAUGHT / strata.payments, 1))
    gains, variances, sizes = np.zeros((3, len(strata.periods)))
    for number, (period, time) in enumerate(zip(strata.periods, strata.times, strict=True)):
        cells = period.filter("is_used")
        if weighting:
            weighting.add(period, *rehearsal.weigh(weighting.menu(period), time))
        chances = rehearsal.weigh(cells, time)[0]
        total, pooled = (
            cells.select(each.over("segment")).to_series().to_numpy()
            for each in (
                pl.col("attempts").sum(),
                pl.col("approved").sum() / pl.col("attempts").sum(),
            )
        )
        attempts = cells["attempts"].to_numpy()
        approved = cells["approved"].to_numpy()
        moved = chances * total - attempts
        rate = (approved + _PRIOR_ATTEMPTS * pooled) / (attempts + _PRIOR_ATTEMPTS)
        spread = rate * (1 - rate) * total / np.maximum(total - 1, 1)
        gains[number] = (moved * approved / attempts).sum()
        variances[number] = (moved**2 * spread / attempts).sum()
        sizes[number] = period["attempts"].sum()
        rehearsal.study(cells, chances, chances * total, time)
    half = Z_95 * math.sqrt(variances.sum() * _dispersion(gains, variances, sizes))
    scale = 100 / strata.payments
    return {
        "gain_points": gains.sum() * scale,
        "interval": [(gains.sum() - half) * scale, (gains.sum() + half) * scale],
        "extra_approvals": round(gains.sum()),
        "by_period": gains.cumsum().tolist(),
        **({"weighted": weighting.estimates()} if weighting else {}),
    }


def _dispersion(gains: Array, variances: Array, sizes: Array) -> float:
    """Real outcomes come in clumps. If neighbouring periods differ by more than chance allows,
    this is by how much, and the interval widens to match."""
    gains, variances, sizes = (each[variances > 0] for each in (gains, variances, sizes))
    if len(gains) < 4:
        return 1.0
    noise = variances / sizes**2
    ratio = float(np.mean(np.diff(gains / sizes) ** 2 / (noise[1:] + noise[:-1])))
    freedom = 2 * (len(gains) - 1) / 3  # neighbouring differences share a term
    return ratio if ratio * freedom > special.chdtri(freedom, 0.01) else 1.0
