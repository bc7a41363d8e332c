"""Stratification: groups first attempts so that acquirers are compared only on like payments.

A stratum is one segment in one period, and a cell is one acquirer's attempts in a stratum. Raw
approval rates are confounded, because a backup acquirer sees the hard cases and routing changes
with the calendar. Comparing within strata removes the bias that segment and time can explain.

Shorter periods remove more bias but leave less overlap, which is to say fewer strata with two
acquirers. So the periods are halved for as long as they keep most of the overlap that the longest
ones have. A log with too few distinct times is divided into random folds instead.
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.lab.logs.log import Log, in_batches
from authroute.payments.fields import MAX_OPTIONS

_PERIODS = (128, 64, 32, 16, 8)
_MIN_OVERLAP_KEPT = 0.8  # of the alternatives that the longest periods allow
# An acquirer needs one of these to count as used.
_MIN_SHARE = 0.02
_MIN_ATTEMPTS = 30
_KEYS = ["segment", "acquirer"]
_COUNTS = ("attempts", "approved", "paid")
VALUED = ("value", "paid_value", "value_squares")
RETRIED = ("retry_cost", "retry_cost_squares")
WEIGHTED = ("weight", "weighted_wins", "squares", "squared_wins")


class Strata(NamedTuple):
    """A log's first attempts, as one table for each period.

    A table has a row for each cell, sorted by segment and acquirer. Its columns are `attempts`,
    `approved` (at once), `paid` (in the end), `is_used` (the acquirer had enough attempts there)
    and `is_compared` (another acquirer did too). It also has the WEIGHTED sums if the log has
    probabilities, the VALUED sums if it has amounts, and the RETRIED sums if its retries have fees.
    """

    periods: list[pl.DataFrame]
    times: list[float]
    is_by_time: bool  # or else the periods are random folds
    payments: int

    @property
    def compared(self) -> int:
        """The number of payments that can be compared with like payments at another acquirer."""
        return sum(int(each.filter("is_compared")["attempts"].sum()) for each in self.periods)


def stratify(log: Log, is_first: Array) -> Strata:
    """Groups the rows that `is_first` marks into strata.

    The length of the periods depends on the routing alone, and never on the outcomes.
    """
    times = log.rows.get("time", np.zeros(1))
    sample = np.sort(times[:: 1 + len(times) // 1_000_000])
    starts = np.unique(sample[np.arange(_PERIODS[0]) * len(sample) // _PERIODS[0]])
    if len(starts) < _PERIODS[-1]:
        folds = _random_folds(log, is_first)
        return _strata(list(map(_with_overlap, folds)), [0.0] * len(folds), False)
    period = np.zeros(len(times), np.uint8)
    for part in in_batches(len(times)):
        period[part] = np.searchsorted(starts[1:], times[part], "right")
    periods = [
        _summed(_frame(log, np.flatnonzero((period == p) & is_first))) for p in range(len(starts))
    ]
    size = _period_size(periods)
    joined = []
    while periods:  # each is freed once it is joined
        joined.append(_with_overlap(_summed(pl.concat(periods[:size]))))
        del periods[:size]
    return _strata(joined, (starts[::size] / 1000).tolist(), True)


def _period_size(finest: list[pl.DataFrame]) -> int:
    """Returns how many of the finest periods to join into one."""
    chosen = 0
    least = 0.0
    for count in reversed(_PERIODS):
        size = -(-len(finest) // count)
        parts = (pl.concat(finest[p : p + size]) for p in range(0, len(finest), size))
        alternatives = sum(_alternatives(_summed(p.select(*_KEYS, "attempts"))) for p in parts)
        if alternatives < least:
            break
        chosen = size
        least = least or _MIN_OVERLAP_KEPT * alternatives
    return chosen


def summed_over_periods(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Adds up tables by segment and acquirer, without holding them all at once."""
    return functools.reduce(
        lambda sums, more: pl.concat([sums, more]).group_by(_KEYS).sum(), tables
    )


def sums_of(cells: pl.DataFrame, names: tuple[str, ...]) -> list[Array]:
    """Returns these columns of the cells, or zeros for those that the log does not have."""
    return [cells[n].to_numpy() if n in cells.columns else np.zeros(len(cells)) for n in names]


def _alternatives(period: pl.DataFrame) -> int:
    """Returns the overlap: how many other acquirers each payment can be compared at, added up."""
    is_used = _are_used(period)
    segment, attempts = (period[name].to_numpy()[is_used] for name in ("segment", "attempts"))
    return int(attempts @ (np.bincount(segment)[segment] - 1))


def has_probabilities(log: Log) -> bool:
    """Says whether every row has a propensity that is above 0 and at most 1."""
    chances = log.rows.get("probability")
    return chances is not None and bool(((chances > 0) & (chances <= 1)).all())


def _strata(periods: list[pl.DataFrame], times: list[float], is_by_time: bool) -> Strata:
    return Strata(periods, times, is_by_time, sum(int(p["attempts"].sum()) for p in periods))


def _frame(log: Log, rows: Array) -> pl.DataFrame:
    frame = pl.DataFrame({name: log.rows[name][rows] for name in (*_KEYS, *_COUNTS)})
    frame = frame.cast(dict.fromkeys(_COUNTS, pl.Int64))
    optional = [name for name in ("probability", "amount_minor", "retry_cost") if name in log.rows]
    return frame.with_columns(pl.Series(name, log.rows[name][rows]) for name in optional)


def _summed(frame: pl.DataFrame) -> pl.DataFrame:
    if "probability" in frame.columns:
        chance = pl.col("probability")
        counts = (pl.col("attempts"), pl.col("approved"))
        sums = (count / chance**power for power in (1, 2) for count in counts)
        frame = frame.with_columns(**dict(zip(WEIGHTED, sums, strict=True))).drop("probability")
    if "amount_minor" in frame.columns:
        amount = pl.col("amount_minor").cast(pl.Float64)
        valued = (
            amount * pl.col("attempts"),
            amount * pl.col("paid"),
            amount**2 * pl.col("attempts"),
        )
        frame = frame.with_columns(**dict(zip(VALUED, valued, strict=True))).drop("amount_minor")
    if "retry_cost" in frame.columns and "retry_cost_squares" not in frame.columns:
        cost = pl.col("retry_cost").cast(pl.Float64)
        costs = (cost * pl.col("attempts"), cost**2 * pl.col("attempts"))
        frame = frame.with_columns(**dict(zip(RETRIED, costs, strict=True)))
    return frame.group_by(_KEYS).sum()


def _are_used(period: pl.DataFrame) -> Array:
    segment = period["segment"].to_numpy()
    attempts = period["attempts"].to_numpy()
    totals = np.bincount(segment, attempts)[segment]
    is_used = (attempts >= _MIN_ATTEMPTS) | (attempts >= _MIN_SHARE * totals)
    if period["acquirer"].n_unique() > MAX_OPTIONS:
        rank = pl.col("attempts").rank("ordinal", descending=True).over("segment")
        is_used &= period.select(rank <= MAX_OPTIONS).to_series().to_numpy()
    return is_used


def _with_overlap(period: pl.DataFrame) -> pl.DataFrame:
    period = period.sort(_KEYS)
    segment = period["segment"].to_numpy()
    is_used = _are_used(period)
    is_compared = is_used & (np.bincount(segment, is_used)[segment] > 1)
    return period.with_columns(is_used=is_used, is_compared=is_compared)


def _random_folds(log: Log, is_first: Array) -> list[pl.DataFrame]:
    """Assigns attempts to folds at random, because a file may be sorted by its outcomes."""
    frame = _frame(log, np.flatnonzero(is_first))
    rng = np.random.default_rng(0)
    others = [name for name in frame.columns if name not in _COUNTS]
    frame = frame.group_by(others).sum().sort(others)
    attempts, approved, paid = (frame[name].to_numpy() for name in _COUNTS)
    remaining = np.array([approved, paid - approved, attempts - paid])
    folds = []
    for left in range(_PERIODS[-2], 0, -1):
        won, saved, lost = taken = rng.binomial(remaining, 1 / left)
        remaining -= taken
        fold = frame.with_columns(attempts=won + saved + lost, approved=won, paid=won + saved)
        folds.append(_summed(fold.filter(pl.col("attempts") > 0)))
    return folds
