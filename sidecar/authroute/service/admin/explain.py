"""Tells a payment's story from its journal records: each attempt, with its outcomes."""

import math
from itertools import islice
from typing import Any

import numpy as np

from authroute.payments.attributes import split_attributes
from authroute.payments.batches import Outcomes, Routes, places, split_text
from authroute.payments.fields import TEXT_FIELDS
from authroute.payments.reading import payment_with
from authroute.payments.reasons import (
    FIRMNESS,
    Constraint,
    Group,
    Reason,
    Verdict,
    code,
    reason_text,
    source_of,
)
from authroute.storage.archive.layout import Days
from authroute.storage.journal.search import search
from authroute.storage.sources import Sources
from authroute_client.v1 import router_pb2 as api

_MOST_RECORDS = 200
_DISPOSITIONS = {
    Verdict.ACCEPTED: api.DISPOSITION_ACCEPTED,
    Verdict.DUPLICATE: api.DISPOSITION_DUPLICATE,
}


def explain(payment_id: str, sources: Sources, days: Days) -> api.ExplainResponse:
    """Raises ArchiveError, NewerFormatError and OSError."""
    wanted = payment_with(id=payment_id)["id"]
    damage: list[str] = []
    found = search(wanted, sources.holding(wanted, days), damage.append)
    attempts: list[tuple[int, api.Attempt]] = []
    outcomes: list[tuple[int, int, api.RecordedOutcome]] = []
    for batch, row, context in islice(found, _MOST_RECORDS):
        payment = batch.payments[row]
        if isinstance(batch, Routes):
            attempts.append((payment["point"], _attempt(batch, row, context)))
        else:
            outcomes.append((payment["point"], payment["attempt"], _outcome(batch, row)))
    _mark_standing(outcomes)
    attempts.sort(key=lambda pair: pair[1].time_unix_ms)
    for point, number, outcome in sorted(outcomes, key=lambda each: each[2].time_unix_ms):
        own = [each for at, each in attempts if at == point and each.attempt == number]
        if not own:
            own.append(api.Attempt(attempt=number, time_unix_ms=outcome.time_unix_ms))
            attempts.append((point, own[0]))
        earlier = [each for each in own if each.time_unix_ms <= outcome.time_unix_ms]
        (earlier or own)[-1].outcomes.append(outcome)
    ordered = sorted((each for _, each in attempts), key=lambda a: (a.time_unix_ms, a.attempt))
    return api.ExplainResponse(
        attempts=ordered, warnings=(f"skipped: {each}" for each in damage[:20])
    )


def _mark_standing(outcomes: list[tuple[int, int, api.RecordedOutcome]]) -> None:
    """Of each try's results, the first of the firmest. They may have reached different pods."""
    standing: dict[tuple[int, int, str], api.RecordedOutcome] = {}
    in_order = sorted(outcomes, key=lambda found: (found[2].disposition, found[2].time_unix_ms))
    for point, number, outcome in in_order:
        if outcome.disposition != api.DISPOSITION_REJECTED:
            held = standing.setdefault((point, number, outcome.acquirer), outcome)
            if FIRMNESS[outcome.result] > FIRMNESS[held.result]:
                standing[point, number, outcome.acquirer] = outcome
    for outcome in standing.values():
        outcome.stands = True


def _attempt(routes: Routes, row: int, context: dict[str, Any]) -> api.Attempt:
    payment = routes.payments[row]
    decision = routes.decisions[row]
    menu = routes.menus[decision["menu"]]
    reason = Reason(decision["reason"])
    policies = dict(enumerate(context.get("policies", ())))
    rule, strategy, point = policies.get(decision["policy"], ("", "", ""))
    texts = dict(zip(TEXT_FIELDS, split_text(routes.text)[row], strict=True))
    attributes = split_attributes(routes.attributes)[row]
    attempt = api.Attempt(
        attempt=payment["attempt"],
        time_unix_ms=round(payment["time"] * 1000),
        payment=api.Payment(amount_minor=payment["amount_minor"], attributes=attributes, **texts),
        decision_point=point,
        rule=rule,
        strategy=strategy,
        group=code(Group(payment["group"])),
        source=source_of(reason),
        reason=reason_text(reason),
        probability=round(float(payment["chance"]), 7),
        config_version=context.get("version", ""),
        is_repeat=bool(payment["is_repeat"]),
        shadow_choice=menu[decision["shadow"]] if reason == Reason.SHADOW else "",
    )
    options = {option["offered_at"]: option for option in routes.options[row, : len(menu)]}
    answer = places(int(decision["order"]), int(decision["length"]))
    attempt.acquirers.extend(menu[place] for place in answer)
    for place in dict.fromkeys([*answer, *range(len(menu))]):
        option = options[place]
        rate = float(option["rate"])
        constraint = Constraint(option["constraint"])
        fee = rate * option["approval_fee"] + (1 - rate) * option["decline_fee"]
        attempt.candidates.add(
            acquirer=menu[place],
            rate=None if math.isnan(rate) else rate,
            chance=np.nan_to_num(option["chance"]) if answer else 0,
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
