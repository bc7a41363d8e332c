"""Journals as one table, with a row for each attempt. `backtest` can read it."""

from enum import IntEnum
from pathlib import Path

import polars as pl

from authroute.lab.report.journals import Journals
from authroute.payments.fields import TEXT_FIELDS
from authroute.payments.reasons import Group, Reason, Result, code

# Programs may read columns by place, so the BIN stays where format 1 had it.
_TEXT_COLUMNS = (
    *(name for name in TEXT_FIELDS if name not in ("id", "bin", "rollout_id")),
    "bin",
    "rollout_id",
)


def attempts_table(journals: Journals) -> pl.DataFrame:
    """A decision with no outcome has no result, and an outcome with no decision has no texts."""
    outcomes = journals.outcomes.rename({"time": "reported"})
    rows = journals.decisions.join(
        outcomes, ["payment", "attempt"], "full", coalesce=True, suffix="_too"
    )
    was_advised = (pl.col("acquirer") == pl.col("advised")).fill_null(False)
    return (
        rows.select(
            _moment(pl.coalesce("time", "routed_at")).alias("time"),
            pl.col("id").alias("payment_id"),
            pl.col("payment").alias("payment_digest"),
            "attempt",
            *_TEXT_COLUMNS,
            pl.coalesce("amount_minor", "amount_minor_too"),
            "rule",
            _named(pl.coalesce("group", "group_too"), Group),
            _named(pl.col("reason"), Reason),
            "config_version",
            "advised",
            "strategy_choice",
            "acquirer",
            pl.when(was_advised).then("probability"),
            _named(pl.col("result"), Result),
            "response_code",
            "advice_code",
            "decline_class",
            _moment(pl.col("reported")),
        )
        .with_columns(pl.selectors.categorical().cast(pl.String))
        .sort("time", "attempt", maintain_order=True)
    )


def write_table(table: pl.DataFrame, path: Path) -> None:
    if path.suffix.lower() == ".parquet":
        table.write_parquet(path)
        return
    # A spreadsheet would run text that starts like a formula.
    table.with_columns(pl.selectors.string().str.replace(r"^(\s*[-=+@]|[\t\r])", "'$1")).write_csv(
        path
    )


def _moment(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))


def _named(numbers: pl.Expr, kind: type[IntEnum]) -> pl.Expr:
    return numbers.replace_strict(
        {int(member): code(member) for member in kind}, default=None, return_dtype=pl.String
    )
