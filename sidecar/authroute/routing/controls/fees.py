"""Works out what acquirers charge for an attempt.

Routing weighs a fee as a fraction of what an approval is worth, which is the amount times the
margin. So no two currencies are ever added.
"""

from typing import NamedTuple

import numpy as np

from authroute.arrays.jit import kernel, steady_kernel
from authroute.arrays.raw import copied
from authroute.arrays.types import Array, Record
from authroute.config.conditions import conditions_of
from authroute.config.matching import SCOPE_FIELDS, compile_scopes, matches
from authroute.config.schema import Config
from authroute.payments.names import name_digest, name_of
from authroute.payments.reading import payment_with
from authroute.payments.reasons import Result

# One acquirer's fees for the payments that match. Its rows lie together, the usual fees last.
_TARIFF = np.dtype([("name", "u8"), ("share", "f8"), *SCOPE_FIELDS])
_FIXED = np.dtype([("approval", "f8"), ("decline", "f8")])


class Prices(NamedTuple):
    tariffs: Array
    ranges: Array
    currencies: Array  # that have fees; empty if all fees are percentages, which hold for any
    fixed: Array  # by [tariff, currency]
    margin: float  # the share of its amount that an approval is worth


def all_prices(config: Config) -> Prices:
    """Compiles every fee in the configuration, whatever its objective."""
    owned = [(name, each) for name, own in config.acquirers.items() for each in own.fees.tariffs()]
    tariffs = np.array([(name_digest(name), t.percent / 100, 0, 0) for name, t in owned], _TARIFF)
    ranges = compile_scopes([conditions_of(tariff.match) for _, tariff in owned], tariffs)
    codes = sorted(config.fee_currencies)
    currencies = np.array([payment_with(currency=code)["currency"] for code in codes], np.uint64)
    fixed = np.zeros((len(owned), max(len(codes), 1)), _FIXED)
    for row, (_, tariff) in zip(fixed, owned, strict=True):
        for place, code in enumerate(codes):
            row[place] = tariff.fixed_minor.get(code, 0), tariff.decline_minor.get(code, 0)
    return Prices(tariffs, ranges, currencies, fixed, (config.margin_percent or 100) / 100)


def prices_of(config: Config) -> Prices:
    """Compiles the fees that routing uses. There are none unless the objective is net value."""
    return all_prices(config if config.objective == "net-value" else Config())


def charges(prices: Prices, payments: Array, acquirers: Array, results: Array | int) -> Array:
    """Returns the fee for each attempt, in the minor units of its own currency.

    `acquirers` has a digest for each payment. `results` has a Result for each, or is one for all.
    """
    paid = np.zeros(len(payments))
    own_results = np.broadcast_to(results, len(payments)).astype(np.uint8)
    _charge_all(prices, copied(payments), acquirers.copy(), own_results, paid)
    return paid


@kernel
def _charge_all(
    prices: Prices, payments: Array, acquirers: Array, results: Array, paid: Array
) -> None:
    for i, payment in enumerate(payments):
        paid[i] = _fee(prices, acquirers[i], payment, results[i])


@steady_kernel
def price(prices: Prices, payments: Array, options: Array) -> None:
    """Sets each candidate's `approval_fee` and `decline_fee`, as fractions of an approval's worth.

    A card check, or a payment in a currency with no fees listed, is routed for approval alone.
    """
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
def net_value(prices: Prices, payment: Record, acquirer: np.uint64, result: int) -> float:
    """Returns what a result earned after fees, as a fraction of an approval's worth, in [-1, 1]."""
    earned = 1.0 if result == Result.APPROVED else 0.0
    if payment.point or payment.amount_minor <= 0:
        return earned
    fee = _fee(prices, acquirer, payment, result)
    return max(earned - fee / (payment.amount_minor * prices.margin), -1.0)


@kernel
def _fee(prices: Prices, acquirer: np.uint64, payment: Record, result: int) -> float:
    """Returns one attempt's fee in minor units. An approval costs share * amount + a fixed fee."""
    place = -1 if len(prices.currencies) else 0
    for index, currency in enumerate(prices.currencies):
        place = index if currency == payment.currency else place
    if result == Result.NOT_SENT or result >= Result.PENDING or place < 0:
        return 0.0
    for index, tariff in enumerate(prices.tariffs):
        if tariff.name == name_of(acquirer) and matches(tariff, prices.ranges, payment):
            fixed = prices.fixed[index, place]
            is_approved = result == Result.APPROVED
            return (
                tariff.share * payment.amount_minor + fixed.approval
                if is_approved
                else fixed.decline
            )
    return 0.0
