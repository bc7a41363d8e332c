"""The default strategy: evidence pooled over levels, a watch for incidents, and nothing to tune.

docs/adaptive.md explains the model.
"""

from collections.abc import Sequence

from authroute.arrays.fading_sums import Shared
from authroute.arrays.types import Array
from authroute.strategies.adaptive import batch, describing
from authroute.strategies.adaptive.health import hear_alarms
from authroute.strategies.adaptive.layout import new_work, open_memory
from authroute.strategies.base import Estimate, Incident, OpenTable, Strategy
from authroute.strategies.settings import Settings


class Adaptive(Strategy):
    priced = True

    def __init__(self, parameters: Settings, key: Sequence[str], open_table: OpenTable) -> None:
        self.memory, self.work = open_memory(open_table), new_work()

    def rank(self, payments: Array, options: Array) -> None:
        batch.rank(self.memory, self.work, payments, options)

    def sent(self, payments: Array) -> None:
        batch.count_flights(self.memory.evidence, self.work, payments)

    def learn(self, payments: Array, outcomes: Array) -> None:
        batch.learn(self.memory, self.work, payments, outcomes)

    def inspect(self, payment: Array, options: Array) -> list[Estimate]:
        options = options.copy()
        self.rank(payment, options)
        return describing.estimates(self.work, payment[0], options[0, : payment["candidates"][0]])

    def incidents(self, now: float) -> list[Incident]:
        return describing.incidents(self.memory, now)

    def shared(self) -> dict[str, Shared]:
        memory, work = self.memory, self.work
        return {
            "keys": Shared(memory.evidence),
            "lessons": Shared(memory.lessons),
            "alarms": Shared(memory.alarms, lambda news, now: hear_alarms(memory, work, news, now)),
        }
