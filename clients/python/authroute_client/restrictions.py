"""Applies restrictions and drains to a request, as docs/client-specification.md specifies.

The client's own fallback uses this, and so does the sidecar's while it loads.
"""

import re
import time
from collections.abc import Iterable

from authroute_client.texts import stored_form, tidy
from authroute_client.v1 import router_pb2 as api

_NOT_DIGIT = re.compile("[^0-9]")
_BIN_DIGITS = 8
_ATTRIBUTE = "attributes."


class _Scope:
    """The requests that meet all of some conditions."""

    def __init__(self, conditions: Iterable[api.Condition]) -> None:
        self._conditions = [(each, _spellings(each)) for each in conditions]

    def __contains__(self, request: api.RouteRequest) -> bool:
        return all(_meets(request, condition, texts) for condition, texts in self._conditions)


def _meets(request: api.RouteRequest, condition: api.Condition, texts: frozenset[str]) -> bool:
    payment = request.payment
    if condition.field == "attempt":
        low = high = request.attempt or len(request.earlier)
    elif condition.field == "amount_minor":
        low = high = payment.amount_minor
    elif condition.field == "bin":
        digits = _NOT_DIGIT.sub("", payment.bin.partition("*")[0])[:_BIN_DIGITS]
        if not digits:
            return False
        low, high = (int(digits.ljust(_BIN_DIGITS, filler)) for filler in "09")
    elif condition.field.startswith(_ATTRIBUTE):
        wanted = condition.field.removeprefix(_ATTRIBUTE)
        given = payment.attributes
        return any(tidy(n, True) == wanted and tidy(given[n], True) in texts for n in given)
    else:
        text = tidy(getattr(payment, condition.field, ""), condition.is_code)
        if not text and condition.field == "rollout_id":
            text = tidy(payment.id, condition.is_code)
        return text in texts
    return any(span.low <= low and high <= span.high for span in condition.ranges)


def _spellings(condition: api.Condition) -> frozenset[str]:
    """A payment that was saved and resumed has its texts in their stored form."""
    return frozenset(condition.texts).union(map(stored_form, condition.texts))


class Rules:
    def __init__(self, restrictions: api.Restrictions) -> None:
        self.version = restrictions.version
        self._rules = [(each, _Scope(each.conditions)) for each in restrictions.restrictions]

    def allowed(self, request: api.RouteRequest, acquirers: Iterable[str]) -> list[str]:
        """Those that no restriction forbids, each once, in their order."""
        names = list(dict.fromkeys(acquirers))
        for rule, scope in self._rules:
            if rule.decision_point == request.decision_point and request in scope:
                allow = set(rule.allow or names) - set(rule.deny)
                names = [name for name in names if name in allow]
        return names


class Drained:
    def __init__(self, drains: api.Drains) -> None:
        now = time.monotonic()
        self._drains = [
            (drain.acquirer, now + drain.remaining_ms / 1000, _Scope(drain.conditions))
            for drain in (*drains.acquirers, *drains.scoped)
        ]

    def last(self, request: api.RouteRequest, acquirers: list[str]) -> list[str]:
        """With those that are drained for this request at the end."""
        if request.decision_point:
            return acquirers
        now = time.monotonic()
        drained = {name for name, until, scope in self._drains if until > now and request in scope}
        return sorted(acquirers, key=drained.__contains__)


def untried(request: api.RouteRequest, acquirers: list[str]) -> list[str]:
    tried = {each.acquirer for each in request.earlier}
    return [name for name in acquirers if name not in tried]
