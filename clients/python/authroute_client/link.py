"""The one thread that talks to the sidecar.

It keeps one message in flight and sends whatever has queued meanwhile. Callers only queue and
wait, so nothing that happens here can keep them past their deadline.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import grpc

from authroute_client.counters import Counters
from authroute_client.outbox import Outbox
from authroute_client.static_order import StaticOrder
from authroute_client.v1 import router_pb2 as api

MESSAGE_ITEMS = 256
PING_EVERY_S = 0.25
RECONNECT_PAUSE_S = 0.1
SILENCE_S = 1.0
BREAKER_DEADLINES = 5

_log = logging.getLogger("authroute_client")


@dataclass(slots=True)
class _Call:
    requests: Sequence[api.RouteRequest]
    expires: float
    done: threading.Event = field(default_factory=threading.Event)
    answer: Sequence[api.RouteResponse] | str = "timeout"


class Link:
    def __init__(
        self,
        connect: Callable[[], grpc.Channel],
        deadline_s: float,
        outbox: Outbox,
        static_order: StaticOrder,
        counters: Counters,
    ) -> None:
        self.silence_s = max(SILENCE_S, BREAKER_DEADLINES * deadline_s)
        self.tried = threading.Event()
        self._connect = connect
        self._deadline_s = deadline_s
        self._outbox = outbox
        self._static_order = static_order
        self._counters = counters
        self._calls: deque[_Call] = deque()
        self._work = threading.Event()
        self._closed = threading.Event()
        self._connected = False
        self._warned = False
        # When the first message since the last timely answer was sent.
        self._owed_since: float | None = None
        threading.Thread(target=self._run, name="authroute", daemon=True).start()

    def obstacle(self, patient: bool = False) -> str | None:
        """Why there is no point in asking now, as a fallback code."""
        if self._closed.is_set():
            return "closed"
        if not self._connected:
            return "unavailable"
        since = self._owed_since
        if since and not patient:
            overdue = time.monotonic() - since > BREAKER_DEADLINES * self._deadline_s
            return "breaker-open" if overdue else None
        return None

    def ask(
        self, requests: Sequence[api.RouteRequest], timeout_s: float
    ) -> Sequence[api.RouteResponse] | str:
        """The sidecar's answers, or a fallback code."""
        call = _Call(requests, time.monotonic() + timeout_s)
        self._calls.append(call)
        self.wake()
        call.done.wait(timeout_s)
        return call.answer

    def wake(self) -> None:
        if not self._work.is_set():
            self._work.set()

    def close(self) -> None:
        self._closed.set()
        self.wake()

    def _run(self) -> None:
        while not self._closed.is_set():
            calls: list[_Call] = []
            try:
                # A new channel each time has no backoff to wait out, and rereads certificates.
                with self._connect() as channel:
                    self._converse(channel, calls)
            except Exception as error:
                self._disconnect(calls, "unavailable")
                self._warn_once(error)
                self._closed.wait(RECONNECT_PAUSE_S)
        self._disconnect([], "closed")
        self._static_order.close()

    def _converse(self, channel: grpc.Channel, calls: list[_Call]) -> None:
        # On the wire this is a stream of one message. A lasting stream would cost grpcio two
        # more threads, and every payment the wait for their turns at the interpreter.
        exchange = channel.unary_unary(
            "/authroute.v1.Router/Exchange",
            api.ExchangeRequest.SerializeToString,
            api.ExchangeResponse.FromString,
        )
        while not self._closed.is_set():
            self._work.clear()
            request = self._gather(calls) if self._connected else api.ExchangeRequest()
            request.restrictions_version = self._static_order.rules.version
            sent = time.monotonic()
            self._owed_since = self._owed_since or sent
            response = exchange(request, timeout=self.silence_s)
            if _shape(response) != _shape(request):
                raise ValueError("the answers do not match the requests")
            if time.monotonic() - sent <= self._deadline_s or not self._connected:
                self._owed_since = None
            self._deliver(response, calls)
            self._rest()

    def _gather(self, calls: list[_Call]) -> api.ExchangeRequest:
        request = api.ExchangeRequest(outcomes=self._outbox.take(MESSAGE_ITEMS))
        now = time.monotonic()
        while self._calls and len(request.routes) < MESSAGE_ITEMS:
            call = self._calls.popleft()
            if call.expires > now:
                calls.append(call)
                request.routes.extend(call.requests)
        return request

    def _deliver(self, response: api.ExchangeResponse, calls: list[_Call]) -> None:
        self._static_order.hear(response)
        start = 0
        for call in calls:
            call.answer = response.routes[start : start + len(call.requests)]
            call.done.set()
            start += len(call.requests)
        calls.clear()
        if response.outcomes:
            self._outbox.settle(response.outcomes)
        if not self._connected:
            self._connected = True
            self._warned = False
            self._counters.add("connections")
            self.tried.set()
            _log.info("connected to the sidecar")

    def _rest(self) -> None:
        """Waits for work or the next ping. A late answer is followed up at once."""
        ping_at = time.monotonic() + PING_EVERY_S
        while not (self._owed_since or self._closed.is_set()):
            self._work.clear()
            if self._calls or self._outbox.is_due():
                return
            if not self._work.wait(ping_at - time.monotonic()):
                return

    def _disconnect(self, calls: list[_Call], code: str) -> None:
        self._connected = False
        while self._calls:
            calls.append(self._calls.popleft())
        for call in calls:
            call.answer = code
            call.done.set()
        self.tried.set()

    def _warn_once(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            cause = error.details() if isinstance(error, grpc.RpcError) else error
            _log.warning("no answer from the sidecar, so using the static order: %s", cause)


def _shape(message: api.ExchangeRequest | api.ExchangeResponse) -> tuple[int, int]:
    return len(message.routes), len(message.outcomes)
