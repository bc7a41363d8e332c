"""The client's own answer, from what it last heard."""

from concurrent.futures import ThreadPoolExecutor

from authroute_client.decision import FALLBACK_REASONS, Decision
from authroute_client.restrictions import Drained, Rules, untried
from authroute_client.saved_restrictions import SavedRestrictions
from authroute_client.v1 import router_pb2 as api

NONE_ALLOWED = "none-allowed: the rules allow none of the acquirers offered"
_ALL_TRIED = "no-attempts-left: every acquirer allowed was tried"
_MAY_BE_CHARGED = "may-be-charged: an earlier attempt may have charged the card"
_NO_ADVICE = "no-advice: only the sidecar can tell whether this decline may be retried"


class StaticOrder:
    def __init__(self, saved: SavedRestrictions) -> None:
        self.rules = Rules(saved.load())
        self._drained = Drained(api.Drains())
        self._saved = saved
        self._saver = ThreadPoolExecutor(1, "authroute-save")  # no payment waits for the disk

    def hear(self, response: api.ExchangeResponse) -> None:
        if response.HasField("drains"):
            self._drained = Drained(response.drains)
        if response.HasField("restrictions"):
            self.rules = Rules(response.restrictions)
            self._saver.submit(self._saved.save, response.restrictions)

    def decide(self, request: api.RouteRequest, code: str) -> Decision:
        order, reason = self._order(request)
        reason = reason or f"{code}: {FALLBACK_REASONS[code]}"
        return Decision(tuple(order), api.SOURCE_FALLBACK, reason, 1.0, b"", request)

    def close(self) -> None:
        self._saver.shutdown(wait=False)

    def _order(self, request: api.RouteRequest) -> tuple[list[str], str]:
        """With the reason, if it is nobody."""
        results = {each.result for each in request.earlier} - {api.RESULT_NOT_SENT}
        if results:
            return [], _NO_ADVICE if results == {api.RESULT_DECLINED} else _MAY_BE_CHARGED
        allowed = self.rules.allowed(request, request.acquirers)
        if not (left := untried(request, allowed)):
            return [], _ALL_TRIED if allowed else NONE_ALLOWED
        return self._drained.last(request, left), ""
