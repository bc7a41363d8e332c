"""The common ground of strategies that run one bandit per key, with nothing shared between keys."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from authroute.jit import kernel
from authroute.strategies.base import KEY_FIELDS, Estimate, OpenTable, Settings, Strategy
from authroute.strategies.hashing import mix
from authroute.strategies.records import Array, Record, Result
from authroute.strategies.table import Fields, Table, find_cell, find_node, touch_cell, touch_node


class Keyed(Strategy):
    fields: ClassVar[Fields] = []

    def __init__(self, parameters: Settings, key: Sequence[str], open_table: OpenTable) -> None:
        self.key_mask = sum(1 << KEY_FIELDS.index(field) for field in set(key))
        self.table = open_table("keys", [("tries", "f8"), ("wins", "f8"), *self.fields])

    def inspect(self, payment: Array, options: Array) -> list[Estimate]:
        node = find_node(self.table, np.uint64(key_of(payment[0], self.key_mask)))
        acquirers = options[0, : payment["candidates"][0]]["acquirer"]
        cells = self.table.rows[[find_cell(self.table, node, each) for each in acquirers]]
        return [_wilson(cell["wins"], cell["tries"]) for cell in cells]


@kernel
def key_of(payment: Record, key_mask: int) -> np.uint64:
    values = (
        payment.company,
        payment.merchant,
        payment.issuer_country,
        payment.issuer,
        np.uint64(payment.bin6) << np.uint64(32) | np.uint64(payment.bin8),
        payment.variant,
        payment.interaction,
        payment.currency,
    )
    key = np.uint64(payment.attempt > 0)  # a retry is a card that has already failed once
    for index in range(len(values)):
        if key_mask >> index & 1:
            key = mix(key, values[index])
    return mix(key, np.uint64(key_mask))


@kernel
def count_outcome(table: Table, key: np.uint64, outcome: Record) -> tuple[int, int]:
    """Add an outcome to its node and cell, and return the two."""
    node = touch_node(table, key)
    cell = touch_cell(table, node, outcome.acquirer)
    for row in (node, cell):
        table.rows[row].tries += 1
        table.rows[row].wins += outcome.result == Result.APPROVED
    return node, cell


def _wilson(wins: float, tries: float) -> Estimate:
    z_squared = 1.96**2
    centre = (wins + z_squared / 2) / (tries + z_squared)
    variance = wins * (tries - wins) / max(tries, 1) + z_squared / 4
    half = 1.96 * math.sqrt(variance) / (tries + z_squared)
    return Estimate((wins + 1) / (tries + 2), centre - half, centre + half, tries, "key")
