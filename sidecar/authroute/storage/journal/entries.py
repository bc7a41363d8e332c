"""What the journal's frames hold."""

from typing import Any, NamedTuple

import numpy as np

from authroute.arrays.types import Array
from authroute.payments import format_1
from authroute.payments.batches import DECISION, Outcomes, Report, Routes, fitted_text
from authroute.payments.records import OPTION, OUTCOME, fitted
from authroute.storage.frames import Frame, Kind

Entry = tuple[Kind, object, list[bytes]]


def routes_entry(routes: Routes) -> Entry:
    arrays = routes.payments, routes.options, routes.decisions
    parts = [*(array.tobytes() for array in arrays), routes.text, routes.attributes]
    return Kind.ROUTES, routes.menus, parts


def outcomes_entry(batch: Outcomes) -> Entry:
    return Kind.OUTCOMES, batch.reports, [batch.payments.tobytes(), batch.outcomes.tobytes()]


def context_entry(context: dict[str, Any]) -> Entry:
    """`version`, `config`, `policies` as (name, strategy, decision point), and `commands`."""
    return Kind.CONTEXT, context, []


def commands_entry(news: dict[str, Any]) -> Entry:
    """`commands`; and after a step of the clock, the drains' `windows` and `stepped_s`."""
    return Kind.COMMANDS, news, []


def routes_of(frame: Frame) -> Routes:
    decisions = _array(frame.parts[2], DECISION)
    payments = _payments(frame, len(decisions))
    options = _array(frame.parts[1], OPTION).reshape(len(payments), -1)
    text = bytes(frame.parts[3])
    text = format_1.text_of(text) if frame.version == 1 else fitted_text(text, len(payments))
    attributes = bytes(len(payments)) if frame.version == 1 else bytes(frame.parts[4])
    return Routes(payments, options, decisions, list(map(tuple, frame.meta)), text, attributes)


def outcomes_of(frame: Frame) -> Outcomes:
    part = frame.parts[1]
    outcomes = format_1.outcomes_of(part) if frame.version == 1 else _array(part, OUTCOME)
    reports = [Report(*report) for report in frame.meta]
    return Outcomes(_payments(frame, len(outcomes)), outcomes, reports)


class Glance(NamedTuple):
    """What it takes to file a frame of routes or outcomes."""

    ids: Array  # the digests of its payments' ids
    made: Array  # their times
    recorded: float


def glance_at(frame: Frame) -> Glance | None:
    if frame.kind == Kind.ROUTES:
        payments = _payments(frame, len(frame.parts[2]) // DECISION.itemsize)
        times = payments["time"]
    else:
        payments, outcomes, _ = outcomes_of(frame)
        times = outcomes["time"]
    return Glance(payments["id"], payments["time"], times[-1]) if len(times) else None


def _payments(frame: Frame, count: int) -> Array:
    if frame.version == 1:
        return format_1.payments_of(frame.parts[0])
    return fitted(_array(frame.parts[0], np.dtype(np.uint8)).reshape(count, -1))


def _array(part: memoryview, dtype: np.dtype) -> Array:
    return np.frombuffer(bytearray(part), dtype)
