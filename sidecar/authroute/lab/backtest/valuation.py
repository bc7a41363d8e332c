"""Works out what a log's payments earn and cost, so that a gain can be stated in money."""

from typing import NamedTuple

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.config.schema import Config
from authroute.lab.backtest.replay import EncodedLog
from authroute.lab.logs.log import Log, in_batches
from authroute.payments.reasons import Result
from authroute.routing.controls.fees import Prices, all_prices, charges

APPROVALS, REVENUE, FEES, NET = range(4)


class Valuation(NamedTuple):
    """A log's earnings and fees by currency, in minor units."""

    prices: Prices
    encoded: EncodedLog
    currencies: list[str]
    currency_of: Array  # each segment's number among them
    # By currency.
    payments: Array
    mean_earnings: Array  # what a payment of the mean amount earns if approved; 0 with no amounts
    has_fees: Array
    fees_paid: Array  # in the log

    @property
    def net_unit(self) -> Array:
        """By currency, one over what a usual payment earns, or 0 if its net value is unknown."""
        is_known = self.has_fees & (self.mean_earnings > 0)
        return np.divide(1, self.mean_earnings, out=np.zeros(len(is_known)), where=is_known)

    def by_currency(self, segment: Array, values: Array) -> Array:
        return np.bincount(self.currency_of[segment], values, len(self.currencies))

    def by_measure(self, segment: Array, paid: Array, revenue: Array, fees: Array) -> Array:
        """Adds up changes in approvals, revenue and fees, by [measure, currency]."""
        return np.array([self.by_currency(segment, m) for m in self.measures(paid, revenue, fees)])

    def measures(self, paid: Array, revenue: Array, fees: Array) -> list[Array]:
        return [paid, revenue, fees, self.prices.margin * revenue - fees]

    def cell_fees(self, segment: Array, acquirer: Array) -> tuple[Array, Array]:
        """Returns the fee for a decline at the segment's mean amount, and what an approval adds."""
        if not len(self.prices.tariffs):
            return np.zeros(len(segment)), np.zeros(len(segment))
        return self._fees(self.encoded.segments.take(segment), acquirer)

    def percent_fees(self, segment: Array, acquirer: Array) -> tuple[Array, Array]:
        """Returns the share of its amount that an approval costs, and that fee on average."""
        if not len(self.prices.tariffs):
            return np.zeros(len(segment)), np.zeros(len(segment))
        payments = self.encoded.segments.take(segment)
        shares_only = self.prices._replace(fixed=np.zeros_like(self.prices.fixed))
        fees = charges(shares_only, payments, self.encoded.acquirers[acquirer], Result.APPROVED)
        return fees / np.maximum(payments["amount_minor"], 1), fees

    def row_fees(self, rows: dict[str, Array], own: Array) -> tuple[Array, Array]:
        """Returns the same for the log's rows `own`, each at its own amount and attempt."""
        fees = np.zeros((2, len(own)))
        for part in in_batches(len(own) if self.has_fees.any() else 0):
            payments = self.encoded.segments.take(rows["segment"][own[part]])
            payments["attempt"] = rows["attempt"][own[part]]
            if "amount_minor" in rows:
                payments["amount_minor"] = rows["amount_minor"][own[part]]
            fees[:, part] = self._fees(payments, rows["acquirer"][own[part]])
        return fees[0], fees[1]

    def _fees(self, payments: Array, acquirer: Array) -> tuple[Array, Array]:
        digests = self.encoded.acquirers[acquirer]
        declined = charges(self.prices, payments, digests, Result.DECLINED)
        return declined, charges(self.prices, payments, digests, Result.APPROVED) - declined


def valuation_of(log: Log, is_first: Array, encoded: EncodedLog, config: Config) -> Valuation:
    """Applies the configured fees and margin to the log. `is_first` marks its first attempts."""
    rows = log.rows
    texts = log.segments.get_column("currency", default=pl.Series([""] * log.segments.height))
    currencies = texts.unique().sort().to_list()
    prices = all_prices(config)
    needs_amounts = prices.tariffs["share"].any() and not log.has_money
    is_listed = [each in config.fee_currencies or not config.fee_currencies for each in currencies]
    payments, earnings, fees_paid = np.zeros((3, len(currencies)))
    valuation = Valuation(
        prices,
        encoded,
        currencies,
        texts.rank("dense").to_numpy().astype(np.int32) - 1,
        payments,
        earnings,
        np.array(is_listed) & config.has_fees & (not needs_amounts),
        fees_paid,
    )
    for part in in_batches(log.rows_used):
        segment = rows["segment"][part]
        attempts = rows["attempts"][part]
        payments += valuation.by_currency(segment, attempts * is_first[part])
        if log.has_money:
            earnings += valuation.by_currency(segment, rows["amount_minor"][part] * is_first[part])
        declined, step = valuation.row_fees(rows, np.arange(part.start, part.stop))
        fees = attempts * declined + rows["approved"][part] * step
        fees_paid += valuation.by_currency(segment, fees)
    earnings *= prices.margin / np.maximum(payments, 1)
    return valuation
