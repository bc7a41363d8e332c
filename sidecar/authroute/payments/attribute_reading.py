"""Turns payments' attributes into digests and masked text, as reading.py does their fields."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from operator import getitem

import numpy as np

from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel, steady_kernel
from authroute.arrays.types import Array, Record, Text
from authroute.payments.attributes import FLAGS, MAX_ATTRIBUTES, SEPARATOR
from authroute.payments.fields import Kind
from authroute.payments.masking import MAX_TEXT_BYTES, NO_BIN, OWN_CARD
from authroute.payments.reasons import Reason
from authroute.payments.records import FIRST_TAG, VALUE_BITS
from authroute.payments.text_kernels import digest_of, end_of, joined, mask_cards, tidy_bytes

_TAG_BITS = np.uint64(64) - VALUE_BITS
_TAGS = np.uint64(2 ** int(_TAG_BITS) - FIRST_TAG)
_SEPARATOR = ord(SEPARATOR)
_CODE = int(Kind.CODE)
_NAME = int(Kind.NAME)
_SHORT_BYTES = 7
# Pairs of a spelling and its flag, each as the number that its bytes make.
_SPELLINGS = tuple(
    (int.from_bytes(other.encode()), int.from_bytes(flag.encode()))
    for flag, others in FLAGS.items()
    for other in others
)


def read_attributes(maps: Sequence[Mapping[str, str]], payments: Array, faults: bytearray) -> bytes:
    """Comes after `read_fields`. Returns the text to keep, with a zero after each payment's."""
    if not any(maps):
        return bytes(len(maps))
    counts = list(map(len, maps))
    if max(counts) > MAX_ATTRIBUTES:
        allowed = list(maps)
        for row in np.flatnonzero(np.array(counts) > MAX_ATTRIBUTES).tolist():
            faults[row] = Reason.TOO_MANY_ATTRIBUTES
            allowed[row] = {}
        return read_attributes(allowed, payments, faults)
    names = list(chain.from_iterable(maps))
    values = list(map(getitem, chain.from_iterable(map(repeat, maps, counts)), names))
    texts = joined([names], len(names)), joined([values], len(names))
    kept = bytearray(sum(map(len, texts)) + len(maps))
    return bytes(kept[: _read_all(*texts, bytearray(counts), kept, payments, faults)])


@steady_kernel
def _read_all(
    names: Text, values: Text, counts: bytearray, kept: Text, payments: Array, faults: bytearray
) -> int:
    name_start = value_start = to = 0
    for i, payment in enumerate(payments):
        own_bin = int(np.int64(payment.bin6)) if payment.bin6 else NO_BIN
        for _ in range(counts[i]):
            name_end = end_of(names, name_start)
            value_end = end_of(values, value_start)
            if max(name_end - name_start, value_end - value_start) > MAX_TEXT_BYTES:
                faults[i] = Reason.FIELD_TOO_LONG
            else:
                name, middle = _read_text(names, name_start, name_end, own_bin, kept, to)
                value, after = _read_text(values, value_start, value_end, own_bin, kept, middle)
                if name and value:
                    tag = name % _TAGS + np.uint64(FIRST_TAG)
                    _insert(payment, tag << VALUE_BITS | mix(name, value) >> _TAG_BITS)
                    to = after
            name_start = name_end + 1
            value_start = value_end + 1
        if faults[i]:  # its BIN may be unknown, and so which card is its own
            payment.attributes[:] = 0
        kept[to] = 0
        to += 1
    return to


@kernel
def _read_text(
    given: Text, start: int, end: int, own_bin: int, kept: Text, to: int
) -> tuple[np.uint64, int]:
    """Returns its digest as a code, or 0, and where the next text is to be kept."""
    digest = _digest(kept, to, to + tidy_bytes(given, start, end, _CODE, kept, to))
    found = mask_cards(given, start, end, own_bin)
    to += tidy_bytes(given, start, end, _NAME, kept, to)
    kept[to] = _SEPARATOR
    return np.uint64(0) if found == OWN_CARD else digest, to + 1


@kernel
def _digest(text: Text, start: int, end: int) -> np.uint64:
    if end - start > _SHORT_BYTES or end == start:
        return digest_of(text, start, end)
    number = 0
    for at in range(start, end):
        number = number << 8 | int(text[at])
    for spelling, flag in _SPELLINGS:
        number = flag if number == spelling else number
    return mix(number, 0)


@kernel
def _insert(payment: Record, attribute: np.uint64) -> None:
    """A map has no order, so they are sorted."""
    at = MAX_ATTRIBUTES - 1
    while at and payment.attributes[at - 1] < attribute:
        payment.attributes[at] = payment.attributes[at - 1]
        at -= 1
    payment.attributes[at] = attribute
