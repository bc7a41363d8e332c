"""Steps a Router through a world's traffic, and adds up the true rates of what it chose."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from authroute.arrays.hashing import digest, mix
from authroute.arrays.jit import kernel
from authroute.arrays.types import Array
from authroute.lab.simulation.world import Day, World, traffic
from authroute.payments.reasons import Result
from authroute.payments.records import OPTION, OUTCOME, PAYMENT

_MOST_AT_ONCE = 1024


class Routing(Protocol):
    def decide(self, payments: Array, options: Array) -> object: ...

    def learn(self, payments: Array, outcomes: Array) -> None: ...


class Played(NamedTuple):
    """Expected approvals by [day, segment]. Luck in outcomes reaches only what was learned."""

    best: Array
    real: Array
    routed: list[Array]  # for each router
    shares: list[Array]  # of each acquirer


class _Desk(NamedTuple):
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
    """Every router meets the same payments and the same luck."""
    rng = np.random.default_rng([seed, 1])
    shape = world.volumes.shape
    desks = [_desk(world, seed) for _ in routers]
    played = Played(np.zeros(shape), np.zeros(shape), [np.zeros(shape) for _ in routers], [])
    real_shares = np.broadcast_to(world.real_shares, world.rates.shape)
    for number in range(shape[0]):
        day = traffic(world, number, rng)
        shares = np.array(real_shares[number], np.float64)
        _add_yardsticks(day, shares, played.best[number], played.real[number])
        ticks = day.time // world.refresh_s * world.refresh_s
        cuts = np.union1d(
            np.flatnonzero(np.diff(ticks)) + 1, np.arange(0, len(ticks), _MOST_AT_ONCE)
        )
        steps = list(
            zip(cuts.tolist(), [*cuts[1:].tolist(), len(ticks)], ticks[cuts].tolist(), strict=False)
        )
        for router, desk, routed in zip(routers, desks, played.routed, strict=True):
            for start, end, now in steps:
                if arrived := _prepare(desk, day, start, end, now):
                    router.learn(desk.arrived[:arrived], desk.arrived_outcomes[:arrived])
                router.decide(desk.payments[: end - start], desk.options[: end - start])
                _send(desk, day, start, end, routed[number])
    played.shares.extend(desk.counts[2:] / max(desk.counts[2:].sum(), 1) for desk in desks)
    return played


def _desk(world: World, seed: int) -> _Desk:
    daily = np.sort(world.volumes.sum(axis=1))
    room = int(daily[-3:].sum()) + 1  # no response waits longer than two days
    acquirers = np.array(list(map(digest, world.acquirers)))
    counts = np.zeros(2 + len(acquirers), np.int64)
    counts[1] = seed << 40
    return _Desk(
        world.segments(),
        acquirers,
        np.zeros(_MOST_AT_ONCE, PAYMENT),
        np.zeros((_MOST_AT_ONCE, len(acquirers)), OPTION),
        np.zeros(room, PAYMENT),
        np.zeros(room, OUTCOME),
        np.zeros(room, PAYMENT),
        np.zeros(room, OUTCOME),
        counts,
    )


@kernel
def _add_yardsticks(day: Day, shares: Array, best: Array, real: Array) -> None:
    for i, segment in enumerate(day.segment):
        top = 0.0
        for acquirer, rate in enumerate(day.rates[i]):
            top = max(top, rate)
            real[segment] += shares[segment, acquirer] * rate
        best[segment] += top


@kernel
def _prepare(desk: _Desk, day: Day, start: int, end: int, now: float) -> int:
    """Lay out the next batch, and the outcomes that have arrived. Returns how many have."""
    for i in range(end - start):
        desk.payments[i] = desk.segments[day.segment[start + i]]
        payment = desk.payments[i]
        desk.counts[1] += 1
        payment.id = mix(desk.counts[1], 0)
        payment.time = day.time[start + i]
        payment.rollout_id = payment.id
        for place, acquirer in enumerate(desk.acquirers):
            desk.options[i, place].acquirer = acquirer
            desk.options[i, place].constraint = 0
    arrived = left = 0
    if desk.arrived_outcomes[0].time == now:
        return 0
    for i in range(desk.counts[0]):
        if desk.outcomes[i].time <= now:
            desk.arrived[arrived] = desk.waiting[i]
            desk.arrived_outcomes[arrived] = desk.outcomes[i]
            desk.arrived_outcomes[arrived].time = now
            arrived += 1
        else:
            desk.waiting[left] = desk.waiting[i]
            desk.outcomes[left] = desk.outcomes[i]
            left += 1
    desk.counts[0] = left
    desk.arrived_outcomes[0].time = now
    return arrived


@kernel
def _send(desk: _Desk, day: Day, start: int, end: int, routed: Array) -> None:
    for i in range(start, end):
        payment = desk.payments[i - start]
        chosen = 0
        while desk.acquirers[chosen] != payment.advised:
            chosen += 1
        routed[day.segment[i]] += day.rates[i, chosen]
        desk.counts[2 + chosen] += 1
        desk.waiting[desk.counts[0]] = payment
        outcome = desk.outcomes[desk.counts[0]]
        outcome.acquirer = payment.advised
        outcome.time = day.due[i]
        outcome.teaches = True
        outcome.result = Result.APPROVED if day.luck[i] < day.rates[i, chosen] else Result.DECLINED
        desk.counts[0] += 1
