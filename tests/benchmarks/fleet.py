"""Simulated pods, with the real exchange and a real Redis."""

import dataclasses
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from authroute.lab.simulation.gateways import GATEWAYS
from authroute.lab.simulation.markets import MARKETS
from authroute.lab.simulation.player import play
from authroute.payments.reasons import Result
from tests.fleet.pods import Pod, Pods, Redis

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
    for count in (20, 200):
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
