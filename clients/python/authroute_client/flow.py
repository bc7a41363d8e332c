"""One payment, through all its attempts."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from authroute_client.decision import Decision, reason_of
from authroute_client.history import may_have_charged
from authroute_client.receipt import Receipt
from authroute_client.sealed import seal
from authroute_client.texts import without_cards
from authroute_client.v1 import router_pb2 as api

_FIRMNESS = {
    api.RESULT_UNSPECIFIED: 0,
    api.RESULT_PENDING: 1,
    api.RESULT_UNKNOWN: 2,
    api.RESULT_DECLINED: 3,
    api.RESULT_NOT_SENT: 3,
    api.RESULT_APPROVED: 4,
}


class Services(NamedTuple):
    """What a flow needs of its client."""

    route: Callable[[api.RouteRequest], Decision]
    report: Callable[[api.ReportOutcomeRequest], Receipt]
    objection: Callable[[api.RouteRequest], str]  # a code, if nobody may take it


class PaymentFlow:
    """Gives a payment's acquirers one at a time, for as long as another attempt is safe.

        flow = router.start(payment, ["alpha", "beta"])
        while acquirer := flow.next():
            result, code = authorise(acquirer)
            flow.report(acquirer, result, code)

    It gives each acquirer once. It gives none while an attempt has no result, or after any result
    that may have charged the card. It is thread-safe.
    """

    def __init__(self, services: Services, state: api.SavedPayment, may_go_on: bool) -> None:
        self.decision: Decision | None = None  # the latest, with its source and approval chance
        self.reason = ""  # why `next` gave nobody, as "code: explanation"
        self._services = services
        self._state = state
        self._may_go_on = may_go_on
        self._last_receipt: Receipt | None = None  # for the first result of the last attempt
        self._lock = threading.Lock()

    def next(self) -> str | None:
        """The acquirer to try now, or None. A retry may wait for two of the client's deadlines."""
        with self._lock:
            if objection := self._objection():
                self.reason = reason_of(objection)
                return None
            request = api.RouteRequest()
            request.CopyFrom(self._state.request)
            self.decision = self._services.route(request)
            if not self.decision.acquirers:
                self.reason = self.decision.reason
                return None
            self.reason = ""
            self._begin(self.decision.acquirers[0], self.decision.token)
            return self.decision.acquirers[0]

    def report(
        self,
        acquirer: str,
        result: api.Result.ValueType,
        response_code: str | None = None,
        advice_code: str | None = None,
    ) -> Receipt:
        """Takes any result of the attempt at `acquirer`: the first, a later one, or a repeat."""
        with self._lock:
            attempts = self._state.request.earlier
            if not any(each.acquirer == acquirer for each in attempts):
                self._begin(acquirer, b"")  # the gateway chose it by itself
            number = [each.acquirer for each in attempts].index(acquirer)
            attempt = attempts[number]
            outcome = self._decision_of(number).outcome(acquirer, result)
            self._state.may_be_charged |= may_have_charged(outcome.result)
            outcome.response_code = response_code or ""
            outcome.advice_code = advice_code or ""
            receipt = self._services.report(outcome)
            if not attempt.result and number == len(attempts) - 1:
                self._last_receipt = receipt
            if _FIRMNESS.get(outcome.result, 0) > _FIRMNESS[attempt.result]:
                attempt.result = outcome.result
                attempt.response_code = outcome.response_code
                attempt.advice_code = outcome.advice_code
            return receipt

    def save(self) -> str:
        """ASCII text with no card number, from which either client can resume it on any pod."""
        with self._lock:
            request = self._state.request
            is_barred = self._services.objection(request) in ("never-retry", "may-be-charged")
            self._state.is_retry_advised = not is_barred and self._is_retry_advised()
            return seal(without_cards(self._state, request.payment.bin))

    @property
    def attempts(self) -> list[api.EarlierAttempt]:
        """Oldest first, each with its firmest result. One that is under way has none."""
        with self._lock:
            copy = api.RouteRequest(earlier=self._state.request.earlier)
            return copy.earlier[:]

    @property
    def approved_by(self) -> str | None:
        return _approver(self.attempts)

    @property
    def is_open(self) -> bool:
        """Whether an attempt has yet to get a final result, so that it may still be approved."""
        final = _FIRMNESS[api.RESULT_DECLINED]
        return any(_FIRMNESS[each.result] < final for each in self.attempts)

    def _objection(self) -> str:
        request = self._state.request
        if _approver(request.earlier[:]):
            return "approved"
        if self._state.may_be_charged:
            return "may-be-charged"
        if objection := self._services.objection(request):
            return objection
        if not self._may_go_on:
            return "resumed"
        return "not-advised" if request.earlier and not self._is_retry_advised() else ""

    def _is_retry_advised(self) -> bool:
        if self._state.may_be_charged:
            return False
        if self._last_receipt is None:
            return self._state.is_retry_advised
        return self._last_receipt.try_next_acquirer()

    def _begin(self, acquirer: str, token: bytes) -> None:
        self._state.request.earlier.add(acquirer=acquirer)
        self._state.tokens.append(token)
        self._state.is_retry_advised = False
        self._last_receipt = None

    def _decision_of(self, number: int) -> Decision:
        request = api.RouteRequest()
        request.CopyFrom(self._state.request)
        del request.earlier[number:]
        return Decision((), api.SOURCE_UNSPECIFIED, "", 1.0, self._state.tokens[number], request)


def _approver(attempts: list[api.EarlierAttempt]) -> str | None:
    return next((each.acquirer for each in attempts if each.result == api.RESULT_APPROVED), None)
