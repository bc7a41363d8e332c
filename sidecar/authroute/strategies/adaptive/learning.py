"""Runs the model's steps over a batch of outcomes. __init__.py has an overview.

No step is given all the scratch: each gets only the parts that it reads and fills.
"""

from typing import NamedTuple

import numpy as np

from authroute.arrays.decaying_sums import exp_decay
from authroute.arrays.hashing import mix, uniform
from authroute.arrays.jit import kernel, steady_kernel
from authroute.arrays.table import (
    find_cell,
    find_node,
    mark_changed,
    remove_node,
    touch_node,
)
from authroute.arrays.types import Array, Record
from authroute.payments.reasons import Result
from authroute.payments.records import PLAIN_NOTE, WHOLE_FAILURE
from authroute.strategies.adaptive.clock import follow
from authroute.strategies.adaptive.feedback.delays import (
    count_delay,
    fair_delay,
    least_information,
    usual_delay,
)
from authroute.strategies.adaptive.feedback.early_failures import (
    WATCH_S,
    count_failure,
    raises_alarm,
)
from authroute.strategies.adaptive.feedback.holding import count_due, hold, take_next
from authroute.strategies.adaptive.incidents.cusum import update_cusum
from authroute.strategies.adaptive.incidents.filters import (
    new_beliefs,
    predict_filters,
)
from authroute.strategies.adaptive.incidents.observing import update_filters
from authroute.strategies.adaptive.incidents.outliers import outlier_weight_of
from authroute.strategies.adaptive.incidents.replies import (
    count_reply,
    new_reply_counts,
    read_replies,
)
from authroute.strategies.adaptive.layout import (
    REPLIES_S,
    SEVERITIES,
    Learner,
    Model,
    new_buffer,
)
from authroute.strategies.adaptive.lookup import (
    Path,
    gather,
    new_path,
    touch_path,
)
from authroute.strategies.adaptive.notes import read_note, write_note
from authroute.strategies.adaptive.posterior import (
    estimate,
    fisher_information,
    new_posterior,
    rate_of,
)
from authroute.strategies.adaptive.prefetch import look_ahead, new_prefetch
from authroute.strategies.adaptive.scratch import one_record
from authroute.strategies.adaptive.search.interactions import (
    count_attributes,
    score_candidates,
    warm_start,
)
from authroute.strategies.adaptive.search.subsample import admit_to_subsample
from authroute.strategies.adaptive.terms import ROOT_KEY
from authroute.strategies.adaptive.update import (
    Observation,
    new_sensitivities,
    remaining_influence,
    update,
)

_FRESH_S = 3600.0
_LATE_S = 120.0  # beyond the usual delay
_MOST_RELEASES = 16  # for each new outcome, which keeps a call short


class _Fit(NamedTuple):
    """An outcome against the rate that was predicted for it."""

    outcomes: float  # 1, unless it is imputed
    rate: float
    information: float
    residual: float


class _Timing(NamedTuple):
    held: int  # the row in which it is now held, or 0
    released: int  # the row in which it was held, or 0
    usual_s: float  # the acquirer's usual delay
    is_watched: bool  # by the alarm for held declines


class _Weights(NamedTuple):
    incident: float
    outlier: float


def new_scratch() -> Array:
    """Gives room to learn from one outcome."""
    return one_record(
        path=new_path(),
        posterior=new_posterior(),
        reply_counts=new_reply_counts(),
        beliefs=new_beliefs(),
        ratios=np.zeros(len(SEVERITIES)),
        sensitivities=new_sensitivities(),
        prefetch=new_prefetch(),
        buffer=new_buffer(),
    )


@steady_kernel
def learn(
    model: Model, learner: Learner, payments: Array, outcomes: Array, scratches: Array
) -> int:
    """Learns from outcomes until a review of the plan is due, and gives how many it took in.

    The held outcomes that have come due are spread evenly among them.
    """
    status = model.status.rows[1]
    scratch = scratches[0]
    done = 0
    releases = 0
    due = min(count_due(learner.held, learner.wheel, status.now), _MOST_RELEASES * len(payments))
    while done < len(payments) and (not done or status.outcomes < status.review_at):
        released = 0
        if releases * len(payments) < due * (done + 1):
            released = take_next(learner.held, learner.wheel, status.now)
            releases += 1
        # Both kinds share one call of _learn_one, as each call is compiled by itself.
        held = learner.held.rows[released]
        payment = held.payment if released else payments[done]
        outcome = held.outcome if released else outcomes[done]
        if not released:
            look_ahead(model.evidence.table, payments, done, scratch.prefetch)
            _count_answer(model, payment, outcome, scratch.buffer)
            done += 1
        if outcome.may_learn or outcome.note:
            _learn_one(model, learner, payment, outcome, released, scratch)
            status.outcomes += not released
        if released:
            remove_node(learner.held, held.key)
    if done:
        mark_changed(model.status, 1)
        for place in range(1, 1 + status.terms):
            mark_changed(model.plan, place)
    return done


@kernel
def _count_answer(model: Model, payment: Record, outcome: Record, buffer: Array) -> None:
    """Moves the clock to an outcome that has just come, and counts it as its payment's answer."""
    now = follow(model.status.rows[1], outcome.time, False)
    if payment.advised and not (outcome.replaces or outcome.imputed or payment.do_not_learn):
        answered = exp_decay(max(now - payment.time, 0.0) / REPLIES_S)
        sent = answered if payment.is_remote else 0.0  # or else it was counted when it was sent
        count_reply(model.replies, payment.advised, now, sent, answered, 0.0, 0.0, buffer)


@kernel
def _is_late(model: Model, acquirer: np.uint64, expected: float) -> bool:
    """Whether the acquirer has been heard of for payments made well after the time `expected`."""
    table = model.evidence.table
    root = table.rows[find_cell(table, find_node(table, np.uint64(ROOT_KEY)), acquirer)]
    return min(root.observed_at, model.status.rows[1].now) > expected + _LATE_S


@kernel
def _hold_if_early(
    learner: Learner, delays: Record, payment: Record, outcome: Record, now: float, is_late: bool
) -> int:
    """Counts a new result's delay. Gives its row if it is then held back, or else 0."""
    is_approved = outcome.result == Result.APPROVED
    made = min(payment.time, now)
    count_delay(delays, is_approved, now - made, is_late, learner.held.header[0].keys)
    due = made + fair_delay(delays, is_approved, now - made, uniform(mix(payment.id, 1)))
    row = hold(learner.held, learner.wheel, due, now)
    if row:
        learner.held.rows[row].payment = payment
        learner.held.rows[row].outcome = outcome
        if not is_approved:
            delays.failure_held_at = now
    return row


@kernel
def _learn_one(
    model: Model,
    learner: Learner,
    payment: Record,
    outcome: Record,
    released: int,
    scratch: Record,
) -> None:
    """`released` is the row in which the outcome was held, or 0 if it has just come."""
    now = model.status.rows[1].now
    if _is_first_heard(payment, outcome) and not released:
        count_attributes(model, learner, payment, scratch.buffer)

    delays = learner.delays.rows[touch_node(learner.delays, outcome.acquirer)]
    usual_s = usual_delay(delays)
    is_late = False
    held = 0
    if outcome.result < Result.PENDING and not released:
        is_late = _is_late(model, outcome.acquirer, min(payment.time, now) + usual_s)
        if not outcome.note:
            held = _hold_if_early(learner, delays, payment, outcome, now, is_late)
    if held and outcome.result == Result.APPROVED:
        outcome.note = PLAIN_NOTE
        return

    path = touch_path(model, payment, outcome.acquirer, is_late, scratch.path, scratch.buffer)
    warm_start(model, learner.candidates, path, scratch.buffer)
    fit = _predict(model, path, outcome, scratch)
    timing = _Timing(
        held=held,
        released=released,
        usual_s=usual_s,
        is_watched=abs(now - delays.failure_held_at) < WATCH_S and not released,
    )
    weights = _monitor(model, learner, path, payment, outcome, fit, timing, scratch)
    if held:
        heard = scratch.reply_counts[0].weighted
        outcome.note = write_note(weights.incident, weights.outlier, heard)
    else:
        least = least_information(delays)
        _update_estimates(model, learner, path, payment, outcome, fit, weights, least, scratch)


@kernel
def _predict(model: Model, path: Path, outcome: Record, scratch: Record) -> _Fit:
    """Predicts the outcome as a route would have. Leaves the posterior and replies in `scratch`."""
    now = model.status.rows[1].now
    gather(model, now, path, scratch.buffer)
    estimate(model.plan.rows, path, scratch.posterior)
    read_replies(model.replies, path.acquirers[:1], now, scratch.reply_counts, scratch.buffer)
    estimated = scratch.posterior.arms[0]
    rate = rate_of(estimated.log_odds, estimated.variance)
    information = fisher_information(rate)
    if outcome.result == Result.PENDING_EXPIRED:
        # Expiries may come in a run, after their approvals were weighed at too high a rate. To a
        # first order, weighing those again at the lower rate adds p^2 - p (1 - p) for each.
        information = max(information, rate * rate)
    count = outcome.imputed / WHOLE_FAILURE if outcome.imputed else 1.0
    residual = count * ((outcome.result == Result.APPROVED) - rate)
    return _Fit(count, rate, information, residual)


@kernel
def _monitor(
    model: Model,
    learner: Learner,
    path: Path,
    payment: Record,
    outcome: Record,
    fit: _Fit,
    timing: _Timing,
    scratch: Record,
) -> _Weights:
    """Shows the outcome to the tests and the filters, and gives its sample weights."""
    rows = model.evidence.table.rows
    now = model.status.rows[1].now
    made = min(payment.time, now)
    beliefs = scratch.beliefs
    is_approved = outcome.result == Result.APPROVED
    freshness = exp_decay((now - made) / _FRESH_S)
    incident_weight, rate_factor = predict_filters(rows, path.levels, made, freshness, beliefs)
    is_observed = not timing.held or outcome.result > Result.DECLINED  # by the filters, now
    if timing.is_watched:
        if timing.held and _was_in_flight(payment, outcome):
            expected = fit.rate * rate_factor
            count_failure(learner.early, path.levels, outcome.acquirer, beliefs, expected)
        if raises_alarm(learner.early, path.levels, outcome.acquirer, now, fit.rate):
            is_observed = not is_approved or outcome.note > 0
    if learner.held.rows[timing.released].was_observed:
        is_observed = False
        incident_weight = learner.held.rows[timing.released].incident_weight
    outlier_weight = 1.0
    if timing.held:
        learner.held.rows[timing.held].was_observed = is_observed
        learner.held.rows[timing.held].incident_weight = incident_weight
    elif _is_first_heard(payment, outcome):
        outlier_weight = outlier_weight_of(
            rows, path.levels, beliefs, made, fit.residual, fit.outcomes * fit.information
        )
        weighted = fit.outcomes * incident_weight
        update_cusum(rows, path, scratch.posterior, is_approved, weighted, outlier_weight)
    if is_observed and _speaks_of_health(payment, outcome):
        update_filters(
            model,
            learner,
            path,
            scratch.posterior.arms[0],
            scratch.reply_counts[0],
            beliefs,
            rate_factor,
            made,
            timing.usual_s,
            outcome,
            scratch.ratios,
        )
    return _Weights(incident_weight, outlier_weight)


@kernel
def _update_estimates(
    model: Model,
    learner: Learner,
    path: Path,
    payment: Record,
    outcome: Record,
    fit: _Fit,
    weights: _Weights,
    least: float,
    scratch: Record,
) -> None:
    """Adds the outcome to the sums. `least` is the floor under its information."""
    status = model.status.rows[1]
    now = status.now
    made = min(payment.time, now)
    posterior = scratch.posterior
    buffer = scratch.buffer
    count = fit.outcomes
    residual = fit.residual
    incident_weight, outlier_weight = weights
    is_subsampled = False
    heard = scratch.reply_counts[0].weighted
    if outcome.note:
        # A correction moves the totals from a failure to its new result, at the failure's weight.
        incident_weight, outlier_weight, heard_then = read_note(outcome.note)
        since = max(heard - heard_then * exp_decay((now - made) / REPLIES_S), 0.0)
        count = 0.0 if outcome.may_learn else -1.0
        residual = 1.0 * (outcome.result == Result.APPROVED) if outcome.may_learn else fit.rate
        residual *= remaining_influence(path, posterior, fit.information * since)
    else:
        unreached = incident_weight * (Result.DECLINED < outcome.result <= Result.UNKNOWN)
        weighted = count * incident_weight
        count_reply(model.replies, outcome.acquirer, now, 0.0, 0.0, unreached, weighted, buffer)
        is_subsampled = not _is_at_timeout(outcome) and admit_to_subsample(status, made)
        if is_subsampled:
            sample_weight = incident_weight * outlier_weight
            score_candidates(
                status,
                learner.candidates,
                path.values,
                path.acquirers[0],
                path.levels[0].volume_weight,
                sample_weight * count * fit.information,
                sample_weight * residual,
            )
    observation = Observation(
        count,
        fit.information,
        least,
        residual,
        incident_weight,
        outlier_weight,
        now - made,
        _was_in_flight(payment, outcome) and not (outcome.replaces or outcome.imputed),
        is_subsampled or outcome.note > 0,
    )
    update(model, path, posterior, payment, observation, scratch.sensitivities, buffer)
    outcome.note = write_note(incident_weight, outlier_weight, heard) if outcome.may_learn else 0


@kernel
def _is_at_timeout(outcome: Record) -> bool:
    """What comes at a timeout only mends an imputation, and is no sample of anything."""
    return outcome.imputed < 0 or outcome.result == Result.PENDING_EXPIRED


@kernel
def _is_first_heard(payment: Record, outcome: Record) -> bool:
    return not (outcome.note or payment.attempt or _is_at_timeout(outcome))


@kernel
def _was_in_flight(payment: Record, outcome: Record) -> bool:
    return outcome.acquirer == payment.advised and not payment.is_remote


@kernel
def _speaks_of_health(payment: Record, outcome: Record) -> bool:
    """Whether the filters see it. A retry counts only if unanswered, and a late decline stands."""
    if outcome.note and outcome.may_learn and outcome.result != Result.APPROVED:
        return False
    first_heard = outcome.replaces if outcome.note else outcome.result
    if first_heard >= Result.PENDING:  # a shopper who leaves is no fault of the acquirer's
        return False
    return first_heard > Result.DECLINED or not payment.attempt
