"""Parses cells as names, counts and fractions."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl
import pycountry

from authroute.arrays.types import Array
from authroute.lab.logs.roles import attribute_roles
from authroute.lab.logs.vocabulary import MISSING, normalise_value
from authroute.payments.attributes import FLAGS, tidy_value
from authroute.payments.fields import Kind
from authroute.payments.masking import MAX_TEXT_BYTES, excerpt, is_text
from authroute.payments.tidying import tidy
from authroute_client.common.card_numbers import has_card_number

_SPREADSHEET_FLAGS = {
    **dict.fromkeys(("t", "wahr", "vrai", "ja"), "yes"),
    **dict.fromkeys(("f", "falsch", "faux", "nein"), "no"),
}
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_COUNTRIES = {"UK": "GB", "RUSSIA": "RU", "TURKEY": "TR"}


def lookup(column: pl.Series, meaning: Callable[[str], float], dtype: type[pl.DataType]) -> Array:
    """Applies `meaning` to each cell, once for each distinct text. Null counts as empty."""
    texts = column.fill_null("").cast(pl.Categorical(pl.Categories.random()))
    distinct = texts.unique(maintain_order=True)
    meanings = pl.Series(list(map(meaning, distinct.to_list())), dtype=dtype).to_numpy()
    by_code = np.zeros(len(distinct), meanings.dtype)
    by_code[distinct.to_physical().to_numpy()] = meanings
    return by_code[texts.to_physical().to_numpy()]


class NameEncoder:
    """Numbers the names in a column, ignoring case, width and a final stop. 0 means missing."""

    def __init__(self, role: str) -> None:
        self.names = [""]  # as they may be shown
        self.unmasked: dict[str, str] = {}  # by name, the texts that pass for card numbers
        is_attribute = bool(attribute_roles([role]))
        self._tidy = _attribute if is_attribute else _TIDY.get(role, str)
        self._missing = MISSING - {"none"} if is_attribute else MISSING  # as of a wallet
        self._numbers = {"": 0}
        self.number = functools.cache(self._number)

    def _number(self, text: str) -> int:
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
        text = " ".join(text.replace("\0", " ").split())
        name = "" if text.lower() in self._missing else self._tidy(text)
        number = self._numbers.setdefault(_bare(name).casefold(), len(self.names))
        shown = excerpt(name, MAX_TEXT_BYTES).encode()[:MAX_TEXT_BYTES].decode(errors="ignore")
        if has_card_number(name) and is_text(name):
            is_taken = self.unmasked.setdefault(shown, name) != name
            shown = f"{shown} ({number})" if is_taken else shown
            self.unmasked[shown] = name
        if number == len(self.names):
            self.names.append(shown)
        elif name == _bare(name) and self.names[number] != _bare(self.names[number]):
            self.names[number] = shown
        return number


def _bare(name: str) -> str:
    return unicodedata.normalize("NFKC", name).rstrip(".")


def _country(text: str) -> str:
    try:
        return pycountry.countries.lookup(text.zfill(3) if text.isdigit() else text).alpha_2
    except LookupError:
        return _COUNTRIES.get(text.upper(), text.upper())


def _bin(text: str) -> str:
    """Of a whole or masked card number, only the first six digits are kept."""
    digits = re.sub(r"^'|[.,]00?$|[ ,.-]", "", unicodedata.normalize("NFKC", text))
    if re.fullmatch(r"\d{6}|\d{8}", digits, re.ASCII):
        return digits
    return digits[:6] if re.fullmatch(r"\d{6}[\d*xX•]{6,13}", digits, re.ASCII) else ""


def _attribute(text: str) -> str:
    """A flag may have been saved by a spreadsheet, as 1.0 or in its own language."""
    flag = _SPREADSHEET_FLAGS.get(normalise_value(text)) or tidy_value(normalise_value(text))
    return flag if flag in FLAGS else re.sub(r"^(\d+)[.,]0$", r"\1", text)


_TIDY: dict[str, Callable[[str], str]] = {
    "issuer_country": _country,
    "bin": _bin,
    "currency": lambda text: tidy(text, Kind.CURRENCY),
}


def count_reader(sample: Iterable[str]) -> Callable[[str], int]:
    """Returns a parser of counts that are written like `sample`. It gives -1 for anything else.

    It reads 1.000 as a thousand, unless every count in the sample has three decimals.
    """
    has_decimals = all(re.search(r"\d[.,]000$", text) for text in sample)

    def read(text: str) -> int:
        text = text.strip()
        if not has_decimals and re.fullmatch(
            r"[1-9]\d{0,2}([ ,.'\u00a0\u202f]\d{2,3})*[ ,.'\u00a0\u202f]\d{3}([.,]00?)?", text
        ):
            text = re.sub(r"[.,]00?$|\D", "", text)
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            return -1
        return int(number) if 0 <= number < 2**31 and number.is_integer() else -1

    return read


def fractions(column: pl.Series) -> Array:
    """Reads 0.05, 0,05 and 5% as the same number, and gives NaN for what is not a number."""
    column = column.str.normalize("NFKC")
    numbers = column.str.strip_chars("% ").str.replace(",", ".", literal=True)
    scale = column.str.ends_with("%").cast(pl.Float64) * 99 + 1
    return (numbers.cast(pl.Float64, strict=False) / scale).to_numpy()
