"""Replays a log through a real Router, offline, to find where it would have sent payments.

For each period, `choose` asks the Router for its chances, and then `update` shows it outcomes. A
bandit learns only from the acquirers that it picks. So it is shown a random sample of each
acquirer's logged outcomes, no larger than the number of payments that it would have sent there.

This is in the spirit of the replay method for evaluating bandits, but works on a period's counts
and not on single events. The `authroute replay` command, which sends a log to a running sidecar, is
in cli/replay.py.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from authroute.arrays.catalogue import Tables
from authroute.arrays.types import Array
from authroute.config.schema import Acquirer, Config, Rule
from authroute.payments.batches import DECISION
from authroute.payments.reasons import Constraint, Group, Reason, Result
from authroute.payments.records import OPTION, OUTCOME
from authroute.routing.draw import draw
from authroute.routing.router import CONTRACT_STEP, Router

_UPDATE_BATCH = 4096  # so that a batch stays in the processor's cache


class EncodedLog(NamedTuple):
    """A log's segments as PAYMENT records and its acquirers as digests, as a Router takes them."""

    segments: Array
    acquirers: Array


class Requests(NamedTuple):
    """Some cells as a Router takes them: a payment for each stratum, offered its acquirers."""

    payments: Array
    sizes: Array  # how many acquirers each is offered
    # By cell.
    segment: Array
    acquirer: Array  # its digest
    stratum: Array
    place: Array  # among its stratum's options

    def options(self) -> Array:
        options = np.zeros((len(self.sizes), self.sizes.max(initial=1)), OPTION)
        options["acquirer"][self.stratum, self.place] = self.acquirer
        return options


def requests_of(cells: pl.DataFrame, encoded: EncodedLog, time: float) -> Requests:
    """`cells` are those of one period, sorted by segment."""
    segment = cells["segment"].to_numpy()
    own, first, stratum, sizes = np.unique(segment, True, True, True)
    payments = encoded.segments.take(own)
    payments["time"] = time
    acquirer = encoded.acquirers[cells["acquirer"].to_numpy()]
    place = np.arange(len(segment)) - first[stratum]
    return Requests(payments, sizes, segment, acquirer, stratum, place)


class Choice(NamedTuple):
    """For each cell: the chance of its acquirer, the estimated rate, and whether it is allowed.

    Where routing is off, the chances are the log's own shares among the allowed acquirers. Where
    none is allowed they are its shares too, which leaves those payments to restrictions.py.
    """

    chances: Array
    rates: Array
    is_allowed: Array


def with_strategy(config: Config, strategy: str) -> Config:
    """Returns `config` with another strategy, to be compared with the configured one.

    It keeps the restrictions and the fees. It drops the objective and the contracts, as other
    strategies do not weigh those.
    """
    if strategy == config.strategy:
        return config
    kept = {"name", "match", "allow", "deny", "order", "mode"}
    rules = [
        {name: getattr(rule, name) for name in kept & rule.model_fields_set}
        for rule in config.rules
    ]
    return Config(
        strategy=strategy,
        mode=config.mode,
        margin_percent=config.margin_percent,
        rules=tuple(Rule(**rule) for rule in rules),
        acquirers={name: Acquirer(fees=own.fees) for name, own in config.acquirers.items()},
    )


class Replay:
    """One configuration's Router, which starts with no knowledge and is fully rolled out.

    `sample_share` is the share of the outcomes that it learns from, which is under 1 in a large
    log. If `resample` is not 0, it is the seed of a Poisson bootstrap of those outcomes.
    """

    def __init__(
        self, config: Config, encoded: EncodedLog, sample_share: float, resample: int
    ) -> None:
        self._router = Router(config, Tables(6 * len(encoded.segments) + 10_000))
        policies = self._router.policies.rows  # as if fully rolled out
        policies["group"][policies["group"] == Group.SHADOW] = Group.LIVE
        policies["live_share"] = 1
        policies["holdout_share"] = 0
        self._sample_share = sample_share
        self._is_resampled = resample > 0
        self._rng = np.random.default_rng(resample)

    def choose(self, requests: Requests, attempts: Array | None = None) -> Choice:
        """Returns the Router's choice among the cells.

        If each cell's `attempts` are given, they are taken to be really routed, and count towards
        contracts.
        """
        payments, sizes, _, _, stratum, place = requests
        payments["candidates"] = sizes  # as the last Router has changed them
        options = requests.options()
        decisions = np.zeros(len(payments), DECISION)
        self._router.weigh(payments, options, decisions)
        # The Router has sorted each stratum's options.
        slot = stratum * options.shape[1] + place
        options = options.reshape(-1)
        sorted_at = np.empty_like(slot)
        sorted_at[np.arange(len(slot)) - place + options["offered_at"][slot]] = slot
        chances = options["chance"][sorted_at]
        is_allowed = options["constraint"][sorted_at] < Constraint.NOT_ALLOWED
        has_nobody = decisions["length"] == 0
        if attempts is not None and len(self._router.contracts):
            routed = self._under_contracts(requests, np.bincount(stratum, attempts))
            chances = np.where(np.isnan(routed), chances, routed)
        keeps_logged = (has_nobody | (decisions["reason"] == Reason.OFF))[stratum]
        if keeps_logged.any():
            logged = (is_allowed | has_nobody[stratum]) * (1.0 if attempts is None else attempts)
            chances = np.where(
                keeps_logged, logged / np.bincount(stratum, logged)[stratum], chances
            )
        rates = np.nan_to_num(options["rate"][sorted_at]).astype(float)
        return Choice(chances, rates, is_allowed & ~keeps_logged)

    def update(
        self, requests: Requests, cells: pl.DataFrame, chances: Array, wanted: Array
    ) -> None:
        """Lets the Router learn from a sample of each cell's outcomes, drawn without replacement.

        `wanted` is how many payments it would have sent to each cell, and limits the sample's size.
        """
        attempts = cells["attempts"].to_numpy()
        approved = cells["approved"].to_numpy()
        seen = np.minimum(self._subsampled(np.minimum(wanted, attempts)), attempts)
        wins = self._rng.hypergeometric(
            np.minimum(approved, 10**9 - 1), np.minimum(attempts - approved, 10**9 - 1), seen
        )
        if self._is_resampled:
            wins, losses = self._rng.poisson([wins, seen - wins])
            seen = wins + losses
        cell = np.repeat(np.arange(len(seen)), seen)
        has_won = np.arange(len(cell)) - (seen.cumsum() - seen)[cell] < wins[cell]
        order = self._rng.permutation(len(cell))
        for start in range(0, len(order), _UPDATE_BATCH):
            rows = order[start : start + _UPDATE_BATCH]
            own = cell[rows]
            payments = requests.payments.take(requests.stratum[own])
            outcomes = np.zeros(len(own), OUTCOME)
            payments["advised"] = outcomes["acquirer"] = requests.acquirer[own]
            payments["chance"] = chances[own]
            payments["candidates"] = requests.sizes[requests.stratum[own]]
            outcomes["time"] = payments["time"]
            outcomes["result"] = np.where(has_won[rows], Result.APPROVED, Result.DECLINED)
            outcomes["may_learn"] = True
            self._router.learn(payments, outcomes)

    def _subsampled(self, counts: Array) -> Array:
        return (counts * self._sample_share + self._rng.random(len(counts))).astype(np.int64)

    def _under_contracts(self, requests: Requests, totals: Array) -> Array:
        """Returns each cell's share of its stratum, or NaN if the sample has none of that stratum.

        It routes payments in small batches, as a contract's price moves with every few of them.
        """
        order = self._rng.permutation(np.repeat(np.arange(len(totals)), self._subsampled(totals)))
        offered = requests.options()
        firsts = np.zeros(offered.shape)
        for start in range(0, len(order), CONTRACT_STEP):
            own = order[start : start + CONTRACT_STEP]
            payments = requests.payments.take(own)
            payments["id"] = self._rng.integers(2**63, size=len(own))
            payments["candidates"] = requests.sizes[own]
            options = offered.take(own, axis=0)
            decisions = np.zeros(len(own), DECISION)
            self._router.weigh(payments, options, decisions)
            draw(payments, options, decisions)
            self._router.count_shares(payments)
            np.add.at(firsts, (own, decisions["order"] & np.uint64(15)), 1)
        routed = firsts.sum(axis=1, keepdims=True)
        return (firsts / np.where(routed > 0, routed, np.nan))[requests.stratum, requests.place]
