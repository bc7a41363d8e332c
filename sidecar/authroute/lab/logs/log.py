"""A log as it was read, the rows that were skipped, and the user's hints on how to read it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.lab.logs.amounts import Mark, Unit
from authroute.lab.logs.meanings import Interpretation
from authroute.lab.logs.times import DateOrder
from authroute.payments.attributes import PREFIX, USUAL_NAMES

_MAX_LINES = 5
_BATCH_ROWS = 200_000
_PART_ROWS = 2_000_000


@dataclass(frozen=True)
class Hints:
    """What the user has said about the file, through the options in cli/log_options.py."""

    columns: Mapping[str, str] = field(default_factory=dict)
    approved_values: Sequence[str] = ()
    declined_values: Sequence[str] = ()
    no_attempt_values: Sequence[str] = ()
    date_order: DateOrder | None = None
    time_zone: str | None = None
    currency: str | None = None
    amount_unit: Unit | None = None
    decimal_mark: Mark | None = None
    keep_repeats: bool = False
    sheet: str | None = None


class Skips:
    """Counts the skipped rows by cause, and keeps the first few line numbers of each cause."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        self.lines: dict[str, list[int]] = {}

    def add(self, cause: str, lines: Array) -> None:
        if len(lines):
            self.counts[cause] += len(lines)
            first = [*self.lines.get(cause, ()), *lines[:_MAX_LINES].tolist()]
            self.lines[cause] = sorted(first)[:_MAX_LINES]


class RowFilter:
    """Tracks which rows are still used. A row is skipped for the first cause that applies."""

    def __init__(self, lines: Array, skips: Skips) -> None:
        self.is_used = np.ones(len(lines), bool)
        self._lines = lines
        self._skips = skips

    def skip(self, cause: str, is_skipped: Array) -> Array:
        """Skips the marked rows, and returns the indices of those that were still in use."""
        taken = np.flatnonzero(self.is_used & is_skipped)
        self.is_used[taken] = False
        self._skips.add(cause, self._lines[taken])
        return taken


@dataclass
class Log:
    """A log's usable rows, as arrays of equal length.

    A segment is one combination of the mapped fields and attributes. Each row refers to its segment
    and to its acquirer by their indices in `segments` and `acquirers`.
    """

    # line, segment, acquirer, attempts, approved and the status's meaning. If mapped: time (ms),
    # probability, attempt (-1 where blank), a digest of the id, and amount_minor (0 where blank).
    # With several files: file.
    rows: dict[str, Array]
    segments: pl.DataFrame  # the mapped KEY_FIELDS and attributes, by role, as text
    unmasked: dict[str, dict[str, str]]  # by role and text, those that pass for card numbers
    acquirers: list[str]
    mapping: dict[str, str]
    values: list[Interpretation]  # of each status and operation
    has_counts: bool
    rows_read: int
    skips: Skips
    skipped_counts: tuple[int, int]  # the attempts and approvals in skipped rows, where known
    ids: pl.Series | None
    remarks: list[str]  # on whatever else was decided
    # While there is a question, amounts can be compared with each other, but are not money.
    amount_question: str = ""

    @property
    def rows_used(self) -> int:
        return len(self.rows["segment"])

    @property
    def has_money(self) -> bool:
        return "amount_minor" in self.rows and not self.amount_question

    def totals(self, by: str, size: int) -> Array:
        """Returns the attempts and the approvals for each of the `size` values of a column."""
        sums = np.zeros((2, size), np.int64)
        for part in in_batches(self.rows_used, 10):
            for own, name in zip(sums, ("attempts", "approved"), strict=True):
                own += np.bincount(self.rows[by][part], self.rows[name][part], size).astype(
                    np.int64
                )
        return sums

    def is_timed_in(self, step_ms: int) -> bool:
        """Says whether every time is a whole number of such steps, as in a log of days."""
        return not any((self.rows["time"][p] % step_ms).any() for p in in_batches(self.rows_used))

    def fields(self) -> dict[str, list[str]]:
        """Returns each segment's unmasked texts, by a payment's field or `attributes.NAME`."""
        originals = (pl.col(role).replace(own) for role, own in self.unmasked.items() if own)
        texts = self.segments.with_columns(originals).to_dict(as_series=False)
        return {PREFIX + role if role in USUAL_NAMES else role: texts[role] for role in texts}

    def keep(self, is_kept: Array, cause: str) -> None:
        """Keeps the marked rows, and counts the others as skipped for `cause`."""
        if not is_kept.all():
            self.skips.add(cause, self.rows["line"][np.flatnonzero(~is_kept)])
            self.rows = {name: self.rows.pop(name)[is_kept] for name in list(self.rows)}


def in_batches(count: int, scale: int = 1) -> Iterator[slice]:
    """Yields slices of so many rows, short enough that work on one takes little memory.

    `scale` makes them longer, for work that has a high cost for each batch.
    """
    size = scale * _BATCH_ROWS
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def repeated_rows(digests: Array, is_among: Array) -> Array:
    """Returns the indices of the marked rows whose digest another has too, and of a few more.

    It compares half of each digest, which takes half the memory.
    """
    halves = digests.view(np.uint32)[::2]
    ordered = halves[is_among]
    ordered.sort()
    repeated = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]]).implode()
    del ordered
    return np.flatnonzero(pl.Series(halves).is_in(repeated).to_numpy() & is_among)


def in_parts(digests: Array) -> Iterator[Array]:
    """Yields all indices in parts that are small to sort, with equal digests in the same part."""
    parts = 1 + len(digests) // _PART_ROWS
    part_of = digests.view(np.uint16)[2::4] % parts
    return (np.flatnonzero(part_of == part) for part in range(parts))
