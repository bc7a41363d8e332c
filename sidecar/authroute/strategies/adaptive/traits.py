"""What can be seen of a payment. A trait is a field, an attribute, or something worked out of them.

Traits are numbered for good, as the numbers go into keys: those below, then the fields by place,
and from FIRST_TAG on the attributes by their tags. A payment's values are read into slots. An
attribute has whichever slot the plan gives it, and any other trait has that of its own number.
"""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array, Record
from authroute.payments.attributes import PREFIX
from authroute.payments.fields import TEXT_FIELDS
from authroute.payments.records import FIRST_TAG, VALUE_BITS, by_place
from authroute.strategies.base import Part, Scope

MAX_NAMES = 16  # of attributes that are learned from, over all payments
SLOTS = FIRST_TAG + MAX_NAMES
_FIRST_FIELD = 16
_HOUR_S = 3600
_HOURS_IN_A_STRETCH = 3
# A band ends at its edge, as a limit does. Limits are round numbers of minor units.
_EDGES = np.array([step * 10**power for power in range(2, 12) for step in (1, 2, 3, 5)])
_BANDS_IN_A_SIZE = 2
LAST_BAND = len(_EDGES) + 1


class Trait(IntEnum):
    ANY = 0  # every payment has it, with the value 1
    BIN6 = 1
    BIN8 = 2
    BAND = 3  # of the amount
    SIZE = 4  # a few bands together
    HOUR = 5  # of the day, in UTC
    STRETCH = 6  # a few hours together
    RETRY = 7
    TRIED_AT = 8
    FAILED_WITH = 9
    LATE = 10  # of an outcome: later payments have been heard of already


def trait_of(field: str) -> int:
    return _FIRST_FIELD + TEXT_FIELDS.index(field)


@kernel
def read_traits(values: Array, payment: Record) -> None:
    """All but the attributes. 0 is missing."""
    for place, digest in enumerate(by_place(payment).digests):
        values[_FIRST_FIELD + place] = digest
    band = _band_of(payment.amount_minor)
    hour = np.int64(payment.time / _HOUR_S) % 24
    values[Trait.ANY.value] = 1
    values[Trait.BIN6.value] = payment.bin6
    values[Trait.BIN8.value] = payment.bin8
    values[Trait.BAND.value] = band
    values[Trait.SIZE.value] = band // _BANDS_IN_A_SIZE + (band > 0)
    values[Trait.HOUR.value] = 1 + hour
    values[Trait.STRETCH.value] = 1 + hour // _HOURS_IN_A_STRETCH
    values[Trait.RETRY.value] = payment.attempt > 0
    values[Trait.TRIED_AT.value] = payment.tried_at
    values[Trait.FAILED_WITH.value] = payment.failed_with
    values[Trait.LATE.value] = 0


@kernel
def _band_of(amount_minor: int) -> int:
    """From 1. An amount of 0 may only mean that none was given."""
    if amount_minor <= 0:
        return 0
    band = 1
    while band < LAST_BAND and amount_minor > _EDGES[band - 1]:
        band += 1
    return band


@kernel
def amount_in(band: np.uint64) -> int:
    return _EDGES[np.int64(band) - 2] + 1 if band > 1 else np.int64(band)  # type: ignore[return-value]


@kernel
def time_in(hour: np.uint64) -> float:
    return (float(hour) - 0.5) * _HOUR_S


def scope_of(traits: Sequence[int], values: Sequence[int | None] = ()) -> Scope:
    """For people: fields in their usual order, then attributes, and then the rest."""
    pairs = zip(traits, values or [None] * len(traits), strict=False)
    ordered = sorted(pairs, key=lambda pair: (pair[0] < _FIRST_FIELD, pair[0]))
    return tuple(_part_of(trait, value) for trait, value in ordered)


def _part_of(trait: int, value: int | None) -> Part:
    if trait >= FIRST_TAG:
        return Part(PREFIX, value or trait << int(VALUE_BITS), "none" if value == 0 else "")
    if trait >= _FIRST_FIELD:
        return Part(TEXT_FIELDS[trait - _FIRST_FIELD], value or 0, "none" if value == 0 else "")
    return Part(_NAMES[Trait(trait)], 0, _text_of(Trait(trait), value) if value else "")


def amounts_text(first_band: int, last_band: int) -> str:
    low = _EDGES[first_band - 2] + 1 if first_band > 1 else 1
    return f"{low} or more" if last_band >= LAST_BAND else f"{low} to {_EDGES[last_band - 1]}"


_NAMES = {
    Trait.BIN6: "bin",
    Trait.BIN8: "bin8",
    Trait.BAND: "amount_minor",
    Trait.SIZE: "amount_minor",
    Trait.HOUR: "hour",
    Trait.STRETCH: "hour",
    Trait.RETRY: "retry",
    Trait.TRIED_AT: "earlier.acquirer",
    Trait.FAILED_WITH: "earlier.response_code",
}


def _text_of(trait: Trait, value: int) -> str:
    if trait == Trait.BAND:
        return amounts_text(value, value)
    if trait == Trait.SIZE:
        return amounts_text((value - 1) * _BANDS_IN_A_SIZE, value * _BANDS_IN_A_SIZE - 1)
    if trait in (Trait.HOUR, Trait.STRETCH):
        length = 1 if trait == Trait.HOUR else _HOURS_IN_A_STRETCH
        return f"{(value - 1) * length:02}:00 to {value * length:02}:00 UTC"
    return ""
