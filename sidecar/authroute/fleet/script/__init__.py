"""The script that Redis runs, and the shapes of what it is given and answers."""

from importlib.resources import files
from typing import Any, NamedTuple

from pydantic import BaseModel

PREFIX = "authroute:1:"
BOOK_KEY = PREFIX + "book"
PODS_KEY = PREFIX + "pods"
COMMAND_KEYS = PREFIX + "commands", PREFIX + "commands-version"


def source_of(*parts: str) -> str:
    return "\n".join(files(__package__).joinpath(f"{p}.lua").read_text("utf-8") for p in parts)


SCRIPT = source_of("fleet", "marks", "sums", "logs", "exchange")


class Call(NamedTuple):
    keys: list[str]
    args: list[Any]


class Part(NamedTuple):
    """What a table or a log adds to a call."""

    terms: dict[str, Any]
    keys: list[str]
    args: list[bytes]


class Gap(BaseModel):
    """Redis has lost this writer's batches since its mark."""

    after: int  # the sequence number of that mark
    since: float  # its time
    claims: int  # how many had been posted by then
    may_replay: bool


class News(BaseModel):
    now: float
    turn: int
    founded: float  # when the book was begun
    gap: Gap | None = None
    pods: int
    malformed: int
    is_full: bool
    is_mending: bool  # seeds have to wait
    commands_version: str


def table_keys(name: str) -> list[str]:
    return [f"{PREFIX}sums:{name}", f"{PREFIX}changes:{name}"]
