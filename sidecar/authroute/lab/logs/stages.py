"""Finds duplicate rows: an attempt that was exported twice, or another stage of the same attempt.

Only approved payments have later stages, such as settlement. Counting those as attempts would raise
the approval rate of an acquirer that reports them. Counting a timeout beside its later result would
lower it.
"""

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.lab.logs.log import RowFilter, repeated_rows
from authroute.lab.logs.meanings import Meaning
from authroute.lab.logs.roles import LogError

_PAYMENT = "id", "acquirer"
_SAME_MOMENT = "time", "segment", "amount"
_MIN_REPEATS = 0.01  # of the rows of a log with no ids
_MAX_BY_CHANCE = 0.05
_MAX_ROWS_OF_AN_ID = 100
_MAX_PENDING_MS = 3_600_000  # as the sidecar's own default
_MAX_LEFT_PENDING = 0.4  # of an acquirer's rows


def skip_repeats(rows: dict[str, Array], row_filter: RowFilter) -> None:
    """Skips the rows that repeat an earlier row.

    In a log with no ids, it does so only if there are far too many to be chance.
    """
    is_known = rows["id"] > 0 if "id" in rows else np.zeros(len(row_filter.is_used), bool)
    alike = [name for name in (*_SAME_MOMENT, "attempt") if name in rows]
    is_repeat = _repeats(rows, [*alike, *_PAYMENT, "status"], row_filter.is_used & is_known)
    if "time" in rows and not is_known.any():
        # With no ids, like rows may be like payments. But then many would differ in their result.
        at_once = _repeats(rows, alike, row_filter.is_used)
        fewest = _MIN_REPEATS * row_filter.is_used.sum()
        if at_once.sum() > fewest:
            same = _repeats(rows, [*alike, "acquirer", "status"], row_filter.is_used)
            if same.sum() > fewest and at_once.sum() - same.sum() < _MAX_BY_CHANCE * same.sum():
                is_repeat = same
    row_filter.skip("repeating an earlier row", is_repeat)


def skip_open_results(rows: dict[str, Array], meaning: Array, row_filter: RowFilter) -> int:
    """Skips each row that is pending or has no answer, if another row has the attempt's result.

    The result then takes the time of the attempt, which keeps a cascade in order. An attempt that
    is still pending an hour later was not paid, so it stays. Their number is returned.
    """
    is_pending = meaning == Meaning.NOT_FINAL
    is_open = row_filter.is_used & (is_pending | (meaning == Meaning.NO_ANSWER))
    is_left = np.zeros(len(meaning), bool)
    is_open &= rows["id"] > 0
    if is_open.any():
        is_related = pl.Series(rows["id"]).is_in(pl.Series(rows["id"][is_open]).implode())
        own = np.flatnonzero(row_filter.is_used & is_related.to_numpy())
        frame = _with_results(rows, meaning, own)
        earlier = frame.filter(pl.col("row") != pl.col("result"))
        is_earlier = _marked(earlier, row_filter)
        row_filter.skip("having its result in a later row", is_earlier & ~is_pending)
        if "time" in rows:
            np.minimum.at(rows["time"], earlier["result"].to_numpy(), earlier["time"].to_numpy())
            is_old = rows["time"] < rows["time"].max() - _MAX_PENDING_MS
            is_left = is_open & is_pending & is_old & ~is_earlier
    row_filter.skip("no final result", is_pending & ~is_left)
    left = np.bincount(rows["acquirer"][is_left])
    if len(left):
        totals = np.bincount(rows["acquirer"][row_filter.is_used])[: len(left)]
        if (left > np.maximum(_MAX_LEFT_PENDING * totals, _MAX_ROWS_OF_AN_ID)).any():
            raise LogError(
                "many rows are still pending, and no row with the same id has their result. Name "
                "the payment's id with --column id=HEADER, or say what their status means with "
                "--declined-values or --no-attempt-values"
            )
    return int(left.sum())


def _with_results(rows: dict[str, Array], meaning: Array, own: Array) -> pl.DataFrame:
    """Returns the rows `own`, each with the number of the row that has its `result`."""
    keys = [name for name in (*_PAYMENT, "attempt") if name in rows]
    times = ["time"] if "time" in rows else []
    columns = {name: rows[name][own] for name in (*keys, *times)}
    frame = pl.DataFrame({**columns, "row": own, "meaning": meaning[own]})
    final = pl.when(pl.col("meaning") > Meaning.NO_ANSWER).then("row")
    # A stage may be dated after its result, and a pending row adds nothing to an unanswered one.
    answered = pl.when(pl.col("meaning") >= Meaning.NO_ANSWER).then("row").max().over(_PAYMENT)
    otherwise = (
        pl.when(meaning=Meaning.NOT_FINAL)
        .then(pl.coalesce(answered, pl.col("row").last().over(_PAYMENT)))
        .otherwise("row")
    )
    return frame.sort(*times, "meaning", "row").with_columns(
        result=pl.coalesce(final.backward_fill().over(keys), otherwise)
    )


def skip_later_stages(
    rows: dict[str, Array], meaning: Array, row_filter: RowFilter, header: str
) -> None:
    """Skips a payment's rows at an acquirer after its approval there.

    `meaning` has each row's Meaning, and `header` names the id column for an error message.
    """
    own = repeated_rows(rows["id"], row_filter.is_used & (rows["id"] > 0))
    columns = {name: rows[name][own] for name in ("time", *_PAYMENT) if name in rows}
    frame = pl.DataFrame({**columns, "row": own, "meaning": meaning[own]})
    is_crowded = frame.select(pl.len().over("id") > _MAX_ROWS_OF_AN_ID).to_series()
    if is_crowded.sum() > row_filter.is_used.sum() / 10:
        raise LogError(
            f"many rows share one '{header}', so it cannot be a payment's id. Name another column "
            "with --column id=HEADER, or none with --column id="
        )
    is_approved = pl.col("meaning") >= Meaning.APPROVED
    frame = frame.sort(*(["time"] if "time" in rows else []), "meaning", "row").with_columns(
        is_after=(is_approved.cum_sum() > is_approved).over(_PAYMENT),
        has_approval=(pl.col("meaning") == Meaning.APPROVED).any().over(_PAYMENT),
    )
    row_filter.skip(
        "being a later stage of a payment", _marked(frame.filter("is_after"), row_filter)
    )

    # Where stages have rows of their own, a lone one is of a payment from before the export began.
    # Its declined contemporaries are not there, so it would flatter its acquirer.
    followed = frame.filter("has_approval", meaning=Meaning.LATER).unique(_PAYMENT)
    is_lone = row_filter.is_used & (meaning == Meaning.LATER)
    size = int(rows["acquirer"].max()) + 1
    is_staged = np.bincount(followed["acquirer"].to_numpy(), minlength=size) > np.bincount(
        rows["acquirer"][is_lone], minlength=size
    )
    row_filter.skip("being a stage of a payment from before", is_lone & is_staged[rows["acquirer"]])


def fill_amounts(rows: dict[str, Array]) -> None:
    """Gives each row that has no amount the largest amount among the rows with its id."""
    is_missing = np.isnan(rows["amount"]) & (rows["id"] > 0)
    if is_missing.any():
        frame = pl.DataFrame({"id": rows["id"], "amount": rows["amount"]}, nan_to_null=True)
        largest = frame.select(pl.col("amount").abs().max().over("id")).to_series().to_numpy()
        rows["amount"][is_missing] = largest[is_missing]
        forms = frame.with_columns(form=rows["amount_form"]).select(pl.col("form").max().over("id"))
        rows["amount_form"][is_missing] = forms.to_series().to_numpy()[is_missing]


def _repeats(rows: dict[str, Array], names: list[str], is_among: Array) -> Array:
    is_repeat = np.zeros(len(is_among), bool)
    if is_among.any():
        digests = pl.DataFrame({name: rows[name] for name in names}).hash_rows().to_numpy()
        own = repeated_rows(digests, is_among)
        is_repeat[own] = ~pl.Series(digests[own]).is_first_distinct().to_numpy()
    return is_repeat


def _marked(frame: pl.DataFrame, row_filter: RowFilter) -> Array:
    is_marked = np.zeros(len(row_filter.is_used), bool)
    is_marked[frame["row"].to_numpy()] = True
    return is_marked
