"""From batches to protobuf responses.

Serialised messages merge when joined. So each distinct answer is built once, as a response of one
item, and a batch is those joined: several times cheaper than adding items from Python.
"""

import functools

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array
from authroute.payments import tokens
from authroute.payments.batches import DECISION, Outcomes, Routes, places
from authroute.payments.reasons import Reason, Verdict, reason_text, source_of
from authroute.service.fallback import rejection
from authroute.service.intake import Advice
from authroute_client.v1 import router_pb2 as api

_DECISION_BYTES = np.dtype((np.void, DECISION.itemsize))


def route_answers(routes: Routes) -> api.ExchangeResponse:
    payments, keys = routes.payments, routes.decisions.view(_DECISION_BYTES).tolist()
    answers = {key: _route(key, routes.menus[_menu_of(key)]) for key in set(keys)}
    response = api.ExchangeResponse.FromString(b"".join(map(answers.__getitem__, keys)))
    chances = payments["chance"].tolist()
    for answer, chance, token in zip(response.routes, chances, tokens.issue(payments), strict=True):
        answer.probability = chance
        answer.token = token
    return response


@functools.lru_cache(4096)
def _menu_of(decision: bytes) -> int:
    return int(np.frombuffer(decision, DECISION)["menu"][0])


@functools.lru_cache(4096)
def _route(decision: bytes, menu: tuple[str, ...]) -> bytes:
    order, length, reason = np.frombuffer(decision, DECISION)[["order", "length", "reason"]].item()
    response = api.ExchangeResponse()
    response.routes.add(
        acquirers=[menu[place] for place in places(order, length)],
        source=source_of(Reason(reason)),
        reason=reason_text(Reason(reason)),
    )
    return response.SerializeToString()


def outcome_answers(batch: Outcomes, advice: list[Advice], is_safe: Array, is_kept: bool) -> bytes:
    """`is_kept` says whether the journal has this batch, and all before it."""
    keys = np.empty(len(is_safe), np.int64)
    _pack(batch.payments, batch.outcomes, is_safe, keys)
    answers, listed = {}, keys.tolist()
    for key in set(listed):
        report, (verdict, safe, attempt) = key >> 24, (key & 0xFFFFFF).to_bytes(3)
        if not is_kept and verdict <= Verdict.DUPLICATE:
            verdict = Verdict.NOT_SAVING
        try_next = safe and attempt + 1 < advice[report].attempts_allowed
        decline_class = batch.reports[report].decline_class
        answers[key] = _outcome(verdict, try_next, decline_class, advice[report].wait_seconds)
    return b"".join(map(answers.__getitem__, listed))


@kernel
def _pack(payments: Array, outcomes: Array, is_safe: Array, keys: Array) -> None:
    """All that an answer depends on, as one number."""
    for i, outcome in enumerate(outcomes):
        keys[i] = (
            (outcome.report * 256 + outcome.verdict) * 65_536
            + is_safe[i] * 256
            + payments[i].attempt
        )


@functools.lru_cache(1024)
def _outcome(verdict: int, try_next: bool, decline_class: str, wait_seconds: int) -> bytes:
    answer = api.ReportOutcomeResponse(disposition=api.DISPOSITION_ACCEPTED)
    if verdict == Verdict.DUPLICATE:
        answer.disposition = api.DISPOSITION_DUPLICATE
    elif verdict != Verdict.ACCEPTED:
        answer = rejection(Verdict(verdict), api.RESULT_UNSPECIFIED)
    answer.try_next_acquirer, answer.decline_class = try_next, decline_class
    answer.retry_after_seconds = wait_seconds
    return api.ExchangeResponse(outcomes=[answer]).SerializeToString()
