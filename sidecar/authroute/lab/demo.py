"""The demo's traffic. Alpha is better for most cards, and fails for a while."""

import queue
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from authroute.lab.simulation.world import START_S
from authroute_client.v1 import router_pb2 as api
from authroute_client.v1.router_pb2_grpc import RouterStub

OUTAGE_MINUTES = range(50, 70)
_MINUTES = 120
_STEP_S = 2
_PER_STEP = 20
PAYMENTS = _MINUTES * 60 // _STEP_S * _PER_STEP
_ACQUIRERS = ("alpha", "beta")
_COUNTRIES = ("US", "DE", "BR")
_SHARES = (0.5, 0.25, 0.25)
_RATES = np.array([(0.88, 0.84), (0.86, 0.83), (0.74, 0.84)])


class Minute(NamedTuple):
    to_alpha: float
    approved: float
    static_approved: float  # the same payments, with the same luck


def drive(stub: RouterStub) -> Iterator[Minute]:
    rng = np.random.default_rng(1)
    outcomes = list[api.ReportOutcomeRequest]()
    requests = queue.SimpleQueue[api.ExchangeRequest | None]()
    responses = stub.Exchange(iter(requests.get, None))
    for minute in range(_MINUTES):
        rates = _RATES * (minute not in OUTAGE_MINUTES, 1)
        sums = np.zeros(3)
        for second in range(60 * minute, 60 * minute + 60, _STEP_S):
            now = 1000 * (START_S + second)
            countries = rng.choice(3, _PER_STEP, p=_SHARES)
            message = api.ExchangeRequest(outcomes=outcomes)
            for number, country in enumerate(countries):
                card = str(410_000 + 100 * country + rng.integers(30))
                payment = api.Payment(
                    id=f"{second}-{number}", issuer_country=_COUNTRIES[country], bin=card
                )
                message.routes.add(payment=payment, acquirers=_ACQUIRERS, time_unix_ms=now)
            requests.put(message)
            approves = rng.random((_PER_STEP, 1)) < rates[countries]
            outcomes = []
            for decision, would in zip(next(responses).routes, approves, strict=True):
                acquirer = decision.acquirers[0]
                is_approved = would[_ACQUIRERS.index(acquirer)]
                result = api.RESULT_APPROVED if is_approved else api.RESULT_DECLINED
                outcomes.append(
                    api.ReportOutcomeRequest(
                        token=decision.token, acquirer=acquirer, result=result, time_unix_ms=now
                    )
                )
                sums += acquirer == "alpha", is_approved, would[0]
        yield Minute(*sums / (PAYMENTS / _MINUTES))
    requests.put(None)


def totals(minutes: Sequence[Minute]) -> Minute:
    return Minute(*np.mean(minutes, axis=0))


def draw(minutes: Sequence[Minute], path: Path) -> None:
    from authroute.lab.page import COLOURS, drawing

    share, routed, static = 100 * np.array(minutes).T
    with drawing(path, 1, 2, 2.5) as (rates, shares):
        rates.plot(static, color=COLOURS[-1], label="static order")
        rates.plot(routed, label="authroute")
        rates.set(title="Approved, % (simulated)", ylim=(-3, 100))
        rates.legend(loc="lower right")
        shares.plot(share)
        shares.set(title="Sent to alpha, %", ylim=(-3, 100))
        for axes in (rates, shares):
            axes.axvspan(
                OUTAGE_MINUTES[0] - 0.5, OUTAGE_MINUTES[-1] + 0.5, color=COLOURS[5], alpha=0.08
            )
            axes.text(np.mean(OUTAGE_MINUTES), 45, "alpha\ndown", ha="center", color=COLOURS[5])
            axes.set_xlabel("minute")
