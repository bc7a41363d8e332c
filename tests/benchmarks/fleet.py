"""Simulated pods, with the real exchange and a real Redis."""

import dataclasses
import time

from authroute.fleet.member import Member
from authroute.lab.simulation.markets import MARKETS
from authroute.lab.simulation.player import play
from tests.desk import Desk
from tests.fleet.pods import Pods, Redis, exchange

WORLDS = {
    "long tail": dataclasses.replace(MARKETS["market"], days=10, refresh_s=1800),
    "incidents": dataclasses.replace(MARKETS["outages"], days=1, incidents_a_day=12, refresh_s=120),
}


def regret():
    for name, market in WORLDS.items():
        world = market.build(1)
        with Redis() as server:
            played = play(world, [Pods(1), Pods(20, server), Pods(20)], 1)
        sums = [100 * (played.best - each).sum() / world.volumes.sum() for each in played.routed]
        yield "{}: one sidecar {:.3f}, 20 in a fleet {:.3f}, 20 isolated {:.3f}".format(name, *sums)


def load(payments_a_second=20, rounds=6):
    """Each pod routes its own payments over 17,000 BINs, and exchanges as often as a real one."""
    segments = MARKETS["full-scale"].build(1)
    cards, shares = segments.segments(), segments.volumes.sum(axis=0) / segments.volumes.sum()
    for count in (20, 200):
        with Redis() as server:
            pods = [Desk(seed=seed) for seed in range(count)]
            members = [Member(pod.router, pod.router.obey) for pod in pods]
            for turn in range(rounds + 2):
                if turn == 2:
                    before, own_s = server.client.info(), 0.0
                for pod, member in zip(pods, members, strict=True):
                    payments = pod.rng.choice(cards, round(0.8 * payments_a_second), p=shares)
                    payments["id"], payments["time"] = (
                        pod.rng.integers(2**62, size=len(payments)),
                        pod.now,
                    )
                    firsts = [order[0] for order in pod.decide(payments)]
                    pod.report(payments, firsts, pod.rng.random(len(firsts)) < 0.85)
                    pod.now, began = pod.now + 0.8, time.process_time()
                    exchange(member, server, pod.now)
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
