"""Runs the model's steps over a batch of routes. __init__.py has an overview.

No step is given all the scratch: each gets only the parts that it reads and fills.
"""

from authroute.arrays.decaying_sums import add
from authroute.arrays.jit import steady_kernel
from authroute.arrays.table import find_node, mark_changed
from authroute.arrays.types import Array
from authroute.strategies.adaptive.choosing import choose, new_scores
from authroute.strategies.adaptive.clock import follow
from authroute.strategies.adaptive.features import read_features
from authroute.strategies.adaptive.feedback.early_failures import WATCH_S, count_send
from authroute.strategies.adaptive.incidents.filters import (
    assess_health,
    new_health,
)
from authroute.strategies.adaptive.incidents.replies import (
    count_reply,
    new_reply_counts,
    read_replies,
)
from authroute.strategies.adaptive.layout import (
    Learner,
    Model,
    as_evidence,
    new_buffer,
)
from authroute.strategies.adaptive.lookup import (
    find_path,
    gather,
    is_probe,
    new_path,
    read_values,
    sums_of,
    trace,
)
from authroute.strategies.adaptive.posterior import (
    estimate,
    new_posterior,
)
from authroute.strategies.adaptive.prefetch import look_ahead, new_prefetch
from authroute.strategies.adaptive.scratch import one_record
from authroute.strategies.adaptive.terms import CHAINED_TERMS


def new_scratch() -> Array:
    """Gives room to rank one payment, so that ranking allocates nothing."""
    return one_record(
        path=new_path(),
        posterior=new_posterior(),
        reply_counts=new_reply_counts(),
        health=new_health(),
        scores=new_scores(),
        prefetch=new_prefetch(),
        buffer=new_buffer(),
    )


@steady_kernel
def rank(model: Model, payments: Array, options: Array, scratches: Array) -> int:
    """Ranks each payment's options. Gives the number of levels of the last, left in the scratch."""
    table = model.evidence.table
    scratch = scratches[0]
    posterior = scratch.posterior
    reply_counts = scratch.reply_counts
    health = scratch.health
    scores = scratch.scores
    buffer = scratch.buffer
    depth = 0
    for i, payment in enumerate(payments):
        look_ahead(table, payments, i, scratch.prefetch)
        candidates = options[i, : payment.candidates]
        now = max(payment.time, model.status.rows[1].now)
        path = find_path(model, payment, candidates, now, scratch.path, buffer)
        gather(model, now, path, buffer)
        estimate(model.plan.rows, path, posterior)
        read_replies(model.replies, path.acquirers, now, reply_counts, buffer)
        shared = assess_health(model.evidence, path, len(candidates), now, health, buffer)
        choose(table.rows, path, posterior, reply_counts, health.arms, shared, scores, candidates)
        depth = len(path.levels)
    return depth


@steady_kernel
def count_flights(model: Model, learner: Learner, payments: Array, scratches: Array) -> None:
    """Counts each payment as sent, and in flight, to the acquirer that was advised."""
    room = scratches[0].path
    buffer = scratches[0].buffer
    for payment in payments:
        if payment.do_not_learn or payment.is_repeat or not payment.advised:
            continue
        now = follow(model.status.rows[1], payment.time, True)
        mark_changed(model.status, 1)
        count_reply(model.replies, payment.advised, now, 1.0, 0.0, 0.0, 0.0, buffer)
        delays = learner.delays.rows[find_node(learner.delays, payment.advised)]
        is_watched = abs(now - delays.failure_held_at) < WATCH_S
        terms = CHAINED_TERMS
        read_features(payment, room.values)
        if is_probe(payment) or is_watched:
            terms = model.status.rows[1].terms
            read_values(model, payment, room.values)
        depth = trace(model, room.values, terms, now, room.levels, buffer)
        if is_watched:
            count_send(learner.early, room.levels[:depth], payment.advised, now)
        buffer[:] = 0
        as_evidence(buffer).in_flight = 1
        for level in room.levels[:depth]:
            if level.is_updated and (level.is_chained or is_probe(payment)):
                add(sums_of(model, level), level.key, payment.advised, now, buffer)
