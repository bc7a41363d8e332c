"""Logs every outcome that will never be counted, in few lines however many there are."""

import logging
import threading
import time
from collections import Counter

_PAUSE_S = 10.0

_log = logging.getLogger("authroute_client")


class Losses:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._untold: Counter[str] = Counter()
        self._quiet_until = 0.0

    def add(self, cause: str) -> None:
        with self._lock:
            self._untold[cause] += 1

    def tell(self, at_once: bool = False) -> None:
        with self._lock:
            now = time.monotonic()
            if not self._untold or (now < self._quiet_until and not at_once):
                return
            self._quiet_until = 0.0 if at_once else now + _PAUSE_S
            untold = self._untold
            self._untold = Counter()
        for cause, count in untold.items():
            _log.warning("lost %d outcome(s): %s", count, cause)
