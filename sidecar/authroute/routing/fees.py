"""Fees as fractions of what an approval is worth, so that no two currencies are ever added."""

import numpy as np

from authroute.jit import kernel
from authroute.routing.config import Config
from authroute.routing.fields import payment_with
from authroute.routing.policies import name_digest
from authroute.strategies.hashing import name_of
from authroute.strategies.records import Array, Record, Result

# A row for each acquirer and currency. Currency 0 stands for any, when all fees are percentages.
FEE = np.dtype(
    [("name", "u8"), ("currency", "u8"), ("share", "f8"), ("fixed", "f8"), ("decline", "f8")]
)


def fee_rows(config: Config) -> Array:
    """Empty unless the objective is net value."""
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
    return np.array(rows if config.objective == "net-value" else [], FEE)


@kernel
def price(fees: Array, margin: float, payments: Array, options: Array) -> None:
    """A card check, or a currency with no fees listed, is routed for approval alone."""
    for i, payment in enumerate(payments):
        if payment.point or payment.amount_minor <= 0:
            continue
        candidates, cheapest = options[i, : payment.candidates], np.inf
        for option in candidates:
            option.approval_fee, option.decline_fee = _fees_of(fees, option.acquirer, payment)
            cheapest = min(cheapest, option.approval_fee - option.decline_fee)
        # Where every approval loses money, the cheapest acquirer would be one that declines.
        worth = payment.amount_minor * margin
        worth = worth if worth > cheapest else 2 * cheapest
        for option in candidates:
            option.approval_fee /= worth
            option.decline_fee /= worth


@kernel
def net_worth(fees: Array, margin: float, payment: Record, outcome: Record) -> float:
    """What an outcome earned, as a fraction of an approval's worth, from -1 to 1."""
    is_approved = 1.0 * (outcome.result == Result.APPROVED)
    if payment.point or payment.amount_minor <= 0 or outcome.result == Result.NOT_SENT:
        return is_approved
    approval_fee, decline_fee = _fees_of(fees, outcome.acquirer, payment)
    fee = approval_fee if is_approved else decline_fee
    return max(is_approved - fee / (payment.amount_minor * margin), -1.0)


@kernel
def _fees_of(fees: Array, acquirer: np.uint64, payment: Record) -> tuple[float, float]:
    for fee in fees:
        if fee.name == name_of(acquirer) and (fee.currency == payment.currency or not fee.currency):
            return fee.share * payment.amount_minor + fee.fixed, fee.decline
    return 0.0, 0.0
