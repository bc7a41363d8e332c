"""Decides and learns, a batch at a time. The sidecar and the simulator both drive this.

Each control is one step that is skipped when unused. Whatever the strategy does, every payment
leaves `decide` with a non-empty order of acquirers that were offered.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from authroute.arrays.catalogue import Tables
from authroute.arrays.fading_sums import Shared
from authroute.arrays.types import Array
from authroute.config.policies import Engine, Policies, compile_policies
from authroute.config.schema import Config
from authroute.payments.batches import DECISION
from authroute.payments.names import name_digest
from authroute.payments.reasons import Reason
from authroute.payments.records import OPTION, OUTCOME, PAYMENT
from authroute.routing.commands import Command, Commands
from authroute.routing.controls import contracts, fees, floors, guard, resets
from authroute.routing.controls.eligibility import DRAIN, shortlist
from authroute.routing.controls.period_sums import MAX_TALLIES, TALLY_FIELDS, new_tallies
from authroute.routing.controls.rollout import assign, find_policies, place
from authroute.routing.draw import draw
from authroute.routing.repeats import Memo, recall
from authroute.strategies import strategy_class
from authroute.strategies.base import Strategy

_STOPS = {"pause": Reason.PAUSED, "guard": Reason.GUARD, "resume": Reason.LEARNED}
# Contract prices are refreshed this often within a batch, or a whole batch would move at once.
_CONTRACT_STEP = 16

Part = slice | Array


def _raise(error: Exception) -> None:
    raise error


class Router:
    def __init__(self, config: Config, tables: Tables | None = None, memo: Memo | None = None):
        self.tables = tables or Tables(config.limits.keys)
        self.commands = Commands()
        self.on_error: Callable[[Exception], None] = _raise
        self.on_guard: Callable[[Command], object] = lambda command: self.obey([command])
        self.tallies = new_tallies(self.tables.open("tallies", TALLY_FIELDS, MAX_TALLIES))
        self.strategies: list[Strategy] = []
        self.policies = Policies(np.empty(0), np.empty(0), [], [])
        self._memo = memo
        self._epoch = 0  # counts the changes after which a repeated request is decided afresh
        self._scratch = np.zeros(len(self.tallies.fade))
        self.configure(config)

    def configure(self, config: Config) -> None:
        """What was learned is kept."""
        policies = compile_policies(config)
        running = dict(zip(map(repr, self.policies.engines), self.strategies, strict=True))
        self.strategies = [
            running.get(repr(each)) or self._start(each) for each in policies.engines
        ]
        self.config, self.policies = config, policies
        self.contracts = contracts.contract_rows(config)
        self._floors = floors.floor_rows(config)
        self._prices = fees.prices_of(config)
        self._is_guarded = bool(policies.rows["holdout_share"].any())
        self._apply_commands()

    def obey(self, commands: Iterable[Command]) -> list[Command]:
        """Returns those that were news."""
        news = [command for command in commands if self.commands.merge(command)]
        if news:
            self._apply_commands()
        return news

    def shared(self) -> dict[str, Shared]:
        """The evidence that a fleet pools, by a name that is the same on every pod."""
        shared = {"tallies": Shared(self.tallies)}
        for engine, strategy in zip(self.policies.engines, self.strategies, strict=True):
            for name, own in strategy.shared().items():
                shared[f"{engine.point}/{engine.strategy}/{name}"] = own
        return shared

    def decide(self, payments: Array, options: Array, decisions: Array | None = None) -> Array:
        """Order `options[i, :payments[i].candidates]`. All three arrays are filled in.

        A decision that arrives with a reason keeps it, and gets the static order.
        """
        decisions = np.zeros(len(payments), DECISION) if decisions is None else decisions
        step = _CONTRACT_STEP if len(self.contracts) else len(payments)
        if len(payments) <= step:
            self._decide(payments, options, decisions)
            return decisions
        for start in range(0, len(payments), step):
            part = slice(start, start + step)
            self._decide(payments[part], options[part], decisions[part])
        return decisions

    def _decide(self, payments: Array, options: Array, decisions: Array) -> None:
        self.weigh(payments, options, decisions)
        draw(payments, options, decisions)
        if self._memo:
            recall(self._memo, self._epoch, payments, options, decisions)
        seen = self.as_seen(payments, options)[0]
        for strategy, part in self._parts(decisions["policy"]):
            self._safely(strategy.sent, seen[part])
        self.count_shares(payments)

    def weigh(self, payments: Array, options: Array, decisions: Array) -> None:
        """Every step up to the final chances. Changes no state."""
        assign(self.policies.rows, self.policies.ranges, payments, decisions)
        shortlist(self.policies.rows, self._drains, payments, options, decisions)
        if len(self._prices.fees):
            fees.price(self._prices, payments, options)
        if len(self.contracts):
            contracts.add_bonuses(self.contracts, self.tallies, payments, options)
        seen, all_ranked = self.as_seen(payments, options)
        for strategy, part in self._parts(decisions["policy"]):
            ranked = all_ranked[part]
            if not self._safely(strategy.rank, seen[part], ranked):
                ranked["chance"] = np.nan
            if all_ranked is not options or not isinstance(part, slice):
                ranked["acquirer"] = options["acquirer"][part]
                options[part] = ranked
        if len(self._floors):
            floors.apply_floors(self._floors, self.tallies, payments, options)

    def count_shares(self, payments: Array) -> None:
        if len(self.contracts):
            contracts.count_shares(self.contracts, self.tallies, payments, self._scratch)

    def place(self, payments: Array) -> None:
        """Prepare the payments of outcomes as they arrive; see `rollout.place`."""
        place(self.policies.rows, self.policies.ranges, payments)

    def learn(self, payments: Array, outcomes: Array) -> None:
        """Take in final outcomes, each once."""
        if len(self._floors):
            floors.count_approvals(self._floors, self.tallies, payments, outcomes, self._scratch)
        if self._is_guarded:
            self._watch(payments, outcomes)
        teaches = outcomes["teaches"]
        if np.count_nonzero(teaches) < len(teaches):
            payments, outcomes = payments[teaches > 0], outcomes[teaches > 0]
        self._epoch += len(payments) > 0
        policies = np.zeros(len(payments), np.uint16)
        if len(self.strategies) > 1:
            find_policies(self.policies.rows, self.policies.ranges, payments, policies)
        payments, outcomes = self.as_seen(payments, outcomes)
        for strategy, part in self._parts(policies):
            self._safely(strategy.learn, payments[part], outcomes[part])

    def as_seen(self, payments: Array, uses: Array) -> tuple[Array, Array]:
        """Payments with their options or outcomes, as strategies know them since any reset."""
        return (
            resets.renamed(self._resets, payments, uses) if self._has_resets else (payments, uses)
        )

    def warm_up(self) -> None:
        """Compile every kernel that this configuration uses."""
        payments = np.zeros(0, PAYMENT)
        options, outcomes = np.zeros((0, 2), OPTION), np.zeros(0, OUTCOME)
        resets.renamed(self._resets, payments, outcomes)
        self.decide(payments, options)
        self.place(payments)
        self.learn(payments, outcomes)
        for contract in self.contracts[:1]:
            contracts.standing(contract, self.tallies, 0.0)
        probe, offered = np.zeros(1, PAYMENT), np.zeros((1, 2), OPTION)
        probe["candidates"], offered["acquirer"] = 2, (1, 2)
        for strategy in self.strategies:
            self._safely(strategy.rank, probe, offered)
            self._safely(strategy.inspect, probe, offered)
            self._safely(strategy.incidents, 0.0)

    def _start(self, engine: Engine) -> Strategy:
        prefix = f"{engine.point}/{engine.strategy}"
        return strategy_class(engine.strategy)(
            engine.parameters,
            engine.key,
            lambda name, *layout: self.tables.open(f"{prefix}/{name}", *layout),
        )

    def _apply_commands(self) -> None:
        rows = self.policies.rows
        for row, name in zip(rows, self.policies.names, strict=True):
            if ruling := self.commands.ruling(name):
                row["stopped"], row["watched_since"] = _STOPS[ruling.kind], ruling.issued
        drains = [(name_digest(d.subject), d.start, d.end) for d in self.commands.of("drain")]
        self._drains = np.array(drains, DRAIN)
        self._resets = resets.reset_rows(self.commands)
        self._has_resets = any(map(len, self._resets))
        self._epoch += 1

    def _parts(self, policies: Array) -> Iterator[tuple[Strategy, Part]]:
        if len(self.strategies) == 1:
            yield self.strategies[0], slice(None)
            return
        engines = self.policies.rows["engine"][policies]
        for index, strategy in enumerate(self.strategies):
            part = np.flatnonzero(engines == index)
            if len(part) or not len(policies):
                yield strategy, part

    def _watch(self, payments: Array, outcomes: Array) -> None:
        rows = self.policies.rows
        guard.count_groups(rows, self.tallies, self._prices, payments, outcomes, self._scratch)
        now = float(outcomes["time"][-1]) if len(outcomes) else 0.0
        index, loss = guard.find_harm(
            rows, self.tallies, self.config.guard_margin_points / 100, now
        )
        if index >= 0:
            note = f"live traffic did {100 * loss:.1f} points worse than the holdout"
            rule, issued = self.policies.names[index], self.commands.after_all(now)
            self.on_guard(Command(kind="guard", subject=rule, issued=issued, note=note))

    def _safely(self, step: Callable[..., object], *arguments: object) -> bool:
        try:
            step(*arguments)
        except Exception as error:
            self.on_error(error)
            return False
        return True
