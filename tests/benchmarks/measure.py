import subprocess
import sys
import time

import psutil

from tests.harness import BIN

# A process of its own, since a child's peak memory starts at its parent's.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def cpu_s(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def memory_mb(process):
    return psutil.Process(process.pid).memory_info().rss / 2**20


def timed(program, *arguments):
    """Seconds and peak memory, as text."""
    command = sys.executable, "-c", _MEASURE, BIN / program, *map(str, arguments)
    seconds, kilobytes = map(float, subprocess.check_output(command).split())
    return f"{seconds:.2f} s, {kilobytes / 1024:,.0f} MB"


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
