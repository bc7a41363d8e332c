"""Shows an outcome to the filters on its path, and names the scope that is most to blame.

This is the second half of the step that filters.py describes. A late outcome's likelihood ratio is
raised to a power below 1 (tempered), as it says less of the present.
"""

import math

import numpy as np

from authroute.arrays.decaying_sums import exp_decay, locate
from authroute.arrays.jit import kernel
from authroute.arrays.table import touch_node
from authroute.arrays.types import Array, Record
from authroute.payments.reasons import Result
from authroute.strategies.adaptive.features import LAST_BAND, Feature
from authroute.strategies.adaptive.incidents.filters import (
    SHARED_ONSET,
    likelihood_ratio,
    total,
    update_odds,
)
from authroute.strategies.adaptive.layout import REFUSED, SEVERITIES, Learner, Model
from authroute.strategies.adaptive.lookup import Path, combined
from authroute.strategies.adaptive.terms import MERCHANT, MOST_FEATURES, Kind, level_key

_LEAST_UNREACHED = 0.003  # how often a healthy acquirer cannot be reached, at least
_MOST_RATE = 0.985
# An outcome counts for less, the more later payments have been heard of, and for nothing past this.
_ANSWER_PATIENCE_S = 1800.0
_TIMEOUT_PATIENCE_S = 300.0
_CORRECTION_S = 3000.0
_SUSPECT = 0.3  # odds
_LIKELY = 2.0
_HIGHER_BANDS = 8
_HIGHER_ODDS = 2.0


@kernel
def update_filters(
    model: Model,
    learner: Learner,
    path: Path,
    estimated: Record,
    replied: Record,
    beliefs: Array,
    rate_factor: float,
    made: float,
    usual_s: float,
    outcome: Record,
    ratios: Array,
) -> None:
    """Updates the odds of each monitored level's filters. A correction undoes its failure.

    `estimated` and `replied` are the posterior and the reply counts of the acquirer used. `beliefs`
    and `rate_factor` come from `predict_filters`. A delay of up to `usual_s` is not late. `ratios`
    is room for a number for each severity.
    """
    rows = model.evidence.table.rows
    now = model.status.rows[1].now
    # A cautious healthy rate: an estimate that is too high would look like a brownout for ever.
    rate = min(1 / (1 + math.exp(math.sqrt(estimated.variance) - estimated.log_odds)), _MOST_RATE)
    unreached = max(replied.unreached / (replied.answered + 100), _LEAST_UNREACHED)
    is_any_suspect = False
    for index, level in enumerate(path.levels):
        belief = beliefs[index]
        if not belief.is_monitored:
            continue
        row = rows[level.used]
        node = rows[level.node]
        heard = min(row.observed_at, now)
        late_s = 0.0 if level.kind == Kind.LATE else max(heard - made - usual_s, 0.0)
        _set_ratios(ratios, outcome, rate, rate_factor / belief.rate_factor, unreached, late_s)
        update_odds(row, belief.own, ratios, max(heard, made))
        if belief.runs_shared:
            _allow_for_own(ratios, belief.own)
            update_odds(node, belief.shared, ratios, max(min(node.observed_at, now), made))
        is_any_suspect |= total(row.odds) > _SUSPECT or row.support > 0
        if not belief.runs_shared:
            node.observed_at = row.observed_at
            for severity in range(REFUSED):
                node.odds[severity] = SHARED_ONSET * row.odds[severity]
    if is_any_suspect:
        _blame(model, learner, path, beliefs, outcome)


@kernel
def _is_named(kind: int) -> bool:
    """Whether its incidents are listed. A single BIN's are too many and too small."""
    return kind != Kind.BIN and kind != Kind.BIN8 and kind != Kind.LATE


@kernel
def _set_ratios(
    ratios: Array, outcome: Record, rate: float, others: float, unreached: float, late_s: float
) -> None:
    patience_s = _TIMEOUT_PATIENCE_S if outcome.result > Result.DECLINED else _ANSWER_PATIENCE_S
    power = exp_decay(late_s / _CORRECTION_S) if outcome.note else max(1 - late_s / patience_s, 0.0)
    for severity in range(len(SEVERITIES)):
        own = 1.0
        if outcome.may_learn:
            own = likelihood_ratio(outcome.result, severity, rate, others, unreached)
        if outcome.note:  # the failure may have raised every filter, so none is excused now
            own /= likelihood_ratio(outcome.replaces, severity, rate, 1.0, unreached)
        ratios[severity] = own if power > 0.98 else own**power


@kernel
def _allow_for_own(ratios: Array, own: Array) -> None:
    """With no shared trouble an acquirer may have its own, so ratio /= 1 + sum(b (ratio - 1))."""
    expected = 1.0
    for severity in range(len(SEVERITIES)):
        expected += own[severity] * (ratios[severity] - 1)
    for severity in range(len(SEVERITIES)):
        ratios[severity] /= expected


@kernel
def _blame(model: Model, learner: Learner, path: Path, beliefs: Array, outcome: Record) -> None:
    """At first several scopes share the belief, so each likely one is given the others' too."""
    rows = model.evidence.table.rows
    most_odds = _SUSPECT
    healthy = 1.0
    for index, level in enumerate(path.levels):
        odds = total(rows[level.used].odds)
        if beliefs[index].is_monitored and odds > _SUSPECT and level.kind != Kind.LATE:
            healthy /= 1 + odds
            most_odds = max(most_odds, odds)
    for index, level in enumerate(path.levels):
        row = rows[level.used]
        odds = total(row.odds)
        row.support = 0
        is_monitored = beliefs[index].is_monitored
        if not (is_monitored and _is_named(level.kind) and odds >= min(most_odds, _LIKELY)):
            continue
        row.support = 1 - healthy * (1 + odds)
        term = model.plan.rows[level.term]
        suspect = learner.suspects.rows[touch_node(learner.suspects, level.key)]
        suspect.term = term.id
        suspect.owner = path.values[MERCHANT] if level.is_private else 0
        for place in range(MOST_FEATURES):
            suspect.values[place] = path.values[term.slots[place]]
        is_over_limit = level.kind == Kind.LIMIT and odds == most_odds and odds > 1
        if is_over_limit and outcome.result == Result.DECLINED:
            _suspect_higher_bands(model, path, term, row)


@kernel
def _suspect_higher_bands(model: Model, path: Path, term: Record, refusing: Record) -> None:
    """An account that refuses some amounts most likely refuses larger ones."""
    table = model.evidence.table
    band = int(np.int64(path.values[Feature.BAND.value]))
    observed_at = refusing.observed_at
    for higher in range(band + 1, min(band + _HIGHER_BANDS, LAST_BAND) + 1):
        value = combined(path.values[term.slots[0]], path.values[term.slots[1]], np.uint64(higher))
        key = level_key(term.kind, term.seed, value)
        row = table.rows[locate(table, key, path.acquirers[0])]
        row.odds[REFUSED] = max(row.odds[REFUSED], _HIGHER_ODDS)
        row.observed_at = observed_at
