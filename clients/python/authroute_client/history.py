"""What this client has reported of recent payments, to judge a retry without the sidecar."""

import secrets
import threading
from collections import OrderedDict

from authroute_client.v1 import router_pb2 as api

_MOST_KEPT = 100_000


class History:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # Hashes of payments that may have charged, and of tries that were never sent.
        self._keys: OrderedDict[int, None] = OrderedDict()

    def add(self, payment: int, outcome: api.ReportOutcomeRequest) -> bool:
        """Says whether it is the first word of a try that was never sent."""
        if outcome.result == api.RESULT_DECLINED:
            return False
        is_unsent = outcome.result == api.RESULT_NOT_SENT
        key = hash((payment, outcome.attempt, outcome.acquirer)) if is_unsent else payment
        with self._lock:
            is_new = key not in self._keys
            self._keys[key] = None
            if len(self._keys) > _MOST_KEPT:
                self._keys.popitem(last=False)
        return is_unsent and is_new

    def may_be_charged(self, payment: int) -> bool:
        return payment in self._keys


def payment_of(outcome: api.ReportOutcomeRequest) -> int:
    """A payment with no id and no token is like no other."""
    name = outcome.payment.id or outcome.token
    return hash((name, outcome.decision_point)) if name else secrets.randbits(63)
