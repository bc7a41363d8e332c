"""Reads any number of journals and archives in bounded memory.

Every record of a payment has the digest of its id. So the records are read once, dealt out by that
digest through a temporary file, and then reconciled a part at a time. A part is a random sample of
the payments, and has all that is known of each, whichever pod recorded it and on whichever day.
"""

from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path

import polars as pl

from authroute.config.schema import Config
from authroute.lab.report.compaction import ArchivedDay
from authroute.lab.report.reconciling import Part, reconciled
from authroute.lab.report.records import Notes, chunks_of, config_of, empty_chunk
from authroute.lab.report.spill import Spill
from authroute.lab.report.tables import (
    ATTRIBUTES,
    DIGESTS,
    TEXTS,
    Chunk,
    Fees,
    currency_digest,
    payments_of,
)
from authroute.lab.selection import Selection
from authroute.payments.fields import KEY_FIELDS
from authroute.storage.archive.layout import Days
from authroute.storage.sources import Sources

_ROWS_IN_A_PART = 1_000_000
_ROWS_IN_A_WIDE_PART = 250_000
_MAX_SAMPLE = 250_000
_SAMPLED = "id_digest", "record", "static", "advised", *KEY_FIELDS, ATTRIBUTES
_DETAILS = (
    *TEXTS,
    *("static", "probability", "rule", "config_version", "is_unkeyed"),
    *("response_code", "advice_code"),
)


class Journals:
    """The selected records of some journals. Call `parts` for them, once.

    With `is_wide`, each row has every detail. Otherwise only the `sample` has the texts.
    """

    def __init__(self, selection: Selection, is_wide: bool, fees: Fees | None) -> None:
        self.notes = Notes()
        self._selection = selection
        self._is_wide = is_wide
        self._fees = fees
        self._sample_below = 2**64 - 1  # a digest
        self._samples: list[tuple[pl.DataFrame, pl.DataFrame]] = []
        self._times: list[float] = []  # each chunk's first and last
        self._unpriced: set[tuple[str, int]] = set()  # acquirers and currencies
        max_rows = _ROWS_IN_A_WIDE_PART if is_wide else _ROWS_IN_A_PART
        self._spill = Spill(pl.col("id_digest"), max_rows)
        self._add_to_sample(empty_chunk())

    def add(self, chunk: Chunk) -> None:
        tables = self._narrowed(chunk)
        for times in (table["routed_at"].to_numpy() for table in tables if table.height):
            self._times += times.min(), times.max()
        unpriced = (
            tables[1].select("acquirer", "currency_digest", "fee").filter(pl.col("fee").is_null())
        )
        self._unpriced.update(unpriced.drop("fee").unique().rows())
        self._spill.add(*tables)
        if not self._is_wide:
            self._add_to_sample(chunk)

    @property
    def is_empty(self) -> bool:
        return not self._spill.rows

    @property
    def span(self) -> tuple[float, float]:
        """The times of the first attempt and of the last."""
        return min(self._times), max(self._times)

    @property
    def config(self) -> Config | None:
        """The fees, objective and timeout last in force, or None if they cannot be read."""
        return config_of(self.notes.latest[1])

    def predates_fees_of(self, config: Config) -> bool:
        """Says whether some outcome has no fee, though this configuration would give it one."""
        currencies = set(map(currency_digest, config.fee_currencies))
        return any(
            acquirer in config.acquirers and (currency in currencies or not currencies)
            for acquirer, currency in self._unpriced
        )

    def sample(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Returns the texts of some first decisions, or of all, and the estimates behind them."""
        decisions, estimates = map(pl.concat, zip(*self._samples, strict=True))
        return decisions.unique("record"), estimates.unique(["record", "acquirer"])

    def parts(self) -> Iterator[Part]:
        expired_by = self.notes.known_until - (self.config or Config()).pending_timeout_s
        skips_earlier_days = self._selection.days.first > date.min
        for tables in self._spill.parts():
            yield reconciled(tables.pop(0), tables.pop(), expired_by, skips_earlier_days)

    @property
    def outcomes(self) -> pl.DataFrame:
        """Every final outcome, for a caller who knows that they fit in memory."""
        nothing = reconciled(*self._narrowed(empty_chunk()), 0, False)
        return pl.concat(part.outcomes for part in (nothing, *self.parts()))

    def _selected(self, table: pl.LazyFrame) -> pl.LazyFrame:
        if not self._selection.where:
            return table
        rows = table.collect()
        return rows.filter(self._selection.has_its_fields(payments_of(rows))).lazy()

    def _narrowed(self, chunk: Chunk) -> tuple[pl.DataFrame, pl.DataFrame]:
        decisions, outcomes = map(self._selected, chunk[:2])
        if self._fees:
            rows = outcomes.collect()
            outcomes = rows.with_columns(fee=self._fees.of(rows)).lazy()
        unused = DIGESTS if self._is_wide else (*DIGESTS, *_DETAILS)
        currency = pl.col("digest.currency").alias("currency_digest")
        columns = pl.exclude(unused), currency
        return decisions.select(columns).collect(), outcomes.select(columns).collect()

    def _add_to_sample(self, chunk: Chunk) -> None:
        """Halves the sample whenever it has grown too large."""
        is_in = pl.col("id_digest") <= self._sample_below
        decisions = self._selected(chunk.decisions.filter(is_in, attempt=0)).select(_SAMPLED)
        estimates = chunk.estimates.filter(is_in).drop("routed_at")
        firsts = decisions.collect()
        self._samples.append((firsts, estimates.join(firsts.lazy(), "record", "semi").collect()))
        while sum(own.height for own, _ in self._samples) > _MAX_SAMPLE and self._sample_below:
            self._sample_below //= 2
            is_in = pl.col("id_digest") <= self._sample_below
            self._samples = [(one.filter(is_in), two.filter(is_in)) for one, two in self._samples]


def read_journals(
    sources: Sources,
    selection: Selection,
    is_wide: bool,
    on_progress: Callable[[float], object],
    fees: Fees | None = None,
) -> Journals:
    """Reads the selected attempts, with their outcomes even if those came on a later day.

    With `is_wide`, every row keeps its texts. Each outcome has the fee that was in force when
    it came, unless other `fees` are given.
    """
    journals = Journals(selection, is_wide, fees)
    notes = journals.notes
    notes.damage += sources.losses()
    days = [(archive, day) for archive in sources.archives for day in archive.days(Days())]
    notes.known_until = max((Days(day).start_s for _, day in days), default=0.0)
    first, last = selection.days
    days = [(archive, day) for archive, day in days if first <= day <= last]
    steps = len(sources.files) + len(days)

    def files() -> Iterator[Path]:
        for number, file in enumerate(sources.files):
            on_progress(number / steps)
            yield file

    for chunk in chunks_of(files(), selection.days, notes):
        journals.add(chunk)
    for number, (archive, day) in enumerate(days, len(sources.files)):
        on_progress(number / steps)
        for chunk in ArchivedDay(archive, day).chunks(notes):
            journals.add(chunk)
    return journals
