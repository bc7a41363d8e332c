"""A gateway whose rates change with time, and whose results each take their own time to come."""

from typing import NamedTuple

import numpy as np

from tests.desk import Desk

HOUR_S, DAY_S = 3600, 86_400
FIELDS = {
    "merchant": [f"shop-{number}" for number in range(12)],
    "issuer": [f"bank-{number}" for number in range(10)],
    "variant": ["visa", "mc", "amex"],
}


class Played(NamedTuple):
    payments: np.ndarray
    firsts: np.ndarray
    rates: np.ndarray  # the true ones, by payment and acquirer

    @property
    def chosen_rates(self):
        return self.rates[np.arange(len(self.firsts)), self.firsts]

    @property
    def regret(self):
        """In points, like the next."""
        return 100 * np.mean(self.rates.max(axis=1) - self.chosen_rates)

    @property
    def overstatement(self):
        return 100 * np.mean(self.payments["rate"] - self.chosen_rates)


class Timed(Desk):
    """The delays are medians. Results that are still to come carry over to the next `play`."""

    def __init__(self, seed=0, declines_s=1, approvals_s=1):
        super().__init__(seed=seed)
        self.medians_s = np.array([declines_s, approvals_s])
        self.waiting = self.payments(0), np.zeros(0, int), np.zeros(0, bool), np.zeros(0)

    def play(self, world, count, gap_s=1.0, batch=20, fields=FIELDS):
        """`world` gives the rates of the acquirers a and b, for each payment."""
        every = self.payments(count, **fields)
        every["time"] = self.now + gap_s * np.arange(count)
        played = Played(every, np.zeros(count, int), np.broadcast_to(world(every), (count, 2)))
        for start in range(0, count, batch):
            part = slice(start, start + batch)
            firsts = played.firsts[part] = [order[0] == "b" for order in self.decide(every[part])]
            wins = self.rng.random(len(firsts)) < np.where(firsts, *played.rates[part].T[::-1])
            delays = self.medians_s[wins.astype(int)] * self.rng.lognormal(0, 0.6, len(wins))
            self.now += gap_s * len(firsts)
            self._deliver(every[part], firsts, wins, every["time"][part] + delays)
        return played

    def _deliver(self, *sent):
        waiting = [np.concatenate(pair) for pair in zip(self.waiting, sent, strict=True)]
        is_due = waiting[-1] <= self.now
        payments, firsts, wins, _ = (each[is_due] for each in waiting)
        self.report(payments, ["ab"[first] for first in firsts], wins)
        self.waiting = [each[~is_due] for each in waiting]


def steady(payments):
    return [0.82, 0.87]


def bad_days(*days):
    """The leader is the worse on these days, where Monday is 0."""

    def world(payments):
        is_bad = np.isin((payments["time"] // DAY_S + 3) % 7, days)
        return np.where(is_bad[:, None], [0.8, 0.85], [0.88, 0.85])

    return world


def spells(payments):
    """The leader changes at times that follow no daily or weekly cycle."""
    ends = np.random.default_rng(0).uniform(4, 12, 500).cumsum() * HOUR_S
    is_odd = np.searchsorted(ends, payments["time"] - payments["time"][0]) % 2
    return np.where(is_odd[:, None], [0.88, 0.82], [0.82, 0.88])
