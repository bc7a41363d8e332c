"""Runs a whole backtest, and gathers the figures that the terminal, the page and the JSON show.

The steps are these, each in the module named:

    preparing    follows the retries, and keeps the payments that were asked for
    tenders      sets apart the gateways that take no cards
    bands        splits segments by amount and by time of day
    valuation    works out what payments earn and cost
    endings      finds how each payment ended, after its retries
    strata       groups first attempts by segment and period
    restrictions moves or loses the payments that the rules forbid, and that have no like
    confounders  looks for unmapped columns that could bias the comparison
    gain         replays the strategies through the periods, and estimates their gains
    off_policy   adds inverse propensity estimates, if the log has probabilities
    summary      gives the verdict
"""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from authroute.arrays.hashing import digest
from authroute.config.schema import Config
from authroute.lab.backtest import overview
from authroute.lab.backtest.bands import split_into_bands
from authroute.lab.backtest.confounders import find_confounders
from authroute.lab.backtest.endings import add_endings
from authroute.lab.backtest.gain import MAX_TRAINING_OUTCOMES, Evidence, Gain, estimate_gains
from authroute.lab.backtest.off_policy import even_split, find_candidates
from authroute.lab.backtest.preparing import prepare, unfollowed_rules
from authroute.lab.backtest.replay import EncodedLog, with_strategy
from authroute.lab.backtest.restrictions import Restrictions, displace
from authroute.lab.backtest.strata import Strata, has_probabilities, stratify
from authroute.lab.backtest.summary import summarise
from authroute.lab.backtest.tenders import find_tenders
from authroute.lab.backtest.unmapped import Unmapped
from authroute.lab.backtest.valuation import APPROVALS, valuation_of
from authroute.lab.incidents import Traffic, find_incidents
from authroute.lab.logs.log import Log
from authroute.lab.logs.sources import LINE
from authroute.lab.profile import Profile, describe, profile_of
from authroute.lab.selection import Selection
from authroute.payments.fields import MAX_OPTIONS
from authroute.payments.reading import payments_with

_MIN_COMPARED = 200
_NO_CONFIG = Config()
_EVERYTHING = Selection()
_NO_OTHERS = Unmapped()


class Backtest(NamedTuple):
    figures: dict[str, Any]
    profile: tuple[Profile, list[str]] | None
    log: Log  # as it was selected


def backtest(
    log: Log,
    names: Sequence[str],
    config: Config = _NO_CONFIG,
    selection: Selection = _EVERYTHING,
    others: Unmapped = _NO_OTHERS,
    on_progress: Callable[[float], object] = lambda done: None,
) -> Backtest:
    """Estimates what `config` would have gained over the routing in `log`.

    The verdict is on `config` alone, and `names` are further strategies to show beside it. `others`
    comes from `unmapped_columns`, and is searched for confounders. `on_progress` is called with the
    share of the work that is done. The log is changed in place, so do not use it again.
    """
    rule, others = prepare(log, config, selection, others)
    unfollowed = unfollowed_rules(log, config)
    del log.rows[LINE]
    is_weighted = has_probabilities(log)
    if not is_weighted:
        log.rows.pop("probability", None)
    evidence = _evidence(log, config, others)
    strata = evidence.strata
    acquirers = overview.by_acquirer(log)
    inconclusive = _why_inconclusive(acquirers, strata)
    candidates = find_candidates(strata, log.segments) if is_weighted else None
    can_weigh = (
        candidates is not None
        and candidates["segment"].unique_counts().to_numpy().max() <= MAX_OPTIONS
    )
    gains = {}
    summary = {"verdict": "cannot-tell", "reason": inconclusive, "earnings": None}
    confounders = find_confounders(log, log.rows["attempt"] == 0, others)
    if not inconclusive:
        names = list(dict.fromkeys([config.strategy, *names]))
        configs = [with_strategy(config, name) for name in names]
        found, routing = estimate_gains(
            configs, evidence, candidates if can_weigh else None, on_progress
        )
        gains = {n: _strategy_figures(gain, strata) for n, gain in zip(names, found, strict=True)}
        summary = summarise(found[0], routing, log, evidence, config, confounders, unfollowed)
    by_segment = overview.by_segment(log, strata)
    features = overview.bin_features(log, list(acquirers))
    profile = (profile_of(features[0]), features[1]) if features else None
    figures = {
        **summary,
        "strategy": config.strategy,
        "selection": selection.described(),
        "confounders": confounders,
        "rows_read": log.rows_read,
        "rows_used": log.rows_used,
        "skipped": dict(log.skips.counts),
        "skipped_lines": log.skips.lines,
        "skipped_counts": dict(zip(("attempts", "approved"), log.skipped_counts, strict=True)),
        "mapping": log.mapping,
        "values": [each._asdict() for each in log.values],
        "approved_values": sorted(v.value for v in log.values if v.meaning.startswith("approved")),
        "remarks": log.remarks,
        "retry_rule": rule,
        "payments": strata.payments,
        "compared_share": strata.compared / max(strata.payments, 1),
        "recovered_share": evidence.endings.recovered_share,
        "untraced_retries": int(evidence.endings.untraced[APPROVALS].sum()),
        "displaced_payments": evidence.displaced.payments - evidence.displaced.lost,
        "lost_payments": evidence.displaced.lost,
        "unfollowed_rules": unfollowed,
        "amount_question": log.amount_question or None,
        "period_ends": _period_ends(log, strata),
        "acquirers": acquirers,
        "strategies": gains,
        "even_split": None if candidates is None else even_split(strata, candidates),
        "not_comparable": overview.not_comparable(log, strata, by_segment),
        "incidents": _incidents(log),
        "segments": by_segment,
        "bin_profile": describe(*profile) if profile else [],
        "assumptions": _assumptions(log, strata, is_weighted, unfollowed),
    }
    return Backtest(figures, profile, log)


def _evidence(log: Log, config: Config, others: Unmapped) -> Evidence:
    mean_amounts = split_into_bands(log, config, find_tenders(log, others))
    is_first = log.rows["attempt"] == 0
    encoded = EncodedLog(
        payments_with(log.fields()), np.array(list(map(digest, log.acquirers)), np.uint64)
    )
    encoded.segments["amount_minor"] = mean_amounts.round()
    valuation = valuation_of(log, is_first, encoded, config)
    restrictions = Restrictions(config, encoded.segments, log.acquirers)
    endings = add_endings(log, valuation, restrictions)
    strata = stratify(log, is_first)
    for name in ("amount_minor", "paid", "retry_cost"):  # the strata have their sums
        log.rows.pop(name, None)
    return Evidence(strata, valuation, endings, displace(log, strata, valuation, restrictions))


def _strategy_figures(gain: Gain, strata: Strata) -> dict[str, Any]:
    points = gain.approvals.times(100 / strata.payments)
    return {
        "gain_points": points.value,
        "interval": [points.low, points.high],
        "extra_approvals": round(gain.approvals.value),
        "net_points": gain.net_points and gain.net_points.value,
        "by_period": gain.by_period,
        **({"weighted": gain.weighted} if gain.weighted else {}),
    }


def _period_ends(log: Log, strata: Strata) -> list[str]:
    """Returns the start of the first period and the end of each, or nothing for random folds."""
    times = [*strata.times, log.rows["time"].max() / 1000] if strata.is_by_time else []
    return [datetime.fromtimestamp(round(time), UTC).isoformat() for time in times]


def _why_inconclusive(acquirers: dict[str, dict[str, Any]], strata: Strata) -> str:
    approved = sum(each["approved"] for each in acquirers.values())
    if len(acquirers) < 2:
        return "the log has one acquirer, so there is nothing to compare it with"
    if not approved:
        return "the log has only declines. If that is wrong, use --approved-values"
    if approved == sum(each["attempts"] for each in acquirers.values()):
        return "the log has only approvals; export the declined attempts too"
    if strata.compared < _MIN_COMPARED:
        return (
            f"there is too little overlap: only {strata.compared:,} payments are in a segment that "
            "used two acquirers at about the same time"
        )
    return ""


def _incidents(log: Log) -> list[dict[str, Any]]:
    if "time" not in log.rows:
        return []
    columns = (log.rows[name] for name in ("time", "segment", "acquirer", "attempts", "approved"))
    return find_incidents(Traffic(*columns), log.segments, log.acquirers)


def _assumptions(log: Log, strata: Strata, is_weighted: bool, unfollowed: list[str]) -> list[str]:
    fields = ", ".join(log.mapping[role] for role in log.segments.columns if role in log.mapping)
    periods = f"{len(strata.periods)} {'periods' if strata.is_by_time else 'random folds'}"
    assumptions = [
        f"Payments with a like {fields or 'period'} are alike within each of {periods}. If the "
        "log's routing used anything that is not in the file, the estimate is biased.",
        "A strategy starts cold, chooses before it sees a period's outcomes, and picks only among "
        "acquirers that the log used for that segment then. Other payments count as no gain, "
        "unless the rules forbid their acquirer.",
        "It learns between periods only, and from no more outcomes than it would have caused. So "
        "moving away from an outage within minutes is not counted.",
        "An acquirer's rate does not change with the volume sent to it.",
        "Only first attempts are routed. After a failure at an acquirer, the retries go as they "
        "did after its failures in the log, except that those which the rules forbid are dropped.",
    ]
    assumptions += [f"It makes no difference that {each}." for each in unfollowed]
    if strata.payments > MAX_TRAINING_OUTCOMES:
        assumptions.append(
            f"Strategies learn from a sample of about {MAX_TRAINING_OUTCOMES:,} outcomes."
        )
    if "probability" in log.mapping and not is_weighted:
        assumptions.append("The probabilities were not used: not all are above 0 and at most 1.")
    return assumptions
