"""Shows an outcome to the filters of its payment, and names the scope that is most to blame."""

import math

import numpy as np

from authroute.arrays.fading_sums import kept, locate
from authroute.arrays.jit import kernel
from authroute.arrays.table import touch_node
from authroute.arrays.types import Array, Record
from authroute.payments.reasons import Result
from authroute.strategies.adaptive.layout import (
    REFUSED,
    SEVERITIES,
    Learner,
    Model,
    Work,
    as_alarm,
)
from authroute.strategies.adaptive.path import combined
from authroute.strategies.adaptive.terms import MOST_TRAITS, Level, node_key
from authroute.strategies.adaptive.traits import LAST_BAND, Trait
from authroute.strategies.adaptive.watch.alarms import is_named, raise_alarm
from authroute.strategies.adaptive.watch.filters import left_by, ratio, total, update

_LEAST_UNREACHED = 0.003  # how often a healthy acquirer cannot be reached, at least
_MOST_RATE = 0.985
# An outcome counts for less, the more later payments have been heard of, and for nothing past this.
# Approvals may well come minutes after declines, and to leave them out would be unfair.
_ANSWER_PATIENCE_S = 1800.0
_TIMEOUT_PATIENCE_S = 300.0
_CORRECTION_S = 3000.0
_SUSPECT = 0.3  # odds
_HIGHER_BANDS = 8
_HIGHER_ODDS = 2.0


@kernel
def observe(
    model: Model,
    learner: Learner,
    work: Work,
    depth: int,
    left: float,
    made: float,
    outcome: Record,
) -> None:
    """Comes after `expect`, which gave `left`. A correction undoes its failure."""
    rows = model.evidence.known.rows
    now = model.status.rows[1].now
    arm = work.arms[0]
    # A cautious healthy rate: an estimate that is too high would look like a brownout for ever.
    rate = min(1 / (1 + math.exp(math.sqrt(arm.doubt) - arm.log_odds)), _MOST_RATE)
    unreached = max(arm.unreached / (arm.answered + 100), _LEAST_UNREACHED)
    ratios = as_alarm(work.sums).log_ratios  # until the alarm is raised, they are no logarithms
    for index in range(depth):
        step = work.steps[index]
        if not step.is_watched:
            continue
        for is_own in (False, True):
            row = rows[work.cells[index, 0].row if is_own else step.node]
            belief = step.belief if is_own else step.shared_belief
            heard = min(row.watched, now)
            late_s = 0.0 if step.level == Level.LATE else max(heard - made, 0.0)
            others = min(left / left_by(belief), 1.0)
            _judge(ratios, outcome, rate, others, unreached, late_s)
            update(row, belief, ratios, max(heard, made))
            if is_own and learner.alarms.sharing[0] and is_named(step.level):
                raise_alarm(learner.alarms, work, step.key, row, made - heard, now)
    _blame(model, learner, work, depth, outcome)


@kernel
def _judge(
    ratios: Array, outcome: Record, rate: float, others: float, unreached: float, late_s: float
) -> None:
    patience_s = _TIMEOUT_PATIENCE_S if outcome.result > Result.DECLINED else _ANSWER_PATIENCE_S
    power = kept(late_s / _CORRECTION_S) if outcome.note else max(1 - late_s / patience_s, 0.0)
    for severity in range(len(SEVERITIES)):
        own = ratio(outcome.result, severity, rate, others, unreached) if outcome.teaches else 1.0
        if outcome.note:  # the failure may have raised every filter, so none is excused now
            own /= ratio(outcome.replaces, severity, rate, 1.0, unreached)
        ratios[severity] = own if power > 0.98 else own**power


@kernel
def _blame(model: Model, learner: Learner, work: Work, depth: int, outcome: Record) -> None:
    """Until more is known several scopes share the belief, so the likeliest is given all of it."""
    rows = model.evidence.known.rows
    likeliest = -1
    most_odds = _SUSPECT
    healthy = 1.0
    for index in range(depth):
        step = work.steps[index]
        if step.is_watched:
            row = rows[work.cells[index, 0].row]
            row.support = 0
            odds = total(row.odds)
            if odds > _SUSPECT and step.level != Level.LATE:
                healthy /= 1 + odds
                if odds > most_odds:
                    likeliest = index
                    most_odds = odds
    if likeliest < 0 or not is_named(work.steps[likeliest].level):
        return
    step = work.steps[likeliest]
    term = model.plan.rows[step.term]
    row = rows[work.cells[likeliest, 0].row]
    row.support = 1 - healthy * (1 + most_odds)
    suspect = learner.suspects.rows[touch_node(learner.suspects, step.key)]
    suspect.term = term.id
    for place in range(MOST_TRAITS):
        suspect.values[place] = work.values[term.slots[place]]
    if step.level == Level.LIMIT and row.odds[REFUSED] > 1 and outcome.result == Result.DECLINED:
        _doubt_higher_bands(model, work, term, row)


@kernel
def _doubt_higher_bands(model: Model, work: Work, term: Record, refusing: Record) -> None:
    """An account that refuses some amounts most likely refuses larger ones."""
    table = model.evidence.known
    band = int(np.int64(work.values[Trait.BAND.value]))
    watched = refusing.watched
    for higher in range(band + 1, min(band + _HIGHER_BANDS, LAST_BAND) + 1):
        value = combined(work.values[term.slots[0]], work.values[term.slots[1]], np.uint64(higher))
        key = node_key(term.level, term.seed, value)
        row = table.rows[locate(table, key, work.arms[0].acquirer)]
        row.odds[REFUSED] = max(row.odds[REFUSED], _HIGHER_ODDS)
        row.watched = watched
