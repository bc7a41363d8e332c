"""Journals as two tables: the decisions that chose an acquirer, and their outcomes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from authroute.arrays.types import Array
from authroute.config.schema import MAX_RULES
from authroute.payments.batches import DECISION, Outcomes, Report, Routes
from authroute.payments.fields import KEY_FIELDS, TEXT_FIELDS
from authroute.payments.reasons import FIRMNESS, Result, Verdict, code
from authroute.payments.records import OUTCOME, PAYMENT
from authroute.storage.archive.layout import Days
from authroute.storage.frames import Kind
from authroute.storage.journal.entries import outcomes_of, routes_of
from authroute.storage.sources import Sources

ATTRIBUTES = "attributes"  # all of a payment's in one text, as a journal has them
_SHARED = ("attempt", "group", "live_share", "holdout_share", "amount_minor")
_LOST_CONTEXT: dict[str, Any] = {
    "version": "",
    "policies": [[""]] * (2 * MAX_RULES + 1),
    "config": {},
}


@dataclass
class Journals:
    decisions: pl.DataFrame = field(default_factory=pl.DataFrame)  # the last for each attempt
    outcomes: pl.DataFrame = field(default_factory=pl.DataFrame)  # final, and each once
    config: dict[str, Any] = field(default_factory=dict)  # the one last in force
    versions: set[str] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)
    damage: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return self.decisions.is_empty() and self.outcomes.is_empty()


def read_journals(
    sources: Sources, days: Days, texts: Sequence[str], on_progress: Callable[[float], object]
) -> Journals:
    """Of the attempts made on these days, whenever their outcomes came.

    `texts` are those to keep, of TEXT_FIELDS and ATTRIBUTES. Both tables have `payment`, a
    digest of the id.
    """
    journals = Journals()
    decisions = []
    outcomes = []
    latest = 0.0
    routes: list[tuple[Routes, dict[str, Any]]] = []
    reports: list[Outcomes] = []
    context: dict[str, Any] = _LOST_CONTEXT
    is_made = pl.col("time").is_between(days.start_s, days.end_s, "left")
    was_made = pl.col("routed_at").is_between(days.start_s, days.end_s, "left")
    for frame in sources.frames(days, journals.damage.append, on_progress):
        if frame.kind == Kind.CONTEXT:
            context = frame.meta
        elif frame.kind == Kind.ROUTES:
            routes.append((routes_of(frame), context))
            times = routes[-1][0].payments["time"]
            if times[-1] >= days.start_s and times[0] < days.end_s:
                journals.versions.add(context["version"])
                if times[-1] >= latest:
                    journals.config = context["config"]
                    latest = times[-1]
        elif frame.kind == Kind.OUTCOMES:
            reports.append(outcomes_of(frame))
        if len(routes) + len(reports) > 2000:
            decisions.append(_decisions(routes, texts).filter(is_made))
            outcomes.append(_outcomes(reports).filter(was_made))
            routes = []
            reports = []
    every = pl.concat([*decisions, _decisions(routes, texts).filter(is_made)]).sort("time")
    # An answer of nobody does not replace the one that the gateway acted on.
    latest_first = every.reverse().sort(pl.col("advised").is_null(), maintain_order=True)
    journals.decisions = (
        latest_first.unique(["payment", "attempt"], keep="first", maintain_order=True)
        .reverse()
        .sort("time", maintain_order=True)
    )
    journals.counts["decisions"] = every.height
    journals.counts["repeated decisions"] = every.height - journals.decisions.height
    outcomes.append(_outcomes(reports).filter(was_made))
    journals.outcomes = _final(pl.concat(outcomes), journals.counts)
    return journals


def _final(outcomes: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    counts["outcomes received"] = outcomes.height
    for verdict, count in outcomes["verdict"].value_counts().sort("verdict").iter_rows():
        kind = "outcomes rejected as" if verdict > Verdict.DUPLICATE else "outcomes"
        counts[f"{kind} {code(Verdict(verdict))}"] = count
    valid = outcomes.filter(
        pl.col("verdict") <= Verdict.DUPLICATE, pl.col("result") != Result.PENDING
    )
    # The firmest result stands. A duplicate stands in where the first report is not in these files.
    firmness = pl.col("result").replace_strict(dict(enumerate(FIRMNESS)))
    final = valid.sort(-firmness, "verdict", "time").unique(
        ["payment", "attempt", "acquirer"], keep="first", maintain_order=True
    )
    accepted = pl.col("verdict") == Verdict.ACCEPTED
    counts["accepted outcomes that were pending"] = outcomes.filter(
        accepted, result=Result.PENDING
    ).height
    counted = valid.filter(accepted)
    tries = counted.n_unique(["payment", "attempt", "acquirer"])
    results = counted.with_columns(firmness).n_unique(["payment", "attempt", "acquirer", "result"])
    counts["accepted outcomes that corrected another"] = results - tries
    counts["outcomes accepted more than once"] = counted.height - results
    return final.drop("verdict")


def _joined(arrays: list[Array], dtype: np.dtype) -> Array:
    return np.frombuffer(b"".join(array.tobytes() for array in arrays), dtype)


def _payment_columns(payments: Array) -> dict[str, Array]:
    return {
        "payment": payments["id"],
        "lot": payments["rollout_id"].astype(np.uint32),
        **{name: payments[name] for name in _SHARED},
    }


def _decisions(batches: list[tuple[Routes, dict[str, Any]]], texts: Sequence[str]) -> pl.DataFrame:
    payments = _joined([routes.payments for routes, _ in batches], PAYMENT)
    decisions = _joined([routes.decisions for routes, _ in batches], DECISION)
    sizes = [len(routes.payments) for routes, _ in batches]
    menus = [menu for routes, _ in batches for menu in routes.menus]
    menu = _starts([len(routes.menus) for routes, _ in batches]).repeat(sizes) + decisions["menu"]
    names = pl.Series([name for each in menus for name in each], dtype=pl.String)
    first_name = _starts(list(map(len, menus)))[menu]
    contexts = {context["version"]: context["policies"] for _, context in batches}
    offsets = dict(zip(contexts, _starts(list(map(len, contexts.values()))), strict=True))
    rules = [(version, policy[0]) for version, policies in contexts.items() for policy in policies]
    rule = (
        np.array([offsets[c["version"]] for _, c in batches], int).repeat(sizes)
        + decisions["policy"]
    )
    fields = _split([routes.text for routes, _ in batches])
    columns = {
        name: _split([routes.attributes for routes, _ in batches])
        if name == ATTRIBUTES
        else fields.gather_every(len(TEXT_FIELDS), TEXT_FIELDS.index(name))
        for name in texts
    }
    frame = pl.DataFrame(
        {
            **_payment_columns(payments),
            "time": payments["time"],
            "probability": payments["chance"],
            "reason": decisions["reason"],
            "advised": names.gather(first_name + (decisions["order"] & 15).astype(int)),
            "strategy_choice": names.gather(first_name + decisions["shadow"]),
            "config_version": pl.Series([each[0] for each in rules], dtype=pl.String).gather(rule),
            "rule": pl.Series([each[1] for each in rules], dtype=pl.String).gather(rule),
            **columns,
        }
    )
    frame = frame.with_columns(
        pl.when(pl.Series(decisions["length"] > 0)).then("advised").alias("advised")
    )
    ids = {ATTRIBUTES, *TEXT_FIELDS} - set(KEY_FIELDS)
    repeated = pl.selectors.string() - pl.selectors.by_name(*ids, require_all=False)
    return frame.filter(payments["point"] == 0).with_columns(repeated.cast(pl.Categorical))


def _split(texts: list[bytes]) -> pl.Series:
    whole = pl.Series([b"".join(texts).decode(errors="replace")])
    return whole.str.split("\0").explode().head(-1)


def _outcomes(batches: list[Outcomes]) -> pl.DataFrame:
    payments = _joined([batch.payments for batch in batches], PAYMENT)
    outcomes = _joined([batch.outcomes for batch in batches], OUTCOME)
    starts = _starts([len(batch.reports) for batch in batches])
    report = starts.repeat([len(batch.payments) for batch in batches]) + outcomes["report"]
    schema = dict.fromkeys(Report._fields, pl.Categorical)
    reports = pl.DataFrame([each for b in batches for each in b.reports], schema, orient="row")
    frame = pl.DataFrame(
        {
            **_payment_columns(payments),
            "routed_at": payments["time"],
            "currency_digest": payments["currency"],
            "acquirer_digest": outcomes["acquirer"],
            "has_token": payments["advised"] != 0,
            **{name: outcomes[name] for name in ("time", "result", "verdict")},
        }
    )
    return frame.hstack(reports[report]).filter(payments["point"] == 0)


def _starts(sizes: list[int]) -> Array:
    return np.cumsum([0, *sizes])[:-1]
