"""What the clients add to a route: a payment's flow, and the spool."""

import tempfile
import time

import numpy as np

from authroute_client import Client
from authroute_client.disk.home import Home
from tests.harness import APPROVED, NOT_SENT, Sidecar, eventually, request
from tests.java import Driver

ACQUIRERS = "alpha", "beta"
DEADLINE_MS = 1000  # so that no fallback flatters a figure


def _time_flow(client, attempts):
    payment = request(bin="411111").payment
    began = time.perf_counter()
    flow = client.start(payment, ACQUIRERS)
    for _ in range(attempts - 1):
        flow.report(flow.next(), NOT_SENT)
    acquirer = flow.next()
    client.resume(flow.save()).report(acquirer, APPROVED)
    took_ms = 1000 * (time.perf_counter() - began)
    time.sleep(0.002)
    return took_ms


def flows():
    """Each is saved and resumed once. A gateway with no sidecar shows the client's own cost."""
    with Sidecar() as sidecar, tempfile.TemporaryDirectory() as folder:
        for name, target in ("a sidecar", sidecar.target), ("none", f"unix:{folder}/none"):
            java = Driver("LoadDriver", target, DEADLINE_MS)
            java("flows", 2000, 2)  # for the JIT
            timings = {f"Java, {n}": java("flows", 1000, n) for n in (1, 2)}
            java.close()
            for label, seen in timings.items():
                p50, p99 = seen["p50_us"] / 1000, seen["p99_us"] / 1000
                yield f"{label} attempt(s), with {name}: p50 {p50:.2f} ms, p99 {p99:.2f} ms"
            client = Client(target, deadline_ms=DEADLINE_MS)
            for n in (1, 2):
                p50, p99 = np.percentile([_time_flow(client, n) for _ in range(1000)], (50, 99))
                yield f"Python, {n} attempt(s), with {name}: p50 {p50:.2f} ms, p99 {p99:.2f} ms"
            client.close(0)


def _fill_from_java(target, count):
    java = Driver("LoadDriver", target, DEADLINE_MS)
    began = time.perf_counter()
    java("bill", count)
    java.end()
    return time.perf_counter() - began


def _drain_from_java(target, count):
    began = time.perf_counter()
    java = Driver("LoadDriver", target, DEADLINE_MS)
    eventually(lambda: java("look")["outcomes.accepted"] == count, 300)
    java.close()
    return time.perf_counter() - began


def _fill_from_python(target, count):
    client = Client(target)
    run = [request(ACQUIRERS, bin="411111", merchant="shop") for _ in range(count)]
    began = time.perf_counter()
    receipts = [client.report(each, "alpha", APPROVED) for each in client.route_all(run)]
    eventually(lambda: receipts[-1].is_spooled, 300, 0.01)
    client.close(0)
    return time.perf_counter() - began


def _drain_from_python(target, count):
    began = time.perf_counter()
    with Client(target) as client:
        eventually(lambda: client.counters()["outcomes.accepted"] == count, 300)
    return time.perf_counter() - began


def spool():
    """Outcomes are reported with no sidecar, and delivered by the next process."""
    ways = (
        ("Java", _fill_from_java, _drain_from_java),
        ("Python", _fill_from_python, _drain_from_python),
    )
    for name, fill, drain in ways:
        for count in (1000, 200_000):
            sidecar = Sidecar()
            folder = Home(sidecar.target, None).folder
            before = set(folder.glob("*.spool"))
            filled_s = fill(sidecar.target, count)
            size = sum(each.stat().st_size for each in set(folder.glob("*.spool")) - before)
            with sidecar:
                drained_s = drain(sidecar.target, count)
            yield (
                f"{name}, {count:,} outcomes: routed and spooled in {filled_s:.1f} s, "
                f"{size / count:.0f} bytes each; delivered {drained_s:.1f} s after a start"
            )
