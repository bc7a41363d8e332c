"""A gateway and its sidecar are killed together under load, and started again."""

import random
import signal
import time
from collections import Counter

from authroute_client.v1 import router_pb2 as api
from tests.harness import DECLINED, eventually
from tests.java import LIGHT, Driver

RATE = 1000


def kill_both(sidecar, rounds):
    """Returns the ids that were spooled or acknowledged, and how many outcomes were recovered."""
    chance = random.Random(1)
    kept = []
    recovered = 0
    for number in range(rounds + 1):
        sidecar.launch()
        gateway = Driver("LoadDriver", sidecar.target, 300, options=LIGHT)
        try:
            if number == rounds:
                sidecar.wait_until_ready()
                figures = gateway("flush")
                assert figures["queued"] == figures["outcomes.rejected"] == 0
                return kept, recovered + figures["outcomes.recovered"]
            gateway("follow")
            gateway("rate", RATE)
            if number % 3:  # or else the sidecar may still be loading
                eventually(lambda gateway=gateway: gateway("look")["routes.learned"] > 100)
            time.sleep(chance.uniform(0.3, 1))
            sidecar.stop(signal.SIGKILL)
            time.sleep(chance.choice([0, 0.4]))
            recovered += gateway("look")["outcomes.recovered"]
            kept += gateway("kept")
        finally:
            gateway.close()
    raise AssertionError


def times_counted(sidecar, ids):
    """A report is a duplicate only if that payment was counted at that acquirer."""
    tries = [(each, name) for each in ids for name in ("alpha", "beta")]
    probes = [
        api.ReportOutcomeRequest(payment=api.Payment(id=each), acquirer=name, result=DECLINED)
        for each, name in tries
    ]
    answers = [
        answer
        for start in range(0, len(probes), 1024)
        for answer in sidecar.exchange([], probes[start : start + 1024]).outcomes
    ]
    assert not any(answer.send_again for answer in answers)
    pairs = zip(tries, answers, strict=True)
    return Counter(each for (each, _), a in pairs if a.disposition == api.DISPOSITION_DUPLICATE)


def check(sidecar, kept):
    counted = sum(each.attempts for each in sidecar.stats().acquirers)
    last = {prefix: int(n) for prefix, n in sorted((i.split("-") for i in kept), key=_number)}
    # Some were counted, or spooled, just after the last list of those kept.
    every = [f"{prefix}-{n}" for prefix, end in last.items() for n in range(end + 2 * RATE)]
    times = times_counted(sidecar, every)
    assert {times[each] for each in kept} == {1}
    assert times.total() == len(times) == counted


def _number(parts):
    return int(parts[1])


def test_each_outcome_that_was_spooled_or_acknowledged_counts_once(new_sidecar):
    sidecar = new_sidecar()
    kept, recovered = kill_both(sidecar, 5)
    assert len(kept) > 2000 and recovered > 200
    check(sidecar, kept)
