"""What a client has in one process: its way to a sidecar, or to a fake one."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence

from authroute_client.counters import Counters
from authroute_client.outbox import Outbox
from authroute_client.static_order import StaticOrder
from authroute_client.v1 import router_pb2 as api

# The sidecar's answers, or a fallback's code.
Answer = Sequence[api.RouteResponse] | str


class Line(ABC):
    def __init__(self, static_order: StaticOrder, max_queued_outcomes: int) -> None:
        self.process_id = os.getpid()
        self.counters = Counters()
        self.outbox = Outbox(max_queued_outcomes, self.counters, static_order)
        self.bulk_turn = threading.Lock()

    @abstractmethod
    def obstacle(self, patient: bool = False) -> str | None:
        """Why there is no point in asking now, as a fallback's code."""

    @abstractmethod
    def ask(self, requests: Sequence[api.RouteRequest], patient: bool) -> Answer: ...

    @abstractmethod
    def advice_patience_s(self) -> float:
        """How long an acknowledgement is worth waiting for."""

    @abstractmethod
    def send_outcomes(self) -> None:
        """Some have been added to the outbox."""

    @abstractmethod
    def settle_in(self) -> None:
        """Waits for the first attempt to connect, if that is under way."""

    @abstractmethod
    def flush(self, timeout_s: float) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...
