"""Finds every attempt of a payment in journal files, whether or not their sidecar still runs."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from authroute.routing.batches import TEXT_FIELDS, Outcomes, Routes, places, split_text
from authroute.routing.fields import payment_with
from authroute.routing.reasons import (
    Constraint,
    Group,
    Reason,
    Verdict,
    code,
    reason_text,
    source_of,
)
from authroute.storage.entries import outcomes_of, read_frames, routes_of
from authroute.storage.frames import Kind
from authroute.v1 import router_pb2 as api

_MOST_RECORDS = 200
_DISPOSITIONS = {
    Verdict.ACCEPTED: api.DISPOSITION_ACCEPTED,
    Verdict.DUPLICATE: api.DISPOSITION_DUPLICATE,
}


def explain(
    payment_id: str, files: Iterable[Path], on_damage: Callable[[str], object]
) -> api.ExplainResponse:
    wanted = payment_with(id=payment_id)["id"]
    attempts: list[tuple[int, api.Attempt]] = []
    outcomes: list[tuple[int, int, api.RecordedOutcome]] = []
    context: dict[str, Any] = {}
    for frame in read_frames(files if wanted else (), on_damage, holding=wanted.tobytes()):
        if frame.kind == Kind.CONTEXT:
            context = frame.meta
        elif len(attempts) + len(outcomes) >= _MOST_RECORDS:
            break
        elif wanted.tobytes() not in bytes(frame.parts[0]):
            continue
        elif frame.kind == Kind.ROUTES:
            routes = routes_of(frame)
            for row in np.flatnonzero(routes.payments["id"] == wanted).tolist():
                attempts.append((routes.payments["point"][row], _attempt(routes, row, context)))
        else:
            batch = outcomes_of(frame)
            for row in np.flatnonzero(batch.payments["id"] == wanted).tolist():
                payment = batch.payments[row]
                outcomes.append((payment["point"], payment["attempt"], _outcome(batch, row)))
    attempts.sort(key=lambda pair: pair[1].time_unix_ms)
    for point, number, outcome in sorted(outcomes, key=lambda found: found[2].time_unix_ms):
        own = [each for at, each in attempts if at == point and each.attempt == number]
        if not own:
            own.append(api.Attempt(attempt=number, time_unix_ms=outcome.time_unix_ms))
            attempts.append((point, own[0]))
        earlier = [each for each in own if each.time_unix_ms <= outcome.time_unix_ms]
        (earlier or own)[-1].outcomes.append(outcome)
    ordered = sorted((each for _, each in attempts), key=lambda a: (a.time_unix_ms, a.attempt))
    return api.ExplainResponse(attempts=ordered)


def _attempt(routes: Routes, row: int, context: dict[str, Any]) -> api.Attempt:
    payment, decision = routes.payments[row], routes.decisions[row]
    menu, reason = routes.menus[decision["menu"]], Reason(decision["reason"])
    policies = dict(enumerate(context.get("policies", ())))
    rule, strategy, point = policies.get(decision["policy"], ("", "", ""))
    texts = dict(zip(TEXT_FIELDS, split_text(routes.text)[row], strict=True))
    attempt = api.Attempt(
        attempt=payment["attempt"],
        time_unix_ms=round(payment["time"] * 1000),
        payment=api.Payment(amount_minor=payment["amount_minor"], **texts),
        decision_point=point,
        rule=rule,
        strategy=strategy,
        group=code(Group(payment["group"])),
        source=source_of(reason),
        reason=reason_text(reason),
        probability=round(float(payment["chance"]), 7),
        config_version=context.get("version", ""),
        shadow_choice=menu[decision["shadow"]] if reason == Reason.SHADOW else "",
    )
    options = {option["offered_at"]: option for option in routes.options[row, : len(menu)]}
    answer = places(int(decision["order"]), int(decision["length"]))
    for place in dict.fromkeys([*answer, *range(len(menu))]):
        option = options[place]
        rate, constraint = float(option["rate"]), Constraint(option["constraint"])
        fee = rate * option["approval_fee"] + (1 - rate) * option["decline_fee"]
        attempt.candidates.add(
            acquirer=menu[place],
            rate=None if math.isnan(rate) else rate,
            chance=np.nan_to_num(option["chance"]),
            incident_chance=option["trouble"],
            constraint=code(constraint) if constraint else "",
            contract_bonus=option["bonus"],
            fee_cost=np.nan_to_num(fee),
        )
    return attempt


def _outcome(batch: Outcomes, row: int) -> api.RecordedOutcome:
    outcome = batch.outcomes[row]
    report = batch.reports[outcome["report"]]
    return api.RecordedOutcome(
        time_unix_ms=round(outcome["time"] * 1000),
        acquirer=report.acquirer,
        result=outcome["result"],
        response_code=" ".join(filter(None, (report.response_code, report.advice_code))),
        disposition=_DISPOSITIONS.get(outcome["verdict"], api.DISPOSITION_REJECTED),
    )
