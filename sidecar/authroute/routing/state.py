"""All that a sidecar remembers. Live traffic and a journal being replayed change it the same way."""

from itertools import chain

import numpy as np

from authroute.routing.batches import Outcomes, Routes
from authroute.routing.config import Config
from authroute.routing.ledger import enter, new_ledger
from authroute.routing.memo import new_memo
from authroute.routing.router import Router
from authroute.routing.tables import Tables
from authroute.routing.totals import Totals
from authroute.strategies.records import Array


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
        self.totals.count_outcomes(payments, outcomes, (each.acquirer for each in batch.reports))
        if not is_new.all():
            payments, outcomes = payments[is_new], outcomes[is_new]
        self.router.learn(payments, outcomes)
        return is_safe

    def _count(self, routes: Routes) -> None:
        self.totals.count_routes(routes.payments, routes.decisions, chain(*routes.menus))
