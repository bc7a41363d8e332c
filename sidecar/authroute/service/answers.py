"""From batches to protobuf responses.

Serialised messages merge when joined. So each distinct answer is built once, as a response of one
item, and a batch is those joined: several times cheaper than adding items from Python.
"""

import functools

from authroute.routing import tokens
from authroute.routing.batches import Outcomes, Routes, places
from authroute.routing.reasons import Reason, Verdict, reason_text, source_of
from authroute.service.fallback import rejection
from authroute.service.intake import Advice
from authroute.strategies.records import Array
from authroute.v1 import router_pb2 as api


def route_answers(routes: Routes) -> api.ExchangeResponse:
    payments, decisions = routes.payments, routes.decisions
    columns = decisions["order"], decisions["length"], decisions["reason"]
    menus = map(routes.menus.__getitem__, decisions["menu"].tolist())
    answers = map(_route, menus, *(column.tolist() for column in columns))
    response = api.ExchangeResponse.FromString(b"".join(answers))
    chances = payments["chance"].astype(float).round(7).tolist()
    for answer, chance, token in zip(response.routes, chances, tokens.issue(payments), strict=True):
        answer.probability = chance
        answer.token = token
    return response


@functools.lru_cache(4096)
def _route(menu: tuple[str, ...], order: int, length: int, reason: int) -> bytes:
    response = api.ExchangeResponse()
    response.routes.add(
        acquirers=[menu[place] for place in places(order, length)],
        source=source_of(Reason(reason)),
        reason=reason_text(Reason(reason)),
    )
    return response.SerializeToString()


def outcome_answers(batch: Outcomes, advice: list[Advice], is_safe: Array, is_kept: bool) -> bytes:
    """`is_kept` says whether the journal has this batch, and all before it."""
    outcomes, attempts = batch.outcomes, batch.payments["attempt"]
    columns = outcomes["report"], outcomes["verdict"], is_safe, attempts
    keys = list(zip(*(column.tolist() for column in columns), strict=True))
    answers = {}
    for key in set(keys):
        report, verdict, safe, attempt = key
        if not is_kept and verdict <= Verdict.DUPLICATE:
            verdict = Verdict.NOT_SAVING
        try_next = safe and attempt + 1 < advice[report].attempts_allowed
        decline_class = batch.reports[report].decline_class
        answers[key] = _outcome(verdict, try_next, decline_class, advice[report].wait_seconds)
    return b"".join(map(answers.__getitem__, keys))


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
