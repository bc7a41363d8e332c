"""From a file to compact arrays. Every row is used or is counted under a reason."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.lab.logs.roles import LogError, attribute_roles, find_roles, plain
from authroute.lab.logs.sources import open_source, reading
from authroute.lab.logs.times import DateOrder, TimeReader, find_date_order
from authroute.lab.logs.values import Status, Statuses, Vocabulary, count_reader, fractions, lookup
from authroute.payments.attributes import MAX_ATTRIBUTES, PREFIX, USUAL_NAMES
from authroute.payments.fields import KEY_FIELDS

MAX_ACQUIRERS = 1000
# An attribute with more values than both of these is an id, and would leave no two rows alike.
_MOST_VALUES = 200
_MOST_VALUES_PER_ROW = 0.1
_TOTALS = ("total", "totals", "grandtotal", "subtotal", "sum")


@dataclass(frozen=True)
class Hints:
    """What the user has said about the file."""

    columns: Mapping[str, str] = field(default_factory=dict)
    approved_values: Sequence[str] = ()
    date_order: DateOrder | None = None
    sheet: str | None = None


@dataclass
class Log:
    # segment, acquirer, attempts and approved; if mapped, time (ms), probability and attempt,
    # digests of id and amount, and amount_minor where the header says that it is that.
    rows: dict[str, Array]
    segments: pl.DataFrame  # the mapped KEY_FIELDS and attributes, by role, as text
    acquirers: list[str]
    mapping: dict[str, str]
    approved_values: list[str]  # empty for rows of counts
    has_counts: bool
    rows_read: int
    skipped: Counter[str]
    skipped_counts: tuple[int, int]  # the attempts and approvals in skipped rows, where known
    ids: pl.Series | None
    left_out: list[str]  # the headers of attributes that are all but unique

    @property
    def rows_used(self) -> int:
        return len(self.rows["segment"])

    def fields(self) -> dict[str, list[str]]:
        """Each segment's texts, by a payment's field or `attributes.NAME`."""
        texts = self.segments.to_dict(as_series=False)
        return {PREFIX + role if role in USUAL_NAMES else role: texts[role] for role in texts}


def read_log(
    path: Path,
    hints: Hints,
    on_progress: Callable[[float], object] = lambda done: None,
    keep_ids: bool = False,
) -> Log:
    with reading(path):
        source = open_source(path, hints.columns, hints.sheet)
        roles = find_roles(source.headers, hints.columns)

        def chunks(*wanted: str) -> Iterator[tuple[pl.DataFrame, float]]:
            for frame, done in source.chunks(sorted({roles[role] for role in wanted})):
                yield _tidy(frame, {role: str(roles[role]) for role in wanted}), done

        order = hints.date_order
        if "time" in roles and not order:
            order = find_date_order(frame["time"] for frame, _ in chunks("time"))
        headers = {role: source.headers[index] for role, index in roles.items()}
        reader = _Reader(headers, hints, TimeReader(order or "dmy"), keep_ids)
        for frame, done in chunks(*roles):
            reader.add(frame)
            on_progress(done)
    return reader.finish()


def _tidy(frame: pl.DataFrame, columns: dict[str, str]) -> pl.DataFrame:
    """Trimmed text by role, null where blank, without the empty rows."""

    def text(role: str, name: str) -> pl.Expr:
        if role == "time" and frame[name].dtype.is_temporal():
            return pl.col(name)
        trimmed = pl.col(name).cast(pl.String).str.strip_chars(' \t\r\n\u00a0"')
        return pl.when(trimmed != "").then(trimmed)

    tidy = frame.select(text(role, name).alias(role) for role, name in columns.items())
    return tidy.filter(pl.any_horizontal(pl.all().is_not_null()))


class _Reader:
    def __init__(self, headers: dict[str, str], hints: Hints, times: TimeReader, keep_ids: bool):
        self._headers = headers
        self._hints = hints
        self._times = times
        self._keep_ids = keep_ids
        self._fields = [role for role in KEY_FIELDS if role in headers] + attribute_roles(headers)
        self._left_out: list[str] = []
        self._words = {role: Vocabulary(role) for role in ("acquirer", *self._fields)}
        self._statuses = Statuses(headers.get("approved", ""), hints.approved_values)
        self._count: Callable[[str], int] | None = None
        self._has_statuses = True
        self._parts: dict[str, list[Array]] = {}
        self._segments = pl.DataFrame()
        self._ids: list[pl.Series] = []
        self._read = 0
        self._skipped = Counter[str]()
        self._skipped_counts = np.zeros(2, np.int64)

    def add(self, frame: pl.DataFrame) -> None:
        if frame.is_empty():
            return
        if not self._read:
            self._choose_counts(frame)
            self._choose_attributes(frame)
        self._read += frame.height
        frame = self._drop(frame, self._is_header_or_total(frame), "a repeated header or a total")
        rows = {"acquirer": self._numbers(frame, "acquirer").astype(np.int16) - 1}
        if len(self._words["acquirer"].names) > MAX_ACQUIRERS + 1:
            raise LogError(
                f"'{self._headers['acquirer']}' has over {MAX_ACQUIRERS} different values, so it "
                "cannot be the acquirer. Name the right column with --column acquirer=HEADER"
            )
        faults = self._read_results(frame, rows) | {"no acquirer": rows["acquirer"] < 0}
        if "time" in self._headers:
            times = self._times.read(self._time_texts(frame))
            faults["no readable time"] = times.is_null().to_numpy()
            rows["time"] = times.fill_null(0).to_numpy()
        if "probability" in self._headers:
            rows["probability"] = fractions(frame["probability"])
        if "attempt" in self._headers:
            rows["attempt"] = (
                lookup(frame["attempt"], count_reader(["0"]), pl.Int32)
                .clip(0, 255)
                .astype(np.uint8)
            )
        if plain(self._headers.get("amount", "")) == "amountminor":
            rows["amount_minor"] = (
                frame["amount"].cast(pl.Int64, strict=False).fill_null(0).clip(0).to_numpy()
            )
        for role in {"id", "amount"} & self._headers.keys():
            rows[role] = (frame[role].hash() * frame[role].is_not_null().cast(pl.UInt64)).to_numpy()
        is_used = np.ones(frame.height, bool)
        for reason, is_faulty in faults.items():
            self._skipped[reason] += int((is_used & is_faulty).sum())
            if reason in ("no acquirer", "no readable time"):
                self._skipped_counts += [
                    rows[k][is_used & is_faulty].sum() for k in ("attempts", "approved")
                ]
            is_used &= ~is_faulty
        rows["segment"] = self._segment_numbers(frame)
        for name, values in rows.items():
            self._parts.setdefault(name, []).append(values[is_used])
        if self._keep_ids and "id" in self._headers:
            self._ids.append(frame["id"].filter(is_used))

    def finish(self) -> Log:
        rows = {name: np.concatenate(self._parts.pop(name)) for name in list(self._parts)}
        if not len(rows.get("segment", ())):
            reasons = ", ".join(f"{n:,} with {reason}" for reason, n in (+self._skipped).items())
            raise LogError(f"there are no usable rows{': ' if reasons else ''}{reasons}")
        if self._skipped["no readable time"] > self._read / 2:
            raise LogError(
                f"most values of '{self._headers['time']}' cannot be read as times. Write them "
                "like "
                "2027-01-31 14:05:00, name another column with --column time=HEADER, or none with "
                "--column time="
            )
        segments = {r: pl.Series(self._words[r].names)[self._segments[r]] for r in self._fields}
        return Log(
            rows,
            pl.DataFrame(segments or {"merchant": [""]}),
            self._words["acquirer"].names[1:],
            self._headers,
            sorted(self._statuses.seen[Status.APPROVED]),
            self._count is not None,
            self._read,
            +self._skipped,
            (int(self._skipped_counts[0]), int(self._skipped_counts[1])),
            pl.concat(self._ids) if self._ids else None,
            self._left_out,
        )

    def _drop(self, frame: pl.DataFrame, is_dropped: pl.Series, reason: str) -> pl.DataFrame:
        self._skipped[reason] += int(is_dropped.sum())
        return frame.filter(~is_dropped)

    def _is_header_or_total(self, frame: pl.DataFrame) -> pl.Series:
        header = plain(self._headers["acquirer"])
        is_odd = lookup(frame["acquirer"], lambda t: plain(t) in (header, *_TOTALS), pl.Boolean)
        for role in {"time", "id", *self._fields} & self._headers.keys():
            if frame[role].dtype == pl.String:
                is_total = (
                    frame[role].str.contains(r"(?i)^(grand |sub)?totals?:?$").fill_null(False)
                )
                is_odd = is_odd | (is_total & frame["acquirer"].is_null()).to_numpy()
        return pl.Series(is_odd)

    def _choose_attributes(self, frame: pl.DataFrame) -> None:
        for role in attribute_roles(self._headers):
            if frame[role].n_unique() > max(_MOST_VALUES, _MOST_VALUES_PER_ROW * frame.height):
                self._fields.remove(role)
                self._left_out.append(self._headers.pop(role))
        if len(kept := attribute_roles(self._headers)) > MAX_ATTRIBUTES:
            raise LogError(
                f"{len(kept)} columns are attributes, and a payment has {MAX_ATTRIBUTES} at most. "
                f"Leave some out, as with --column {kept[0]}="
            )

    def _choose_counts(self, frame: pl.DataFrame) -> None:
        """A column called `total` makes rows of counts only beside a count of approvals."""
        if "attempts" not in self._headers:
            return
        texts = frame["rate" if "rate" in self._headers else "approved"].drop_nulls().head(10_000)
        numbers = [count_reader(["0"])(text) for text in texts.unique()]
        is_sure = (
            "attempts" in self._hints.columns
            or "rate" in self._headers
            or max(numbers, default=0) > 1
        )
        if not is_sure:
            raise LogError(
                f"does each row stand for '{self._headers['attempts']}' attempts? If so, add "
                f"--column 'attempts={self._headers['attempts']}'; if not, add --column attempts="
            )
        self._count = count_reader(frame["attempts"].drop_nulls().head(10_000))
        self._has_statuses = "rate" not in self._headers and (
            bool(self._hints.approved_values) or max(numbers, default=0) < 0
        )

    def _read_results(self, frame: pl.DataFrame, rows: dict[str, Array]) -> dict[str, Array]:
        attempts = np.ones(frame.height, np.int32)
        if self._count:
            attempts = lookup(frame["attempts"], self._count, pl.Int32)
        faults: dict[str, Array] = {}
        if "rate" in self._headers:
            rates = fractions(frame["rate"])
            rates = rates / 100 if np.nanmax(rates, initial=0) > 1 else rates
            rows["rate"] = rates
            approved = np.nan_to_num(rates * attempts, nan=-1).round()
        elif self._count and not self._has_statuses:
            approved = lookup(frame["approved"], self._count, pl.Int32)
        else:
            status = lookup(frame["approved"], self._statuses.status, pl.Int8)
            faults = {
                "no result": status == Status.MISSING,
                "no final result": status == Status.NOT_FINAL,
            }
            approved = attempts * (status == Status.APPROVED)
        if self._count:
            faults["unreadable counts"] = (attempts < 0) | np.less(approved, 0)
            faults["more approvals than attempts"] = np.greater(approved, attempts)
            faults["no attempts"] = attempts == 0
        dtype = np.int32 if self._count else np.int8
        rows["attempts"] = attempts.astype(dtype)
        rows["approved"] = approved.astype(dtype)
        return faults

    def _time_texts(self, frame: pl.DataFrame) -> pl.Series:
        if "time_of_day" not in self._headers:
            return frame["time"]
        clock = pl.col("time_of_day").str.extract(r"(\d{1,2}:\d\d.*)")
        day = pl.col("time").cast(pl.String).str.strip_suffix(" 00:00:00")
        return frame.select(pl.concat_str(day, clock, separator=" ", ignore_nulls=True)).to_series()

    def _numbers(self, frame: pl.DataFrame, role: str) -> Array:
        return lookup(frame[role], self._words[role].number, pl.Int32)

    def _segment_numbers(self, frame: pl.DataFrame) -> Array:
        """Segments are numbered as they first appear."""
        if not self._fields:
            return np.zeros(frame.height, np.int32)
        own = pl.DataFrame({role: self._numbers(frame, role) for role in self._fields})
        own = own.with_columns(digest=own.hash_rows())
        new = own.unique("digest", maintain_order=True)
        if self._segments.height:
            new = new.join(self._segments, "digest", "anti", maintain_order="left")
        self._segments = pl.concat([self._segments, new]) if self._segments.height else new
        numbered = self._segments.select("digest").with_row_index()
        found = own.select("digest").join(numbered, "digest", "left", maintain_order="left")
        return found["index"].cast(pl.Int32).to_numpy()
