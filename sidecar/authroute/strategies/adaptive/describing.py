"""Explains the model to people: each acquirer's estimate, and the terms that decide it."""

import math
from collections import defaultdict

import numpy as np

from authroute.arrays.types import Array, Record
from authroute.statistics.proportions import Z_95
from authroute.strategies.adaptive.features import scope_of
from authroute.strategies.adaptive.incidents.listing import severity_of
from authroute.strategies.adaptive.layout import LASTING, Model
from authroute.strategies.adaptive.lookup import Path
from authroute.strategies.adaptive.posterior import Posterior, fisher_information
from authroute.strategies.adaptive.terms import Chain, features_in
from authroute.strategies.base import Estimate, Factor, Scope

_LEAST_DECIDING_POINTS = 0.1
_LEAST_MAIN_POINTS = 0.5  # chance alone often gives less
_LEAST_OUTCOMES = 500


class Explanation:
    """How one payment was ranked. It copies what it needs, so the scratch may be used again."""

    def __init__(
        self, plan: Array, path: Path, posterior: Posterior, health: Array, candidates: Array
    ) -> None:
        with_effects = np.flatnonzero(path.levels["spans"] > 0)
        self._levels = path.levels[with_effects]
        self._outcomes = path.cells["outcomes"][with_effects, : len(candidates)]
        self._cells = posterior.cells[with_effects, : len(candidates)]
        self._terms = plan[self._levels["term"]]
        self._arms = posterior.arms.copy()
        self._health = health.copy()
        self._values = path.values.copy()
        self._candidates = candidates
        # What each level adds to each arm's log-odds, beyond the level above.
        is_used = np.arange(2) < self._levels["spans"][:, None, None]
        totals = np.where(is_used, self._cells["effect"], 0).sum(axis=2)
        self._effects = totals - np.roll(totals, 1, axis=0) * self._levels["is_nested"][:, None]

    def estimates(self) -> list[Estimate]:
        return [self._estimate(number) for number in range(len(self._candidates))]

    def factors(self) -> list[Factor]:
        """Gives the levels that put the first candidate ahead of the second, in points."""
        if len(self._candidates) < 2:
            return []
        first, second = self._arms[:2]
        rates = [_rate(arm["log_odds"]) for arm in (first, second)]
        points_per_log_odds = 100 * fisher_information(sum(rates) / 2)
        gaps = points_per_log_odds * (self._effects[:, 0] - self._effects[:, 1])
        factors = [
            Factor(self._scope(index), float(gap)) for index, gap in enumerate(gaps.tolist())
        ]
        return _largest(_merged(factors), _LEAST_DECIDING_POINTS)

    def _estimate(self, number: int) -> Estimate:
        """The interval is for this kind of payment, so it includes what is unknown of its BIN."""
        arm = self._arms[number]
        health = self._health[number]
        rate = float(self._candidates[number]["rate"])
        margin = Z_95 * math.sqrt(arm["variance"])
        factor = min(rate / _rate(arm["log_odds"]), 1.0)
        low = _rate(arm["log_odds"] - margin) * factor
        high = _rate(arm["log_odds"] + margin) * (factor + (1 - factor) * (1 - health["trouble"]))
        source = self._main_level(number)
        incident = f"{severity_of(health['down'], health['trouble'])}, {health['trouble']:.0%} sure"
        return Estimate(
            rate,
            min(low, rate),
            max(high, rate),
            float(self._outcomes[source, number]),
            self._scope(source),
            incident if health["trouble"] > 0.5 else "",
        )

    def _main_level(self, number: int) -> int:
        """The level that makes most of its difference, or else the finest that is well known."""
        differences = np.abs(self._effects[:, number] - self._effects.mean(axis=1))
        is_side = self._terms["chain"] != Chain.CARD
        largest = int(differences.argmax())
        if largest and is_side[largest] and differences[largest] > differences.sum() / 2:
            return largest
        is_known = ~is_side & (self._cells["shrinkage"][:, number, LASTING] < 0.5)
        return int(np.flatnonzero(is_known).max(initial=0))

    def _scope(self, index: int) -> Scope:
        term = self._terms[index]
        return scope_of(features_in(int(term["id"])), self._values[term["slots"]].tolist())


def main_factors(model: Model, term_stats: dict[int, Record]) -> list[Factor]:
    """Gives each term's typical gap between acquirers: its root mean square over its payments."""
    squares: dict[Scope, float] = defaultdict(float)
    for term_id in model.plan.rows["id"][1 : 1 + model.status.rows[1]["terms"]].tolist():
        stats = term_stats.get(term_id)
        if stats is not None and stats["outcomes"] >= _LEAST_OUTCOMES:
            squares[scope_of(features_in(term_id))] += stats["gaps"] / stats["outcomes"]
    factors = [Factor(scope, 100 * math.sqrt(max(s, 0))) for scope, s in squares.items()]
    return _largest(factors, _LEAST_MAIN_POINTS)


def _merged(factors: list[Factor]) -> list[Factor]:
    """Amounts, hours and days have a fine term and then a coarse one, shown as the fine one."""
    merged: dict[object, Factor] = {}
    for scope, points in factors:
        fields = tuple((part.field, part.digest) for part in scope)
        held = merged.get(fields, Factor(scope, 0.0))
        merged[fields] = Factor(held.scope, held.points + points)
    return list(merged.values())


def _largest(factors: list[Factor], least_points: float) -> list[Factor]:
    large = [factor for factor in factors if abs(factor.points) >= least_points]
    return sorted(large, key=lambda factor: -abs(factor.points))


def _rate(log_odds: float) -> float:
    return 0.5 + math.tanh(log_odds / 2) / 2
