"""What on-call commands and the guard have set. Of two settings of one thing, the later wins.

That rule makes merging safe in any order, from a journal or from the fleet.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

EVERY_RULE = "*"
MAX_COMMANDS = 2000
_KEEP_ENDED_DRAINS_S = 7 * 86_400  # so that a pod which was away still hears of the end

Time = Annotated[float, Field(ge=0, lt=1e12)]


class Command(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    kind: Literal["drain", "pause", "guard", "resume", "reset-acquirer", "reset-key"]
    subject: str = ""  # an acquirer or a rule
    issued: Time
    start: Time = 0  # of a drain
    end: Time = 0
    key: dict[str, Annotated[int, Field(ge=0, lt=2**64)]] = Field(default_factory=dict)
    note: str = ""

    @property
    def slot(self) -> str:
        """What it sets."""
        kind = "rule" if self.kind in ("pause", "guard", "resume") else self.kind
        return json.dumps([kind, self.subject, self.start, self.key], sort_keys=True)


class Commands:
    def __init__(self) -> None:
        self.slots: dict[str, Command] = {}

    def merge(self, command: Command) -> bool:
        """Says whether it was news."""
        held = self.slots.get(command.slot)
        if held and (held.issued, held.model_dump_json()) >= (
            command.issued,
            command.model_dump_json(),
        ):
            return False
        self.slots[command.slot] = command
        return True

    def after_all(self, now: float) -> float:
        """A time for a new command that wins, even if the clock was set back."""
        return max([now, *(command.issued + 0.001 for command in self.slots.values())])

    def prune(self, now: float) -> None:
        for drain in list(self.of("drain")):
            if max(drain.end, drain.issued) < now - _KEEP_ENDED_DRAINS_S:
                del self.slots[drain.slot]

    def dump(self) -> list[dict[str, Any]]:
        return [command.model_dump() for command in self.slots.values()]

    def of(self, *kinds: str) -> Iterator[Command]:
        return (command for command in self.slots.values() if command.kind in kinds)

    def drained(self, now: float) -> Mapping[str, float]:
        """Until when each acquirer is drained, with windows that follow on joined."""
        until: dict[str, float] = {}
        for drain in sorted(self.of("drain"), key=lambda drain: drain.start):
            if drain.start <= until.get(drain.subject, now) < drain.end:
                until[drain.subject] = drain.end
        return until

    def ruling(self, rule: str) -> Command | None:
        """The latest pause, resume or stop by the guard that bears on this rule."""
        rulings = [
            c for c in self.of("pause", "guard", "resume") if c.subject in (rule, EVERY_RULE)
        ]
        return max(rulings, key=lambda command: command.issued, default=None)
