"""Reads the values of cells. Each distinct text is looked at once."""

import functools
import re
from collections.abc import Callable, Collection, Iterable
from enum import IntEnum

import polars as pl
import pycountry

from authroute.arrays.types import Array
from authroute.lab.logs.roles import LogError, attribute_roles, plain
from authroute.payments.attributes import FLAGS, tidy_value
from authroute.payments.fields import Kind
from authroute.payments.masking import MAX_TEXT_BYTES, excerpt
from authroute.payments.tidying import tidy

_MISSING = {"null", "none", "nan", "n/a", "#n/a", "-", "\\n"}  # not NA, which is Namibia
_SPREADSHEET_FLAGS = {
    **dict.fromkeys(("t", "wahr", "vrai", "ja"), "yes"),
    **dict.fromkeys(("f", "falsch", "faux", "nein"), "no"),
}
_COUNTRIES = {"UK": "GB", "RUSSIA": "RU", "TURKEY": "TR"}


class Status(IntEnum):
    MISSING = 0
    APPROVED = 1
    DECLINED = 2
    NOT_FINAL = 3


_STATUSES = {
    Status.APPROVED: "1 true t yes y ok approved approve authorised authorized success successful "
    "succeeded accepted paid captured charged completed settled settledbulk settledexternally "
    "sentforsettle refunded refundedbulk sentforrefund chargeback wahr vrai ja",
    Status.DECLINED: "0 false f no n declined decline refused rejected denied failed failure fail "
    "error timeout timedout notsent donothonor donothonour insufficientfunds authorizationfailed "
    "declinednongeneric notenoughbalance cardexpired blockcard cvcdeclined referral invalidcard "
    "invalidamount issuerunavailable notsupported not3dauthenticated invalidpin pintriesexceeded "
    "restrictedcard transactionnotpermitted revocationofauth withdrawalamountexceeded "
    "withdrawalcountexceeded pinvalidationnotpossible acquirerfraud fraud fraudcancelled "
    "falsch faux nein",
    Status.NOT_FINAL: "pending received processing redirectshopper challengeshopper requiresaction",
}
_STATUS_OF = {word: status for status, words in _STATUSES.items() for word in words.split()}


def lookup(column: pl.Series, meaning: Callable[[str], float], dtype: type[pl.DataType]) -> Array:
    """What each cell means. An empty one means what the empty text does."""
    texts = column.fill_null("")
    distinct = texts.unique(maintain_order=True)
    meanings = pl.Series(list(map(meaning, distinct.to_list())), dtype=dtype)
    return texts.replace_strict(distinct, meanings, return_dtype=dtype).to_numpy()


class Vocabulary:
    """Numbers the values of a column, whatever their letter case. 0 is missing."""

    def __init__(self, role: str) -> None:
        self.names = [""]
        is_attribute = bool(attribute_roles([role]))
        self._tidy = _attribute if is_attribute else _TIDY.get(role, str)
        self._missing = _MISSING - {"none"} if is_attribute else _MISSING  # as of a wallet
        self._numbers = {"": 0}
        self.number = functools.cache(self._number)

    def _number(self, text: str) -> int:
        text = " ".join(text.replace("\0", " ").split())
        name = "" if text.lower() in self._missing else self._tidy(text)
        number = self._numbers.setdefault(name.casefold(), len(self.names))
        if number == len(self.names):
            self.names.append(
                excerpt(name, MAX_TEXT_BYTES).encode()[:MAX_TEXT_BYTES].decode(errors="ignore")
            )
        return number


def _country(text: str) -> str:
    try:
        return pycountry.countries.lookup(text.zfill(3) if text.isdigit() else text).alpha_2
    except LookupError:
        return _COUNTRIES.get(text.upper(), text.upper())


def _bin(text: str) -> str:
    """Of a whole or masked card number, only the first six digits are kept."""
    digits = re.sub(r"^'|[.,]00?$|[ ,.-]", "", text)
    if re.fullmatch(r"\d{6}|\d{8}", digits, re.ASCII):
        return digits
    return digits[:6] if re.fullmatch(r"\d{6}[\d*xX•]{6,13}", digits, re.ASCII) else ""


def _attribute(text: str) -> str:
    """A flag may have been saved by a spreadsheet, as 1.0 or in its own language."""
    flag = _SPREADSHEET_FLAGS.get(_word(text)) or tidy_value(_word(text))
    return flag if flag in FLAGS else re.sub(r"^(\d+)[.,]0$", r"\1", text)


_TIDY: dict[str, Callable[[str], str]] = {
    "issuer_country": _country,
    "bin": _bin,
    "currency": lambda text: tidy(text, Kind.CURRENCY),
}


def _word(text: str) -> str:
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", text.strip())
    return text if re.fullmatch(r"[-+]?[\d.,]+", text) else plain(text)


class Statuses:
    """With values given as approved, all other final values are declines."""

    def __init__(self, header: str, approved: Collection[str]) -> None:
        self._header = header
        self._approved = set(map(_word, approved))
        self._is_code = plain(header) in ("responsecode", "response", "resultcode")
        self.seen: dict[Status, set[str]] = {status: set() for status in Status}

    def status(self, text: str) -> int:
        status = self._status(_word(text), text)
        if len(self.seen[status]) < 20:
            self.seen[status].add(excerpt(text.strip(), 40))
        return status

    def _status(self, word: str, text: str) -> Status:
        known = _STATUS_OF.get(word)
        if not word or text.strip().lower() in _MISSING:
            return Status.MISSING
        if self._approved:
            if {word, word.zfill(2)} & self._approved:  # exports drop leading zeros
                return Status.APPROVED
            return known if known == Status.NOT_FINAL else Status.DECLINED
        if known is None or (self._is_code and word.isdigit()):
            raise LogError(
                f"does '{excerpt(text, 40)}' in column '{self._header}' mean approved? List the "
                "values that do with --approved-values A,B. If rows hold counts, name the "
                "column of attempts with --column attempts=HEADER"
            )
        return known


def count_reader(sample: Iterable[str]) -> Callable[[str], int]:
    """-1 for what is not a count. 1.000 is a thousand, unless every count has three decimals."""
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
    """0.05, 0,05 and 5% alike. NaN for anything else."""
    numbers = column.str.strip_chars("% ").str.replace(",", ".", literal=True)
    scale = column.str.ends_with("%").cast(pl.Float64) * 99 + 1
    return (numbers.cast(pl.Float64, strict=False) / scale).to_numpy()
