"""Judges a retry from the earlier attempts that its request lists, so that any pod can."""

from collections.abc import Sequence
from typing import Protocol

from authroute.config.decline_codes import Codes, Next
from authroute.config.schema import Config
from authroute.payments.masking import MAX_TEXT_BYTES
from authroute.payments.reasons import Reason, Result

MAX_EARLIER = 64


class Earlier(Protocol):
    @property
    def result(self) -> int: ...
    @property
    def response_code(self) -> str: ...
    @property
    def advice_code(self) -> str: ...


class RetryPolicy:
    def __init__(self, config: Config) -> None:
        self.codes = Codes(config.codes)
        retry = config.retry
        # A gateway that retries declines by its own rules is capped only if the file gives a cap.
        is_capped = retry.technical_declines or "max_attempts" in retry.model_fields_set
        self.max_declines = retry.max_attempts if is_capped else MAX_EARLIER

    def objection(self, earlier: Sequence[Earlier]) -> Reason | None:
        if len(earlier) > MAX_EARLIER:
            return Reason.NO_ATTEMPTS_LEFT
        sent = [each for each in earlier if each.result != Result.NOT_SENT]
        if any(each.result != Result.DECLINED for each in sent):
            return Reason.MAY_BE_CHARGED
        for each in sent:
            codes = each.response_code[:MAX_TEXT_BYTES], each.advice_code[:MAX_TEXT_BYTES]
            if self.codes.meaning(*codes).next == Next.NEVER:
                return Reason.NEVER_RETRY
        return Reason.NO_ATTEMPTS_LEFT if len(sent) >= self.max_declines else None
