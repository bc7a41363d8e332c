"""What has been heard of each payment: it makes an outcome count once, and judges retries.

A try is one attempt of a payment at one acquirer. Its result is the firmest that was reported: see
FIRMNESS. The ledger is a ring of entries, found by payment. Each report that is news adds an entry,
so a try's newest entry is its state.

What always holds:

- A try is counted once and learned from once. A firmer result corrects both.
- Counting waits until the journal can be written, and learning does not. So an entry says what has
  been counted and what has been learned, apart.
- An alarm is never lifted. Any report can raise one, even a duplicate or a rejected one.
- In a fleet, it also holds what the other pods have heard: see fleet/claims.py.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel, steady_kernel
from authroute.arrays.recent_set import Recent, age_of, find, find_older, new_recent, remember
from authroute.arrays.table import Fields
from authroute.arrays.types import Array, Record
from authroute.payments.reasons import FIRMNESS, Reason, Result, Verdict
from authroute.routing.draw import attempt_of

_MOST_READ = 1024  # of one payment's entries
_ENTRY: Fields = [
    ("acquirer", "u4"),  # 0 in an entry that only raises an alarm
    ("attempt", "u1"),
    ("is_first", "?"),  # of its try
    ("counted", "u1"),  # a Result, or 0
    ("learned", "u1"),
    ("note", "u4"),  # the strategy's, on what it learned
    ("alarm", "u1"),
]

# What `enter` found for each outcome.
FINDING = np.dtype(
    [
        ("is_done", "?"),
        ("is_first", "?"),  # nothing had been heard of its try
        ("is_lesson", "?"),  # to be learned from now
        ("is_alarming", "?"),  # it raised an alarm
        ("counted_before", "u1"),  # a Result, or 0
        ("learned_before", "u1"),
        ("note_before", "u4"),
        ("note", "u4"),
        ("slot", "i4"),  # of a lesson's entry
    ]
)


class Alarm(IntEnum):
    NONE = 0
    NEVER_RETRY = 1
    MAY_BE_CHARGED = 2


class Ledger(NamedTuple):
    entries: Recent
    # One count. Until this many have been added, some entries are of format 1, and found by try.
    inherited_until: Array


def new_ledger(window: int) -> Ledger:
    return Ledger(new_recent(window, _ENTRY), np.zeros(1, np.int64))


@steady_kernel
def enter(
    ledger: Ledger, is_saving: bool, payments: Array, outcomes: Array, findings: Array
) -> tuple[int, bool]:
    """Give each outcome its verdict. Returns how many are lessons, and whether any has to wait.

    A correction waits for another call if the result that it corrects came in this one, as that
    has yet to be learned.
    """
    began = ledger.entries.added[0]
    lessons = 0
    is_any_waiting = False
    for i, outcome in enumerate(outcomes):
        finding = findings[i]
        payment = payments[i]
        finding.is_lesson = False
        if finding.is_done or not payment.id:
            continue
        if outcome.verdict > Verdict.DUPLICATE:
            finding.is_alarming = raise_alarm(ledger.entries, digest_of(payment), alarm_of(outcome))
            finding.is_done = True
        else:
            finding.is_done = _enter_one(ledger, began, is_saving, payment, outcome, finding)
        lessons += finding.is_lesson
        is_any_waiting |= not finding.is_done
    return lessons, is_any_waiting


@steady_kernel
def keep_notes(ledger: Ledger, findings: Array, lessons: Array) -> None:
    """`lessons` are the outcomes that `enter` marked, once they have been learned."""
    count = 0
    for finding in findings:
        if finding.is_lesson:
            finding.note = lessons[count].note
            ledger.entries.records[finding.slot].note = finding.note
            count += 1


@steady_kernel
def bar_retries(ledger: Ledger, payments: Array, decisions: Array) -> None:
    """A request that lists earlier attempts may leave out what this pod has heard."""
    for i, payment in enumerate(payments):
        alarm = (
            _story(ledger.entries, digest_of(payment), payment.attempt).alarm
            if payment.tried
            else 0
        )
        if alarm == Alarm.MAY_BE_CHARGED:
            decisions[i].reason = Reason.MAY_BE_CHARGED
        elif alarm and decisions[i].reason != Reason.MAY_BE_CHARGED:
            decisions[i].reason = Reason.NEVER_RETRY


@kernel
def may_try_next(
    ledger: Ledger, payment: Record, finding: Record, most_tries: int, most_declines: int
) -> bool:
    """Advice is given once for a try, as a gateway that got it twice might follow it twice."""
    if not (most_tries and finding.is_first):
        return False
    if payment.is_anonymous and payment.attempt and not payment.tried:
        return False  # nothing tells how its earlier attempts went
    story = _story(ledger.entries, digest_of(payment), payment.attempt)
    if story.alarm or story.last_attempt > payment.attempt or story.declines >= most_declines:
        return False
    return max(story.tries, max(payment.attempt, payment.tried) + story.own_tries) < most_tries


class _Story(NamedTuple):
    alarm: int
    last_attempt: int
    tries: int
    own_tries: int  # at this attempt
    declines: int


@kernel
def _story(entries: Recent, digest: np.uint64, attempt: int) -> _Story:
    alarm = last_attempt = tries = own_tries = declines = 0
    slot = find(entries, digest)
    for _ in range(_MOST_READ):
        if slot < 0:
            return _Story(alarm, last_attempt, tries, own_tries, declines)
        entry = entries.records[slot]
        alarm = max(alarm, entry.alarm)
        if entry.is_first:
            last_attempt = max(last_attempt, entry.attempt)
            tries += 1
            own_tries += entry.attempt == attempt
            declines += entry.learned == Result.DECLINED
        slot = find_older(entries, slot)
    return _Story(Alarm.MAY_BE_CHARGED.value, last_attempt, tries, own_tries, declines)


@kernel
def standing_of(entries: Recent, slot: int) -> tuple[np.uint8, np.uint8, np.uint8, np.uint32]:
    """A try's counted and learned results, its alarm and its note. With no entry, all are 0."""
    if slot < 0:
        return np.uint8(0), np.uint8(0), np.uint8(0), np.uint32(0)
    entry = entries.records[slot]
    return entry.counted, entry.learned, entry.alarm, entry.note


@kernel
def _enter_one(
    ledger: Ledger, began: int, is_saving: bool, payment: Record, outcome: Record, finding: Record
) -> bool:
    entries = ledger.entries
    slot = _latest(ledger, payment, outcome)
    counted, learned, alarm, note = standing_of(entries, slot)
    is_news = FIRMNESS[outcome.result] > FIRMNESS[learned]
    is_counted = is_saving and FIRMNESS[outcome.result] > FIRMNESS[counted]
    was_final = learned != 0 and learned != Result.PENDING
    if is_news and was_final and age_of(entries, slot) < entries.added[0] - began:
        return False

    payment.time = min(payment.time, outcome.time)
    outcome.teaches &= not payment.do_not_learn
    outcome.replaces = learned if is_news and was_final else 0
    outcome.note = note if outcome.replaces else 0
    if is_saving:
        outcome.verdict = Verdict.ACCEPTED if is_counted else Verdict.DUPLICATE
    else:
        outcome.verdict = Verdict.NOT_SAVING
    finding.is_first = slot < 0
    finding.is_lesson = is_news and outcome.result != Result.PENDING
    finding.counted_before = counted
    finding.learned_before = learned
    finding.note_before = finding.note = note

    if is_news or is_counted:
        finding.slot = remember(entries, digest_of(payment))
        entry = entries.records[finding.slot]
        entry.acquirer = short_name(outcome.acquirer)
        entry.attempt = payment.attempt
        entry.is_first = finding.is_first
        entry.counted = outcome.result if is_counted else counted
        entry.learned = outcome.result if is_news else learned
        entry.note = note
        entry.alarm = max(alarm, alarm_of(outcome))
        finding.is_alarming = entry.alarm > alarm
    else:
        finding.is_alarming = raise_alarm(entries, digest_of(payment), alarm_of(outcome))
    return True


@kernel
def raise_alarm(entries: Recent, digest: np.uint64, alarm: int) -> bool:
    """Says whether that was news."""
    if not alarm or alarm <= _story(entries, digest, 0).alarm:
        return False
    entry = entries.records[remember(entries, digest)]
    entry.acquirer = entry.attempt = entry.counted = entry.learned = entry.note = 0
    entry.is_first = False
    entry.alarm = alarm
    return True


@kernel
def alarm_of(outcome: Record) -> int:
    """A result that is missing, or that this version does not know, may also be a charge."""
    if outcome.result != Result.DECLINED and outcome.result != Result.NOT_SENT:
        return Alarm.MAY_BE_CHARGED.value
    return Alarm.NEVER_RETRY.value if outcome.ends_retries else Alarm.NONE.value


@kernel
def _latest(ledger: Ledger, payment: Record, outcome: Record) -> int:
    """The newest slot of this outcome's try, or -1."""
    entries = ledger.entries
    slot = find_try(entries, digest_of(payment), payment.attempt, short_name(outcome.acquirer))
    if slot < 0 and entries.added[0] < ledger.inherited_until[0]:
        return find(entries, mix(attempt_of(payment), outcome.acquirer) | np.uint64(1))
    return slot


@kernel
def find_try(entries: Recent, digest: np.uint64, attempt: int, acquirer: np.uint32) -> int:
    slot = find(entries, digest)
    for _ in range(_MOST_READ):
        if slot < 0:
            break
        entry = entries.records[slot]
        if entry.acquirer == acquirer and entry.attempt == attempt:
            return slot
        slot = find_older(entries, slot)
    return -1


@kernel
def digest_of(payment: Record) -> np.uint64:
    return mix(payment.point, payment.id)


@kernel
def short_name(acquirer: np.uint64) -> np.uint32:
    return np.uint32(acquirer >> np.uint64(16)) | np.uint32(1)
