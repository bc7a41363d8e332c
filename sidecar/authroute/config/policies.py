"""A configuration as arrays: a policy for each rule, then the default, then each decision point."""

from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from authroute.arrays.hashing import digest
from authroute.arrays.types import Array
from authroute.config.matching import RANGE, Ranges, as_rows, is_covered, ranges_of
from authroute.config.schema import Choice, Config, ConfigError
from authroute.payments.names import name_digest, short_digest
from authroute.payments.reasons import Group
from authroute.payments.records import MAX_OPTIONS
from authroute.strategies import strategy_class
from authroute.strategies.settings import Settings

DEFAULT_RULE = "default"

POLICY = np.dtype(
    [
        ("allow", "u8", (MAX_OPTIONS,)),  # names; all zeros allows any
        ("order", "u8", (MAX_OPTIONS,)),
        ("salt", "u8"),
        ("live_share", "f8"),
        ("holdout_share", "f8"),
        ("watched_since", "f8"),  # when it was last resumed: the guard starts afresh then
        ("rule", "u4"),
        ("point", "u4"),
        ("first_range", "u4"),
        ("end_range", "u4"),
        ("engine", "u2"),
        ("group", "u1"),  # SHADOW or OFF; LIVE splits the traffic
        ("stopped", "u1"),  # a Reason, by command or by the guard
    ],
    align=True,
)
_GROUP = {"live": Group.LIVE, "shadow": Group.SHADOW, "off": Group.OFF}


class Engine(NamedTuple):
    """A strategy as configured. Policies that configure it alike share one."""

    point: str
    strategy: str
    parameters: Settings
    key: tuple[str, ...]


class Policies(NamedTuple):
    rows: Array
    ranges: Array
    names: list[str]
    engines: list[Engine]


def compile_policies(config: Config) -> Policies:
    names = [*(rule.name for rule in config.rules), DEFAULT_RULE, *config.points]
    rows = np.zeros(len(names), POLICY)
    rows["rule"], rows["salt"] = list(map(short_digest, names)), digest(config.salt)
    engines: list[Engine] = []

    def fill(index: int, choice: Choice, point: str, *path: str | int) -> None:
        engine = _engine(config, choice, point, path)
        if engine not in engines:
            engines.append(engine)
        row = rows[index]
        row["engine"], row["group"] = engines.index(engine), _GROUP[choice.mode]
        row["point"], row["holdout_share"] = short_digest(point), choice.holdout_percent / 100
        row["live_share"] = min(choice.live_percent, 100 - choice.holdout_percent) / 100

    fill(len(config.rules), config, "")
    earlier: list[Ranges] = []
    ranges: list[tuple[int, int, int, int]] = []
    for index, rule in enumerate(config.rules):
        own = ranges_of(rule.match)
        if is_covered(own, earlier):
            message = f"'{rule.name}' can never match: earlier rules take all of its payments"
            raise ConfigError(message, "rules", index, "name")
        earlier.append(own)
        rows["first_range"][index] = len(ranges)
        ranges += as_rows(own)
        rows["end_range"][index] = len(ranges)
        rows["allow"][index], rows["order"][index] = _names(rule.allow), _names(rule.order)
        fill(index, rule.over(config), "", "rules", index)
    for index, (name, point) in enumerate(config.points.items(), len(config.rules) + 1):
        rows["allow"][index] = rows["order"][index] = _names(point.options)
        fill(index, point, name, "points", name)
    return Policies(rows, np.array(ranges, RANGE), names, engines)


def _names(acquirers: tuple[str, ...] | None) -> Array:
    digests = np.zeros(MAX_OPTIONS, np.uint64)
    digests[: len(acquirers or ())] = list(map(name_digest, acquirers or ()))
    return digests


def _engine(config: Config, choice: Choice, point: str, path: tuple[str | int, ...]) -> Engine:
    strategy = strategy_class(choice.strategy)
    needs_prices = config.objective == "net-value" or any(
        acquirer.has_contract for acquirer in config.acquirers.values()
    )
    if needs_prices and not point and not strategy.priced and choice.mode != "off":
        message = f"'{choice.strategy}' cannot weigh fees or contract shares; 'adaptive' can"
        raise ConfigError(message, *path, "strategy")
    try:
        parameters = strategy.Parameters.model_validate(choice.parameters)
    except ValidationError as error:
        first = error.errors()[0]
        known = ", ".join(strategy.Parameters.model_fields) or "none"
        is_unknown = first["type"] == "extra_forbidden"
        message = f"not a parameter of {choice.strategy}, which has: {known}"
        where = (*path, "parameters", *first["loc"])
        raise ConfigError(message if is_unknown else first["msg"], *where) from None
    return Engine(point, choice.strategy, parameters, choice.key if strategy.keyed else ())
