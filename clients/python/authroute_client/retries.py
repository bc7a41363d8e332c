"""Applies the user's retry settings. The sidecar judges `earlier` with this too."""

import re
from collections.abc import Sequence

from authroute_client.v1 import router_pb2 as api

MAX_EARLIER = 64
_MOST_CODE_CHARACTERS = 128
_PUNCTUATION = re.compile(r"[\s_-]")

Decline = api.EarlierAttempt | api.ReportOutcomeRequest


class Retries:
    """Until settings have been heard, no retry of a decline is advised or routed."""

    def __init__(self, restrictions: api.Restrictions) -> None:
        settings = restrictions.retries
        self._are_known = restrictions.HasField("retries")
        self._max_attempts = settings.max_attempts
        self._advised = frozenset(settings.advised_codes)
        self._not_forbidden = self._advised.union(settings.allowed_codes)
        self.max_declines = settings.max_declines if self._are_known else MAX_EARLIER

    def objection(self, earlier: Sequence[api.EarlierAttempt]) -> str:
        """The code of the reason why nobody may follow these attempts, if there is one."""
        if len(earlier) > MAX_EARLIER:
            return "no-attempts-left"
        sent = [each for each in earlier if each.result != api.RESULT_NOT_SENT]
        if any(each.result != api.RESULT_DECLINED for each in sent):
            return "may-be-charged"
        if sent and not self._are_known:
            return "no-advice"
        if any(map(self.means_never, sent)):
            return "never-retry"
        return "no-attempts-left" if len(sent) >= self.max_declines else ""

    def means_never(self, decline: Decline) -> bool:
        return self._are_known and not self._not_forbidden.issuperset(_codes_of(decline))

    def most_tries(self, outcome: api.ReportOutcomeRequest) -> int:
        """Another acquirer is advised after it while the payment has had fewer."""
        if outcome.result == api.RESULT_NOT_SENT:
            return MAX_EARLIER
        has_code = outcome.result == api.RESULT_DECLINED and outcome.response_code.strip()
        is_advised = has_code and self._advised.issuperset(_codes_of(outcome))
        return self._max_attempts if is_advised else 0


def plain_code(code: str) -> str:
    namespace, _, name = code[:_MOST_CODE_CHARACTERS].casefold().partition(":")
    name = _PUNCTUATION.sub("", name)
    return f"{namespace.strip()}:{name.lstrip('0') or '0' if name.isdecimal() else name}"


def _codes_of(decline: Decline) -> list[str]:
    codes = decline.response_code, decline.advice_code
    return [plain_code(code) for code in codes if code.strip()]
