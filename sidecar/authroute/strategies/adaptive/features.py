"""Reads a payment's features: its fields, its attributes, and what is worked out from them.

Every feature is categorical, so amounts and times are put into bands. A feature's number goes into
stored keys, and so never changes: first come those of `Feature`, then the fields by place, and from
FIRST_TAG on the attributes by their tags. A payment's values are read into an array of slots. An
attribute has whichever slot the plan gives it, and any other feature has that of its own number.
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
_DAY_S = 24 * _HOUR_S
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_THURSDAY = _DAYS.index("Thursday")  # the first day of 1970
_SATURDAY = _DAYS.index("Saturday")
# A band ends at its edge, as a limit does. Limits are round numbers of minor units.
_EDGES = np.array([step * 10**power for power in range(2, 12) for step in (1, 2, 3, 5)])
_BANDS_IN_A_SIZE = 2
LAST_BAND = len(_EDGES) + 1


class Feature(IntEnum):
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
    DAY = 11  # of the week, in UTC
    WEEKEND = 12
    SPELL = 13  # like ANY, but for the term that follows the last few hours


def feature_of(field: str) -> int:
    return _FIRST_FIELD + TEXT_FIELDS.index(field)


@kernel
def read_features(payment: Record, values: Array) -> None:
    """Writes every feature but the attributes to its slot in `values`. A missing one is 0."""
    for place, digest in enumerate(by_place(payment).digests):
        values[_FIRST_FIELD + place] = digest
    band = _band_of(payment.amount_minor)
    hour = np.int64(payment.time / _HOUR_S) % 24
    day = (np.int64(payment.time / _DAY_S) + _THURSDAY) % len(_DAYS)
    values[Feature.ANY.value] = 1
    values[Feature.BIN6.value] = payment.bin6
    values[Feature.BIN8.value] = payment.bin8
    values[Feature.BAND.value] = band
    values[Feature.SIZE.value] = band // _BANDS_IN_A_SIZE + (band > 0)
    values[Feature.HOUR.value] = 1 + hour
    values[Feature.STRETCH.value] = 1 + hour // _HOURS_IN_A_STRETCH
    values[Feature.DAY.value] = 1 + day
    values[Feature.WEEKEND.value] = 1 + (day >= _SATURDAY)
    values[Feature.SPELL.value] = 1
    values[Feature.RETRY.value] = payment.attempt > 0
    values[Feature.TRIED_AT.value] = payment.tried_at
    values[Feature.FAILED_WITH.value] = payment.failed_with
    values[Feature.LATE.value] = 0


@kernel
def _band_of(amount_minor: int) -> int:
    """Bands count from 1. An amount of 0 may only mean that none was given."""
    if amount_minor <= 0:
        return 0
    band = 1
    while band < LAST_BAND and amount_minor > _EDGES[band - 1]:
        band += 1
    return band


def scope_of(features: Sequence[int], values: Sequence[int | None] = ()) -> Scope:
    """Describes a term, or with `values` a level: fields, then attributes, then the rest."""
    pairs = zip(features, values or [None] * len(features), strict=False)
    ordered = sorted(pairs, key=lambda pair: (pair[0] < _FIRST_FIELD, pair[0]))
    return tuple(_part_of(feature, value) for feature, value in ordered)


def _part_of(feature: int, value: int | None) -> Part:
    if feature >= FIRST_TAG:
        return Part(PREFIX, value or feature << int(VALUE_BITS), "none" if value == 0 else "")
    if feature >= _FIRST_FIELD:
        return Part(TEXT_FIELDS[feature - _FIRST_FIELD], value or 0, "none" if value == 0 else "")
    return Part(_NAMES[Feature(feature)], 0, _text_of(Feature(feature), value) if value else "")


def amounts_text(first_band: int, last_band: int) -> str:
    low = _EDGES[first_band - 2] + 1 if first_band > 1 else 1
    return f"{low} or more" if last_band >= LAST_BAND else f"{low} to {_EDGES[last_band - 1]}"


_NAMES = {
    Feature.BIN6: "bin",
    Feature.BIN8: "bin8",
    Feature.BAND: "amount_minor",
    Feature.SIZE: "amount_minor",
    Feature.HOUR: "hour",
    Feature.STRETCH: "hour",
    Feature.DAY: "day",
    Feature.WEEKEND: "day",
    Feature.SPELL: "time",
    Feature.RETRY: "retry",
    Feature.TRIED_AT: "earlier.acquirer",
    Feature.FAILED_WITH: "earlier.response_code",
}


def _text_of(feature: Feature, value: int) -> str:
    if feature == Feature.BAND:
        return amounts_text(value, value)
    if feature == Feature.SIZE:
        return amounts_text((value - 1) * _BANDS_IN_A_SIZE, value * _BANDS_IN_A_SIZE - 1)
    if feature in (Feature.HOUR, Feature.STRETCH):
        length = 1 if feature == Feature.HOUR else _HOURS_IN_A_STRETCH
        return f"{(value - 1) * length:02}:00 to {value * length:02}:00 UTC"
    if feature == Feature.DAY:
        return _DAYS[value - 1]
    if feature == Feature.WEEKEND:
        return ("Monday to Friday", "the weekend")[value - 1]
    return "the last few hours" if feature == Feature.SPELL else ""
