"""What the journal's frames hold."""

from typing import Any

import numpy as np

from authroute.arrays.types import Array
from authroute.payments.batches import DECISION, Outcomes, Report, Routes
from authroute.payments.records import OPTION, OUTCOME, PAYMENT
from authroute.storage.frames import Frame, Kind

Entry = tuple[Kind, object, list[bytes]]


def routes_entry(routes: Routes) -> Entry:
    arrays = routes.payments, routes.options, routes.decisions
    return Kind.ROUTES, routes.menus, [*(array.tobytes() for array in arrays), routes.text]


def outcomes_entry(batch: Outcomes) -> Entry:
    return Kind.OUTCOMES, batch.reports, [batch.payments.tobytes(), batch.outcomes.tobytes()]


def context_entry(context: dict[str, Any]) -> Entry:
    """`version`, `config`, `policies` as (name, strategy, decision point), and `commands`."""
    return Kind.CONTEXT, context, []


def routes_of(frame: Frame) -> Routes:
    payments, options, decisions = map(_array, frame.parts, (PAYMENT, OPTION, DECISION))
    menus, text = list(map(tuple, frame.meta)), bytes(frame.parts[3])
    return Routes(payments, options.reshape(len(payments), -1), decisions, menus, text)


def outcomes_of(frame: Frame) -> Outcomes:
    payments, outcomes = map(_array, frame.parts, (PAYMENT, OUTCOME))
    return Outcomes(payments, outcomes, [Report(*report) for report in frame.meta])


def _array(part: memoryview, dtype: np.dtype) -> Array:
    return np.frombuffer(bytearray(part), dtype)
