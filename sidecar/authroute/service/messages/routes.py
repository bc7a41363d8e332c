"""From requests for a route to a batch."""

import functools
import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from authroute.arrays.hashing import digest
from authroute.arrays.types import Array
from authroute.payments.batches import DECISION, Routes
from authroute.payments.fields import MAX_OPTIONS
from authroute.payments.masking import MAX_TEXT_BYTES, excerpt, is_name
from authroute.payments.reasons import Constraint
from authroute.payments.records import OPTION, PAYMENT
from authroute.service.messages.fallback import Fallback
from authroute.service.messages.intake import (
    CACHED,
    MOST_ATTEMPTS,
    is_small,
    payment_of,
    point_of,
    read_payments,
    repeated,
)
from authroute_client.retries import MAX_EARLIER
from authroute_client.v1 import router_pb2 as api

_seeds = iter(range(secrets.randbits(62) + 1, 2**63))  # for payments with no id


class OddMenuError(Exception):
    """Some requests offer acquirers that cannot be routed."""

    def __init__(self, is_odd: list[bool]) -> None:
        self.is_odd = is_odd


class _Menu(NamedTuple):
    names: tuple[str, ...]
    payment: bytes  # a PAYMENT with the fields that the request sets
    options: bytes


def read_routes(
    requests: Sequence[api.RouteRequest], times: float | Array, fallback: Fallback
) -> Routes:
    seen: dict[tuple[Any, ...], int] = {}
    index = [
        seen.setdefault(
            (r.attempt, len(r.earlier), r.do_not_learn, r.decision_point, *r.acquirers[:]),
            len(seen),
        )
        for r in requests
    ]
    found = [_menu(*key) if is_small(*key[3:]) else None for key in seen]
    menus = [menu for menu in found if menu]
    if len(menus) < len(found):
        raise OddMenuError([not found[each] for each in index])
    width = max((len(menu.names) for menu in menus), default=1)
    payments = repeated([menu.payment for menu in menus], index, PAYMENT)
    offers = [menu.options.ljust(width * OPTION.itemsize, b"\0") for menu in menus]
    options = repeated(offers, index, OPTION).reshape(len(index), width)
    payments["time"] = times
    faults = np.zeros(len(index), np.uint8)
    texts = read_payments(list(map(payment_of, requests)), payments, faults, next(_seeds))
    decisions = np.zeros(len(index), DECISION)
    decisions["menu"] = index
    decisions["reason"] = faults
    routes = Routes(payments, options, decisions, [menu.names for menu in menus], *texts)
    if any(key[1] for key in seen):
        for row in np.flatnonzero(payments["tried"]).tolist():
            _judge_retry(requests[row], routes, row, fallback)
    # A field that could not be read has no digest, so its restrictions are found from its text.
    for row in faults.nonzero()[0].tolist():
        names = menus[index[row]].names
        allowed = fallback.rules.allowed(requests[row], names)
        options["constraint"][row, : len(names)][[n not in allowed for n in names]] = (
            Constraint.NOT_ALLOWED
        )
    return routes


def _judge_retry(request: api.RouteRequest, routes: Routes, row: int, fallback: Fallback) -> None:
    if objection := fallback.objection(request):
        routes.decisions["reason"][row] = objection
    tried = {each.acquirer for each in request.earlier[:MAX_EARLIER]}
    last = request.earlier[-1]
    code = excerpt(last.response_code, MAX_TEXT_BYTES).strip().lower()
    routes.payments["tried_at"][row] = _small_digest(*sorted(filter(is_name, tried)))
    routes.payments["failed_with"][row] = _small_digest(str(last.result), code)
    for place, name in enumerate(routes.menus[routes.decisions["menu"][row]]):
        if name in tried:
            routes.options["constraint"][row, place] = Constraint.TRIED


@functools.lru_cache(CACHED)
def _small_digest(*texts: str) -> int:
    return int(digest("\0".join(texts))) % (2**16 - 1) + 1


@functools.lru_cache(CACHED)
def _menu(attempt: int, tried: int, do_not_learn: bool, point: str, *offered: str) -> _Menu | None:
    names = tuple(dict.fromkeys(offered))
    if not 0 < len(names) <= MAX_OPTIONS or not all(map(is_name, names)):
        return None
    payment = np.zeros(1, PAYMENT)
    payment["attempt"] = min(attempt or tried, MOST_ATTEMPTS)
    payment["tried"] = min(tried, MOST_ATTEMPTS)
    payment["point"] = point_of(point)
    payment["do_not_learn"] = do_not_learn
    payment["candidates"] = len(names)
    options = np.zeros(len(names), OPTION)
    options["acquirer"] = list(map(digest, names))
    return _Menu(names, payment.tobytes(), options.tobytes())
