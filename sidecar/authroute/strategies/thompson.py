"""Thompson sampling (thesis 3.3.7), from Beta(1, 1)."""

import math

from authroute.jit import kernel
from authroute.strategies.keyed import Keyed, count_outcome, key_of
from authroute.strategies.records import Array
from authroute.strategies.table import Table, find_cell, find_node


class Thompson(Keyed):
    def rank(self, payments: Array, options: Array) -> None:
        _rank(self.table, self.key_mask, payments, options)

    def learn(self, payments: Array, outcomes: Array) -> None:
        _learn(self.table, self.key_mask, payments, outcomes)


@kernel
def _rank(table: Table, key_mask: int, payments: Array, options: Array) -> None:
    for i, payment in enumerate(payments):
        node = find_node(table, key_of(payment, key_mask))
        total = 0.0
        for option in options[i, : payment.candidates]:
            cell = table.rows[find_cell(table, node, option.acquirer)]
            option.rate = option.score = (cell.wins + 1) / (cell.tries + 2)
            option.chance = math.exp(option.rate * math.sqrt(min(table.rows[node].tries, 1e4)))
            total += option.chance
        for option in options[i, : payment.candidates]:
            option.chance /= total


@kernel
def _learn(table: Table, key_mask: int, payments: Array, outcomes: Array) -> None:
    for i, payment in enumerate(payments):
        count_outcome(table, key_of(payment, key_mask), outcomes[i])
