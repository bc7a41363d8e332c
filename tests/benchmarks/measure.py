import os
import subprocess
import time

import psutil

from tests.harness import BIN


def cpu_s(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def memory_mb(process):
    return psutil.Process(process.pid).memory_info().rss / 2**20


def timed(program, *arguments):
    """Seconds and peak memory, as text."""
    began = time.perf_counter()
    process = subprocess.Popen([BIN / program, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - began:.2f} s, {usage.ru_maxrss / 1024:,.0f} MB"


def window(gateway, during):
    """What the JVM saw while `during` ran, as text."""
    before, began = gateway("look"), time.perf_counter()
    during()
    after, took = gateway("look"), time.perf_counter() - began
    fallbacks = sum(
        after[name] - before[name] for name in after if name.startswith("routes.fallback")
    )
    answered = after["answered"] - before["answered"]
    return (
        f"{answered / took:,.0f}/s, p50 {after['p50_us'] / 1000:.2f} ms, p99 "
        f"{after['p99_us'] / 1000:.2f} ms, "
        f"max {after['max_us'] / 1000:.1f} ms, {fallbacks / max(answered, 1):.3%} fallbacks"
    )
