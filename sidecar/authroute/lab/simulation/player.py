"""Runs routers through a world's traffic, and adds up the true approval rates of their choices.

Two things keep the noise low. Every router meets the same payments and the same random draws, which
is the method of common random numbers. And a router is scored by its expected approvals, not by the
drawn ones, so its shortfall from the best acquirer is its pseudo-regret.

Feedback is delayed. An outcome waits until its response is due, and reaches the router at the next
refresh after that.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from authroute.arrays.hashing import digest, mix
from authroute.arrays.jit import kernel
from authroute.arrays.types import Array
from authroute.lab.simulation.world import Day, World, traffic
from authroute.payments.reasons import Result
from authroute.payments.records import OPTION, OUTCOME, PAYMENT

_MAX_BATCH = 1024


class Routing(Protocol):
    """The part of a Router that the simulator uses."""

    def decide(self, payments: Array, options: Array) -> object: ...

    def learn(self, payments: Array, outcomes: Array) -> None: ...


class Played(NamedTuple):
    """Expected approvals by [day, segment], for the two baselines and for each router.

    `best` always picks the best acquirer, and `real` is the world's own routing.
    """

    best: Array
    real: Array
    routed: list[Array]  # for each router
    shares: list[Array]  # of each acquirer
    stated: list[Array]  # like `routed`, but by the rates that the router itself gave


class _Buffers(NamedTuple):
    """One router's working arrays, allocated once because kernels cannot allocate."""

    segments: Array
    acquirers: Array
    payments: Array  # the batch being routed
    options: Array
    waiting: Array  # payments, with their outcomes; an outcome's time is when it is due
    outcomes: Array
    arrived: Array
    arrived_outcomes: Array
    counts: Array  # waiting, next id, and then how often each acquirer went first


def play(world: World, routers: Sequence[Routing], seed: int) -> Played:
    """Runs each router through all the world's days, on the same payments and random draws."""
    rng = np.random.default_rng([seed, 1])
    shape = world.volumes.shape
    all_buffers = [_new_buffers(world, seed) for _ in routers]
    played = Played(
        best=np.zeros(shape),
        real=np.zeros(shape),
        routed=[np.zeros(shape) for _ in routers],
        shares=[],
        stated=[np.zeros(shape) for _ in routers],
    )
    real_shares = np.broadcast_to(world.real_shares, world.rates.shape)
    for number in range(shape[0]):
        day = traffic(world, number, rng)
        shares = np.array(real_shares[number], np.float64)
        _add_baselines(day, shares, played.best[number], played.real[number])
        ticks = day.time // world.refresh_s * world.refresh_s
        cuts = np.union1d(np.flatnonzero(np.diff(ticks)) + 1, np.arange(0, len(ticks), _MAX_BATCH))
        steps = list(
            zip(cuts.tolist(), [*cuts[1:].tolist(), len(ticks)], ticks[cuts].tolist(), strict=False)
        )
        for router, buffers, routed, stated in zip(
            routers, all_buffers, played.routed, played.stated, strict=True
        ):
            for start, end, now in steps:
                if arrived := _prepare(buffers, day, start, end, now):
                    router.learn(buffers.arrived[:arrived], buffers.arrived_outcomes[:arrived])
                router.decide(buffers.payments[: end - start], buffers.options[: end - start])
                _send(buffers, day, start, end, routed[number], stated[number])
    played.shares.extend(
        buffers.counts[2:] / max(buffers.counts[2:].sum(), 1) for buffers in all_buffers
    )
    return played


def _new_buffers(world: World, seed: int) -> _Buffers:
    daily = np.sort(world.volumes.sum(axis=1))
    room = int(daily[-3:].sum()) + 1  # no response waits longer than two days
    acquirers = np.array(list(map(digest, world.acquirers)))
    counts = np.zeros(2 + len(acquirers), np.int64)
    counts[1] = seed << 40
    return _Buffers(
        world.segments(),
        acquirers,
        np.zeros(_MAX_BATCH, PAYMENT),
        np.zeros((_MAX_BATCH, len(acquirers)), OPTION),
        np.zeros(room, PAYMENT),
        np.zeros(room, OUTCOME),
        np.zeros(room, PAYMENT),
        np.zeros(room, OUTCOME),
        counts,
    )


@kernel
def _add_baselines(day: Day, shares: Array, best: Array, real: Array) -> None:
    for i, segment in enumerate(day.segment):
        top = 0.0
        for acquirer, rate in enumerate(day.rates[i]):
            top = max(top, rate)
            real[segment] += shares[segment, acquirer] * rate
        best[segment] += top


@kernel
def _prepare(buffers: _Buffers, day: Day, start: int, end: int, now: float) -> int:
    """Lay out the next batch, and the outcomes that have arrived. Returns how many have."""
    for i in range(end - start):
        buffers.payments[i] = buffers.segments[day.segment[start + i]]
        payment = buffers.payments[i]
        buffers.counts[1] += 1
        payment.id = mix(buffers.counts[1], 0)
        payment.time = day.time[start + i]
        payment.rollout_id = payment.id
        for place, acquirer in enumerate(buffers.acquirers):
            buffers.options[i, place].acquirer = acquirer
            buffers.options[i, place].constraint = 0
    arrived = left = 0
    if buffers.arrived_outcomes[0].time == now:
        return 0
    for i in range(buffers.counts[0]):
        if buffers.outcomes[i].time <= now:
            buffers.arrived[arrived] = buffers.waiting[i]
            buffers.arrived_outcomes[arrived] = buffers.outcomes[i]
            buffers.arrived_outcomes[arrived].time = now
            arrived += 1
        else:
            buffers.waiting[left] = buffers.waiting[i]
            buffers.outcomes[left] = buffers.outcomes[i]
            left += 1
    buffers.counts[0] = left
    buffers.arrived_outcomes[0].time = now
    return arrived


@kernel
def _send(buffers: _Buffers, day: Day, start: int, end: int, routed: Array, stated: Array) -> None:
    for i in range(start, end):
        payment = buffers.payments[i - start]
        chosen = 0
        while buffers.acquirers[chosen] != payment.advised:
            chosen += 1
        routed[day.segment[i]] += day.rates[i, chosen]
        stated[day.segment[i]] += payment.rate
        buffers.counts[2 + chosen] += 1
        buffers.waiting[buffers.counts[0]] = payment
        outcome = buffers.outcomes[buffers.counts[0]]
        outcome.acquirer = payment.advised
        outcome.time = day.due[i]
        outcome.may_learn = True
        outcome.result = (
            Result.APPROVED if day.uniform[i] < day.rates[i, chosen] else Result.DECLINED
        )
        buffers.counts[0] += 1
