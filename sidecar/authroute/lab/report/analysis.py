"""Runs a whole report, and gathers the figures that the terminal, the page and the JSON show.

journals.py reads the records, tallies.py adds them up, uplift.py compares live traffic with the
holdout, and summary.py gives the verdict. This module adds the counts, incidents and timeline.
"""

from collections.abc import Hashable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from authroute.config.schema import Config
from authroute.lab.incidents import Traffic, find_incidents
from authroute.lab.read_ahead import read_ahead
from authroute.lab.report import summary, uplift
from authroute.lab.report.journals import Journals
from authroute.lab.report.tallies import SEGMENT_FIELDS, Tallies
from authroute.lab.report.uplift import Measure
from authroute.payments.reasons import Group, Reason, Result, code

_DIGITS = 9
_count = pl.col("count")
_attempts = {
    "attempts": _count.sum(),
    "approved": _count.filter(result=Result.APPROVED).sum(),
}


def report(journals: Journals, config: Config) -> dict[str, Any] | None:
    """Returns the report's figures under their JSON keys, or None if no attempt counts.

    `config` supplies the objective and the margin.
    """
    sample, estimates = journals.sample()
    tallies = Tallies(read_ahead(journals.parts()), sample, summary.margin_of(config))
    if not tallies.clock:
        return None
    cells = tallies.sums.cells
    currencies = summary.currencies_of(sample)
    measures: dict[Hashable, Measure] = {
        "approval": Measure("approved"),
        "at once": Measure("approved_at_once"),
        "no outcome": Measure("no_outcome", pl.lit(True)),
        **summary.money_measures(cells, currencies, config),
    }
    for look in range(len(tallies.clock.looks)):
        measures[look] = Measure("approved", pl.col("is_known") & (pl.col("look") <= look))
    found, split = uplift.compare(tallies.sums, measures)
    low, high = found["no outcome"]["interval"] or (0, 0)
    split |= {"no_outcome": found["no outcome"], "reports_alike": bool(low <= 0 <= high)}
    looks = [(time, found[look]) for look, time in enumerate(tallies.clock.looks)]
    looks += [(max(tallies.times), found["approval"])] if tallies.times else []
    unpriced = summary.unpriced_acquirers(tallies, config)
    reasons = tallies.reasons
    totals = tallies.results.group_by(pl.col("acquirer").cast(pl.String)).agg(**_attempts)
    figures = {
        **summary.summarise(tallies, found, split, estimates, config),
        "groups": {
            code(group): _group(cells.filter(group=group)) for group in (Group.LIVE, Group.HOLDOUT)
        },
        "approval": found["approval"],
        "first_attempt_approval": found["at once"],
        "net_of_fees": summary.net_of_fees(found, currencies, config),
        "acquirers_with_no_fees": unpriced,
        "more_payments_needed": uplift.payments_needed(
            found["approval"], int(cells["payments"].sum())
        ),
        "split": split,
        "shadow": {
            "decisions": int(reasons.filter(reason=Reason.SHADOW)["count"].sum()),
            "would_differ": int(reasons.filter("differs")["count"].sum()),
        },
        "acquirers": {
            row.pop("acquirer"): row
            for row in totals.sort(-pl.col("attempts"), "acquirer").to_dicts()
        },
        "decision_reasons": {
            code(Reason(reason)): count for reason, count in _totals(reasons, pl.col("reason"))
        },
        "decline_classes": dict(_decline_classes(tallies.results)),
        "incidents": _incidents(tallies),
        "reconciliation": dict(sorted(tallies.counts.items())),
        "config_versions": sorted(journals.notes.versions),
        "damage": journals.notes.losses(),
        "looks": [{"time": _format_time(time), **own} for time, own in looks if own["interval"]],
        "timeline": _timeline(tallies.traffic, tallies.clock.step_s),
    }
    return _rounded(figures)


def _rounded(value: Any) -> Any:
    """A sum's last digits depend on the order of its terms, and so on how records were stored."""
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    return float(f"{round(value, 14):.{_DIGITS}g}") if isinstance(value, float) else value


def _totals(counts: pl.DataFrame, key: pl.Expr) -> list[tuple[Any, ...]]:
    return sorted(counts.group_by(key).agg(_count.sum()).rows())


def _decline_classes(results: pl.DataFrame) -> list[tuple[Any, ...]]:
    return _totals(
        results.filter(pl.col("result") != Result.APPROVED),
        pl.when(result=Result.DECLINED)
        .then(pl.col("decline_class").cast(pl.String))
        .when(result=Result.NOT_SENT)
        .then(pl.lit("not sent"))
        .when(result=Result.PENDING_EXPIRED)
        .then(pl.lit("stayed pending"))
        .otherwise(pl.lit("no answer")),
    )


def _group(cells: pl.DataFrame) -> dict[str, int]:
    sums = cells.select("payments", "approved", "no_outcome", fallbacks="fell_back").sum()
    return sums.cast(pl.Int64).row(0, named=True)


def _incidents(tallies: Tallies) -> list[dict[str, Any]]:
    """Every attempt counts, but only those in the sample have their fields."""
    keys = "time", "acquirer", "result"
    sampled = tallies.sampled_traffic().select(*keys, *SEGMENT_FIELDS, count=pl.lit(1, pl.Int64))
    every = tallies.traffic.filter("is_decided").select(*keys, "count")
    others = pl.concat([every, sampled.select(*keys, -_count)]).group_by(keys).sum()
    rows = (
        pl.concat([sampled, others.filter(_count > 0)], how="diagonal")
        .group_by("time", "acquirer", *SEGMENT_FIELDS)
        .agg(**_attempts)
        .with_columns(pl.col("acquirer", *SEGMENT_FIELDS).cast(pl.String).fill_null(""))
    )
    if rows.is_empty():
        return []
    segments = rows.select(SEGMENT_FIELDS).unique().sort(SEGMENT_FIELDS)
    rows = rows.join(segments.with_row_index("segment"), SEGMENT_FIELDS)
    traffic = Traffic(
        rows["time"].to_numpy() * 1000,
        rows["segment"].to_numpy().astype(np.int32),
        rows["acquirer"].rank("dense").to_numpy().astype(np.int16) - 1,
        rows["attempts"].to_numpy().astype(np.int32),
        rows["approved"].to_numpy().astype(np.int32),
    )
    return find_incidents(traffic, segments, sorted(rows["acquirer"].unique()))


def _timeline(traffic: pl.DataFrame, step_s: int) -> list[dict[str, Any]]:
    """First attempts by period and acquirer."""
    keys = pl.col("time") // step_s * step_s, pl.col("acquirer").cast(pl.String)
    rows = traffic.group_by(keys).agg(**_attempts).sort("time", "acquirer")
    return [row | {"time": _format_time(row["time"])} for row in rows.to_dicts()]


def _format_time(time: float) -> str:
    return datetime.fromtimestamp(round(time), UTC).isoformat()
