"""All that a sidecar remembers. Live traffic and a replayed journal change it the same way."""

from itertools import chain
from typing import TypeVar

import numpy as np

from authroute.arrays.catalogue import Tables
from authroute.arrays.types import Array
from authroute.config.schema import Config
from authroute.payments.batches import Outcomes, Routes
from authroute.routing.counters import Totals
from authroute.routing.duplicates import enter, new_ledger
from authroute.routing.repeats import new_memo
from authroute.routing.router import Router

Text = TypeVar("Text")


class State:
    def __init__(self, config: Config, tables: Tables | None = None) -> None:
        self.router = Router(config, tables, new_memo())
        self.ledger = new_ledger(config.limits.duplicate_window)
        self.totals = Totals()

    def route(self, routes: Routes) -> None:
        self.router.decide(routes.payments, routes.options, routes.decisions)
        self._count(routes)

    def replay(self, routes: Routes) -> None:
        self.router.count_shares(routes.payments)
        self._count(routes)

    def settle(self, batch: Outcomes, is_saving: bool = True) -> Array:
        """Sets the verdicts. Returns which outcomes leave it safe to try another acquirer."""
        payments, outcomes = batch.payments, batch.outcomes
        is_new, is_safe = np.zeros(len(payments), np.bool_), np.zeros(len(payments), np.bool_)
        enter(self.ledger, is_saving, payments, outcomes, is_new, is_safe)
        reports = _of_acquirers(batch.reports, outcomes["report"], payments)
        self.totals.count_outcomes(payments, outcomes, (each.acquirer for each in reports))
        if np.count_nonzero(is_new) < len(is_new):
            payments, outcomes = payments[is_new], outcomes[is_new]
        self.router.learn(payments, outcomes)
        return is_safe

    def _count(self, routes: Routes) -> None:
        menus = _of_acquirers(routes.menus, routes.decisions["menu"], routes.payments)
        self.totals.count_routes(routes.payments, routes.decisions, chain(*menus))


def _of_acquirers(texts: list[Text], index: Array, payments: Array) -> list[Text]:
    """Without those that name the options of other decision points."""
    if not np.count_nonzero(points := payments["point"]):
        return texts
    return [texts[each] for each in np.unique(index[points == 0])]
