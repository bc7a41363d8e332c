"""What this client has reported of recent payments, to judge a retry without the sidecar."""

import secrets
import threading
from collections import OrderedDict
from typing import NamedTuple

from authroute_client.retries import MAX_EARLIER, Retries
from authroute_client.v1 import router_pb2 as api

_MOST_KEPT = 100_000


class _Try(NamedTuple):
    attempt: int
    acquirer: str
    is_declined: bool


class Story(NamedTuple):
    """Of one payment."""

    may_be_charged: bool = False
    is_ended: bool = False  # no retry may follow, for that reason or another
    tries: tuple[_Try, ...] = ()

    def allows_more(self, attempt: int, most_tries: int, max_declines: int) -> bool:
        if self.is_ended or any(each.attempt > attempt for each in self.tries):
            return False
        own_tries = sum(each.attempt == attempt for each in self.tries)
        declines = sum(each.is_declined for each in self.tries)
        return declines < max_declines and max(len(self.tries), attempt + own_tries) < most_tries


_UNHEARD = Story()
_CHARGED = Story(may_be_charged=True, is_ended=True)


class History:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stories: OrderedDict[int, Story] = OrderedDict()

    def add(self, payment: int, outcome: api.ReportOutcomeRequest, retries: Retries) -> bool:
        """Says whether it is the first word of a try that failed."""
        with self._lock:
            before = self.story(payment)
            after = self._stories[payment] = _continued(before, outcome, retries)
            if len(self._stories) > _MOST_KEPT:
                self._stories.popitem(last=False)
        return len(after.tries) > len(before.tries)

    def story(self, payment: int) -> Story:
        return self._stories.get(payment, _UNHEARD)


def may_have_charged(result: int) -> bool:
    return result not in (api.RESULT_DECLINED, api.RESULT_NOT_SENT)


def payment_of(name: str | bytes, decision_point: str) -> int:
    """By its id or token. A payment with neither is like no other."""
    return hash((name, decision_point)) if name else secrets.randbits(63)


def _continued(story: Story, outcome: api.ReportOutcomeRequest, retries: Retries) -> Story:
    if story.may_be_charged or may_have_charged(outcome.result):
        return _CHARGED
    is_declined = outcome.result == api.RESULT_DECLINED
    if len(story.tries) >= MAX_EARLIER or (is_declined and retries.means_never(outcome)):
        return story._replace(is_ended=True)
    own = _Try(outcome.attempt, outcome.acquirer, is_declined)
    if any(each.attempt == own.attempt and each.acquirer == own.acquirer for each in story.tries):
        return story
    return story._replace(tries=(*story.tries, own))
