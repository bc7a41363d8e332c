"""Turns payments' texts into digests, and into the masked text that the journal may keep."""

from collections.abc import Mapping, Sequence

import numpy as np

from authroute.arrays.hashing import digest_bytes, mix
from authroute.arrays.jit import kernel
from authroute.arrays.types import Array, Record
from authroute.payments import masking as text
from authroute.payments.fields import TEXT_FIELDS
from authroute.payments.masking import MAX_TEXT_BYTES
from authroute.payments.reasons import Reason
from authroute.payments.records import PAYMENT

_ID, _COMPANY, _MERCHANT, _COUNTRY, _ISSUER, _VARIANT, _INTERACTION, _CURRENCY, _BIN, _LOT = range(
    len(TEXT_FIELDS)
)
_mask_cards = kernel(text.mask_cards)


def read_fields(joined: str, payments: Array, faults: Array, seed: int = 0) -> bytes:
    """Fill in `payments` from their TEXT_FIELDS, each ended by a zero. Returns the text to keep.

    A payment with no id gets one made from `seed`, or a fault if that is 0.
    """
    buffer = np.frombuffer(bytearray(joined, "utf-8"), np.uint8)
    return buffer[: _read_all(buffer, payments, faults, np.uint64(seed))].tobytes()


def payments_with(columns: Mapping[str, Sequence[str]]) -> Array:
    """Payments with these texts, as the API would read them. Other columns are ignored."""
    count = len(next(iter(columns.values()), [""]))
    payments = np.zeros(count, PAYMENT)
    rows = zip(*(columns.get(name, [""] * count) for name in TEXT_FIELDS), strict=True)
    joined = "".join(text.replace("\0", " ") + "\0" for row in rows for text in row)
    read_fields(joined, payments, np.zeros(count, np.uint8))
    return payments


def payment_with(**texts: str) -> Record:
    return payments_with({name: [text] for name, text in texts.items()})[0]


@kernel
def _read_all(buffer: Array, payments: Array, faults: Array, seed: np.uint64) -> int:
    start = kept = 0
    for i, payment in enumerate(payments):
        for field in range(len(TEXT_FIELDS)):
            end = start
            while buffer[end]:
                end += 1
            if end - start > MAX_TEXT_BYTES:
                faults[i] = Reason.FIELD_TOO_LONG
            elif end > start:
                length = _tidy(buffer, start, end, kept, field)
                if _store(payment, field, buffer, kept, kept + length):
                    _mask_cards(buffer, kept, kept + length)
                    kept += length
                else:
                    faults[i] = Reason.BAD_BIN
            buffer[kept] = 0
            start, kept = end + 1, kept + 1
        if not payment.id and seed:
            payment.id = mix(seed, i)
        if not payment.lot:
            payment.lot = np.uint32(payment.id)
        if payment.amount_minor < 0:
            faults[i] = Reason.BAD_AMOUNT
    return kept


@kernel
def _tidy(buffer: Array, start: int, end: int, to: int, field: int) -> int:
    """Move a field to `to`, trimmed. A code also loses its letter case and inner spaces."""
    is_code = field in (_COUNTRY, _VARIANT, _INTERACTION, _CURRENCY)
    length = trimmed = 0
    at = start
    while at < end:
        byte = buffer[at]
        is_wide_space = byte == 0xC2 and buffer[at + 1] == 0xA0
        at += 1 + is_wide_space
        if byte <= 32 or is_wide_space:
            if length and not is_code:
                buffer[to + length] = 32
                length += 1
            continue
        if is_code and 97 <= (byte | 32) <= 122:
            byte = byte & 0xDF if field in (_COUNTRY, _CURRENCY) else byte | 32
        buffer[to + length] = byte
        length = trimmed = length + 1
    return trimmed


@kernel
def _store(payment: Record, field: int, buffer: Array, start: int, end: int) -> bool:
    if field == _BIN:
        return _store_bin(payment, buffer, start, end)
    digest = digest_bytes(buffer, start, end)
    if field == _ID:
        payment.id = digest
    elif field == _COMPANY:
        payment.company = digest
    elif field == _MERCHANT:
        payment.merchant = digest
    elif field == _COUNTRY:
        payment.issuer_country = digest
    elif field == _ISSUER:
        payment.issuer = digest
    elif field == _VARIANT:
        payment.variant = digest
    elif field == _INTERACTION:
        payment.interaction = digest
    elif field == _CURRENCY:
        payment.currency = digest
    else:
        payment.lot = np.uint32(digest)
    return True


@kernel
def _store_bin(payment: Record, buffer: Array, start: int, end: int) -> bool:
    if end - start not in (0, 6, 8):
        return False
    number = 0
    for at in range(start, end):
        if not 48 <= buffer[at] <= 57:
            return False
        number = 10 * number + int(buffer[at]) - 48
    payment.bin6, payment.bin8 = (number // 100, number) if end - start == 8 else (number, 0)
    return True
