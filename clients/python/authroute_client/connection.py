"""The threads by which one process talks to a sidecar, and keeps what it has not yet taken."""

import atexit
import os
import sys
import time
from collections.abc import Callable, Sequence
from multiprocessing.util import Finalize

import grpc

from authroute_client.disk.home import Home
from authroute_client.disk.keeper import Keeper
from authroute_client.line import Answer, Line
from authroute_client.link import OutcomeLink, RouteLink
from authroute_client.static_order import StaticOrder
from authroute_client.v1 import router_pb2 as api

# The rest of the deadline is left for waking up and answering.
_WAIT_SHARE = 0.9
_SETTLING_S = 1.0


class Connection(Line):
    def __init__(
        self,
        connect: Callable[[], grpc.Channel],
        deadline_s: float,
        home: Home,
        static_order: StaticOrder,
        max_queued_outcomes: int,
    ) -> None:
        super().__init__(static_order, max_queued_outcomes)
        self._wait_s = deadline_s * _WAIT_SHARE
        self._routes = RouteLink(connect, deadline_s, static_order, self.counters)
        # An acknowledgement waits for the disk, so outcomes have calls that no payment is behind.
        self._outcomes = OutcomeLink(connect, deadline_s, self.outbox)
        self._keeper = Keeper(home, self.outbox, static_order, self._outcomes.wake)
        atexit.register(self._close_at_exit)
        # The workers of multiprocessing and of Celery end without calling atexit's functions.
        self._finalizer = Finalize(None, self._close_at_exit, exitpriority=0)
        self._celery = sys.modules.get("celery.signals")
        if self._celery:
            self._celery.worker_process_shutdown.connect(self._close_at_exit)

    def obstacle(self, patient: bool = False) -> str | None:
        return self._routes.obstacle(patient)

    def ask(self, requests: Sequence[api.RouteRequest], patient: bool) -> Answer:
        return self._routes.ask(requests, self._routes.silence_s if patient else self._wait_s)

    def advice_patience_s(self) -> float:
        return 0 if self.obstacle() else self._wait_s

    def send_outcomes(self) -> None:
        self._outcomes.wake()

    def settle_in(self) -> None:
        self._routes.tried.wait(self._routes.silence_s + _SETTLING_S)

    def flush(self, timeout_s: float) -> bool:
        end = time.monotonic() + timeout_s
        self._keeper.has_looked.wait(min(timeout_s, _SETTLING_S))
        return self.outbox.flush(end - time.monotonic())

    def close(self) -> None:
        atexit.unregister(self._close_at_exit)
        self._finalizer.cancel()
        if self._celery:
            self._celery.worker_process_shutdown.disconnect(self._close_at_exit)
        self._routes.close()
        self._outcomes.close()
        self._keeper.close()
        self.outbox.close()

    def _close_at_exit(self, **_: object) -> None:
        if self.process_id == os.getpid():
            self.outbox.flush(0 if self.obstacle() else _SETTLING_S)
            self.close()
