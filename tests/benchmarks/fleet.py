"""Simulated pods, with the real exchange and a real Redis."""

import dataclasses
import re
import signal
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from authroute.fleet.script import table_keys
from authroute.lab.simulation.gateways import GATEWAYS
from authroute.lab.simulation.markets import MARKETS
from authroute.lab.simulation.player import play
from authroute.payments.reading import payments_with
from authroute.payments.reasons import Result
from authroute_client.v1 import router_pb2 as api
from tests.fleet.pods import Pod, Pods, Redis
from tests.harness import Sidecar, outcome, request

DAYS, STEP_S = 10, 1800
WORLDS = {
    "long tail": dataclasses.replace(MARKETS["market"], days=DAYS),
    "crosses": dataclasses.replace(GATEWAYS["habits"], days=DAYS, daily_payments=16_000),
}


def regrets(name, seed):
    """In points: of one sidecar, of twenty in a fleet, and of twenty isolated."""
    world = dataclasses.replace(WORLDS[name].build(seed), refresh_s=STEP_S)
    with Redis() as server:
        played = play(world, [Pods(1), Pods(20, server), Pods(20)], seed)
    return [100 * (played.best - each).sum() / world.volumes.sum() for each in played.routed]


def regret(seeds=(1, 2, 3)):
    for name in WORLDS:
        with ProcessPoolExecutor(2) as workers:
            runs = np.array(list(workers.map(regrets, [name] * len(seeds), seeds)))
        single, fleet, isolated = runs.mean(axis=0)
        yield (
            f"{name}: one sidecar {single:.3f}, 20 in a fleet {fleet:.3f} ({fleet / single:.2f}; "
            f"by seed {(runs[:, 1] / runs[:, 0]).round(2)}), 20 isolated {isolated:.3f}"
        )


def load(payments_a_second=20, rounds=6):
    """Each pod routes its own payments over 17,000 BINs, and exchanges as often as a real one."""
    segments = MARKETS["full-scale"].build(1)
    cards, shares = segments.segments(), segments.volumes.sum(axis=0) / segments.volumes.sum()
    for count in (20, 60, 200):
        with Redis() as server:
            pods = [Pod(server, seed=seed) for seed in range(count)]
            for turn in range(rounds + 2):
                if turn == 2:
                    before, own_s = server.client.info(), 0.0
                for pod in pods:
                    payments = pod.rng.choice(cards, round(0.8 * payments_a_second), p=shares)
                    payments["id"], payments["time"] = (
                        pod.rng.integers(2**62, size=len(payments)),
                        pod.now,
                    )
                    firsts = [order[0] for order in pod.decide(payments)]
                    is_approved = pod.rng.random(len(firsts)) < 0.85
                    results = np.where(is_approved, Result.APPROVED, Result.DECLINED)
                    pod.settle(payments, firsts, results)
                    pod.now, began = pod.now + 0.8, time.process_time()
                    pod.sync()
                    own_s = (own_s if turn >= 2 else 0) + time.process_time() - began
            after, seconds = server.client.info(), 0.8 * rounds

            def rate(*names, after=after, before=before, seconds=seconds):
                return sum(after[name] - before[name] for name in names) / seconds

            yield (
                f"{count} pods: Redis {rate('used_cpu_sys', 'used_cpu_user'):.1%} of a core, "
                f"{rate('total_net_input_bytes') / 1e6:.2f} MB/s in, "
                f"{rate('total_net_output_bytes') / 1e6:.2f} MB/s out; "
                f"a pod {own_s / count / seconds:.2%} of a core"
            )


def size(keys=15_000):
    for acquirers in ("ab", "abc", "abcdef"):
        with Redis() as server:
            pod, merchants = Pod(server), [f"m{n}" for n in range(keys)]
            for name in acquirers:
                payments = payments_with({"merchant": merchants})
                payments["time"] = pod.now
                for part in np.array_split(payments, 10):
                    pod.report(part, name * len(part), True)
                    while pod.member.has_unsent:
                        pod.sync()
            totals, changes = table_keys("/adaptive/effects")
            held = server.client.hlen(totals)
            used = sum(server.client.memory_usage(key, 0) for key in (totals, changes))
            yield f"{len(acquirers)} acquirers: {used / held:.0f} bytes a key in Redis"


def memory(payments=10_500_000, at_once=4000):
    """Fills a sidecar's tables and rings, with its Redis down so that nothing leaves."""
    with (
        tempfile.TemporaryDirectory() as nowhere,
        Sidecar("--fleet", f"unix://{nowhere}/redis") as sidecar,
    ):
        exchange, outcomes = sidecar.stream(), []
        message = api.ExchangeRequest(routes=[request("abcdef") for _ in range(at_once)])
        for lot in range(payments // at_once):
            for number, route in enumerate(message.routes):
                route.payment.id = f"{lot}-{number}"
                route.payment.merchant = f"{lot // 6}-{number}"
            del message.outcomes[:]
            message.outcomes.extend(outcomes)
            used = "abcdef"[lot % 6]
            outcomes = [outcome(each, acquirer=used) for each in exchange(message).routes]
        yield f"{sidecar.stats().keys:,} keys: {_own_mb(sidecar):,} MB"
        sidecar.stop(signal.SIGKILL)
        seen = [_own_mb(sidecar.launch())]
        while not ((stats := sidecar.try_stats()) and stats.ready):
            seen.append(_own_mb(sidecar))
        yield f"while it starts again: at most {max(seen):,} MB"


def _own_mb(sidecar):
    """Without the pages of files, which the kernel can take back."""
    status = Path(f"/proc/{sidecar.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) >> 10
