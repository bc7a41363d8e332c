"""Works out what a gain leaves out, because a period did not use all of a segment's acquirers.

Payments are moved only among the acquirers that their stratum used, which shrinks a loss or a fee
just as it does a gain. With full overlap, every period would offer all that its segment ever used.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.lab.backtest.replay import Choice, Replay, Requests, requests_of
from authroute.lab.backtest.strata import Strata, summed_over_periods
from authroute.lab.backtest.valuation import Valuation
from authroute.payments.fields import MAX_OPTIONS


def ever_used(strata: Strata) -> pl.DataFrame:
    """Returns each segment's acquirers in any period, sorted."""
    pairs = (p.filter("is_used").select("segment", "acquirer") for p in strata.periods)
    return summed_over_periods(pairs).sort(pl.all())


def missing_overlap(strata: Strata, offers: pl.DataFrame, valuation: Valuation) -> Array:
    """Returns, by currency, the comparisons that the periods lack, over those that they have."""
    acquirers = np.bincount(offers["segment"])
    had, possible = np.zeros((2, len(valuation.currencies)))
    for period in strata.periods:
        cells = period.filter("is_used")
        segment = cells["segment"].to_numpy()
        attempts = cells["attempts"].to_numpy()
        had += valuation.by_currency(segment, attempts * (np.bincount(segment)[segment] - 1))
        possible += valuation.by_currency(segment, attempts * (acquirers[segment] - 1))
    return (possible - had) / np.maximum(had, 1)


class Widened(NamedTuple):
    """One period's strata that lack some acquirer, as cells with all of their acquirers."""

    requests: Requests
    real: Array  # each one's index among the period's cells, or one past the end
    fees: Array  # of its whole stratum, if that went to its acquirer

    def extra_fees(self, replay: Replay, choice: Choice, valuation: Valuation) -> Array:
        """Returns, by currency, what the wider choice adds to the fees of the period's `choice`."""
        segment = self.requests.segment
        shift = replay.choose(self.requests).chances - np.append(choice.chances, 0)[self.real]
        allowed = np.bincount(segment, np.append(choice.is_allowed, False)[self.real])
        return valuation.by_currency(segment, shift * self.fees * (allowed[segment] > 0))


def widened(
    cells: pl.DataFrame, offers: pl.DataFrame, valuation: Valuation, time: float
) -> Widened:
    """Gives one period's `cells` all the `offers`, which come from `ever_used`."""
    sums = cells.group_by("segment").agg(pl.col("attempts", "paid").sum(), pl.len())
    full = offers.join(sums, "segment", maintain_order="left")
    full = full.filter(pl.len().over("segment").is_between(pl.col("len") + 1, MAX_OPTIONS))
    indexed = cells.select("segment", "acquirer").with_row_index()
    full = full.join(indexed, ["segment", "acquirer"], "left", maintain_order="left")
    declined, step = valuation.cell_fees(full["segment"].to_numpy(), full["acquirer"].to_numpy())
    return Widened(
        requests_of(full, valuation.encoded, time),
        full["index"].fill_null(cells.height).to_numpy(),
        full["attempts"].to_numpy() * declined + full["paid"].to_numpy() * step,
    )
