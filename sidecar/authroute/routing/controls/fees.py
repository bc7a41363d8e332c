"""What acquirers charge. Routing weighs a fee as a fraction of what an approval is worth, so that
no two currencies are ever added."""

from typing import NamedTuple

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array, Record
from authroute.config.schema import Config
from authroute.payments.names import name_digest, name_of
from authroute.payments.reading import payment_with
from authroute.payments.reasons import Result

# A row for each acquirer and currency. Currency 0 stands for any, when all fees are percentages.
FEE = np.dtype(
    [("name", "u8"), ("currency", "u8"), ("share", "f8"), ("fixed", "f8"), ("decline", "f8")]
)


class Prices(NamedTuple):
    fees: Array  # empty unless the objective is net value
    margin: float  # the share of its amount that an approval is worth


def fee_rows(config: Config) -> Array:
    rows = [
        (
            name_digest(name),
            payment_with(currency=currency)["currency"],
            acquirer.fees.percent / 100,
            acquirer.fees.fixed_minor.get(currency, 0),
            acquirer.fees.decline_minor.get(currency, 0),
        )
        for name, acquirer in config.acquirers.items()
        for currency in sorted(config.fee_currencies) or [""]
    ]
    return np.array(rows, FEE)


def prices_of(config: Config) -> Prices:
    fees = fee_rows(config) if config.objective == "net-value" else np.zeros(0, FEE)
    return Prices(fees, (config.margin_percent or 100) / 100)


@kernel
def charge(
    fees: Array, acquirer: np.uint64, currency: np.uint64, amount_minor: int, result: int
) -> float:
    """The fee for one attempt, in minor units: share * amount + fixed if approved."""
    if result == Result.NOT_SENT:
        return 0.0
    for fee in fees:
        if fee.name == name_of(acquirer) and (fee.currency == currency or not fee.currency):
            is_approved = result == Result.APPROVED
            return fee.share * amount_minor + fee.fixed if is_approved else fee.decline
    return 0.0


@kernel
def charge_all(
    fees: Array, acquirers: Array, currencies: Array, amounts: Array, results: Array, paid: Array
) -> None:
    for i in range(len(paid)):
        paid[i] = charge(fees, acquirers[i], currencies[i], amounts[i], results[i])


@kernel
def price(prices: Prices, payments: Array, options: Array) -> None:
    """A card check, or a currency with no fees listed, is routed for approval alone."""
    for i, payment in enumerate(payments):
        if payment.point or payment.amount_minor <= 0:
            continue
        candidates = options[i, : payment.candidates]
        cheapest = np.inf
        for option in candidates:
            option.approval_fee = _fee(prices, option.acquirer, payment, Result.APPROVED.value)
            option.decline_fee = _fee(prices, option.acquirer, payment, Result.DECLINED.value)
            cheapest = min(cheapest, option.approval_fee - option.decline_fee)
        worth = payment.amount_minor * prices.margin
        if worth <= cheapest:  # every approval loses money, so the best would be one that declines
            worth = 2 * cheapest
        for option in candidates:
            option.approval_fee /= worth
            option.decline_fee /= worth


@kernel
def net_worth(prices: Prices, payment: Record, acquirer: np.uint64, result: int) -> float:
    """What a result earned, as a fraction of an approval's worth, from -1 to 1."""
    earned = 1.0 if result == Result.APPROVED else 0.0
    if payment.point or payment.amount_minor <= 0:
        return earned
    fee = _fee(prices, acquirer, payment, result)
    return max(earned - fee / (payment.amount_minor * prices.margin), -1.0)


@kernel
def _fee(prices: Prices, acquirer: np.uint64, payment: Record, result: int) -> float:
    return charge(prices.fees, acquirer, payment.currency, payment.amount_minor, result)
