"""Gives a state of format 1 its ledger.

Format 1 kept one digest for each try, whose lowest bit was set if it may have charged. That
finds duplicates, but it cannot tell an approval from a timeout, nor find a payment's other tries.
The journal can, so the end of it is entered again on top.
"""

from collections.abc import Iterator
from itertools import accumulate, islice
from pathlib import Path

import numpy as np

from authroute.arrays.recent_set import held, refill
from authroute.arrays.types import Array
from authroute.payments.batches import Outcomes
from authroute.payments.reasons import Result, Verdict
from authroute.payments.records import PLAIN_NOTE
from authroute.routing.ledger import FINDING, Alarm, Ledger, enter, keep_notes, new_ledger
from authroute.storage.frames import Kind
from authroute.storage.journal.entries import outcomes_of
from authroute.storage.journal.files import read_frames

_MOST_JOURNAL_BYTES = 512 << 20  # about a million payments
_FRAMES_AT_ONCE = 1024


def upgrade_ledger(ledger: Ledger, old: dict[str, Array], files: list[Path], until: int) -> None:
    """`ledger` is empty, and the checkpoint reflects the journal's `files` up to frame `until`."""
    detailed = new_ledger(len(ledger.entries.records))
    batches = _outcomes(files, until)
    while part := list(islice(batches, _FRAMES_AT_ONCE)):
        payments = np.concatenate([batch.payments for batch in part])
        _enter(detailed, payments, np.concatenate([batch.outcomes for batch in part]))
    details = held(detailed.entries.records, int(detailed.entries.added[0]))
    refill(ledger.entries, np.concatenate([*_inherited(old, details.dtype), details]))
    ledger.inherited_until[0] = ledger.entries.added[0] + len(ledger.entries.records)


def _outcomes(files: list[Path], until: int) -> Iterator[Outcomes]:
    sizes = accumulate(file.stat().st_size for file in reversed(files))
    count = sum(size <= _MOST_JOURNAL_BYTES for size in sizes)
    for frame in read_frames(files[len(files) - count :], lambda damage: None):
        if frame.kind == Kind.OUTCOMES and frame.sequence <= until:
            yield outcomes_of(frame)


def _enter(ledger: Ledger, payments: Array, outcomes: Array) -> None:
    # What was taken for a duplicate was never counted, so here it can only raise an alarm.
    outcomes["verdict"][outcomes["verdict"] == Verdict.DUPLICATE] = Verdict.NOT_SAVING
    findings = np.zeros(len(payments), FINDING)
    is_any_waiting = True
    while is_any_waiting:
        _, is_any_waiting = enter(ledger, True, payments, outcomes, findings)
        lessons = outcomes[findings["is_lesson"]]
        lessons["note"] = np.where(lessons["teaches"], PLAIN_NOTE, 0)
        keep_notes(ledger, findings, lessons)


def _inherited(old: dict[str, Array], dtype: np.dtype) -> list[Array]:
    """A try that may have charged stands as approved, which nothing corrects."""

    def entries(ring: str) -> Array:
        records = np.zeros(len(old[ring]), dtype)
        records["digest"] = old[ring] | np.uint64(1)
        return records

    pending = entries("ledger/pending")
    pending["counted"] = pending["learned"] = Result.PENDING
    pending["alarm"] = Alarm.MAY_BE_CHARGED
    uncounted = entries("ledger/taught")
    uncounted["learned"] = Result.APPROVED
    final = entries("ledger/final")
    was_charged = old["ledger/final"] & np.uint64(1) > 0
    final["counted"] = final["learned"] = np.where(was_charged, Result.APPROVED, Result.DECLINED)
    final["alarm"] = np.where(was_charged, Alarm.MAY_BE_CHARGED, Alarm.NONE)
    final["note"] = PLAIN_NOTE
    return [pending, uncounted, final]
