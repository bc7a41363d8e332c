"""Three pods under load are all replaced, twice, and their disks go with them.

A payment's attempts and results go to any pods, some of them twice, as behind a load balancer.
"""

import json
import random
import threading
import time

import polars as pl

from authroute_client.v1 import router_pb2 as api
from tests.harness import APPROVED, DECLINED, Sidecar, eventually, outcome, request, run

RATES = {"DE": {"a": 0.6, "b": 0.9}, "US": {"a": 0.9, "b": 0.6}}


class Turnover:
    def __init__(self, redis_url, archive_url):
        self.redis_url, self.archive_url = redis_url, archive_url
        self.serving, self.made, self.old = [], [], set()
        self.acknowledged, self.crossed = {}, []  # results by id and attempt; and ids
        self.rng, self.turn, self.is_running = random.Random(1), threading.Lock(), True
        self.load, self.failure = threading.Thread(target=self._send), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.is_running = False
        for pod in self.made:
            pod.close()

    def join(self, count=1, old_program=None):
        """An old version has no archive of its own."""
        flags = "--fleet", self.redis_url
        for _ in range(count):
            if old_program:
                self.made.append(Sidecar(*flags, program=[old_program]).launch())
                self.old.add(self.made[-1])
            else:
                self.made.append(Sidecar(*flags, "--archive", self.archive_url).launch())
        ready = [pod.wait_until_ready() for pod in self.made[-count:]]
        with self.turn:
            self.serving += ready

    def retire(self, pod):
        with self.turn:
            self.serving.remove(pod)
        assert pod.stop() == 0
        if pod in self.old:
            run("authroute", "state", "archive", pod.state, self.archive_url)
        assert b"not_" not in pod.log.read_bytes()
        self.made.remove(pod), pod.close()

    def replace_all(self):
        for pod in list(self.serving):
            self.join()
            self.wait_for(100)
            self.retire(pod)

    def wait_for(self, outcomes):
        goal = len(self.acknowledged) + outcomes
        eventually(lambda: self.failure or len(self.acknowledged) >= goal)
        assert not self.failure

    def _send(self):
        try:
            while self.is_running:
                time.sleep(0.005)
                with self.turn:
                    self._pay()
        except Exception as error:
            self.failure = error

    def _pay(self):
        country = self.rng.choice(list(RATES))
        asked = request(issuer_country=country)
        used = [self.rng.choice(self.serving)]
        decision = used[0].stub.Route(asked, timeout=30)
        result = self._result(country, decision)
        used.append(self._report(asked, decision, result))
        if result == DECLINED:
            asked.attempt, asked.acquirers[:] = 1, decision.acquirers[1:]
            used.append(self.rng.choice(self.serving))
            decision = used[-1].stub.Route(asked, timeout=30)
            used.append(self._report(asked, decision, self._result(country, decision)))
        if len(set(used)) >= 3:
            self.crossed.append(asked.payment.id)

    def _result(self, country, decision):
        return APPROVED if self.rng.random() < RATES[country][decision.acquirers[0]] else DECLINED

    def _report(self, asked, decision, result):
        """An old pod cannot tell the others what it has heard, so only new ones get duplicates."""
        sent = outcome(decision, result, payment=asked.payment, attempt=asked.attempt)
        pod = self.rng.choice(self.serving)
        pod.deliver([sent])
        if pod not in self.old and self.rng.random() < 0.2:
            self.rng.choice([each for each in self.serving if each not in self.old]).deliver([sent])
        self.acknowledged[asked.payment.id, asked.attempt] = result
        return pod

    def check(self, folder):
        """Returns how many first attempts had an outcome, and how many a new pod knows of."""
        self.is_running = False
        self.load.join()
        assert not self.failure
        for pod in list(self.serving):
            self.retire(pod)
        self.join()
        (pod,) = self.serving
        for country, better in (("DE", "b"), ("US", "a")):
            seen = pod.ctl("inspect", "--country", country).stdout
            assert pod.share(better, issuer_country=country) > 0.9, seen
        asked = api.InspectRequest(route=request())
        known = sum(each.outcomes for each in pod.stub.Inspect(asked).estimates)

        figures = json.loads(run("authroute", "report", self.archive_url, "--json").stdout)
        assert sum(a["attempts"] for a in figures["acquirers"].values()) == len(self.acknowledged)
        assert not figures["damage"]
        run("authroute", "export", self.archive_url, "--by-day", "--out", folder / "days")
        rows = pl.read_parquet(folder / "days").drop_nulls("result")
        names = {APPROVED: "approved", DECLINED: "declined"}
        expected = sorted((*key, names[result]) for key, result in self.acknowledged.items())
        assert sorted(rows.select("payment_id", "attempt", "result").rows()) == expected

        for payment_id in (self.crossed[0], self.crossed[len(self.crossed) // 2], self.crossed[-1]):
            first, second = pod.ask("explain", payment_id)["attempts"]
            assert first["candidates"] and second["candidates"]
            results = [
                [each["result"] for each in attempt["outcomes"] if each["stands"]]
                for attempt in (first, second)
            ]
            last = api.Result.Name(self.acknowledged[payment_id, 1])
            assert results == [["RESULT_DECLINED"], [last]]
        return sum(attempt == 0 for _, attempt in self.acknowledged), known
