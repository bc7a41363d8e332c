"""Runs that are too long for CI. The client has its default deadline of 10 ms."""

import resource
import signal
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

from tests.benchmarks.measure import memory_mb, window
from tests.chaos.machine import run_episode
from tests.chaos.rig import RATE, Rig
from tests.harness import Sidecar, eventually
from tests.java import Driver


def kills(count=200):
    with closing(Rig(deadline_ms=10)) as rig:
        sidecar = rig.start().sidecar
        sidecar.stop()
        sidecar.command[1:2] = "-m", "tests.benchmarks.reborn", str(count)

        def kill_often():
            sidecar.launch()
            eventually((rig.faults / "done").exists, 3600, 1)
            sidecar.wait_until_ready()

        yield f"{count} kills: {window(rig.gateway, kill_often)}"
        figures = rig.check()
        yield f"{figures['outcomes.duplicate']:,} outcomes were resent and found to be duplicates"
        yield f"{figures['asked']:,} payments, all answered; each outcome counted once"


def state_machine(episodes=200, faults=50):
    with ProcessPoolExecutor() as workers:
        seeds = range(1000, 1000 + episodes)
        happened = sum(workers.map(run_episode, seeds, [faults] * episodes), Counter())
    yield ", ".join(f"{count:,} {kind}" for kind, count in sorted(happened.items()))
    yield "every answer and every payment agreed with the books"


def faults():
    with closing(Rig(deadline_ms=10)) as rig:
        process, gateway = rig.start().sidecar.process, rig.gateway

        def disk(limit):
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))

        def flag(name):
            return (rig.faults / name).touch, lambda: (rig.faults / name).unlink(missing_ok=True)

        def overload(rate):
            gateway("rate", rate), flag("slow")[rate < 20_000]()

        time.sleep(8)  # for the JIT
        for name, (harm, heal) in {
            "no fault": flag("none"),
            "frozen": [
                lambda s=s: process.send_signal(s) for s in (signal.SIGSTOP, signal.SIGCONT)
            ],
            "full disk": (lambda: disk(1), lambda: disk(resource.RLIM_INFINITY)),
            **{
                name: flag(name)
                for name in ("hung-disk", "failing-calls", "dead-writer", "raising-strategy")
            },
            "new keys": (lambda: gateway("bins", -50_000_000), lambda: gateway("bins", 2000)),
            "tenfold load": (lambda: overload(20_000), lambda: overload(RATE)),
        }.items():
            yield f"{name}: {window(gateway, lambda harm=harm: (harm(), time.sleep(3)))}"
            heal(), time.sleep(2)
        yield f"{rig.check()['asked']:,} payments, all answered; each outcome counted once"


def soak(minutes=20):
    """The duplicate window is made small, as it fills with each outcome until it is full."""
    with (
        Sidecar(config="limits.duplicate_window = 20_000") as sidecar,
        closing(Driver("LoadDriver", sidecar.target, 10)) as gateway,
    ):
        gateway("rate", 200)
        for minute in range(2, minutes + 1, 2):
            time.sleep(120)
            yield f"minute {minute}: {memory_mb(sidecar.process):.0f} MB"
