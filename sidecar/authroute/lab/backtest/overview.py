"""Descriptive statistics of a log: its approval rates, its overlap and its BIN profile."""

from itertools import product
from typing import Any

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.lab.backtest.strata import Strata, summed_over_periods
from authroute.lab.logs.log import Log, in_batches
from authroute.lab.logs.roles import attribute_roles
from authroute.lab.profile import features_of
from authroute.statistics.proportions import normal_cdf, two_proportion_z, wilson

_SHOWN_FIELDS = ("variant", "issuer_country", "merchant", "interaction", "issuer", "bin")
_MAX_VALUES = 8
_MAX_PROFILE_CELLS = 4_000_000
_COMPARABLE_SHARE = 0.01  # of an acquirer's payments


def rate_of(attempts: int, approved: int) -> dict[str, Any]:
    """Returns the counts with their approval rate and its 95% Wilson interval."""
    return {
        "attempts": int(attempts),
        "approved": int(approved),
        "rate": approved / max(attempts, 1),
        "interval": wilson(approved, attempts),
    }


def by_acquirer(log: Log) -> dict[str, dict[str, Any]]:
    """Returns each acquirer's rate over all attempts, retries included, the busiest first."""
    sums = log.totals("acquirer", len(log.acquirers))
    order = sorted(np.flatnonzero(sums[0]), key=lambda i: (-sums[0, i], log.acquirers[i]))
    return {log.acquirers[i]: rate_of(*sums[:, i].tolist()) for i in order}


def by_segment(log: Log, strata: Strata) -> list[dict[str, Any]]:
    """Returns each acquirer's first-attempt rate for the commonest values of each field.

    Each p-value is from a two-sided two-proportion z-test against the value's busiest acquirer.
    They are not corrected for multiple comparisons.
    """
    compared = (pl.col("attempts") * pl.col("is_compared")).alias("compared")
    columns = "segment", "acquirer", "attempts", "approved", compared
    cells = summed_over_periods(period.select(columns) for period in strata.periods)
    rows = []
    shown = [name for name in _SHOWN_FIELDS if name in log.mapping]
    for field in shown + attribute_roles(log.mapping):
        own = cells.with_columns(value=log.segments[field].gather(cells["segment"])).drop("segment")
        own = own.filter(pl.col("value") != "").group_by("value", "acquirer").sum()
        sizes = own.group_by("value").agg(pl.col("attempts").sum())
        for value in sizes.sort("attempts", "value", descending=[True, False])["value"][
            :_MAX_VALUES
        ]:
            ranked = (
                own.filter(value=value)
                .sort("attempts", "acquirer", descending=[True, False])
                .to_dicts()
            )
            rows += [_segment_row(log, field, each, ranked[0]) for each in ranked]
    return rows


def _segment_row(
    log: Log, field: str, own: dict[str, Any], busiest: dict[str, Any]
) -> dict[str, Any]:
    counts = (float(each[name]) for each in (own, busiest) for name in ("approved", "attempts"))
    return {
        "field": field,
        "value": own["value"],
        "acquirer": log.acquirers[own["acquirer"]],
        **rate_of(own["attempts"], own["approved"]),
        "p_value": None if own is busiest else 2 * normal_cdf(-abs(two_proportion_z(*counts))),
        "compared_share": own["compared"] / own["attempts"],
        "comparable": own["compared"] >= _COMPARABLE_SHARE * own["attempts"],
    }


def not_comparable(
    log: Log, strata: Strata, segments: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Lists the acquirers that have almost no overlap with another, overall or for a card variant.

    `segments` is the result of `by_segment`.
    """
    attempts, compared = np.zeros((2, len(log.acquirers)))
    for period in strata.periods:
        np.add.at(attempts, period["acquirer"].to_numpy(), period["attempts"].to_numpy())
        own = period.filter("is_compared")
        np.add.at(compared, own["acquirer"].to_numpy(), own["attempts"].to_numpy())
    alone: list[dict[str, Any]] = [
        {"acquirer": log.acquirers[i], "where": "all traffic", "attempts": int(attempts[i])}
        for i in np.flatnonzero(compared < _COMPARABLE_SHARE * attempts)
    ]
    if log.segments.get_column("variant", default=pl.Series([""])).n_unique() > 1:
        alone = [each for each in alone if not _has_variants(each["acquirer"], segments)] + [
            {"acquirer": row["acquirer"], "where": row["value"], "attempts": row["attempts"]}
            for row in segments
            if row["field"] == "variant" and not row["comparable"]
        ]
    return sorted(alone, key=lambda each: (-each["attempts"], each["acquirer"]))


def _has_variants(acquirer: str, segments: list[dict[str, Any]]) -> bool:
    return any(row["field"] == "variant" and row["acquirer"] == acquirer for row in segments)


def bin_features(log: Log, acquirers: list[str]) -> tuple[Array, list[str]] | None:
    """Returns each BIN's features for the profile, and the BINs, for the first two `acquirers`.

    It returns None if the log has no BINs or no times, or if no BIN used both on the same day.
    """
    if "bin" not in log.mapping or "time" not in log.rows or len(acquirers) < 2:
        return None
    names, bin_of = np.unique(log.segments["bin"].to_numpy().astype(str), return_inverse=True)
    first, last = (int(f(log.rows["time"])) // 86_400_000 for f in (np.min, np.max))
    days = min(last - first + 1, max(_MAX_PROFILE_CELLS // len(names), 2))
    sums = np.zeros((2, 2, days, len(names)))
    for part, side in product(in_batches(log.rows_used), range(2)):
        day = log.rows["time"][part] // 86_400_000 - (last - days + 1)
        own = (log.rows["acquirer"][part] == log.acquirers.index(acquirers[side])) & (day >= 0)
        cell = day[own] * len(names) + bin_of[log.rows["segment"][part][own]]
        for kind, column in enumerate(("attempts", "approved")):
            np.add.at(sums[side, kind].reshape(-1), cell, log.rows[column][part][own].astype(float))
    rates = sums[:, 1] / np.where(sums[:, 0], sums[:, 0], np.nan)
    gaps = rates[0] - rates[1]
    is_known = ~np.isnan(gaps).all(axis=0) & (names != "")
    features = features_of(sums[:, 0].sum(axis=0), gaps)
    return (features[is_known], names[is_known].tolist()) if is_known.any() else None
