"""What the sidecar knows, as the API's messages. Nothing here changes state."""

import numpy as np

from authroute.config.schema import DEFAULT_RULE
from authroute.payments.batches import Routes
from authroute.payments.fields import MAX_OPTIONS
from authroute.payments.names import NAME_BITS, name_digest
from authroute.payments.reasons import Constraint, Reason, Verdict, code, reason_text, source_of
from authroute.routing.controls import contracts
from authroute.routing.counters import Totals
from authroute.service.messages.former_digests import carry_over
from authroute.service.messages.routes import InvalidMenuError, read_routes
from authroute.service.runtime.clock import LATEST_MS
from authroute.service.runtime.core import Core
from authroute.strategies.base import Factor
from authroute_client.v1 import router_pb2 as api

_MAX_INCIDENTS = 50


def stats(core: Core, totals: Totals) -> api.GetStatsResponse:
    """Returns the statistics for `totals`, which are this pod's or the fleet's."""
    router = core.router
    counts = totals.counts[0]
    now = core.clock.now()
    reasons = {reason: int(counts["reasons"][reason]) for reason in Reason}
    verdicts = {verdict: int(counts["verdicts"][verdict]) for verdict in Verdict}
    rejections = {code(v): n for v, n in verdicts.items() if n and v > Verdict.DUPLICATE}
    learned, static, fallbacks = (
        sum(count for reason, count in reasons.items() if source_of(reason) == source)
        for source in (api.SOURCE_LEARNED, api.SOURCE_STATIC, api.SOURCE_FALLBACK)
    )
    response = api.GetStatsResponse(
        routed=learned + static + fallbacks,
        learned=learned,
        static_order=static,
        fallbacks=fallbacks,
        decision_reasons={code(r): n for r, n in reasons.items() if n and r != Reason.LEARNED},
        outcomes_accepted=verdicts[Verdict.ACCEPTED],
        outcomes_duplicate=verdicts[Verdict.DUPLICATE],
        outcomes_rejected=sum(rejections.values()),
        rejection_reasons=rejections,
        outcomes_pending=int(counts["pending"]),
        unanswered=max(int(counts["awaited"]), 0),
        keys=router.tables.keys(),
        strategy=router.config.strategy,
        config_version=core.setup.version,
        ready=True,
        problems=core.problems.current(),
        outcomes_corrected=int(counts["corrected"]),
        pending_expired=int(counts["expired"]),
        unknown_codes=totals.unknown_codes,
        incidents=incidents(core),
        factors=_main_factors(core),
        time_unix_ms=round(1000 * now),
        is_event_clock=not core.clock.is_wall,
    )
    for name, first, attempts, approved in totals.by_acquirer():
        response.acquirers.add(name=name, routed_first=first, attempts=attempts, approved=approved)
    for command, start, end in sorted(router.commands.drains.values(), key=lambda d: d[1:]):
        if end > now:
            (response.planned_drains if start > now else response.drains).add(
                acquirer=command.subject,
                remaining_ms=round(1000 * (end - now)),
                scope=command.scope | command.masked,
                start_unix_ms=round(1000 * start) if start > now else 0,
                end_unix_ms=round(1000 * end),
                note=command.note,
            )
    for rule in router.policies.names:
        if (ruling := router.commands.latest_for_rule(rule)) and ruling.kind != "resume":
            why = "paused" if ruling.kind == "pause" else "stopped by the guard"
            response.stopped_rules[rule] = f"{why}: {ruling.note}" if ruling.note else why
    names = [name for name, acquirer in router.config.acquirers.items() if acquirer.has_contract]
    for name, contract in zip(names, router.contracts, strict=True):
        share, least, most = contracts.share_and_limits(contract, router.tallies, now)
        response.contracts.add(acquirer=name, share=share, min_share=least, max_share=most)
    return response


def incidents(core: Core) -> list[api.Incident]:
    """Returns the current incidents, most certain first, with their names where known."""
    now = core.clock.now()
    found = {each for strategy in core.router.strategies for each in strategy.incidents(now)}
    worst = sorted(found, key=lambda incident: -incident.confidence)[:_MAX_INCIDENTS]
    names = {int(name_digest(name)): name for name in core.state.acquirers} if worst else {}
    names[0] = ""
    places = core.names.describe([incident.scope for incident in worst])
    listed = [
        api.Incident(
            acquirer=names.get(incident.acquirer & int(NAME_BITS), "(unnamed)"),
            scope=scope,
            where=where,
            severity=incident.severity,
            confidence=incident.confidence,
            place_id=f"{incident.place:016x}",
        )
        for incident, (scope, where) in zip(worst, places, strict=True)
    ]
    for incident in listed:
        if not is_named(incident) and incident.place_id in core.names.places:
            incident.scope, incident.where = core.names.places[incident.place_id]
    return listed


def is_named(incident: api.Incident) -> bool:
    return bool(incident.where) or incident.scope == "all"


def _main_factors(core: Core) -> list[api.Factor]:
    """Returns the main factors of the first strategy that chooses acquirers and has any."""
    for engine, strategy in zip(core.router.policies.engines, core.router.strategies, strict=True):
        if not engine.point and (factors := strategy.main_factors()):
            return _described(core, factors, [])
    return []


def _described(core: Core, factors: list[Factor], asked: list[Routes]) -> list[api.Factor]:
    places = core.names.describe([factor.scope for factor in factors], asked)
    return [
        api.Factor(scope=scope, where=where, points=round(factor.points, 2))
        for factor, (scope, where) in zip(factors, places, strict=True)
    ]


def inspect(core: Core, request: api.RouteRequest) -> api.InspectResponse:
    """Returns each acquirer's estimate for a payment, best first, without routing it.

    Raises ValueError with the reason, if the payment could not be routed.
    """
    router = core.router
    if not request.acquirers:
        point = router.config.points.get(request.decision_point)
        known = (point.options or ()) if point else core.state.acquirers
        request.acquirers.extend(known[:MAX_OPTIONS])
    if not request.acquirers:
        return api.InspectResponse(rule=DEFAULT_RULE, strategy=router.config.strategy)
    try:
        routes = read_routes([request], _time_of(core, request), core.setup.fallback)
    except InvalidMenuError:
        raise ValueError(reason_text(Reason.BAD_ACQUIRERS)) from None
    payments, options, decisions, (menu,), *_ = routes
    carry_over(core.state, core.setup.secret.keyring, [request], payments)
    router.weigh(payments, options, decisions)
    reason = Reason(decisions["reason"][0])
    if source_of(reason) == api.SOURCE_FALLBACK and reason not in (
        Reason.NONE_ALLOWED,
        Reason.NO_ATTEMPTS_LEFT,
    ):
        raise ValueError(reason_text(reason))
    policy = decisions["policy"][0]
    engine = router.policies.rows["engine"][policy]
    payments["candidates"] = len(menu)  # those left out have estimates too
    strategy = router.strategies[engine]
    estimates = strategy.inspect(*router.as_seen(payments, options))
    response = api.InspectResponse(
        rule=router.policies.names[policy], strategy=router.policies.engines[engine].strategy
    )
    likeliest = options["chance"].max()
    ranked = sorted(
        zip(options[0], estimates, strict=True),
        key=lambda pair: (pair[0]["constraint"], pair[0]["chance"] < likeliest, -pair[0]["score"]),
    )
    for option, estimate in ranked:
        if not isinstance(estimate.level, str):
            ((level, _),) = core.names.describe([estimate.level], [routes])
            estimate = estimate._replace(level=level)
        response.estimates.add(
            acquirer=menu[option["offered_at"]],
            chance=option["chance"] if decisions["length"][0] else 0,
            constraint=code(Constraint(option["constraint"])) if option["constraint"] else "",
            **estimate._asdict(),
        )
    options = np.array([[option for option, _ in ranked]])
    if not options["constraint"][0, :2].any():  # or else it was not the strategy that decided
        factors = strategy.factors(*router.as_seen(payments, options))
        response.factors.extend(_described(core, factors, [routes]))
    return response


def _time_of(core: Core, request: api.RouteRequest) -> float:
    """Returns the time that a route would be given, but does not move the clock."""
    is_given = not core.clock.is_wall and 0 < request.time_unix_ms < LATEST_MS
    return request.time_unix_ms / 1000 if is_given else core.clock.now()
