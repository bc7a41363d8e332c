"""Shows an outcome to the filters of its payment, and names the scope that is most to blame."""

import math

import numpy as np

from authroute.arrays.fading_sums import kept, locate
from authroute.arrays.jit import kernel
from authroute.arrays.table import touch_node
from authroute.arrays.types import Array, Record
from authroute.payments.reasons import Result
from authroute.strategies.adaptive.layout import REFUSED, SEVERITIES, Learner, Model
from authroute.strategies.adaptive.path import combined
from authroute.strategies.adaptive.terms import MERCHANT, MOST_TRAITS, Level, node_key
from authroute.strategies.adaptive.traits import LAST_BAND, Trait
from authroute.strategies.adaptive.watch.alarms import is_named, raise_alarm
from authroute.strategies.adaptive.watch.filters import SHARED_ONSET, left_by, ratio, total, update
from authroute.strategies.adaptive.work import Work

_LEAST_UNREACHED = 0.003  # how often a healthy acquirer cannot be reached, at least
_MOST_RATE = 0.985
# An outcome counts for less, the more later payments have been heard of, and for nothing past this.
# Approvals may well come minutes after declines, and to leave them out would be unfair.
_ANSWER_PATIENCE_S = 1800.0
_TIMEOUT_PATIENCE_S = 300.0
_CORRECTION_S = 3000.0
_SUSPECT = 0.3  # odds
_LIKELY = 2.0
_SETTLED = 0.8  # a belief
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
    ratios = arm.ratios
    is_any_suspect = False
    for step in work.steps[:depth]:
        if not step.is_watched:
            continue
        row = rows[step.used]
        node = rows[step.node]
        heard = min(row.watched, now)
        late_s = 0.0 if step.level == Level.LATE else max(heard - made, 0.0)
        if step.is_stirred:
            others = left / left_by(step.shared_belief)
            if total(step.shared_belief) > _SETTLED:  # only another acquirer's approvals end it
                others /= left_by(step.belief)
            _judge(ratios, outcome, rate, others, unreached, late_s)
            update(node, step.shared_belief, ratios, max(min(node.watched, now), made))
        _judge(ratios, outcome, rate, left / left_by(step.belief), unreached, late_s)
        update(row, step.belief, ratios, max(heard, made))
        is_any_suspect |= total(row.odds) > _SUSPECT or row.support > 0
        if not step.is_stirred:
            node.watched = row.watched
            for severity in range(REFUSED):
                node.odds[severity] = SHARED_ONSET * row.odds[severity]
        if learner.alarms.sharing[0] and is_named(step.level):
            raise_alarm(learner.alarms, work, step.key, row, made - heard, now)
    if is_any_suspect:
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
    """At first several scopes share the belief, so each likely one is given the others' too."""
    rows = model.evidence.known.rows
    most_odds = _SUSPECT
    healthy = 1.0
    for step in work.steps[:depth]:
        odds = total(rows[step.used].odds)
        if step.is_watched and odds > _SUSPECT and step.level != Level.LATE:
            healthy /= 1 + odds
            most_odds = max(most_odds, odds)
    for step in work.steps[:depth]:
        row = rows[step.used]
        odds = total(row.odds)
        row.support = 0
        if not (step.is_watched and is_named(step.level) and odds >= min(most_odds, _LIKELY)):
            continue
        row.support = 1 - healthy * (1 + odds)
        term = model.plan.rows[step.term]
        suspect = learner.suspects.rows[touch_node(learner.suspects, step.key)]
        suspect.term = term.id
        suspect.owner = work.values[MERCHANT] if step.is_private else 0
        for place in range(MOST_TRAITS):
            suspect.values[place] = work.values[term.slots[place]]
        is_over_limit = step.level == Level.LIMIT and odds == most_odds and odds > 1
        if is_over_limit and outcome.result == Result.DECLINED:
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
