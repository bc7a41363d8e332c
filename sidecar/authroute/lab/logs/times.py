"""Reads times in their usual spellings, as milliseconds since 1970. No zone means UTC."""

import itertools
from collections.abc import Iterable
from typing import Literal

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.lab.logs.roles import LogError
from authroute.lab.logs.zones import SUFFIX, to_utc

DateOrder = Literal["dmy", "mdy"]
NO_TIME = -1

_DAY_AND_MONTH = r"^(\d{1,2})[-/. ](\d{1,2})[-/. ](?:\d{4}|\d{2})(?:\D|$)"
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d")
_SPELT_DATES = ("%d %B %Y", "%d-%b-%y", "%d-%b-%Y", "%B %d, %Y", "%B %d %Y", "%a, %d %b %Y")
# Whole seconds come first, as they are parsed five times as fast.
_CLOCKS = ("%H:%M:%S", "%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H%M%S")
_ZONES = ("", "%#z", " %#z")
_MAX_TRIES = 12
_EXCEL_1970 = 25_569
_DAY_MS = 86_400_000
_YEAR_2000 = 10_957  # in days since 1970
_MIN_GAP_DAYS = 3
_MAX_STRAY_SHARE = 0.01


def find_date_order(chunks: Iterable[pl.Series]) -> DateOrder:
    """Finds whether dates start with the day or the month, reading only as far as it must.

    It raises LogError if both orders occur, or if every date could be read either way.
    """
    example = None
    for texts in chunks:
        if texts.dtype != pl.String or not texts.head(1000).str.contains(_DAY_AND_MONTH).any():
            if example is None:
                return "dmy"  # no date here needs it
            continue
        parts = texts.str.extract_groups(_DAY_AND_MONTH).struct.unnest().cast(pl.Int32)
        day_first, month_first = ((column > 12).any() for column in parts)
        if day_first and month_first:
            raise LogError("some dates start with the day and others with the month")
        if day_first or month_first:
            return "dmy" if day_first else "mdy"
        example = texts.drop_nulls()[0]
    if example is None:
        return "dmy"
    raise LogError(
        f"is '{example}' day first or month first? Say so with --date-order dmy or --date-order mdy"
    )


def are_strays(times: Array, is_among: Array) -> Array:
    """Marks the times that would stretch a log's period far beyond its traffic.

    Those are the placeholder 1970-01-01 in a log of this century, and the few rows at either end
    that lie beyond a gap longer than the middle half of the log.
    """
    days = (times // _DAY_MS).astype(np.int32)
    counts = np.bincount(days[is_among], minlength=2)
    if counts[_YEAR_2000:].any():
        counts[:2] = 0
    (used,) = counts.nonzero()
    if not len(used):
        return is_among
    shares = counts[used].cumsum() / counts.sum()
    lower, upper = used[np.searchsorted(shares, (0.25, 0.75))]
    (gaps,) = (np.diff(used) > max(upper - lower, _MIN_GAP_DAYS)).nonzero()
    first = used[gaps[shares[gaps] < _MAX_STRAY_SHARE].max(initial=-1) + 1]
    last = used[gaps[shares[gaps] > 1 - _MAX_STRAY_SHARE].min(initial=len(used) - 1)]
    return (days < first) | (days > last)


class TimeReader:
    """Reads one column of times, and remembers the formats that it has found in it."""

    def __init__(self, order: DateOrder, zone: str | None = None) -> None:
        """`zone` is the user's, for every time that has no offset of its own."""
        self._zone = zone
        first, second = ("%d", "%m") if order == "dmy" else ("%m", "%d")
        short = [f"{first}{s}{second}{s}{year}" for year in ("%y", "%Y") for s in "/.- "]
        # Day-and-month forms come first: %Y alone would also accept a two-digit day.
        dates = (*short, *_DATES, *_SPELT_DATES)
        clocks = [s + c + z for z, c, s in itertools.product(_ZONES, _CLOCKS, (" ", "T", ", "))]
        self._dates = dates
        self._clocks = ["", *clocks]
        self._found: list[str] = []

    def read(self, column: pl.Series, zones: pl.Series | None) -> pl.Series:
        """Returns milliseconds since 1970 in UTC, or null where a time cannot be read.

        `zones` is the file's column of time zones, if it has one.
        """
        named = pl.repeat(None, len(column), dtype=pl.String, eager=True)
        if column.dtype.is_temporal():
            times = column.dt.epoch("ms")
            has_zone = bool(getattr(column.dtype, "time_zone", None))
            is_local = pl.repeat(not has_zone, len(column), eager=True)
        else:
            texts = column.cast(pl.String)
            if texts.str.contains(r"[A-Za-z]{3}[-+\d:)\]]*$").any():
                named = texts.str.extract(SUFFIX)
                texts = (
                    texts.str.replace(r"[(\[](.*)[)\]]$", "$1")
                    .str.strip_suffix(named.fill_null(""))
                    .str.strip_chars()
                )
            times, is_local = self._read_texts(texts)
        if self._zone:
            named = pl.repeat(self._zone, len(column), eager=True)
        elif zones is not None:
            named = named.fill_null(zones)
        return to_utc(times, named.set(~is_local, None))

    def _read_texts(self, texts: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Returns the times, and a mask of those that have no offset from UTC."""
        is_local = pl.repeat(False, len(texts), eager=True)
        times = pl.repeat(None, len(texts), dtype=pl.Int64, eager=True)
        unread = texts.is_not_null().arg_true()
        formats = list(self._found)
        failures = 0
        while len(unread) and failures < _MAX_TRIES:
            rest = texts.gather(unread)
            if not (spelling := formats.pop(0) if formats else self._infer_format(rest[0])):
                unread = unread.filter(rest != rest[0])
                failures = failures + 1
                continue
            read = _parse(rest, spelling)
            times = times.scatter(unread, read)
            is_own_local: bool | pl.Series = "z" not in spelling
            if (
                spelling == "number"
            ):  # a spreadsheet's days are local, and seconds since 1970 are not
                is_own_local = rest.str.contains(r"^\d{1,5}([.,]\d*)?$")
            is_local = is_local.scatter(unread, read.is_not_null() & is_own_local)
            unread = unread.filter(read.is_null())
        return times, is_local

    def _infer_format(self, text: str) -> str | None:
        one = pl.Series([text])
        # A date that fits the start narrows the search for the rest.
        dates = [d for d in self._dates if one.str.to_date(d, strict=False, exact=False).count()]
        spellings = [
            "number",
            *(d + c for d in dates for c in self._clocks),
            *(f"{d} %H" for d in dates),
        ]
        found = next((each for each in spellings if _parse(one, each)[0] is not None), None)
        if found:
            self._found.append(found)
        return found


def _parse(texts: pl.Series, spelling: str) -> pl.Series:
    if spelling == "number":
        return _from_number(
            texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        )
    if spelling.endswith("%H"):
        texts = texts + ":00"
        spelling = f"{spelling}:%M"
    times = texts.str.to_datetime(spelling, time_unit="ms", strict=False).dt.epoch("ms")
    return times.set(~times.is_between(0, 2**43).fill_null(True), None)


def _from_number(numbers: pl.Series) -> pl.Series:
    """Told apart by size: a day's number, Excel's days, or seconds to nanoseconds since 1970."""
    value = pl.first()
    millis = (
        pl.when(value.is_between(0, 9999))
        .then(value * 86_400_000)
        .when(value.is_between(_EXCEL_1970, 99_999))
        .then(((value - _EXCEL_1970) * 86_400).round() * 1000)
    )
    for per_second in (1, 1e3, 1e6, 1e9):
        is_recent = value.is_between(1e8 * per_second, 1e10 * per_second)
        millis = millis.when(is_recent).then(value * (1000 / per_second))
    return numbers.to_frame().select(millis.round().cast(pl.Int64)).to_series()
