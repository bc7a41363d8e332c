"""What response codes mean. Taken from processors' documentation; `[codes]` overrides any of it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from authroute.config.schema import Code

_HOUR, _DAY = 3600, 86_400


def _codes(
    namespace: str, kind: Literal["discretionary", "technical", "fraud"], names: str, retry: bool
) -> dict[str, Code]:
    meaning = Code.model_construct(decline_class=kind, retry=retry, wait_seconds=0)
    return {f"{namespace}:{name}": meaning for name in names.split()}


# The thesis's table 2.2, less APPROVED, which is its class "success".
_ADYEN = (
    _codes(
        "adyen",
        "discretionary",
        "REFERRAL BLOCK_CARD CARD_EXPIRED NOT_3D_AUTHENTICATED NOT_ENOUGH_BALANCE CANCELLED "
        "SHOPPER_CANCELLED INVALID_PIN PIN_TRIES_EXCEEDED NOT_SUBMITTED CVC_DECLINED "
        "REVOCATION_OF_AUTH WITHDRAWAL_AMOUNT_EXCEEDED WITHDRAWAL_COUNT_EXCEEDED",
        False,
    )
    | _codes(
        "adyen",
        "technical",
        "DECLINED ERROR INVALID_AMOUNT ISSUER_UNAVAILABLE NOT_SUPPORTED "
        "PIN_VALIDATION_NOT_POSSIBLE DECLINED_NON_GENERIC",
        True,
    )
    # The card may have been charged, or the schemes forbid another attempt.
    | _codes(
        "adyen",
        "technical",
        "UNKNOWN PENDING INVALID_CARD RESTRICTED_CARD TRANSACTION_NOT_PERMITTED",
        False,
    )
    | _codes("adyen", "fraud", "ACQUIRER_FRAUD FRAUD FRAUD_CANCELLED", False)
)
_ISO = (
    _codes("iso", "technical", "03 05 19 91 96", True)
    | _codes("iso", "technical", "12 14 15 57 62 86 93 N3", False)
    | _codes("iso", "discretionary", "46 51 54 55 61 65 70 75 78 82 1A N4 N7 R0 R1 R3", False)
    | _codes("iso", "fraud", "04 07 41 43 59", False)
)
_WAITS = {
    24: _HOUR,
    25: _DAY,
    26: 2 * _DAY,
    27: 4 * _DAY,
    28: 6 * _DAY,
    29: 8 * _DAY,
    30: 10 * _DAY,
}
_MASTERCARD_ADVICE = _codes("mac", "discretionary", "03 21", False) | {
    f"mac:{number}": Code.model_construct(decline_class="discretionary", wait_seconds=wait)
    for number, wait in _WAITS.items()
}


class Meaning(NamedTuple):
    decline_class: str
    may_retry: bool  # elsewhere and at once, if the user allows retries at all
    wait_seconds: int


class Codes:
    def __init__(self, overrides: Mapping[str, Code]) -> None:
        own = {_canonical(code): meaning for code, meaning in overrides.items()}
        self._known = _ADYEN | _ISO | _MASTERCARD_ADVICE | own

    def meaning(self, response_code: str, advice_code: str = "") -> Meaning:
        """Of a decline. A code that is not known never allows a retry."""
        given = [self._known.get(_canonical(c)) for c in (response_code, advice_code) if c.strip()]
        known = [code for code in given if code]
        return Meaning(
            known[0].decline_class if known else "unknown",
            bool(response_code.strip()) and all(code and code.retry for code in given),
            max((code.wait_seconds for code in known), default=0),
        )


def _canonical(code: str) -> str:
    namespace, _, name = code.partition(":")
    namespace, name = namespace.strip().lower(), name.strip().upper().replace(" ", "_")
    return f"{namespace}:{name.zfill(2) if name.isdigit() else name}"
