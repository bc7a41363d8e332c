"""Checks an on-call request, and turns it into commands."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np

from authroute.payments.masking import is_name, scrub
from authroute.payments.records import PAYMENT
from authroute.routing.commands import EVERY_RULE, MAX_COMMANDS, Command
from authroute.routing.controls.resets import RESET_FIELDS
from authroute.service.core import Core
from authroute.service.intake import read_payments
from authroute_client.v1 import router_pb2 as api

_LONGEST_S = 366 * 86_400


def carry_out(core: Core, request: api.CommandRequest) -> str:
    """Returns a summary. Raises ValueError with the reason for a refusal."""
    kind = request.WhichOneof("command")
    if kind is None:
        raise ValueError("the request holds no command")
    held = core.router.commands
    if kind in ("drain", "reset_key", "reset_acquirer") and len(held.slots) >= MAX_COMMANDS:
        raise ValueError(f"there are already {MAX_COMMANDS} drains and resets, which is the limit")
    now = core.clock.now()
    blank = Command(kind="resume", issued=held.after_all(now), note=scrub(request.note[:500]))
    changes, summary = _PLANS[kind](core, getattr(request, kind), now)
    core.obey(blank.model_copy(update=change) for change in changes)
    return summary


Plan = tuple[list[dict[str, object]], str]


def _drain(core: Core, drain: api.DrainCommand, now: float) -> Plan:
    start = drain.start_unix_ms / 1000 or now
    end = start + drain.duration_ms / 1000
    if not 0 < end - start <= _LONGEST_S or start > now + _LONGEST_S:
        raise ValueError("a drain must last more than 0 and at most 366 days, and start within 366")
    if end <= now or start < 0:
        raise ValueError(f"that window is already over; it is now {_moment(now)}")
    summary = f"{_named(core, drain.acquirer)} goes last from {_moment(start)} to {_moment(end)}"
    return [{"kind": "drain", "subject": drain.acquirer, "start": start, "end": end}], summary


def _undrain(core: Core, acquirer: str, now: float) -> Plan:
    own = [d for d in core.router.commands.of("drain") if d.subject == acquirer]
    planned = [drain for drain in own if drain.end > drain.start > now]
    current = [drain for drain in own if drain.start <= now < drain.end]
    if not current and not planned:
        raise ValueError(f"{_named(core, acquirer)} is not drained")
    summary = f"{acquirer} is back in use"
    if planned:
        windows = f"{len(planned)} planned window{'s' * (len(planned) > 1)}"
        kept = f"{summary}; undrain again to cancel {windows}"
        summary = kept if current else f"cancelled {windows} of {acquirer}"
    ended = {"kind": "drain", "subject": acquirer}
    return [ended | {"start": d.start, "end": d.start} for d in current or planned], summary


def _pause(core: Core, rule: str, now: float) -> Plan:
    summary = f"{_rule(core, rule)} now gets the static order; outcomes are still learned from"
    return [{"kind": "pause", "subject": rule}], summary


def _resume(core: Core, rule: str, now: float) -> Plan:
    summary = f"{_rule(core, rule)} is routed as configured again; the guard starts afresh"
    return [{"kind": "resume", "subject": rule}], summary


def _reset_acquirer(core: Core, acquirer: str, now: float) -> Plan:
    summary = f"forgot what was learned about {_named(core, acquirer)}"
    return [{"kind": "reset-acquirer", "subject": acquirer}], summary


def _reset_key(core: Core, payment: api.Payment, now: float) -> Plan:
    read, faults = np.zeros(1, PAYMENT), np.zeros(1, np.uint8)
    read_payments([payment], read, faults, 0)
    key = {field: int(read[field][0]) for field in RESET_FIELDS if read[field][0]}
    if faults[0] or not key:
        raise ValueError("give at least one valid field of the key, such as a merchant or a BIN")
    return [{"kind": "reset-key", "key": key}], "forgot what was learned about that key"


_PLANS: dict[str, Callable[[Core, Any, float], Plan]] = {
    "drain": _drain,
    "undrain": _undrain,
    "pause": _pause,
    "resume": _resume,
    "reset_acquirer": _reset_acquirer,
    "reset_key": _reset_key,
}


def _named(core: Core, acquirer: str) -> str:
    """With a warning if it looks like a slip of the finger."""
    if not is_name(acquirer):
        raise ValueError("name an acquirer in 1 to 128 bytes, with no card number")
    seen = core.state.totals.names
    if acquirer in seen:
        return acquirer
    return f"{acquirer} (warning: never seen here; seen: {', '.join(seen) or 'none'})"


def _rule(core: Core, rule: str) -> str:
    if rule == EVERY_RULE:
        return "every rule"
    if rule not in (names := core.router.policies.names):
        raise ValueError(f"no rule is named '{scrub(rule[:128])}'; there are: {', '.join(names)}")
    return f"rule {rule}"


def _moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"
