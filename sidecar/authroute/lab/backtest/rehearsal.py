"""A strategy going through a log. It chooses before it sees a period's outcomes."""

import numpy as np
import polars as pl

from authroute.arrays.catalogue import Tables
from authroute.arrays.types import Array
from authroute.config.schema import Config
from authroute.payments.batches import DECISION
from authroute.payments.reasons import Result
from authroute.payments.records import OPTION, OUTCOME
from authroute.routing.router import Router

_LESSON = 65_536


class Rehearsal:
    def __init__(self, strategy: str, segments: Array, taught_share: float) -> None:
        self._router = Router(Config(strategy=strategy), Tables(6 * len(segments) + 1000))
        self._segments = segments
        self._taught_share = taught_share
        self._rng = np.random.default_rng(0)

    def weigh(self, cells: pl.DataFrame, time: float) -> tuple[Array, Array]:
        """Each cell's chance within its segment, and its estimated rate. Cells come sorted."""
        segment = cells["segment"].to_numpy()
        own, first, stratum, sizes = np.unique(segment, True, True, True)
        place = np.arange(len(segment)) - first[stratum]
        payments = self._segments[own]
        payments["candidates"] = sizes
        payments["time"] = time
        options = np.zeros((len(own), sizes.max(initial=1)), OPTION)
        options["acquirer"][stratum, place] = cells["acquirer"].to_numpy() + 1
        self._router.weigh(payments, options, np.zeros(len(own), DECISION))
        return options["chance"][stratum, place], options["rate"][stratum, place].astype(float)

    def study(self, cells: pl.DataFrame, chances: Array, wanted: Array, time: float) -> None:
        """It sees an acquirer's outcomes only up to the number that it would have sent there."""
        attempts = cells["attempts"].to_numpy()
        approved = cells["approved"].to_numpy()
        seen = np.minimum(wanted, attempts) * self._taught_share
        seen = np.minimum(seen + self._rng.random(len(seen)), attempts).astype(np.int64)
        wins = self._rng.hypergeometric(
            np.minimum(approved, 10**9 - 1), np.minimum(attempts - approved, 10**9 - 1), seen
        )
        cell = np.repeat(np.arange(len(seen)), seen)
        has_won = np.arange(len(cell)) - (seen.cumsum() - seen)[cell] < wins[cell]
        order = self._rng.permutation(len(cell))
        segment = cells["segment"].to_numpy()
        acquirer = cells["acquirer"].to_numpy() + 1
        offered = np.bincount(segment).astype(np.uint8)
        for start in range(0, len(order), _LESSON):
            rows = order[start : start + _LESSON]
            own = cell[rows]
            payments = self._segments.take(segment[own])
            outcomes = np.zeros(len(own), OUTCOME)
            payments["advised"] = outcomes["acquirer"] = acquirer[own]
            payments["time"] = outcomes["time"] = time
            payments["chance"] = chances[own]
            payments["candidates"] = offered[segment[own]]
            outcomes["result"] = np.where(has_won[rows], Result.APPROVED, Result.DECLINED)
            outcomes["teaches"] = True
            self._router.learn(payments, outcomes)
