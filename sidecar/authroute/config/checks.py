"""Mistakes that the schema alone does not show. None needs a kernel to be compiled."""

from pydantic import ValidationError

from authroute import strategies
from authroute.config.conditions import Conditions, conditions_of, is_covered
from authroute.config.schema import Config, ConfigError, NamedChoice


def check(config: Config) -> None:
    earlier: list[Conditions] = []
    for index, rule in enumerate(config.rules):
        own = conditions_of(rule.match)
        if not rule.restricts and is_covered(own, earlier):
            message = f"'{rule.name}' can never match: earlier rules take all of its payments"
            raise ConfigError(message, "rules", index, "name")
        earlier.append(own)
    for named in sorted(config.choices(), key=lambda each: bool(each.path)):  # rules inherit
        # Loading a strategy takes most of a second, and the first answers wait for this check.
        if named.choice.strategy != strategies.DEFAULT or named.choice.parameters:
            _check_strategy(config, named)


def _check_strategy(config: Config, named: NamedChoice) -> None:
    choice = named.choice
    strategy = strategies.strategy_class(choice.strategy)
    needs_prices = config.objective == "net-value" or any(
        acquirer.has_contract for acquirer in config.acquirers.values()
    )
    if needs_prices and not named.point and not strategy.priced and choice.mode != "off":
        message = f"'{choice.strategy}' cannot weigh fees or contract shares; 'adaptive' can"
        raise ConfigError(message, *named.path, "strategy")
    try:
        strategy.Parameters.model_validate(choice.parameters)
    except ValidationError as error:
        first = error.errors()[0]
        known = ", ".join(strategy.Parameters.model_fields) or "none"
        is_unknown = first["type"] == "extra_forbidden"
        message = f"not a parameter of {choice.strategy}, which has: {known}"
        where = (*named.path, "parameters", *first["loc"])
        raise ConfigError(message if is_unknown else first["msg"], *where) from None
