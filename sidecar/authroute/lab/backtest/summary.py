"""The summary at the top of a backtest: its verdict, its earnings and where traffic moves."""

from typing import Any

import numpy as np
import polars as pl

from authroute.config.schema import Config
from authroute.lab.backtest.bands import ABOVE_MEAN
from authroute.lab.backtest.gain import Evidence, Gain, Routing
from authroute.lab.backtest.strata import Strata, summed_over_periods
from authroute.lab.backtest.valuation import Valuation
from authroute.lab.earnings.figures import Earnings, figures_of, verdict_of
from authroute.lab.earnings.moves import best_fixed_order, moves_of
from authroute.lab.logs.log import Log
from authroute.statistics.proportions import Z_95

_MIN_COMPARED_SHARE = 0.1
# People try several filters and dates, and at 95% one try in forty would show a gain by luck. So a
# gain needs three standard errors, about the least that a report's confidence sequence asks.
_INTERVAL_FACTOR = 3 / Z_95
_MAX_BIAS = 0.25  # of the gain, that an unmapped column may account for


def summarise(
    gain: Gain,
    routing: Routing,
    log: Log,
    evidence: Evidence,
    config: Config,
    confounders: list[dict[str, Any]],
    unfollowed: list[str],
) -> dict[str, Any]:
    """Returns the verdict on `gain` and the figures behind it, under their JSON keys.

    The verdict becomes "cannot-tell" if the worst of the `confounders` could explain too much of
    the gain, or if any rule is `unfollowed`.
    """
    strata, valuation, endings, displaced = evidence
    start_s, end_s = _period(log)
    earnings = Earnings(
        start_s=start_s,
        end_s=end_s,
        payments=strata.payments,
        rate_before=endings.paid / strata.payments,
        points=gain.approvals.times(100 / strata.payments),
        approvals=gain.approvals,
        money=gain.money,
        net_points=gain.net_points,
    )
    share = strata.compared / strata.payments
    too_little = ""
    if share < _MIN_COMPARED_SHARE:
        too_little = f"only {share:.0%} of payments have a like one at another acquirer"
    verdict, reason = verdict_of(earnings, config, too_little, _INTERVAL_FACTOR)
    moves = _moves(routing.moves, log, strata)
    moved_share = routing.moves["moved"].clip(0).sum() / strata.payments
    bias = sum(each["points"] for each in confounders[:1]) * moved_share
    if verdict not in ("loss", "cannot-tell") and bias > _MAX_BIAS * abs(earnings.points.value):
        column = confounders[0]["column"]
        verdict = "cannot-tell"
        reason = f"'{column}' predicts both the routing and the result, and may be why {reason}"
    if verdict not in ("loss", "cannot-tell") and unfollowed:
        verdict = "cannot-tell"
        reason = f"{unfollowed[0]}. Without it, {reason}"
    if displaced.lost:
        reason = f"the rules leave {displaced.lost:,} payments with no acquirer, and {reason}"
    return {
        "verdict": verdict,
        "reason": reason,
        "earnings": figures_of(earnings, config),
        "moves": moves,
        "best_fixed_order": _fixed_order(gain, routing, log, valuation, config),
    }


def _period(log: Log) -> tuple[float | None, float | None]:
    if "time" not in log.rows:
        return None, None
    start, end = np.array([log.rows["time"].min(), log.rows["time"].max()]) / 1000
    is_by_day = log.is_timed_in(86_400_000)  # then the last day is a whole one too
    return start, end + 86_399 * is_by_day


def _moves(moves: pl.DataFrame, log: Log, strata: Strata) -> dict[str, Any]:
    cells = summed_over_periods(p.select("segment", "acquirer", "attempts") for p in strata.periods)
    cells = cells.join(moves, ["segment", "acquirer"], "full", coalesce=True).fill_null(0)
    flows = cells.select(
        acquirer=pl.Series(log.acquirers).gather(cells["acquirer"]),
        before="attempts",
        after=pl.col("attempts") + pl.col("moved"),
    )
    fields = [role for role in log.segments.columns if role in log.mapping]
    flows = flows.hstack(log.segments[cells["segment"]].select(fields))
    if ABOVE_MEAN not in log.segments.columns:
        return moves_of(flows, fields)
    above = log.segments[ABOVE_MEAN].gather(cells["segment"])
    halves = (
        flows.with_columns(pl.col("before", "after") * share, amount=pl.lit(name)).filter(share > 0)
        for name, share in (("above the mean", above), ("below the mean", 1 - above))
    )
    return moves_of(pl.concat(halves), [*fields, "amount"])


def _fixed_order(
    gain: Gain, routing: Routing, log: Log, valuation: Valuation, config: Config
) -> dict[str, Any] | None:
    """Returns the best fixed order and its share of the gain, or None if there is no clear gain."""
    achieved = gain.approvals
    if config.objective == "net-value" and gain.net_points:
        achieved = gain.net_points.times(valuation.payments @ (valuation.net_unit > 0) / 100)
    if achieved.sign <= 0:
        return None
    order, fixed_gain = best_fixed_order(routing.choices)
    has_contracts = any(acquirer.has_contract for acquirer in config.acquirers.values())
    return {
        "order": [log.acquirers[each] for each in order],
        "share_of_gain": (fixed_gain + routing.of_rules) / achieved.value,
        "basis": "chosen with hindsight" + (" and with no contracts" if has_contracts else ""),
    }
