"""What the model believes, for people."""

import math
from collections import defaultdict

import numpy as np

from authroute.arrays.types import Array, Record
from authroute.statistics.proportions import Z_95
from authroute.strategies.adaptive.effects import slope
from authroute.strategies.adaptive.layout import LASTING, Model
from authroute.strategies.adaptive.terms import Chain, traits_in
from authroute.strategies.adaptive.traits import scope_of
from authroute.strategies.adaptive.watch.listing import severity_of
from authroute.strategies.adaptive.work import Work
from authroute.strategies.base import Estimate, Factor, Scope

_LEAST_DECIDING_POINTS = 0.1
_LEAST_MAIN_POINTS = 0.5  # chance alone often gives less
_LEAST_OUTCOMES = 500


class Account:
    """How one payment was ranked. It reads the work of `rank`, straight after."""

    def __init__(self, plan: Array, work: Work, depth: int, candidates: Array) -> None:
        has_effects = work.steps["spans"][:depth] > 0
        self._steps = work.steps[:depth][has_effects]
        self._cells = work.cells[:depth, : len(candidates)][has_effects]
        self._terms = plan[self._steps["term"]]
        self._arms = work.arms
        self._values = work.values
        self._candidates = candidates
        # What each step adds to each arm's log-odds, beyond the step above.
        is_used = np.arange(2) < self._steps["spans"][:, None, None]
        totals = np.where(is_used, self._cells["effect"], 0).sum(axis=2)
        self._effects = totals - np.roll(totals, 1, axis=0) * self._steps["is_nested"][:, None]

    def estimates(self) -> list[Estimate]:
        return [self._estimate(number) for number in range(len(self._candidates))]

    def factors(self) -> list[Factor]:
        if len(self._candidates) < 2:
            return []
        first, second = self._arms[:2]
        rates = [_rate(arm["log_odds"]) for arm in (first, second)]
        gaps = 100 * slope(sum(rates) / 2) * (self._effects[:, 0] - self._effects[:, 1])
        factors = [
            Factor(self._scope(index), float(gap)) for index, gap in enumerate(gaps.tolist())
        ]
        return _largest(_merged(factors), _LEAST_DECIDING_POINTS)

    def _estimate(self, number: int) -> Estimate:
        """The interval is for this kind of payment, so it includes what is unknown of its BIN."""
        arm = self._arms[number]
        rate = float(self._candidates[number]["rate"])
        reach = Z_95 * math.sqrt(arm["doubt"])
        left = min(rate / _rate(arm["log_odds"]), 1.0)
        low = _rate(arm["log_odds"] - reach) * left
        high = _rate(arm["log_odds"] + reach) * (left + (1 - left) * (1 - arm["trouble"]))
        witness = self._witness(number)
        incident = f"{severity_of(arm['down'], arm['trouble'])}, {arm['trouble']:.0%} sure"
        return Estimate(
            rate,
            min(low, rate),
            max(high, rate),
            float(self._cells[witness, number]["outcomes"]),
            self._scope(witness),
            incident if arm["trouble"] > 0.5 else "",
        )

    def _witness(self, number: int) -> int:
        """The step that makes most of its difference, or else the finest that is well known."""
        differences = np.abs(self._effects[:, number] - self._effects.mean(axis=1))
        is_side = self._terms["chain"] != Chain.CARD
        largest = int(differences.argmax())
        if largest and is_side[largest] and differences[largest] > differences.sum() / 2:
            return largest
        is_known = ~is_side & (self._cells["opening"][:, number, LASTING] < 0.5)
        return int(np.flatnonzero(is_known).max(initial=0))

    def _scope(self, index: int) -> Scope:
        term = self._terms[index]
        return scope_of(traits_in(int(term["id"])), self._values[term["slots"]].tolist())


def main_factors(model: Model, lessons: dict[int, Record]) -> list[Factor]:
    """The root mean square, over the payments that it applies to, of the gap that each makes."""
    squares: dict[Scope, float] = defaultdict(float)
    for term_id in model.plan.rows["id"][1 : 1 + model.status.rows[1]["terms"]].tolist():
        lesson = lessons.get(term_id)
        if lesson is not None and lesson["outcomes"] >= _LEAST_OUTCOMES:
            squares[scope_of(traits_in(term_id))] += lesson["gaps"] / lesson["outcomes"]
    factors = [Factor(scope, 100 * math.sqrt(max(s, 0))) for scope, s in squares.items()]
    return _largest(factors, _LEAST_MAIN_POINTS)


def _merged(factors: list[Factor]) -> list[Factor]:
    """Amounts and hours have a fine term and then a coarse one, which are shown as the fine one."""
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
