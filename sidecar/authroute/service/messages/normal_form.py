"""Restrictions, retry settings and drains, in the form that a client can apply."""

import functools
from collections.abc import Iterable, Mapping

import xxhash

from authroute.config.conditions import conditions_of
from authroute.config.decline_codes import Codes, Next
from authroute.config.schema import Config, Match
from authroute.payments.attributes import FLAGS, PREFIX
from authroute.payments.fields import CODES, KIND_OF, Kind
from authroute.payments.iso import spellings
from authroute_client.retries import MAX_EARLIER
from authroute_client.v1 import router_pb2 as api

# An acquirer, a scope as a rule's `match`, and the start and the end of the drain.
Window = tuple[str, Mapping[str, str], float, float]


def restrictions_of(config: Config) -> api.Restrictions:
    message = api.Restrictions(retries=_retries_of(config))
    for rule in config.restricting_rules:
        message.restrictions.add(
            conditions=_conditions(rule.match), allow=rule.allow, deny=rule.deny
        )
    for name, point in config.points.items():
        if point.options:
            message.restrictions.add(decision_point=name, allow=point.options)
    message.version = xxhash.xxh3_64_hexdigest(message.SerializeToString())
    return message


def drains_at(now: float, windows: Iterable[Window]) -> api.Drains:
    """Those in force, with windows that follow on joined."""
    until: dict[tuple[str, tuple[tuple[str, str], ...]], float] = {}
    for acquirer, scope, start, end in sorted(windows, key=lambda window: window[2]):
        key = acquirer, tuple(sorted(scope.items()))
        if start <= until.get(key, now) < end:
            until[key] = end
    message = api.Drains()
    for (acquirer, items), end in until.items():
        drains = message.scoped if items else message.acquirers
        drains.add(
            acquirer=acquirer, remaining_ms=round(1000 * (end - now)), conditions=_scope(items)
        )
    return message


def _retries_of(config: Config) -> api.RetrySettings:
    retry = config.retry
    codes = Codes(config.codes)
    # A gateway that retries declines by its own rules is capped only if the file gives a cap.
    is_capped = retry.technical_declines or "max_attempts" in retry.model_fields_set
    return api.RetrySettings(
        max_attempts=retry.max_attempts if retry.technical_declines else 0,
        max_declines=retry.max_attempts if is_capped else MAX_EARLIER,
        advised_codes=codes.spellings(Next.RETRY),
        allowed_codes=codes.spellings(Next.NOT_ADVISED),
    )


@functools.lru_cache(4096)
def _scope(items: tuple[tuple[str, str], ...]) -> list[api.Condition]:
    return _conditions(Match.model_validate(dict(items)))


def _conditions(match: Match) -> list[api.Condition]:
    messages = []
    for name, condition in conditions_of(match).items():
        is_attribute = name.startswith(PREFIX)
        kind = Kind.CODE if is_attribute else KIND_OF.get(name, Kind.NAME)
        others = FLAGS if is_attribute else spellings(kind)
        texts = {each for text in condition.texts for each in (text, *others.get(text, ()))}
        if kind in CODES:
            texts = {text.encode().lower().decode() for text in texts}
        ranges = [api.Range(low=low, high=high) for low, high in condition.spans]
        messages.append(
            api.Condition(field=name, texts=sorted(texts), is_code=kind in CODES, ranges=ranges)
        )
    return messages
