"""Which payments an analysis is of."""

from datetime import date
from typing import NamedTuple

from authroute.arrays.types import Array
from authroute.config.conditions import conditions_of
from authroute.config.matching import matching
from authroute.config.schema import Match
from authroute.storage.archive.layout import Days


class Selection(NamedTuple):
    days: Days = Days()
    where: dict[str, list[str]] = {}  # noqa: RUF012

    def is_on_its_days(self, times_s: Array) -> Array:
        return (times_s >= self.days.start_s) & (times_s < self.days.end_s)

    def has_its_fields(self, payments: Array) -> Array:
        return matching(conditions_of(Match.model_validate(self.where)), payments)

    def described(self) -> str:
        parts = [f"{field} is {' or '.join(values)}" for field, values in self.where.items()]
        parts += [f"from {self.days.first}"] if self.days.first != date.min else []
        parts += [f"to {self.days.last}"] if self.days.last != date.max else []
        return ", ".join(parts)
