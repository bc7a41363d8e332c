"""Runs the real `authroute`, with faults that are on while a file of their name is in $FAULTS."""

import itertools
import os
import random
import signal
import threading
import time
import types
from pathlib import Path

from authroute.cli.main import main
from authroute.storage import recovery
from authroute.storage.checkpoints import store
from authroute.storage.journal import writer as journal
from authroute.strategies.adaptive import Adaptive

FAULTS = Path(os.environ["FAULTS"])
calls = itertools.count(1)


def is_on(name):
    return (FAULTS / name).exists()


def once(name):
    try:
        (FAULTS / name).unlink()
    except FileNotFoundError:
        return False
    return True


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def on_disk(real):
    def call(*arguments):
        while is_on("hung-disk"):
            time.sleep(0.01)
        if threading.current_thread().name == "journal" and once("dead-writer"):
            raise SystemExit
        if (
            is_on("failing-calls")
            and next(calls) % int((FAULTS / "failing-calls").read_text() or 7) == 0
        ):
            if real is os.write:
                real(arguments[0], arguments[1][: len(arguments[1]) // 2])
            raise OSError(5, "Input/output error")
        return real(*arguments)

    return call


def commit(self, patch, real=store.Store.commit):
    if once("kill-in-commit"):
        threading.Timer(random.uniform(0, 0.002), die).start()
    real(self, patch)


def restore(*arguments, real=recovery.restore):
    restored = real(*arguments)
    return die() if once("kill-in-recovery") else restored


def rank(self, payments, options, real=Adaptive.rank):
    if is_on("raising-strategy"):
        raise ZeroDivisionError("a bug")
    real(self, payments, options)
    if is_on("nan-strategy"):
        options["chance"] = float("nan")
    if is_on("slow"):
        time.sleep(len(payments) / 2000)


disk_calls = {name: on_disk(getattr(os, name)) for name in ("open", "write", "fsync", "ftruncate")}
journal.os = types.SimpleNamespace(**vars(os) | disk_calls)
store.Store.commit, recovery.restore, Adaptive.rank = on_disk(commit), restore, rank

if __name__ == "__main__":
    main()
