"""From protobuf requests to batches.

Reading a field from Python is most of a payment's cost, so each is read once, by C-level maps.
Whatever repeats within a batch, such as the list of acquirers, is worked out once.
"""

import functools
import secrets
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from authroute.arrays.hashing import digest
from authroute.arrays.types import Array
from authroute.config.decline_codes import Codes
from authroute.config.schema import Config
from authroute.payments import tokens
from authroute.payments.batches import DECISION, Outcomes, Report, Routes
from authroute.payments.fields import TEXT_FIELDS
from authroute.payments.masking import MAX_TEXT_BYTES, is_name, scrub
from authroute.payments.names import short_digest
from authroute.payments.reading import read_fields
from authroute.payments.reasons import Group, Verdict
from authroute.payments.records import MAX_OPTIONS, OPTION, OUTCOME, PAYMENT, Result
from authroute_client.v1 import router_pb2 as api

_payment_of, _token_of = attrgetter("payment"), attrgetter("token")
_texts_of, _amount_of = attrgetter(*TEXT_FIELDS), attrgetter("amount_minor")
_report_of = attrgetter(
    "acquirer", "result", "response_code", "advice_code", "payout", "do_not_learn"
)
_CACHED, _MOST_CACHED_CHARACTERS = 4096, 4096


class OddMenuError(Exception):
    """Some requests offer acquirers that cannot be routed."""

    def __init__(self, is_odd: list[bool]) -> None:
        self.is_odd = is_odd


class _Menu(NamedTuple):
    names: tuple[str, ...]
    payment: bytes  # a PAYMENT with the fields that the request sets
    options: bytes


class Advice(NamedTuple):
    """What a Report means for a retry."""

    attempts_allowed: int  # 0 if it allows none
    wait_seconds: int


def read_payments(
    messages: Sequence[api.Payment], payments: Array, faults: Array, seed: int
) -> bytes:
    payments["amount_minor"] = list(map(_amount_of, messages))
    joined = "\0".join([*map("\0".join, map(_texts_of, messages)), ""])
    if joined.count("\0") != len(messages) * len(TEXT_FIELDS):
        texts = (text for message in messages for text in _texts_of(message))
        joined = "".join(text.replace("\0", " ") + "\0" for text in texts)
    return read_fields(joined, payments, faults, seed)


def read_routes(requests: Sequence[api.RouteRequest], times: float | Array) -> Routes:
    seen: dict[tuple[Any, ...], int] = {}
    index = [
        seen.setdefault((r.attempt, r.decision_point, r.do_not_learn, *r.acquirers[:]), len(seen))
        for r in requests
    ]
    found = [_menu(*key) if _is_small(key[1], *key[3:]) else None for key in seen]
    menus = [menu for menu in found if menu]
    if len(menus) < len(found):
        raise OddMenuError([not found[each] for each in index])
    width = max((len(menu.names) for menu in menus), default=1)
    payments = _repeat([menu.payment for menu in menus], index, PAYMENT)
    offers = [menu.options.ljust(width * OPTION.itemsize, b"\0") for menu in menus]
    options = _repeat(offers, index, OPTION).reshape(len(index), width)
    payments["time"] = times
    decisions, faults = np.zeros(len(index), DECISION), np.zeros(len(index), np.uint8)
    text = read_payments(list(map(_payment_of, requests)), payments, faults, next(_seeds))
    decisions["menu"], decisions["reason"] = index, faults
    return Routes(payments, options, decisions, [menu.names for menu in menus], text)


_seeds = iter(range(secrets.randbits(62) + 1, 2**63))  # for payments with no id


def _repeat(rows: list[bytes], index: list[int], dtype: np.dtype) -> Array:
    if len(rows) == 1:
        return np.frombuffer(bytearray(rows[0]) * len(index), dtype)
    return np.frombuffer(bytearray().join(map(rows.__getitem__, index)), dtype)


def _is_small(*texts: str) -> bool:
    return sum(map(len, texts)) + len(texts) <= _MOST_CACHED_CHARACTERS


@functools.lru_cache(_CACHED)
def _menu(attempt: int, point: str, do_not_learn: bool, *offered: str) -> _Menu | None:
    names = tuple(dict.fromkeys(offered))
    if not 0 < len(names) <= MAX_OPTIONS or not all(map(is_name, names)):
        return None
    payment, options = np.zeros(1, PAYMENT), np.zeros(len(names), OPTION)
    payment["attempt"], payment["point"] = min(attempt, 255), short_digest(point)
    payment["do_not_learn"], payment["candidates"] = do_not_learn, len(names)
    options["acquirer"] = list(map(digest, names))
    return _Menu(names, payment.tobytes(), options.tobytes())


class OutcomeReader:
    def __init__(self, config: Config) -> None:
        self._config, self._codes = config, Codes(config.codes)
        self._cached = functools.lru_cache(_CACHED)(self._interpret)

    def read(
        self, requests: Sequence[api.ReportOutcomeRequest], times: float | Array
    ) -> tuple[Outcomes, list[Advice]]:
        seen: dict[tuple[Any, ...], int] = {}
        index = [seen.setdefault(key, len(seen)) for key in map(_report_of, requests)]
        kinds = [
            (self._cached if _is_small(key[0], *key[2:5]) else self._interpret)(*key)
            for key in seen
        ]
        outcomes = _repeat([kind[0] for kind in kinds], index, OUTCOME)
        outcomes["report"], outcomes["time"] = index, times
        payments, is_whole = tokens.redeem(list(map(_token_of, requests)))
        if np.count_nonzero(is_whole) < len(is_whole):
            _read_tokenless(requests, np.flatnonzero(~is_whole), payments, outcomes)
        reports, advice = [kind[1] for kind in kinds], [kind[2] for kind in kinds]
        return Outcomes(payments, outcomes, reports), advice

    def _interpret(
        self, acquirer: str, result: int, code: str, advice: str, payout: str, do_not_learn: bool
    ) -> tuple[bytes, Report, Advice]:
        outcome = np.zeros(1, OUTCOME)
        if not is_name(acquirer):
            outcome["verdict"] = Verdict.BAD_ACQUIRER
        elif not Result.APPROVED <= result <= Result.PENDING:
            outcome["verdict"] = Verdict.NO_RESULT
        elif max(len(text.encode()) for text in (code, advice, payout)) > MAX_TEXT_BYTES:
            outcome["verdict"] = Verdict.FIELD_TOO_LONG
        if outcome["verdict"][0]:
            return outcome.tobytes(), Report("", "", "", "", ""), Advice(0, 0)
        retry, decline_class, wait = self._config.retry, "", 0
        attempts = 256 if result == Result.NOT_SENT else 0
        if result == Result.DECLINED:
            decline_class, may_retry, wait = self._codes.meaning(code, advice)
            attempts = retry.max_attempts if may_retry and retry.technical_declines else 0
        is_left_out = (
            decline_class == "discretionary" and not self._config.learn_from_cardholder_declines
        )
        outcome["acquirer"], outcome["payout"] = digest(acquirer), digest(payout)
        outcome["result"], outcome["teaches"] = result, not (do_not_learn or is_left_out)
        report = Report(acquirer, scrub(code), scrub(advice), scrub(payout), decline_class)
        return outcome.tobytes(), report, Advice(attempts, wait)


def _read_tokenless(
    requests: Sequence[api.ReportOutcomeRequest], where: Array, payments: Array, outcomes: Array
) -> None:
    own = [requests[at] for at in where.tolist()]
    read, faults = np.zeros(len(own), PAYMENT), np.zeros(len(own), np.uint8)
    read_payments(list(map(_payment_of, own)), read, faults, 0)
    read["attempt"] = [min(request.attempt, 255) for request in own]
    read["point"] = [short_digest(request.decision_point[:MAX_TEXT_BYTES]) for request in own]
    read["group"] = [Group.OFF * request.historical for request in own]
    read["time"] = outcomes["time"][where]
    has_token = np.array([bool(request.token) for request in own])
    verdicts = np.select(
        [outcomes["verdict"][where] > 0, faults > 0, read["id"] > 0, has_token],
        [outcomes["verdict"][where], Verdict.BAD_PAYMENT, Verdict.ACCEPTED, Verdict.BAD_TOKEN],
        Verdict.NO_PAYMENT,
    )
    payments[where], outcomes["verdict"][where] = read, verdicts
