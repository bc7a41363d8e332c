"""Estimates each configuration's gain over the log's own routing, by stratification.

The strategy chooses before it sees a period's outcomes, which is known as progressive validation.
Noise in the rates is therefore independent of its choices, and does not count as gain. terms.py has
the formulas. What the rules cost whatever the strategy, from endings.py and restrictions.py, is
added to their sum.

The intervals use the normal approximation, and allow for four things:

    noise in the results    binomial, and widened if the periods show overdispersion
    the strategy's luck     it decides near ties, which hardly changes approvals but does fees. So
                            the replay is repeated on bootstrap resamples, to see how runs differ
    missing overlap         see overlap.py. For fees, the tariffs say what full overlap would give.
                            Approvals and revenue are scaled up in proportion
    untraced retries        see endings.py
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import special

from authroute.arrays.types import Array
from authroute.config.schema import Config
from authroute.lab.backtest import overlap
from authroute.lab.backtest.endings import Endings
from authroute.lab.backtest.off_policy import OffPolicyEstimator, candidates_in
from authroute.lab.backtest.replay import Choice, Replay, requests_of
from authroute.lab.backtest.restrictions import Displaced
from authroute.lab.backtest.strata import Strata, summed_over_periods
from authroute.lab.backtest.terms import Terms
from authroute.lab.backtest.valuation import APPROVALS, FEES, NET, REVENUE, Valuation
from authroute.lab.earnings.figures import Estimate, Money
from authroute.statistics.proportions import Z_95

MAX_TRAINING_OUTCOMES = 5_000_000  # a larger log is subsampled, which can only understate a gain
_RESAMPLES = 5


class Evidence(NamedTuple):
    """What is known of a log before any strategy is replayed."""

    strata: Strata
    valuation: Valuation
    endings: Endings
    displaced: Displaced


class Gain(NamedTuple):
    """What one configuration would have gained over the log's routing."""

    approvals: Estimate
    by_period: list[float]  # the cumulative extra approvals
    money: dict[str, Money]
    net_points: Estimate | None
    weighted: dict[str, Any] | None


class Routing(NamedTuple):
    """Where the first configuration sends payments, and what else it could have done."""

    moves: pl.DataFrame  # the payments `moved` to each `acquirer` in each `segment`
    choices: pl.DataFrame  # for `best_fixed_order`, with gains in the objective's terms
    of_rules: float  # what any order gains through the rules alone, in the same terms


class _Run:
    """One replay, and its sums so far. Each sum is by [measure, currency].

    The gains of a resampled run are over the run that it repeats, and not over the log's routing.
    """

    def __init__(self, config: Config, evidence: Evidence, resample: int = 0) -> None:
        share = min(MAX_TRAINING_OUTCOMES / evidence.strata.payments, 1)
        self.replay = Replay(config, evidence.valuation.encoded, share, resample)
        self.estimator = OffPolicyEstimator()
        self.gains: list[Array] = []  # by period
        self.variances: list[Array] = []
        self.extra_fees = np.zeros(len(evidence.valuation.currencies))  # with full overlap


def estimate_gains(
    configs: Sequence[Config],
    evidence: Evidence,
    candidates: pl.DataFrame | None,
    on_progress: Callable[[float], object],
) -> tuple[list[Gain], Routing]:
    """Replays the `configs` side by side, and returns their gains with 95% intervals.

    Only the first is resampled, as the verdict is on it. With `candidates`, from off_policy.py,
    each gain has its `weighted` estimates too.
    """
    strata, valuation, endings, displaced = evidence
    runs = [_Run(config, evidence) for config in configs]
    count = _RESAMPLES if valuation.has_fees.any() else 0
    resampled = [_Run(configs[0], evidence, 1 + number) for number in range(count)]
    offers = overlap.ever_used(strata)
    unit = valuation.net_unit if configs[0].objective == "net-value" else None
    moves = displaced.moves
    choices = []
    for number, (period, time) in enumerate(zip(strata.periods, strata.times, strict=True)):
        if candidates is not None:
            offered = candidates_in(candidates, period)
            requests = requests_of(offered, valuation.encoded, time)
            for run in runs:
                run.estimator.add(period, offered, *run.replay.choose(requests)[:2])
        cells = period.filter("is_used")
        requests = requests_of(cells, valuation.encoded, time)
        terms = Terms(cells, valuation)
        wider = (
            overlap.widened(cells, offers, valuation, time) if valuation.has_fees.any() else None
        )
        first = None
        for run in (*runs, *resampled):
            choice = run.replay.choose(requests, cells["attempts"].to_numpy())
            first = first or choice
            gain, variance = terms.gains(
                choice.chances, first.chances if run in resampled else None
            )
            run.gains.append(gain)
            run.variances.append(variance)
            if wider:
                run.extra_fees += wider.extra_fees(run.replay, choice, valuation)
            if choice is first:
                moved = cells.select("segment", "acquirer", moved=terms.moved(choice.chances))
                moves = summed_over_periods([moves, moved.filter(cells["is_compared"])])
                choices.append(_choices(cells, choice, terms, unit))
            run.replay.update(requests, cells, choice.chances, choice.chances * terms.total)
        on_progress((number + 1) / len(strata.periods))

    shortfall = overlap.missing_overlap(strata, offers, valuation)
    gains = [_gain(run, resampled if run is runs[0] else [], evidence, shortfall) for run in runs]
    of_rules = endings.forbidden.gain + displaced.change.gain
    in_objective = of_rules[APPROVALS].sum() if unit is None else of_rules[NET] @ unit
    return gains, Routing(moves, pl.concat(choices), float(in_objective))


def _choices(cells: pl.DataFrame, choice: Choice, terms: Terms, unit: Array | None) -> pl.DataFrame:
    """Strata with the same acquirers form one group, as a fixed order treats them alike."""
    own = cells.select("segment", "acquirer", payments=terms.total, gain=terms.whole_gains(unit))
    own = own.filter(cells["is_compared"] & pl.Series(choice.is_allowed))
    group = pl.col("acquirer").hash().bitwise_xor().over("segment").alias("group")
    return own.group_by(group, "acquirer").agg(pl.col("payments", "gain").sum())


def _gain(run: _Run, resampled: list[_Run], evidence: Evidence, shortfall: Array) -> Gain:
    strata, valuation, endings, displaced = evidence
    sizes = np.array([period["attempts"].sum() for period in strata.periods], float)
    gains = np.array(run.gains)
    variances = np.array(run.variances)
    of_rules = endings.forbidden.gain + displaced.change.gain
    rules_variance = endings.forbidden.variance + displaced.change.variance
    unseen = gains.sum(axis=0) * shortfall  # what full overlap would add
    unseen[FEES] = run.extra_fees
    unseen[NET] = valuation.prices.margin * unseen[REVENUE] - unseen[FEES]

    def estimate(measure: int, weights: Array) -> Estimate:
        own = gains[:, measure] @ weights
        period_variances = variances[:, measure] @ weights**2
        variance = period_variances.sum() * _overdispersion(own, period_variances, sizes)
        variance += max(rules_variance[measure] @ weights**2, 0)
        variance += _luck(run, resampled, measure, weights)
        total = round(float(own.sum() + of_rules[measure] @ weights), 6)  # so that 0 has no sign
        value, low, high = Estimate.around(total, Z_95 * math.sqrt(variance))
        # At worst, each untraced retry saved one of the very failures that routing would avoid.
        at_most = float(endings.untraced[measure] @ weights)
        likely = min(endings.untraced_share * max(own.sum(), 0), at_most)
        reach = float(unseen[measure] @ weights)
        return Estimate(value - float(likely), low - at_most + min(reach, 0), high + max(reach, 0))

    has_net = valuation.net_unit > 0
    is_known = {REVENUE: valuation.mean_earnings, FEES: valuation.has_fees, NET: has_net}
    money = {}
    for place, currency in enumerate(valuation.currencies):
        only = 1.0 * (np.arange(len(valuation.currencies)) == place)
        revenue, fees, net = (
            estimate(m, only) if known[place] else None for m, known in is_known.items()
        )
        if revenue or fees:
            money[currency] = Money(
                int(valuation.payments[place]), revenue, fees, net, valuation.fees_paid[place]
            )
    approvals = estimate(APPROVALS, np.ones(len(valuation.currencies)))
    by_period = gains[:, APPROVALS].sum(axis=1)
    by_period += (approvals.value - by_period.sum()) * sizes / sizes.sum()
    net_points = None
    if has_net.any():
        net_points = estimate(NET, valuation.net_unit).times(100 / (valuation.payments @ has_net))
    return Gain(
        approvals, by_period.cumsum().tolist(), money, net_points, run.estimator.estimates()
    )


def _luck(run: _Run, resampled: list[_Run], measure: int, weights: Array) -> float:
    """Returns the variance that the strategy's luck adds to the fees, or to the net value.

    It is the mean squared difference between two runs, less what noise in the results explains.
    Student's t widens it, as the runs are few.
    """
    fee_sign = {FEES: 1, NET: -1}.get(measure)
    if not (resampled and fee_sign):
        return 0.0
    excess = 0.0
    for other in resampled:
        difference = np.sum(other.gains, axis=0)[measure]
        difference += fee_sign * (other.extra_fees - run.extra_fees)
        noise = np.sum(other.variances, axis=0)[measure] @ weights**2
        excess += (difference @ weights) ** 2 - noise
    widening = special.stdtrit(len(resampled), 0.975) / Z_95
    return max(excess / len(resampled), 0.0) * widening**2


def _overdispersion(gains: Array, variances: Array, sizes: Array) -> float:
    """Returns the factor by which to multiply the variance, as real outcomes are correlated.

    It is the mean squared successive difference of the periods' gains per payment, over what
    binomial noise would give. As in a quasi-binomial model, it is never taken to be under 1.
    """
    gains, variances, sizes = (each[variances > 0] for each in (gains, variances, sizes))
    if len(gains) < 4:
        return 1.0
    noise = variances / sizes**2
    ratio = float(np.mean(np.diff(gains / sizes) ** 2 / (noise[1:] + noise[:-1])))
    return max(ratio, 1.0)
