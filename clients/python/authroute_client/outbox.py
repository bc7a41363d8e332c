"""Outcomes on their way to the sidecar. Each leaves once: acknowledged, or counted as dropped."""

import threading
import time
from collections import deque
from collections.abc import Sequence

from authroute_client.counters import Counters
from authroute_client.history import History, payment_of
from authroute_client.v1 import router_pb2 as api

SEND_AGAIN_PAUSE_S = 0.2
_COUNTER = {
    api.DISPOSITION_ACCEPTED: "outcomes.accepted",
    api.DISPOSITION_DUPLICATE: "outcomes.duplicate",
}


class Receipt:
    """Follows one reported outcome. Most callers can ignore it."""

    __slots__ = ("_outbox", "_outcome", "_payment", "_response", "_unsent")

    def __init__(self, outbox: "Outbox", outcome: api.ReportOutcomeRequest) -> None:
        self._outbox = outbox
        # As bytes, a queued outcome takes a third of the memory and cannot change.
        self._outcome = outcome.SerializeToString()
        self._payment = payment_of(outcome)
        self._unsent = outbox.history.add(self._payment, outcome)
        self._response: api.ReportOutcomeResponse | None = None

    def wait(self, timeout_s: float) -> api.ReportOutcomeResponse | None:
        """The sidecar's final answer, or None if it takes longer. A drop reads as a rejection."""
        with self._outbox.settled:
            return self._outbox.settled.wait_for(lambda: self._response, timeout_s)

    def try_next_acquirer(self) -> bool:
        """Whether another acquirer may be tried. Waits for the client's deadline at most.

        Without the sidecar's advice, that is so only for an attempt that was never sent. It is
        never so once this client has reported a result that may have charged the card.
        """
        response = self.wait(self._outbox.patience_s)
        if self._outbox.history.may_be_charged(self._payment):
            return False
        if response is None or response.disposition not in _COUNTER:
            return self._unsent
        return response.try_next_acquirer


class Outbox:
    """Any thread adds. Only the link's thread takes and settles."""

    def __init__(self, capacity: int, max_bytes: int, counters: Counters) -> None:
        self.settled = threading.Condition()
        self.history = History()
        self.patience_s = 0.0  # how long advice is worth waiting for
        self._capacity = capacity
        self._max_bytes = max_bytes
        self._counters = counters
        self._fresh: deque[Receipt] = deque()
        # Kept apart, so that a sidecar which cannot save still learns from new outcomes at once.
        self._again: deque[Receipt] = deque()
        self._sent: list[Receipt] = []
        self._paused_until = 0.0
        self._closed = False

    def __len__(self) -> int:
        return len(self._fresh) + len(self._again) + len(self._sent)

    def add(self, outcome: api.ReportOutcomeRequest) -> Receipt:
        receipt = Receipt(self, outcome)
        self._counters.add("outcomes.reported")
        with self.settled:
            if self._closed:
                self._drop(receipt, "the client is closed")
            elif len(receipt._outcome) > self._max_bytes:
                self._drop(receipt, "it is far beyond the sidecar's limits")
            elif len(self) >= self._capacity:
                self._drop(receipt, "the queue is full")
            else:
                self._fresh.append(receipt)
        return receipt

    def is_due(self) -> bool:
        return bool(self._fresh or (self._again and time.monotonic() >= self._paused_until))

    def take(self, limit: int) -> list[api.ReportOutcomeRequest]:
        """Any that were taken before and never settled come first."""
        with self.settled:
            is_paused = time.monotonic() < self._paused_until
            for queue in (self._fresh,) if is_paused else (self._again, self._fresh):
                self._sent += [
                    queue.popleft() for _ in range(min(len(queue), limit - len(self._sent)))
                ]
            return [api.ReportOutcomeRequest.FromString(receipt._outcome) for receipt in self._sent]

    def settle(self, responses: Sequence[api.ReportOutcomeResponse]) -> None:
        """Takes the answers to what was last taken."""
        with self.settled:
            now = time.monotonic()
            for receipt, response in zip(self._sent, responses, strict=False):  # none once closed
                if not response.send_again:
                    self._counters.add(_COUNTER.get(response.disposition, "outcomes.rejected"))
                    receipt._response = response
                    continue
                if response.reason.startswith("not-saving"):  # it was judged all the same
                    receipt._unsent &= response.try_next_acquirer
                self._again.append(receipt)
                if now >= self._paused_until:
                    self._paused_until = now + SEND_AGAIN_PAUSE_S
            self._sent = []
            self.settled.notify_all()

    def flush(self, timeout_s: float) -> bool:
        with self.settled:
            return self.settled.wait_for(lambda: not len(self), timeout_s)

    def close(self) -> None:
        with self.settled:
            self._closed = True
            for queue in (self._fresh, self._again, self._sent):
                for receipt in queue:
                    self._drop(receipt, "the client is closed")
                queue.clear()
            self.settled.notify_all()

    def _drop(self, receipt: Receipt, why: str) -> None:
        self._counters.add("outcomes.dropped")
        receipt._response = api.ReportOutcomeResponse(
            disposition=api.DISPOSITION_REJECTED, reason=f"dropped: {why}"
        )
