"""An order of acquirers, from the sidecar or in its place."""

import time
from dataclasses import dataclass, field

from authroute_client.v1 import router_pb2 as api

FALLBACK_REASONS = {
    "timeout": "the sidecar did not answer within the deadline",
    "breaker-open": "the sidecar has stopped answering in time",
    "unavailable": "there is no connection to the sidecar",
    "too-large": "the request is far beyond the sidecar's limits",
    "bad-answer": "the sidecar's answer was not an order of the acquirers offered",
    "closed": "the client is closed",
}


@dataclass(frozen=True, slots=True)
class Decision:
    """The acquirers to try, best first. There is at least one, and all of them were offered."""

    acquirers: tuple[str, ...]
    source: api.Source.ValueType
    reason: str
    probability: float
    token: bytes = field(repr=False)
    request: api.RouteRequest = field(repr=False)

    def outcome(self, acquirer: str, result: api.Result.ValueType) -> api.ReportOutcomeRequest:
        """The report of an attempt: with the token if there is one, or else with the payment."""
        outcome = api.ReportOutcomeRequest(token=self.token, acquirer=acquirer, result=result)
        if self.request.do_not_learn:
            outcome.do_not_learn = True
        if not self.token:
            outcome.payment.CopyFrom(self.request.payment)
            outcome.attempt = self.request.attempt
            outcome.decision_point = self.request.decision_point
        return outcome


class StaticOrder:
    """The client's own answer: the order offered, with the drains last heard of at the end."""

    def __init__(self) -> None:
        self._drained_until: dict[str, float] = {}

    def hear(self, drains: api.Drains) -> None:
        now = time.monotonic()
        self._drained_until = {
            drain.acquirer: now + drain.remaining_ms / 1000 for drain in drains.acquirers
        }

    def decide(self, request: api.RouteRequest, code: str) -> Decision:
        now = time.monotonic()
        until = {} if request.decision_point else self._drained_until
        order = sorted(dict.fromkeys(request.acquirers), key=lambda a: until.get(a, now) > now)
        reason = f"{code}: {FALLBACK_REASONS[code]}"
        return Decision(tuple(order), api.SOURCE_FALLBACK, reason, 1.0, b"", request)
