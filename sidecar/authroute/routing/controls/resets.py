"""Forgets by renaming: after a reset, strategies see a new acquirer or a new key.

That works for any strategy and across a fleet. The old rows go stale and are evicted in time.
"""

from typing import NamedTuple

import numpy as np

from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.types import Array, Record
from authroute.payments.fields import KEY_FIELDS
from authroute.payments.names import NAME_BITS, name_digest
from authroute.routing.commands import Commands

RESET_FIELDS = (*(field for field in KEY_FIELDS if field != "bin"), "bin6", "bin8")
_ACQUIRER = np.dtype([("name", "u8"), ("salt", "u8")])
_KEY = np.dtype([("salt", "u8"), *((field, "u8") for field in RESET_FIELDS)])


class Resets(NamedTuple):
    acquirers: Array
    keys: Array


def reset_rows(commands: Commands) -> Resets:
    acquirers = [
        (name_digest(reset.subject), mix(int(reset.issued * 1000), 0) & ~int(NAME_BITS))
        for reset in commands.of("reset-acquirer")
    ]
    keys = [
        (int(reset.issued * 1000), *(reset.key.get(field, 0) for field in RESET_FIELDS))
        for reset in sorted(commands.of("reset-key"), key=lambda reset: reset.issued)
    ]
    return Resets(np.array(acquirers, _ACQUIRER), np.array(keys, _KEY))


def renamed(resets: Resets, payments: Array, uses: Array) -> tuple[Array, Array]:
    """Copies of payments and of their options or outcomes, as strategies should see them."""
    payments, uses = payments.copy(), uses.copy()
    _rename_keys(resets.keys, payments)
    for reset in resets.acquirers:
        for digests in (payments["advised"], uses["acquirer"]):
            digests[digests & NAME_BITS == reset["name"]] ^= reset["salt"]
    return payments, uses


@kernel
def _rename_keys(resets: Array, payments: Array) -> None:
    for payment in payments:
        for index in range(len(resets) - 1, -1, -1):
            if _covers(resets[index], payment):
                _rename(resets[index], payment)
                break


@kernel
def _covers(reset: Record, payment: Record) -> bool:
    for wanted, value in (
        (reset.company, payment.company),
        (reset.merchant, payment.merchant),
        (reset.issuer_country, payment.issuer_country),
        (reset.issuer, payment.issuer),
        (reset.variant, payment.variant),
        (reset.interaction, payment.interaction),
        (reset.currency, payment.currency),
        (reset.bin6, np.uint64(payment.bin6)),
        (reset.bin8, np.uint64(payment.bin8)),
    ):
        if wanted and wanted != value:
            return False
    return True


@kernel
def _rename(reset: Record, payment: Record) -> None:
    salt = reset.salt
    payment.company = _salted(payment.company, reset.company, salt)
    payment.merchant = _salted(payment.merchant, reset.merchant | reset.company, salt)
    payment.issuer_country = _salted(payment.issuer_country, reset.issuer_country, salt)
    payment.issuer = _salted(payment.issuer, reset.issuer, salt)
    payment.variant = _salted(payment.variant, reset.variant, salt)
    payment.interaction = _salted(payment.interaction, reset.interaction, salt)
    payment.currency = _salted(payment.currency, reset.currency, salt)
    # The top bit keeps a renamed BIN clear of real ones.
    if reset.bin8:
        payment.bin8 = np.uint32(mix(payment.bin8, salt)) | np.uint32(1 << 31)
    elif reset.bin6 or (reset.issuer and payment.bin6):
        payment.bin6 = np.uint32(mix(payment.bin6, salt)) | np.uint32(1 << 31)


@kernel
def _salted(value: np.uint64, is_reset: np.uint64, salt: np.uint64) -> np.uint64:
    return mix(value, salt) if is_reset and value else value
