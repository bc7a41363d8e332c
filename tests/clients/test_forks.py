"""The Python client under a server that forks its workers, as gunicorn and Celery do."""

import subprocess
import sys

import pytest

PROGRAM = """
import os, sys, threading
from authroute_client import Client, Payment, Result

router = Client(sys.argv[1], deadline_ms=5000)

def pay(count):
    for _ in range(count):
        flow = router.start(Payment(), ["a", "b"])
        flow.report(flow.next(), Result.RESULT_APPROVED)
        assert flow.decision.reason == "", flow.decision

def fork(depth):
    if child := os.fork():
        return child
    pay(10)
    assert router.available and router.counters()["outcomes.reported"] == 10
    if depth:
        assert os.waitpid(fork(depth - 1), 0)[1] == 0
    sys.exit()  # with no call of close

pay(10)
threads = [threading.Thread(target=pay, args=[300]) for _ in range(int(sys.argv[2]))]
for thread in threads:
    thread.start()
children = [fork(1) for _ in range(4)]
assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4
for thread in threads:
    thread.join()
pay(10)
router.close(30)
"""


@pytest.mark.parametrize("busy_threads", [0, 2])
def test_parent_and_children_all_route_and_each_outcome_counts_once(sidecar, busy_threads):
    command = [sys.executable, "-c", PROGRAM, sidecar.target, str(busy_threads)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert sidecar.stats().outcomes_accepted == 100 + 300 * busy_threads


WORKERS = """
import multiprocessing, sys
from authroute_client import Client, Payment, Result

router = Client(sys.argv[1], deadline_ms=5000)

def pay():
    for decision in [router.route(Payment(), ["a", "b"]) for _ in range(100)]:
        router.report(decision, "a", Result.RESULT_APPROVED)

for _ in range(3):
    worker = multiprocessing.get_context("fork").Process(target=pay)
    worker.start()
    worker.join()
"""


def test_a_worker_that_never_closes_its_client_loses_no_outcome(sidecar):
    subprocess.run([sys.executable, "-c", WORKERS, sidecar.target], check=True, timeout=60)
    assert sidecar.stats().outcomes_accepted == 300
