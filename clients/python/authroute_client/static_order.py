"""The client's own answer, from what it last heard."""

from authroute_client.decision import Decision, reason_of
from authroute_client.restrictions import Drained, Rules, untried
from authroute_client.retries import Retries
from authroute_client.v1 import router_pb2 as api


class StaticOrder:
    def __init__(self, restrictions: api.Restrictions) -> None:
        self._drained = Drained(api.Drains())
        self.restrict(restrictions)

    def restrict(self, restrictions: api.Restrictions) -> None:
        self.rules = Rules(restrictions)
        self.retries = Retries(restrictions)
        self.restrictions = restrictions

    def hear(self, response: api.ExchangeResponse) -> None:
        if response.HasField("drains"):
            self._drained = Drained(response.drains)
        if response.HasField("restrictions"):
            self.restrict(response.restrictions)

    def decide(self, request: api.RouteRequest, code: str) -> Decision:
        order, objection = self.order(request)
        reason = reason_of(objection or code)
        return Decision(tuple(order), api.SOURCE_FALLBACK, reason, 1.0, b"", request)

    def order(self, request: api.RouteRequest) -> tuple[list[str], str]:
        """With the reason's code, if it is nobody."""
        if objection := self.retries.objection(request.earlier):
            return [], objection
        allowed = self.rules.allowed(request, request.acquirers)
        if not (left := untried(request, allowed)):
            return [], "no-attempts-left" if allowed else "none-allowed"
        return self._drained.last(request, left), ""
