"""An order of acquirers, from the sidecar or in its place."""

from dataclasses import dataclass, field

from authroute_client.v1 import router_pb2 as api

FALLBACK_REASONS = {
    "timeout": "the sidecar did not answer within the deadline",
    "breaker-open": "the sidecar has stopped answering in time",
    "unavailable": "there is no connection to the sidecar",
    "too-large": "the request is far beyond the sidecar's limits",
    "bad-answer": "the sidecar's answer was not an order of the acquirers offered",
    "closed": "the client is closed",
}
NOBODY_REASONS = {
    "none-allowed": "the rules allow none of the acquirers offered",
    "no-attempts-left": "every acquirer allowed was tried, or as many as the retry settings allow",
    "may-be-charged": "an earlier attempt may have charged the card",
    "never-retry": "an earlier decline's code forbids a retry, or is not known",
    "no-advice": "the retry settings have not been heard, so no decline may be retried",
    "not-advised": "the retry settings do not advise another acquirer after this result",
    "approved": "the payment is approved",
    "resumed": "a resumed payment only takes results, as a copy may be going on elsewhere",
}
_REASONS = FALLBACK_REASONS | NOBODY_REASONS


def reason_of(code: str) -> str:
    return f"{code}: {_REASONS[code]}"


@dataclass(frozen=True, slots=True)
class Decision:
    """The acquirers to try, best first. All of them were offered.

    There is none when nobody may take the payment, and `reason` then says why.
    """

    acquirers: tuple[str, ...]
    source: api.Source.ValueType
    reason: str
    probability: float
    token: bytes = field(repr=False)
    request: api.RouteRequest = field(repr=False)
    approval_chance: float | None = None  # estimated, at the first acquirer

    def outcome(self, acquirer: str, result: api.Result.ValueType) -> api.ReportOutcomeRequest:
        """The report of an attempt: with the token and the payment's id, or else the payment."""
        outcome = api.ReportOutcomeRequest(
            token=self.token,
            acquirer=acquirer,
            result=result,
            attempt=self.request.attempt or len(self.request.earlier),
            decision_point=self.request.decision_point,
            do_not_learn=self.request.do_not_learn,
        )
        if self.token:
            outcome.payment.id = self.request.payment.id
        else:
            outcome.payment.CopyFrom(self.request.payment)
        return outcome
