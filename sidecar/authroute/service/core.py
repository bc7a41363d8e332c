"""A loaded sidecar: routes, outcomes and commands go through the state and into the journal."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import structlog

from authroute.config.schema import Config
from authroute.payments.batches import Routes
from authroute.payments.masking import scrub
from authroute.payments.reasons import Reason, Verdict
from authroute.routing.commands import Command
from authroute.service.answers import outcome_answers, route_answers
from authroute.service.clock import WallClock
from authroute.service.fallback import rejection, static_order
from authroute.service.intake import OddMenuError, OutcomeReader, read_routes
from authroute.service.problems import Problems
from authroute.storage.journal.entries import context_entry, outcomes_entry, routes_entry
from authroute.storage.persistence import Keeper, Unkept
from authroute_client.v1 import router_pb2 as api

_log = structlog.get_logger()
_FOUND_SHOWN_S = 3600

# Gives the serialised answers to a batch of outcomes, once it is known whether they were kept.
Acknowledge = Callable[[bool], bytes]


class Core:
    def __init__(self, keeper: Keeper | Unkept, clock: WallClock, problems: Problems) -> None:
        self.keeper, self.clock, self.problems = keeper, clock, problems
        self.state, self.router = keeper.state, keeper.state.router
        self.version = ""
        self.latest_routes: deque[Routes] = deque(maxlen=64)  # to put names to digests
        self.place_names: dict[tuple[str, int], str] = {}
        self.router.on_error = lambda error: problems.failed("strategy", error)
        self.router.on_guard = lambda command: self.obey([command])
        self._reader = OutcomeReader(self.router.config)
        self._bad_answers = -1
        problems.sources.append(keeper.problems)

    def configure(self, config: Config, version: str) -> None:
        self.router.configure(config)
        self._reader, self.version = OutcomeReader(config), version
        self._record_context()

    def obey(self, commands: Iterable[Command]) -> None:
        if news := self.router.obey(commands):
            self.router.commands.prune(self.clock.now())
            self._record_context()
        for command in news:
            _log.info("command", **command.model_dump(exclude_defaults=True, exclude={"key"}))

    def route(self, requests: Sequence[api.RouteRequest]) -> api.ExchangeResponse:
        try:
            routes = read_routes(requests, self.clock.stamp(requests))
            self.state.route(routes)
            response = route_answers(routes)
            self.keeper.append(routes_entry(routes))
            self.latest_routes.append(routes)
        except OddMenuError as error:
            return self._route_around(requests, error.is_odd)
        except Exception as error:
            self.problems.failed("router", error)
            answers = (self._fall_back(each, Reason.INTERNAL_ERROR) for each in requests)
            return api.ExchangeResponse(routes=answers)
        return response

    def report(self, requests: Sequence[api.ReportOutcomeRequest]) -> Acknowledge:
        try:
            batch, advice = self._reader.read(requests, self.clock.stamp(requests))
            self.router.place(batch.payments)
            is_saving = self.keeper.is_saving()
            is_safe = self.state.settle(batch, is_saving)
            if is_saving:
                self.keeper.append(outcomes_entry(batch))
        except Exception as error:
            self.problems.failed("router", error)
            self.state.totals.add(Verdict.INTERNAL_ERROR, len(requests))
            answers = [rejection(Verdict.INTERNAL_ERROR, each.result) for each in requests]
            return lambda _: api.ExchangeResponse(outcomes=answers).SerializeToString()
        return lambda is_kept: outcome_answers(batch, advice, is_safe, is_kept)

    def drains(self) -> list[api.Drain]:
        if not self.router.commands.slots:
            return []
        now = self.clock.now()
        return [
            api.Drain(acquirer=name, remaining_ms=round(1000 * (until - now)))
            for name, until in self.router.commands.drained(now).items()
        ]

    def tick(self) -> None:
        self.keeper.checkpoint()
        while self.keeper.found:
            self.problems.note(*self.keeper.found.popitem(), _FOUND_SHOWN_S)
        bad_answers = self.state.totals.counts["reasons"][0, Reason.STRATEGY_ERROR]
        if bad_answers > self._bad_answers >= 0 and "strategy" not in self.problems.current():
            self.problems.note("strategy", "its chances were not numbers that add up to 1", 60)
        self._bad_answers = bad_answers

    def _route_around(
        self, requests: Sequence[api.RouteRequest], is_odd: list[bool]
    ) -> api.ExchangeResponse:
        usual = [request for request, odd in zip(requests, is_odd, strict=True) if not odd]
        answers = iter(self.route(usual).routes if usual else ())
        return api.ExchangeResponse(
            routes=(
                self._fall_back(request, Reason.BAD_ACQUIRERS) if odd else next(answers)
                for request, odd in zip(requests, is_odd, strict=True)
            )
        )

    def _fall_back(self, request: api.RouteRequest, reason: Reason) -> api.RouteResponse:
        self.state.totals.add(reason if request.acquirers else Reason.NO_ACQUIRERS, 1)
        return static_order(request, reason, self.router.commands.drained(self.clock.now()))

    def _record_context(self) -> None:
        policies = self.router.policies
        engines = [policies.engines[index] for index in policies.rows["engine"]]
        dump = self.router.config.model_dump_json(exclude_unset=True, exclude={"salt"})
        context = {
            "version": self.version,
            "config": _scrubbed(json.loads(dump)),
            "policies": [
                (name, engine.strategy, engine.point)
                for name, engine in zip(policies.names, engines, strict=True)
            ],
            "commands": self.router.commands.dump(),
        }
        self.keeper.append(context_entry(context))


def _scrubbed(value: Any) -> Any:
    if isinstance(value, dict):
        return {scrub(key): _scrubbed(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_scrubbed, value))
    return scrub(value) if isinstance(value, str) else value
