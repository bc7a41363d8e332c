"""Answers that need no state and no compiled code: while loading, and when all else fails."""

import functools
from collections.abc import Iterable

from authroute.config.schema import Config
from authroute.payments.masking import excerpt, scrub
from authroute.payments.reasons import ONLY_FOR_NOW, Reason, Verdict, reason_text, verdict_text
from authroute.service.messages.normal_form import restrictions_of
from authroute_client.restrictions import Drained, Rules, untried
from authroute_client.retries import Retries
from authroute_client.v1 import router_pb2 as api


class Fallback:
    def __init__(self, config: Config) -> None:
        self.restrictions = restrictions_of(config)
        self.rules = Rules(self.restrictions)
        self.retries = Retries(self.restrictions)

    def answers(
        self, requests: Iterable[api.RouteRequest], reason: Reason, drains: api.Drains
    ) -> list[tuple[api.RouteResponse, Reason]]:
        """The order offered, less what is forbidden or was tried; each with its reason."""
        drained = Drained(drains)
        answers = []
        for request in requests:
            names, objection = self._allowed(request)
            answer = api.RouteResponse(
                acquirers=map(_scrubbed, drained.last(request, names)),
                source=api.SOURCE_FALLBACK,
                reason=reason_text(objection or reason),
                probability=1,
            )
            answers.append((answer, objection or reason))
        return answers

    def objection(self, request: api.RouteRequest) -> Reason | None:
        """To a retry, from the earlier attempts that it lists, so that any pod can judge it."""
        code = self.retries.objection(request.earlier)
        return Reason[code.upper().replace("-", "_")] if code else None

    def _allowed(self, request: api.RouteRequest) -> tuple[list[str], Reason | None]:
        """With the reason, if it is nobody."""
        if not request.acquirers:
            return [], Reason.NO_ACQUIRERS
        if objection := self.objection(request):
            return [], objection
        allowed = self.rules.allowed(request, request.acquirers)
        if not (left := untried(request, allowed)):
            return [], Reason.NO_ATTEMPTS_LEFT if allowed else Reason.NONE_ALLOWED
        return left, None


def _scrubbed(name: str) -> str:
    """A name far past the limit is cut, as masking megabytes would hold up other payments."""
    return excerpt(name, 1024) if len(name) > 1024 else _scrub_short(name)


_scrub_short = functools.lru_cache(1024)(scrub)


def rejection(verdict: Verdict) -> api.ReportOutcomeResponse:
    """It advises no retry: nothing is known here of the payment's other attempts."""
    return api.ReportOutcomeResponse(
        disposition=api.DISPOSITION_REJECTED,
        reason=verdict_text(verdict),
        send_again=verdict in ONLY_FOR_NOW,
    )
