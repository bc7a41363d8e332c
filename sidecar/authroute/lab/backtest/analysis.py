"""A whole backtest, as the figures that the terminal, the page and the JSON all show."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from authroute import strategies
from authroute.lab.backtest import overview
from authroute.lab.backtest.gain import MOST_TAUGHT, estimate_gain
from authroute.lab.backtest.strata import Strata, has_probabilities, stratify
from authroute.lab.backtest.weighting import Weighting, even_split, find_menus
from authroute.lab.incidents import Traffic, find_incidents
from authroute.lab.logs.reader import Log
from authroute.lab.logs.retries import number_attempts
from authroute.lab.profile import Profile, describe, profile_of
from authroute.payments.fields import MAX_OPTIONS
from authroute.payments.reading import payments_with

_LEAST_COMPARED = 200


class Backtest(NamedTuple):
    figures: dict[str, Any]
    profile: tuple[Profile, list[str]] | None


def backtest(
    log: Log, names: Sequence[str], on_progress: Callable[[float], object] = lambda done: None
) -> Backtest:
    """The verdict is the default strategy's, which `names` must include."""
    attempt, rule = number_attempts(log)
    for spent in ("id", "amount", "amount_minor"):
        log.rows.pop(spent, None)
    is_weighted = has_probabilities(log)
    if not is_weighted:
        log.rows.pop("probability", None)
    strata = stratify(log, attempt == 0)
    acquirers = overview.by_acquirer(log)
    obstacle = _obstacle(acquirers, strata)
    menus = find_menus(strata, log.segments) if is_weighted else None
    can_weigh = (
        menus is not None and menus["segment"].unique_counts().to_numpy().max() <= MAX_OPTIONS
    )
    segments = payments_with(log.fields())
    gains = {}
    for number, name in enumerate(() if obstacle else names):
        weighting = Weighting(menus) if can_weigh and menus is not None else None
        gains[name] = estimate_gain(name, strata, segments, weighting)
        on_progress((number + 1) / len(names))
    verdict, reason = ("cannot-tell", obstacle) if obstacle else _verdict(gains[strategies.DEFAULT])
    by_segment = overview.by_segment(log, strata)
    traits = overview.bin_traits(log, list(acquirers))
    profile = (profile_of(traits[0]), traits[1]) if traits else None
    figures = {
        "verdict": verdict,
        "reason": reason,
        "rows_read": log.rows_read,
        "rows_used": log.rows_used,
        "skipped": dict(log.skipped),
        "skipped_counts": dict(zip(("attempts", "approved"), log.skipped_counts, strict=True)),
        "mapping": log.mapping,
        "approved_values": log.approved_values,
        "retry_rule": rule,
        "payments": strata.payments,
        "compared_share": strata.compared / max(strata.payments, 1),
        "acquirers": acquirers,
        "strategies": gains,
        "even_split": None if menus is None else even_split(strata, menus),
        "not_comparable": overview.not_comparable(log, strata, by_segment),
        "incidents": _incidents(log),
        "segments": by_segment,
        "bin_profile": describe(*profile) if profile else [],
        "assumptions": _assumptions(log, strata, is_weighted),
    }
    return Backtest(figures, profile)


def _obstacle(acquirers: dict[str, dict[str, Any]], strata: Strata) -> str:
    approved = sum(each["approved"] for each in acquirers.values())
    if len(acquirers) < 2:
        return "the log has one acquirer, so there is nothing to compare it with"
    if not approved:
        return "the log has only declines. If that is wrong, use --approved-values"
    if approved == sum(each["attempts"] for each in acquirers.values()):
        return "the log has only approvals; export the declined attempts too"
    if strata.compared < _LEAST_COMPARED:
        return (
            f"there is too little overlap: only {strata.compared:,} payments are in a segment that "
            "used two acquirers at about the same time"
        )
    return ""


def _verdict(gain: dict[str, Any]) -> tuple[str, str]:
    low, high = gain["interval"]
    figure = f"{gain['gain_points']:+.2f} points (95% interval {low:+.2f} to {high:+.2f})"
    if low > 0 or high < 0:
        return "gain" if low > 0 else "loss", f"the default strategy's estimate is {figure}"
    return "cannot-tell", f"the default strategy's estimate of {figure} could be either"


def _incidents(log: Log) -> list[dict[str, Any]]:
    if "time" not in log.rows:
        return []
    columns = (log.rows[name] for name in ("time", "segment", "acquirer", "attempts", "approved"))
    return find_incidents(Traffic(*map(np.ascontiguousarray, columns)), log.segments, log.acquirers)


def _assumptions(log: Log, strata: Strata, is_weighted: bool) -> list[str]:
    fields = ", ".join(log.mapping[role] for role in log.segments.columns if role in log.mapping)
    periods = f"{len(strata.periods)} {'periods' if strata.is_by_time else 'random folds'}"
    assumptions = [
        f"Payments with the same {fields or 'period'} are alike within each of {periods}. If the "
        "log's routing used anything else, such as a risk score or the amount, the estimate is "
        "biased.",
        "A strategy starts cold, chooses before it sees a period's outcomes, and picks only among "
        "acquirers that the log used for that segment then. Other payments count as no gain.",
        "It learns between periods only, and from no more outcomes than it would have caused. So "
        "moving away from an outage within minutes is not counted.",
        "An acquirer's rate does not change with the volume sent to it. Fees are not counted.",
        "The gain is in first attempts. Retries win back some declines in any case.",
    ]
    if log.left_out:
        assumptions.append(f"Left out, as few rows share a value: {', '.join(log.left_out)}.")
    if strata.payments > MOST_TAUGHT:
        assumptions.append(f"Strategies learn from a sample of about {MOST_TAUGHT:,} outcomes.")
    if "probability" in log.mapping and not is_weighted:
        assumptions.append("The probabilities were not used: not all are above 0 and at most 1.")
    return assumptions
