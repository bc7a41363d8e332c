"""The client that a gateway holds. It follows the specification in docs/clients.md."""

import itertools
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from authroute_client.channel import DEFAULT_TARGET, Tls, open_channel
from authroute_client.counters import Counters
from authroute_client.decision import Decision
from authroute_client.link import Link
from authroute_client.outbox import Outbox, Receipt
from authroute_client.saved_restrictions import SavedRestrictions
from authroute_client.static_order import NONE_ALLOWED, StaticOrder
from authroute_client.v1 import router_pb2 as api

# No valid item comes near this, and a message of them stays under the sidecar's limit.
MAX_ITEM_BYTES = 6144
BULK_SLICE = 256
# The rest of the deadline is left for waking up and answering.
_WAIT_SHARE = 0.9
_COUNTER = {api.SOURCE_LEARNED: "routes.learned", api.SOURCE_STATIC: "routes.static"}


class Client:
    """Routes payments and reports their outcomes. Share one among a process's threads.

    A sidecar that is slow, absent or wrong never raises here: the answer is then the static order.
    Creating a client waits for its first attempt to connect, a second at most. It keeps the
    restrictions that it last heard in `directory`: by default $AUTHROUTE_CLIENT_DIR, or else
    ~/.local/state/authroute.
    """

    def __init__(
        self,
        target: str = DEFAULT_TARGET,
        *,
        deadline_ms: float = 50,
        max_queued_outcomes: int = 250_000,
        tls: Tls | None = None,
        directory: str | Path | None = None,
    ) -> None:
        if not deadline_ms > 0 or max_queued_outcomes < 1:
            raise ValueError("deadline_ms and max_queued_outcomes must be positive")
        if tls:
            tls.credentials()  # a missing file is the caller's mistake, so it raises now
        self._wait_s = deadline_ms / 1000 * _WAIT_SHARE
        self._counters = Counters()
        self._static_order = StaticOrder(SavedRestrictions(target, directory))
        self._outbox = Outbox(max_queued_outcomes, MAX_ITEM_BYTES, self._counters)
        self._bulk_turn = threading.Lock()
        self._link = Link(
            lambda: open_channel(target, tls),
            deadline_ms / 1000,
            self._outbox,
            self._static_order,
            self._counters,
        )
        self._link.tried.wait(1)

    def route(
        self,
        payment: api.Payment,
        acquirers: Sequence[str],
        *,
        attempt: int = 0,
        earlier: Sequence[api.EarlierAttempt] = (),
        decision_point: str = "",
        do_not_learn: bool = False,
    ) -> Decision:
        """Orders the eligible `acquirers`, given in their static order, within the deadline.

        For a retry, give the payment's `earlier` attempts. The order may be empty.
        """
        if isinstance(acquirers, str):
            raise TypeError("acquirers is a list of names, not one string")
        request = api.RouteRequest(
            payment=payment,
            acquirers=acquirers,
            attempt=attempt,
            earlier=earlier,
            decision_point=decision_point,
            do_not_learn=do_not_learn,
        )
        return self._route([request], patient=False)[0]

    def route_all(self, requests: Iterable[api.RouteRequest]) -> list[Decision]:
        """Routes a billing run, a slice at a time, so that other callers keep their deadline.

        It has no deadline of its own: it goes on for as long as the sidecar keeps answering.
        """
        decisions = []
        remaining = iter(requests)
        while part := list(itertools.islice(remaining, BULK_SLICE)):
            with self._bulk_turn:
                decisions += self._route(part, patient=True)
        return decisions

    def report(
        self,
        decision: Decision,
        acquirer: str,
        result: api.Result.ValueType,
        response_code: str = "",
    ) -> Receipt:
        """Queues what became of an attempt at `acquirer`. Never blocks."""
        outcome = decision.outcome(acquirer, result)
        outcome.response_code = response_code
        return self.report_outcome(outcome)

    def report_outcome(self, outcome: api.ReportOutcomeRequest) -> Receipt:
        """Like `report`, with every field of the request open. See `Decision.outcome`."""
        self._outbox.patience_s = 0 if self._link.obstacle() else self._wait_s
        receipt = self._outbox.add(outcome)
        self._link.wake()
        return receipt

    @property
    def available(self) -> bool:
        """Whether a payment routed now would be put to the sidecar."""
        return self._link.obstacle() is None

    @property
    def queued_outcomes(self) -> int:
        """How many outcomes are yet to be acknowledged."""
        return len(self._outbox)

    def counters(self) -> dict[str, int]:
        """Totals since the client was created, by name."""
        return self._counters.snapshot()

    def flush(self, timeout_s: float) -> bool:
        """Waits until every outcome is acknowledged, and says whether that happened in time."""
        return self._outbox.flush(timeout_s)

    def close(self, timeout_s: float = 5) -> None:
        """Flushes for `timeout_s` at most. Outcomes still queued then are counted as dropped."""
        self.flush(timeout_s)
        self._link.close()
        self._outbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _route(self, requests: list[api.RouteRequest], patient: bool) -> list[Decision]:
        if not all(request.acquirers for request in requests):
            raise ValueError("a payment needs at least one eligible acquirer")
        fits = [request.ByteSize() <= MAX_ITEM_BYTES for request in requests]
        timeout_s = self._link.silence_s if patient else self._wait_s
        answer = self._link.obstacle(patient) or self._link.ask(
            list(itertools.compress(requests, fits)), timeout_s
        )
        if isinstance(answer, str):
            return [self._fall_back(request, answer) for request in requests]
        responses = iter(answer)
        return [
            self._accept(request, next(responses)) if fit else self._fall_back(request, "too-large")
            for request, fit in zip(requests, fits, strict=True)
        ]

    def _accept(self, request: api.RouteRequest, response: api.RouteResponse) -> Decision:
        order = tuple(response.acquirers[:])
        source = response.source
        reason = response.reason
        if not (order or reason) or len(set(order).intersection(request.acquirers[:])) != len(
            order
        ):
            return self._fall_back(request, "bad-answer")
        if reason and order:  # a sidecar that has lost its configuration knows no restrictions
            order = tuple(self._static_order.rules.allowed(request, order))
            reason = reason if order else NONE_ALLOWED
        self._counters.add(_COUNTER.get(source, "routes.fallback.sidecar"))
        has_same_first = order and order[0] == response.acquirers[0]
        is_estimated = has_same_first and response.HasField("approval_chance")
        chance = response.approval_chance if is_estimated else None
        return Decision(
            order, source, reason, response.probability, response.token, request, chance
        )

    def _fall_back(self, request: api.RouteRequest, code: str) -> Decision:
        self._counters.add(f"routes.fallback.{code}")
        return self._static_order.decide(request, code)
