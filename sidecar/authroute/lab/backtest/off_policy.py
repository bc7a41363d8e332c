"""Off-policy estimates of a policy's approval rate, for logs that record their propensities.

A row's propensity is the chance that the log's routing gave its acquirer. Its importance weight w
is the policy's chance of that acquirer, divided by the propensity. With n rows and results y:

    inverse propensity weighting (IPS)   sum(w y) / n
    self-normalised IPS (SNIPS)          sum(w y) / sum(w)
    doubly robust                        sum(m + w (y - r)) / n

Here r is a model's approval rate for the row's acquirer, and m is the mean of the model's rates
under the policy's chances. IPS is unbiased but noisy, and the other two usually have less variance.
All three need the log to have tried what the policy would choose, so they are refused when the
effective sample size is small or the weights do not average 1.

References: Horvitz and Thompson (1952), "A generalization of sampling without replacement from a
finite universe". Dudik, Langford and Li (2011), "Doubly robust policy evaluation and learning".
"""

import math
from typing import Any

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.lab.backtest.strata import WEIGHTED, Strata, summed_over_periods
from authroute.lab.backtest.tenders import TENDER
from authroute.statistics.proportions import Z_95

_MIN_EFFECTIVE_SIZE = 200
_MIN_TOLERANCE = 0.005  # for the distance of the mean weight from 1
_MAX_TOLERANCE = 0.1


def find_candidates(strata: Strata, segments: pl.DataFrame) -> pl.DataFrame:
    """Returns a row for each segment and each acquirer that is taken to be eligible in it.

    A log does not say which were eligible, so these are all that the segment's merchant used for
    its issuer country.
    """
    scope = [name for name in ("merchant", "issuer_country", TENDER) if name in segments.columns]
    markets = segments.select(
        segment=pl.int_range(pl.len(), dtype=pl.Int32),
        market=pl.struct(scope).hash() if scope else 0,
    )
    used = summed_over_periods(period.select("segment", "acquirer") for period in strata.periods)
    offered = used.join(markets, "segment").select("market", "acquirer").unique()
    return markets.join(offered, "market").select("segment", "acquirer").sort(pl.all())


def candidates_in(candidates: pl.DataFrame, period: pl.DataFrame) -> pl.DataFrame:
    """Returns the eligible acquirers of the segments that have payments in this period."""
    return candidates.join(period, "segment", "semi", maintain_order="left")


class OffPolicyEstimator:
    """Adds up the three estimates for one policy, a period at a time."""

    def __init__(self) -> None:
        self._sums = np.zeros(8)

    def add(
        self, period: pl.DataFrame, offered: pl.DataFrame, chances: Array, rates: Array
    ) -> None:
        """Adds a period, given the policy's chances and the model's approval rates.

        Both arrays follow the rows of `offered`, which comes from `candidates_in`. They must rest
        on earlier periods only.
        """
        cells = offered.with_columns(chance=chances, rate=rates)
        cells = cells.with_columns(
            modelled=(pl.col("chance") * pl.col("rate")).sum().over("segment")
        )
        cells = period.join(cells, ["segment", "acquirer"])
        attempts, chance, rate, modelled, weight, wins, squares, squared_wins = (
            cells[name].to_numpy() for name in ("attempts", "chance", "rate", "modelled", *WEIGHTED)
        )
        correction = chance * (wins - rate * weight)
        squared_errors = chance**2 * (squared_wins * (1 - 2 * rate) + squares * rate**2)
        terms = (
            attempts,
            cells["approved"].to_numpy(),
            chance * weight,
            chance * wins,
            chance**2 * squares,
            chance**2 * squared_wins,
            attempts * modelled + correction,
            attempts * modelled**2 + 2 * modelled * correction + squared_errors,
        )
        self._sums += [each.sum() for each in terms]

    def estimates(self) -> dict[str, Any] | None:
        """Returns the three approval rates, as fractions, with their 95% intervals.

        If the log cannot support them, they are None and `refused` says why. With no period added,
        there is nothing to return.
        """
        count, approved, weight, wins, squares, squared_wins, robust, robust_squares = self._sums
        if not count:
            return None
        ips = wins / count
        snips = wins / max(weight, 1e-300)
        dr = robust / count
        variances = {
            "ips": (ips, (squared_wins / count - ips**2) / count),
            "snips": (
                snips,
                (squared_wins * (1 - 2 * snips) + squares * snips**2) / max(weight, 1) ** 2,
            ),
            "doubly_robust": (dr, (robust_squares / count - dr**2) / count),
        }
        effective = weight**2 / max(squares, 1e-300)
        estimates: dict[str, Any] = {"logged": approved / count, "effective_sample_size": effective}
        if refusal := _refusal(count, weight / count, effective):
            return estimates | dict.fromkeys(variances) | {"refused": refusal}
        for name, (value, variance) in variances.items():
            half = Z_95 * math.sqrt(max(variance, 0))
            estimates |= {name: value, f"{name}_interval": [value - half, value + half]}
        return estimates | {"refused": None}


def _refusal(count: float, mean_weight: float, effective: float) -> str:
    """Says why the estimates cannot be trusted, or returns an empty text if they can.

    If the log gave every choice of the policy a fair chance, the weights average 1.
    """
    if effective < _MIN_EFFECTIVE_SIZE:
        return f"it would rest on only {effective:,.0f} payments' worth"
    error = mean_weight * math.sqrt(max(1 / effective - 1 / count, 0))
    if abs(mean_weight - 1) > min(max(2.6 * error, _MIN_TOLERANCE), _MAX_TOLERANCE):
        return f"the log seldom or never tried its choices (the weights average {mean_weight:.2f})"
    return ""


def even_split(strata: Strata, candidates: pl.DataFrame) -> dict[str, Any] | None:
    """Returns the estimates for the policy that picks uniformly among the eligible acquirers.

    The doubly robust estimate uses each acquirer's approval rate so far as its model.
    """
    estimator = OffPolicyEstimator()
    attempts, approved = np.zeros((2, candidates["acquirer"].to_numpy().max() + 1))
    for period in strata.periods:
        offered = candidates_in(candidates, period)
        chances = 1 / offered.select(pl.len().over("segment")).to_series().to_numpy()
        overall = approved.sum() / max(attempts.sum(), 1)
        rates = (approved + 10 * overall) / (attempts + 10)
        estimator.add(period, offered, chances, rates[offered["acquirer"].to_numpy()])
        np.add.at(attempts, period["acquirer"].to_numpy(), period["attempts"].to_numpy())
        np.add.at(approved, period["acquirer"].to_numpy(), period["approved"].to_numpy())
    return estimator.estimates()
