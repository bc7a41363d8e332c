"""Keeps the client's threads out of gRPC during a fork.

gRPC makes itself ready for a child process only if no thread is inside it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Door:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._inside = 0
        self._forks = 0

    @contextmanager
    def passage(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    def shut(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._inside)

    def open(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


_door = _Door()
os.register_at_fork(before=_door.shut, after_in_parent=_door.open, after_in_child=_door.reset)
no_fork = _door.passage
