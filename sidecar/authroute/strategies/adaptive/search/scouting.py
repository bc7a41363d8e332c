"""Looks, at little cost, for what the model is missing: attributes, and combinations of traits."""

import numpy as np

from authroute.arrays.fading_sums import accumulate, add
from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, find_node, touch_cell, touch_node
from authroute.arrays.types import Record
from authroute.strategies.adaptive.layout import (
    BUCKET_BITS,
    SCOUT_MEMORY,
    Learner,
    Model,
    as_evidence,
    as_lesson,
)
from authroute.strategies.adaptive.path import attribute_id, attribute_key, combined
from authroute.strategies.adaptive.traits import Trait
from authroute.strategies.adaptive.work import Work

_SIGHTINGS_FOR_A_NODE = 5
_STUDIED_PER_S = 200.0
_LEAST_STUDIED = 0.1  # the share of any further outcomes
_MOST_DEBT = 50_000  # outcomes
_SWING_GAIN = 0.2
_VARIANCE = 0.022  # of the effects that it looks for
_MOST_WEIGHT = 1000.0  # of a bucket, so that it stays open to change
_CHALLENGE = 0.7  # the share of a stranger's weight that a bucket loses
_HEAD_START = 0.9  # of a bucket's sums, as the other terms have learned from those outcomes too
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_BUCKET_SHIFT = np.uint64(64 - BUCKET_BITS)


@kernel
def sight(model: Model, learner: Learner, work: Work, payment: Record) -> None:
    """Gives an attribute's value a node once it keeps coming. One that is unique never gets one."""
    status = model.status.rows[1]
    for attribute in payment.attributes:
        if not attribute or find_node(model.evidence.known, attribute_key(attribute)):
            continue
        sighting = learner.sightings.rows[touch_node(learner.sightings, attribute)]
        sighting.count += 1
        if sighting.count >= _SIGHTINGS_FOR_A_NODE:
            sighting.count = 0
            touch_node(model.evidence.known, attribute_key(attribute))
            if not find_node(learner.lessons.known, attribute_id(attribute)):
                status.review_at = 0
            work.sums[:] = 0
            as_lesson(work.sums).outcomes = _SIGHTINGS_FOR_A_NODE
            add(learner.lessons, attribute_id(attribute), np.uint64(0), status.now, work.sums)


@kernel
def may_study(status: Record, made: float) -> bool:
    """In a flood of payments, such as a billing run, a sample tells enough of what matters."""
    earned = _STUDIED_PER_S * max(made - status.studied, 0.0)
    status.studied = min(max(status.studied, made), status.now)
    status.study_debt = max(status.study_debt - earned - _LEAST_STUDIED, 0.0)
    if status.study_debt >= _MOST_DEBT:
        return False
    status.study_debt += 1
    return True


@kernel
def scout(status: Record, candidates: Table, work: Work, weight: float, residual: float) -> None:
    """Each candidate tries to predict the model's residual from earlier ones like it.

    Its values and the acquirer pick a bucket, which guesses x = S / (W + 1 / VARIANCE). Then G
    gains r x and I gains w x^2. Where the combination means nothing, G / sqrt(I) is a standard
    normal. Values that clash wear down the bucket's owner, so the commonest of them holds it.

    What an acquirer's latest residuals all share is taken out first, or any candidate would seem to
    predict it. There is much of that in a rush, whose declines come back before its approvals.
    """
    lane = work.arms[0].acquirer % np.uint64(len(status.swings))
    residual -= weight * status.swings[lane]
    status.swings[lane] += _SWING_GAIN * residual
    surprise = 1 / work.steps[0].say - status.crowding
    status.crowding += surprise / min(status.outcomes + 1, SCOUT_MEMORY)
    is_retry = work.values[Trait.RETRY.value] > 0
    for row in range(1, candidates.header[0].used):
        candidate = candidates.rows[row]
        if not candidate.is_tried or candidate.is_retry != is_retry:
            continue
        digest = _digest(candidate, work, 0)
        bucket = candidate.buckets[digest >> _BUCKET_SHIFT]
        kept = 0.9 if bucket.weight > _MOST_WEIGHT else 1.0
        if bucket.owner != np.uint32(digest):
            kept = max(1 - _CHALLENGE * weight / (bucket.weight + 1e-9), 0.0)
            if not kept:
                bucket.owner = np.uint32(digest)
        bucket.total *= kept
        bucket.weight *= kept
        if bucket.owner == np.uint32(digest):
            guess = bucket.total / (bucket.weight + 1 / _VARIANCE)
            candidate.evidence += residual * guess
            candidate.information += weight * guess * guess
            bucket.total += residual
            bucket.weight += weight


@kernel
def hand_over(model: Model, candidates: Table, work: Work, depth: int, arms: int) -> None:
    """A new node of a found term starts from the scout's buckets, which hold what came before.

    The buckets do not limit one merchant's say, so a shared node takes only 1 / crowding of them.
    Every pod's buckets hold the same, so a fleet gets this as a seed and not as an addition.
    """
    table = model.evidence.known
    status = model.status.rows[1]
    for step in work.steps[:depth]:
        term = model.plan.rows[step.term]
        if not (term.is_found and step.is_taught) or step.is_private or table.rows[step.node].at:
            continue
        candidate = candidates.rows[find_node(candidates, mix(term.id, 0))]
        share = _HEAD_START / max(status.crowding if step.is_shared else 1.0, 1.0)
        for arm in range(arms):
            digest = _digest(term, work, arm)
            bucket = candidate.buckets[digest >> _BUCKET_SHIFT]
            if bucket.owner == np.uint32(digest):
                work.sums[:] = 0
                as_evidence(work.sums).weight = share * bucket.weight
                as_evidence(work.sums).total = share * bucket.total
                cell = touch_cell(table, step.node, work.arms[arm].acquirer)
                accumulate(table.rows[cell], model.evidence.fade, status.now, work.sums)


@kernel
def _digest(combination: Record, work: Work, arm: int) -> np.uint64:
    slots = combination.slots
    value = combined(work.values[slots[0]], work.values[slots[1]], work.values[slots[2]])
    digest = (value + work.arms[arm].acquirer) * _SCRAMBLE
    return (digest ^ digest >> np.uint64(29)) * _SCRAMBLE
