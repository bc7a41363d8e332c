"""Finds the first rule that a payment matches. Every test is "is this field within a range?"."""

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array, Record
from authroute.config.schema import Match, bin_range
from authroute.payments.fields import TEXT_FIELDS
from authroute.payments.reading import payment_with

_TEXTS = tuple(name for name in TEXT_FIELDS if name != "bin")
_AMOUNT, _RETRY, _BIN = range(len(_TEXTS), len(_TEXTS) + 3)

# Sorted by field and then `low`. The ranges of one field do not overlap.
RANGE = np.dtype([("field", "i8"), ("low", "u8"), ("high", "u8"), ("field_end", "i8")])

Ranges = dict[int, list[tuple[int, int]]]


def ranges_of(match: Match) -> Ranges:
    ranges: Ranges = {}
    for field, name in enumerate(_TEXTS):
        for text in getattr(match, name) or ():
            digest = int(payment_with(**{name: text})["lot" if name == "rollout_id" else name])
            ranges.setdefault(field, []).append((digest, digest))
    if match.min_amount_minor or match.max_amount_minor is not None:
        high = 2**63 if match.max_amount_minor is None else match.max_amount_minor
        ranges[_AMOUNT] = [(match.min_amount_minor or 0, high)]
    if match.retry is not None:
        ranges[_RETRY] = [(match.retry, match.retry)]
    if match.bin:
        ranges[_BIN] = list(map(bin_range, match.bin))
    return {field: _merged(spans) for field, spans in ranges.items()}


def as_rows(ranges: Ranges) -> list[tuple[int, int, int, int]]:
    rows: list[tuple[int, int, int, int]] = []
    for field, spans in ranges.items():
        end = len(rows) + len(spans)
        rows += [(field, low, high, end) for low, high in spans]
    return rows


def is_covered(ranges: Ranges, earlier: list[Ranges]) -> bool:
    """Whether earlier rules take every payment: one of them, or several along one field."""
    for free in (None, *{field for other in earlier for field in other}):
        able = [
            other
            for other in earlier
            if all(_within(ranges.get(f), spans) for f, spans in other.items() if f != free)
        ]
        if free is None:
            if able:
                return True
            continue
        union = _merged([span for other in able for span in other.get(free, [])])
        if _within(ranges.get(free, [(0, 1)] if free == _RETRY else None), union):
            return True
    return False


def _within(inner: list[tuple[int, int]] | None, outer: list[tuple[int, int]]) -> bool:
    return inner is not None and all(
        any(low <= start and end <= high for low, high in outer) for start, end in inner
    )


def _merged(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(spans):
        if merged and low <= merged[-1][1] + 1:
            low, high = merged[-1][0], max(high, merged.pop()[1])
        merged.append((low, high))
    return merged


@kernel
def matches(ranges: Array, payment: Record) -> bool:
    """`ranges` are one rule's. A 6-digit BIN matches when all the BINs under it do."""
    start = 0
    while start < len(ranges):
        field, end = ranges[start].field, ranges[start].field_end
        low = high = _value(payment, field)
        if field == _BIN and not payment.bin8:
            high = low + np.uint64(99)
        first, last = start, end - 1
        while first < last:
            middle = (first + last + 1) // 2
            first, last = (middle, last) if ranges[middle].low <= low else (first, middle - 1)
        is_missing = field == _BIN and not payment.bin6
        if is_missing or low < ranges[first].low or high > ranges[first].high:
            return False
        start = end
    return True


@kernel
def _value(payment: Record, field: int) -> np.uint64:
    return (
        payment.id,
        payment.company,
        payment.merchant,
        payment.issuer_country,
        payment.issuer,
        payment.variant,
        payment.interaction,
        payment.currency,
        np.uint64(payment.lot),
        np.uint64(payment.amount_minor),
        np.uint64(payment.attempt > 0),
        np.uint64(payment.bin8 if payment.bin8 else np.int64(payment.bin6) * 100),
    )[field]
