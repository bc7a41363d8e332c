"""The formulas for what moving one period's payments gains, and for the variance of that gain.

In each stratum, the gain is the sum over acquirers of (payments moved there) * (rate seen there).
For one acquirer in one stratum, called a cell, take the n payments that went there first. Their
amounts are x, y says whether each was paid in the end, and r is what its retries added to its cost:

    approvals   moved * sum(y) / n
    revenue     (value moved) * sum(x y) / sum(x)
    fees        moved * (decline fee + ((approval fee - decline fee) * sum(y) + sum(r)) / n)
                + percentage fee * revenue

Each is linear in the results, so its variance follows from the binomial variance.
"""

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.lab.backtest.strata import RETRIED, VALUED, sums_of
from authroute.lab.backtest.valuation import Valuation

_PRIOR_ATTEMPTS = 10  # for its variance, a cell's rate is shrunk towards its stratum's


class Terms:
    """The terms that do not depend on the strategy, for each cell of one period."""

    def __init__(self, cells: pl.DataFrame, valuation: Valuation) -> None:
        segment = cells["segment"].to_numpy()
        paid = cells["paid"].to_numpy()
        value, won, squares = sums_of(cells, VALUED)
        self._segment = segment
        self._attempts = attempts = cells["attempts"].to_numpy().astype(float)
        self._currency = valuation.currency_of[segment]
        self._currencies = len(valuation.currencies)
        self.total = self._in_stratum(attempts)
        self._rate = paid / attempts
        pooled = self._in_stratum(paid) / self.total
        smoothed = (paid + _PRIOR_ATTEMPTS * pooled) / (attempts + _PRIOR_ATTEMPTS)
        self._outcome_variance = (
            smoothed * (1 - smoothed) * self.total / np.maximum(self.total - 1, 1)
        )

        self._value = value
        self._total_value = self._in_stratum(value)
        self._value_rate = np.divide(won, value, out=self._rate.copy(), where=value > 0)
        self._concentration = np.divide(squares, value**2, out=1 / attempts, where=value > 0)
        self._margin = valuation.prices.margin

        acquirer = cells["acquirer"].to_numpy()
        declined, step = valuation.cell_fees(segment, acquirer)
        self._fee_share, percent_fee = valuation.percent_fees(segment, acquirer)
        self._fee_step = step - percent_fee
        retry_cost, retry_squares = sums_of(cells, RETRIED)
        self._fee = declined + self._fee_step * self._rate + retry_cost / attempts
        self._retry_variance = retry_squares / attempts**2

    def moved(self, chances: Array) -> Array:
        """Returns how many more payments each cell would have had, at these chances."""
        return chances * self.total - self._attempts

    def whole_gains(self, unit: Array | None) -> Array:
        """Returns, for each cell, the gain of sending its whole stratum to its acquirer.

        The gain is in approvals if `unit` is None. Otherwise it is the net value times the `unit`
        of the cell's currency.
        """

        def gain(sizes: Array, each: Array) -> Array:
            return self._in_stratum(sizes) * each - self._in_stratum(sizes * each)

        if unit is None:
            return gain(self._attempts, self._rate)
        kept = (self._margin - self._fee_share) * self._value_rate
        net = gain(self._value, kept) - gain(self._attempts, self._fee)
        return net * unit[self._currency]

    def gains(self, chances: Array, others: Array | None) -> tuple[Array, Array]:
        """Returns what `chances` gain, and the variance of that, each by [measure, currency].

        The gain is over the chances `others`, or with none over the log's own routing.
        """
        if others is None:
            moved = self.moved(chances)
            value_moved = chances * self._total_value - self._value
        else:
            moved = (chances - others) * self.total
            value_moved = (chances - others) * self._total_value

        def variance(share: Array | float, fixed: Array | float) -> Array:
            """Of a gain to which each approval adds share * amount + fixed."""
            by_value = share * value_moved
            by_count = fixed * moved
            squares = by_value**2 * self._concentration
            squares += (by_count + 2 * by_value) * by_count / self._attempts
            return self._outcome_variance * np.maximum(squares, 0)

        revenue = value_moved * self._value_rate
        fees = moved * self._fee + self._fee_share * revenue
        of_retries = moved**2 * self._retry_variance
        gains = moved * self._rate, revenue, fees, self._margin * revenue - fees
        variances = (
            variance(0, 1),
            variance(1, 0),
            variance(self._fee_share, self._fee_step) + of_retries,
            variance(self._margin - self._fee_share, -self._fee_step) + of_retries,
        )
        return self._by_currency(gains), self._by_currency(variances)

    def _in_stratum(self, values: Array) -> Array:
        return np.bincount(self._segment, values)[self._segment]

    def _by_currency(self, measures: tuple[Array, ...]) -> Array:
        return np.array([np.bincount(self._currency, each, self._currencies) for each in measures])
