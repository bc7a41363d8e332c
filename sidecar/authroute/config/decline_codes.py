"""What response codes mean. Taken from processors' documentation; `[codes]` overrides any of it."""

import re
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from authroute.config.schema import Code


class Next(IntEnum):
    """What may follow a decline. Of two codes, the stricter counts."""

    RETRY = 0  # elsewhere and at once, if the user allows retries at all
    NOT_ADVISED = 1  # the gateway may still choose to
    NEVER = 2


class Meaning(NamedTuple):
    decline_class: str
    next: Next
    is_about_card: bool  # no acquirer would have done better
    wait_seconds: int = 0


_UNKNOWN = Meaning("unknown", Next.NEVER, is_about_card=False)
_NO_CODE = Meaning("unknown", Next.NOT_ADVISED, is_about_card=False)
_PASSING_FAULT = Meaning("technical", Next.RETRY, is_about_card=False)
_LASTING_FAULT = Meaning("technical", Next.NOT_ADVISED, is_about_card=False)
_FINAL_FAULT = Meaning("technical", Next.NEVER, is_about_card=False)
_UNUSABLE_CARD = Meaning("technical", Next.NEVER, is_about_card=True)
_NOT_NOW = Meaning("discretionary", Next.NOT_ADVISED, is_about_card=True)
_NOT_EVER = Meaning("discretionary", Next.NEVER, is_about_card=True)
_RISK = Meaning("fraud", Next.NEVER, is_about_card=False)
_STOLEN_CARD = Meaning("fraud", Next.NEVER, is_about_card=True)

_ISO = {
    _PASSING_FAULT: "03 05 19 91 96",
    _LASTING_FAULT: "13 86 93 N3",
    _FINAL_FAULT: "12 68",
    _NOT_NOW: "01 02 51 54 55 61 62 65 70 75 78 79 82 1A N4 N7",
    _NOT_EVER: "14 15 46 57 R0 R1 R3",
    _RISK: "59 63 83",
    _STOLEN_CARD: "04 07 41 43",
}

# Each code's spellings: its name in the thesis's table 2.2, which also gives the classes; then
# Adyen's refusal reason, where that differs; then its number.
_ADYEN = {
    _PASSING_FAULT: """
        DECLINED=REFUSED=2  ERROR=ACQUIRER_ERROR=4  INVALID_AMOUNT=7  ISSUER_UNAVAILABLE=9
        NOT_SUPPORTED=10  PIN_VALIDATION_NOT_POSSIBLE=19  DECLINED_NON_GENERIC=27""",
    _LASTING_FAULT: """
        CONTACTLESS_FALLBACK=37  RREQ_NOT_RECEIVED_FROM_DS=39  CURRENT_AID_IS_IN_PENALTY_BOX=40
        3DS_AUTHENTICATION_ERROR=42  TRY_ANOTHER_INTERFACE=44  CHIP_DOWNGRADE_MODE=45""",
    _FINAL_FAULT: """
        UNKNOWN=0  PENDING  TRANSACTION_BLOCKED_BY_ADYEN_TO_PREVENT_EXCESSIVE_RETRY_FEES=46""",
    _UNUSABLE_CARD: """
        INVALID_CARD=INVALID_CARD_NUMBER=8  TRANSACTION_NOT_PERMITTED=23  RESTRICTED_CARD=25""",
    _NOT_NOW: """
        REFERRAL=3  CARD_EXPIRED=EXPIRED_CARD=6  NOT_3D_AUTHENTICATED=3D_NOT_AUTHENTICATED=11
        NOT_ENOUGH_BALANCE=12  INVALID_PIN=17  PIN_TRIES_EXCEEDED=18  NOT_SUBMITTED=21
        CVC_DECLINED=24  WITHDRAWAL_AMOUNT_EXCEEDED=28  WITHDRAWAL_COUNT_EXCEEDED=29
        AVS_DECLINED=32  CARD_REQUIRES_ONLINE_PIN=33  NO_CHECKING_ACCOUNT_AVAILABLE_ON_CARD=34
        NO_SAVINGS_ACCOUNT_AVAILABLE_ON_CARD=35  MOBILE_PIN_REQUIRED=36  AUTHENTICATION_REQUIRED=38
        CVM_REQUIRED_RESTART_PAYMENT=41  ONLINE_PIN_REQUIRED=43""",
    _NOT_EVER: """
        BLOCK_CARD=BLOCKED_CARD=5  CANCELLED=15  SHOPPER_CANCELLED=16  REVOCATION_OF_AUTH=26""",
    _RISK: "ACQUIRER_FRAUD=14  FRAUD=20  FRAUD_CANCELLED=22  ISSUER_SUSPECTED_FRAUD=31",
}

# Mastercard's advice codes. 24 to 30 ask for a wait, in hours.
_WAITS = {24: 1, 25: 24, 26: 48, 27: 96, 28: 144, 29: 192, 30: 240}
_MASTERCARD = {
    _NOT_NOW: "01 02 04",
    _NOT_EVER: "03 21",
    **{_NOT_EVER._replace(wait_seconds=3600 * hours): str(code) for code, hours in _WAITS.items()},
}


def _plain(code: str) -> str:
    """Letter case, punctuation and leading zeros do not matter."""
    namespace, _, name = code.casefold().partition(":")
    name = re.sub(r"[\s_-]", "", name)
    return f"{namespace.strip()}:{name.lstrip('0') or '0' if name.isdecimal() else name}"


_LISTED = [
    ([_plain(f"{namespace}:{name}") for name in spellings.split("=")], meaning)
    for namespace, table in {"iso": _ISO, "adyen": _ADYEN, "mac": _MASTERCARD}.items()
    for meaning, codes in table.items()
    for spellings in codes.split()
]
_FIRST_SPELLING = {name: names[0] for names, _ in _LISTED for name in names}
_MEANINGS = {names[0]: meaning for names, meaning in _LISTED}


def _canonical(code: str) -> str:
    plain = _plain(code)
    return _FIRST_SPELLING.get(plain, plain)


class Codes:
    def __init__(self, overrides: Mapping[str, Code]) -> None:
        self._known = dict(_MEANINGS)
        for name, code in overrides.items():
            self._known[_canonical(name)] = Meaning(
                code.decline_class,
                Next.RETRY if code.retry else Next.NEVER,
                is_about_card=code.decline_class == "discretionary",
                wait_seconds=code.wait_seconds,
            )

    def spellings(self, following: Next) -> list[str]:
        """Of every code after which this may follow, in their plain form."""
        names = self._known.keys() | _FIRST_SPELLING.keys()
        return sorted(name for name in names if self._look_up(name).next == following)

    def is_unknown(self, code: str) -> bool:
        return bool(code.strip()) and _canonical(code) not in self._known

    def meaning(self, response_code: str, advice_code: str = "") -> Meaning:
        """Of a decline. The first code that is known gives the class."""
        given = [self._look_up(response_code) if response_code.strip() else _NO_CODE]
        if advice_code.strip():
            given.append(self._look_up(advice_code))
        first = next((each for each in given if each.decline_class != "unknown"), given[0])
        return first._replace(
            next=max(each.next for each in given),
            wait_seconds=max(each.wait_seconds for each in given),
        )

    def _look_up(self, code: str) -> Meaning:
        return self._known.get(_canonical(code), _UNKNOWN)
