"""Reads a payment export into a Log. Every row is either used, or counted as skipped with a cause.

sources.py opens the file, roles.py finds what each column is, and columns.py turns the rows into
arrays, a chunk at a time. With all rows read, meanings.py classifies the statuses, and stages.py
finds the duplicates. Where a guess could change the result, a LogError asks the user instead.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.lab.logs import stages
from authroute.lab.logs.amounts import in_minor_units
from authroute.lab.logs.columns import Columns
from authroute.lab.logs.log import Hints, Log, RowFilter
from authroute.lab.logs.meanings import (
    GivenMeanings,
    Interpretation,
    Meaning,
    classify_operations,
    classify_statuses,
)
from authroute.lab.logs.roles import LogError, find_roles, is_in_minor_units, unit_of
from authroute.lab.logs.sources import LINE, Chunks, explained_errors, open_source
from authroute.lab.logs.times import NO_TIME, TimeReader, are_strays, find_date_order
from authroute.lab.read_ahead import read_ahead
from authroute.payments.fields import Kind
from authroute.payments.iso import spellings

FILE_NAME = "the file's name"  # in place of the header of a column
_MAX_UNDER_WAY = 0.15  # of the rows, in an export that has one for each attempt
_MAX_MISSING_GAP = 0.2  # between the shares of approvals and of declines that have no amount


def read_log(
    path: Path,
    hints: Hints,
    on_progress: Callable[[float], object] = lambda done: None,
    keep_ids: bool = False,
    acquirer: str = "",
) -> Log:
    """Reads the file at `path`, or raises a LogError that says what to do.

    `on_progress` is called with the share of the file that has been read. `keep_ids` is for sending
    the log to a sidecar: it keeps the payments' ids as text, and groups no attribute into ranges.
    `acquirer` is that of every row, if the file has no column for it.
    """
    with explained_errors(path):
        source = open_source(path, hints.columns, hints.sheet)
        roles = find_roles(source.headers, hints.columns, needs_acquirer=not acquirer)

        def chunks(*wanted: str) -> Chunks:
            for frame, done in source.chunks(sorted({roles[role] for role in wanted})):
                yield _tidy(frame, {role: str(roles[role]) for role in wanted}), done

        order = hints.date_order
        if "time" in roles and not order:
            order = find_date_order(frame["time"] for frame, _ in chunks("time"))
        headers = {role: source.headers[index] for role, index in roles.items()}
        headers.setdefault("acquirer", FILE_NAME)
        columns = Columns(headers, hints, TimeReader(order or "dmy", hints.time_zone), keep_ids)
        for frame, done in read_ahead(chunks(*roles)):
            columns.add(frame if "acquirer" in roles else _with_acquirer(frame, acquirer))
            on_progress(done)
    if not (rows := columns.take_rows()) or not len(rows[LINE]):
        raise LogError("there are no usable rows")
    log = _attempts(columns, rows, hints)
    _normalise_money(log, hints)
    return log


def _tidy(frame: pl.DataFrame, columns: dict[str, str]) -> pl.DataFrame:
    """Returns trimmed text by role, with null for a blank cell, and without the empty rows."""

    def text(role: str, name: str) -> pl.Expr:
        if role == "time" and frame[name].dtype.is_temporal():
            return pl.col(name)
        cells = frame[name].cast(pl.String)
        trimmed = pl.lit(cells).str.strip_chars()
        if cells.str.contains('"', literal=True).any():
            trimmed = trimmed.str.strip_chars(' \t\r\n\u00a0"')  # which takes three times as long
        return pl.when(trimmed != "").then(trimmed)

    tidy = frame.select(LINE, *(text(role, name).alias(role) for role, name in columns.items()))
    return tidy.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))


def _with_acquirer(frame: pl.DataFrame, acquirer: str) -> pl.DataFrame:
    """A row with no result, such as a total, is nobody's."""
    has_result = pl.any_horizontal(pl.col("^(approved|rate)$").is_not_null())
    return frame.with_columns(acquirer=pl.when(has_result).then(pl.lit(acquirer)))


def _attempts(columns: Columns, rows: dict[str, Array], hints: Hints) -> Log:
    row_filter = RowFilter(rows[LINE], columns.skips)
    answers = GivenMeanings(hints.approved_values, hints.declined_values, hints.no_attempt_values)
    values = _skip_other_operations(columns, rows, answers, row_filter)
    meaning = np.zeros(0, np.int8)
    if columns.has_statuses:
        counts = np.bincount(
            rows["status"][row_filter.is_used], minlength=len(columns.statuses.texts)
        )
        meanings, interpretations = classify_statuses(columns.statuses, counts, answers)
        values = interpretations + values
        meaning = meanings[rows["status"]]
        rows["approved"] = rows["attempts"] * (meaning >= Meaning.APPROVED)
        row_filter.skip("no result", meaning == Meaning.MISSING)
        row_filter.skip("never reaching an acquirer", meaning == Meaning.NO_ATTEMPT)
        is_followed = rows["acquirer"] >= 0 if "id" in rows else np.False_
        row_filter.skip("no final result", (meaning == Meaning.NOT_FINAL) & ~is_followed)
    if columns.has_counts:
        row_filter.skip("unreadable counts", (rows["attempts"] < 0) | (rows["approved"] < 0))
        row_filter.skip("more approvals than attempts", rows["approved"] > rows["attempts"])
        row_filter.skip("no attempts", rows["attempts"] == 0)
    unplaced = row_filter.skip("no acquirer", rows["acquirer"] < 0)
    if "time" in rows:
        unplaced = np.concatenate([unplaced, _skip_unreadable_times(columns, rows, row_filter)])
    attempts, approved = (int(rows[name][unplaced].sum()) for name in ("attempts", "approved"))
    if not columns.has_counts and row_filter.is_used.any():
        _skip_duplicates(columns, rows, meaning, row_filter, hints)
    if not row_filter.is_used.any():
        causes = ", ".join(
            f"{n:,} skipped for {cause}" for cause, n in columns.skips.counts.items()
        )
        raise LogError(f"there are no usable rows: {causes}")
    rows.pop("status", None)
    rows["meaning"] = meaning if columns.has_statuses else np.zeros(len(rows[LINE]), np.int8)
    return Log(
        rows={name: rows.pop(name)[row_filter.is_used] for name in list(rows)},
        segments=columns.segments(),
        unmasked=columns.unmasked(),
        acquirers=columns.acquirers,
        mapping=columns.headers,
        values=values,
        has_counts=columns.has_counts,
        rows_read=columns.rows_read,
        skips=columns.skips,
        skipped_counts=(attempts, approved),
        ids=pl.concat(columns.ids).filter(row_filter.is_used) if columns.ids else None,
        remarks=columns.remarks,
    )


def _skip_other_operations(
    columns: Columns, rows: dict[str, Array], answers: GivenMeanings, row_filter: RowFilter
) -> list[Interpretation]:
    if "operation" not in rows:
        return []
    operation = rows.pop("operation")
    counts = np.bincount(operation, minlength=len(columns.operations.texts))
    is_attempt, interpretations = classify_operations(columns.operations, counts, answers)
    row_filter.skip("being a capture, a refund or the like", ~is_attempt[operation])
    return interpretations


def _skip_unreadable_times(
    columns: Columns, rows: dict[str, Array], row_filter: RowFilter
) -> Array:
    skipped = row_filter.skip("no readable time", rows["time"] == NO_TIME)
    if len(skipped) > row_filter.is_used.sum():
        raise LogError(
            f"most values of '{columns.headers['time']}' cannot be read as times, as on line "
            f"{rows[LINE][skipped[0]]}. Write them like 2027-01-31 14:05:00, name another column "
            "with --column time=HEADER, or none with --column time="
        )
    is_stray = are_strays(rows["time"], row_filter.is_used)
    strays = row_filter.skip("a date far from all the others", is_stray)
    rows["time"][is_stray] = NO_TIME
    return np.concatenate([skipped, strays])


def _skip_duplicates(
    columns: Columns, rows: dict[str, Array], meaning: Array, row_filter: RowFilter, hints: Hints
) -> None:
    """Skips rows that repeat an attempt, are a later stage of one, or have a negative amount."""
    if not hints.keep_repeats:
        stages.skip_repeats(rows, row_filter)
    if "id" in rows:
        if left := stages.skip_open_results(rows, meaning, row_filter):
            columns.remarks.append(f"Pending for over an hour, so taken as not paid: {left:,} rows")
        stages.skip_later_stages(rows, meaning, row_filter, columns.headers["id"])
    elif (meaning == Meaning.NOT_FINAL).mean() > _MAX_UNDER_WAY and Meaning.LATER in meaning:
        raise LogError(
            "this seems to have a row for each stage of a payment, and no column says which rows "
            "belong together. Name it with --column id=HEADER"
        )
    if "amount" in rows:
        is_negative = row_filter.is_used & (rows["amount"] < 0)
        if is_negative.sum() < row_filter.is_used.sum() / 2:  # or else that is how it writes a sale
            row_filter.skip("a negative amount", is_negative)
        if "id" in rows:
            stages.fill_amounts(rows)


def _normalise_money(log: Log, hints: Hints) -> None:
    """Gives each segment its currency, and brings the amounts to minor units."""
    header = log.mapping.get("amount", "")
    in_header = unit_of(header).upper()
    currency = hints.currency or (in_header if in_header in spellings(Kind.CURRENCY) else "")
    if currency:
        stated = log.segments.get_column("currency", default=pl.Series([""] * log.segments.height))
        log.segments = log.segments.with_columns(currency=stated.replace("", currency))
    if "amount" not in log.rows:
        return
    amounts = log.rows.pop("amount")
    forms = log.rows.pop("amount_form")
    np.abs(amounts, out=amounts)
    is_blank = ~(amounts > 0)
    is_approved = log.rows["approved"] > 0
    shares = [is_blank[own].sum() / max(own.sum(), 1) for own in (is_approved, ~is_approved)]
    if is_blank.all() or (
        abs(shares[0] - shares[1]) > _MAX_MISSING_GAP and 0 < is_approved.mean() < 1
    ):
        log.remarks.append(f"Left out: {header}, as many attempts of one result have none")
        del log.mapping["amount"]
        return
    unit = hints.amount_unit
    if not unit and (is_in_minor_units(header) or in_header in spellings(Kind.CURRENCY)):
        unit = "minor" if is_in_minor_units(header) else "major"
    currencies = log.segments.get_column("currency", default=pl.Series([""] * log.segments.height))
    currency_of = (currencies.rank("dense") - 1).cast(pl.UInt16).to_numpy()[log.rows["segment"]]
    log.rows["amount_minor"], unit, question = in_minor_units(
        amounts, forms, currency_of, currencies.unique().sort().to_list(), unit, hints.decimal_mark
    )
    if question:
        log.amount_question = f"in '{header}', {question}"
        log.remarks.append(f"Amounts are not taken as money: {log.amount_question}")
    else:
        other = "minor" if unit == "major" else "major"
        log.remarks.append(f"Amounts: in {unit} units; if they are not, add --amount-unit {other}")
    if is_blank.any():
        first = ", ".join(map(str, log.rows[LINE][is_blank][:3]))
        log.remarks.append(f"No amount, taken as 0: {is_blank.sum():,} rows, first on line {first}")
