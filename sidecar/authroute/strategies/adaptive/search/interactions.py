"""Looks, at little cost, for what the model is missing: attributes, and interactions of features.

The interaction search runs a score test on the model's residuals for each candidate. A candidate
keeps a small hashed table of residuals (the hashing trick), and predicts each new residual r before
it sees it. With W and S the sums in the bucket for the payment's values and acquirer:

    x = S / (W + 1 / VARIANCE)          G += r x          I += w x^2

Where the interaction means nothing, G / sqrt(I) is a standard normal. candidates.py reads it.
"""

import numpy as np

from authroute.arrays.decaying_sums import accumulate, add
from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, find_node, touch_cell, touch_node
from authroute.arrays.types import Array, Record
from authroute.strategies.adaptive.features import Feature
from authroute.strategies.adaptive.layout import (
    BUCKET_BITS,
    SEARCH_MEMORY,
    Learner,
    Model,
    as_evidence,
    as_term_stats,
)
from authroute.strategies.adaptive.lookup import Path, attribute_id, attribute_key, combined

_SIGHTINGS_FOR_A_LEVEL = 5
_MEAN_GAIN = 0.2
_VARIANCE = 0.022  # of the effects that it looks for
_MOST_WEIGHT = 1000.0  # of a bucket, so that it stays open to change
_CHALLENGE = 0.7  # the share of a stranger's weight that a bucket loses
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_BUCKET_SHIFT = np.uint64(64 - BUCKET_BITS)


@kernel
def count_attributes(model: Model, learner: Learner, payment: Record, buffer: Array) -> None:
    """Gives an attribute's value a level once it keeps coming. A unique one never gets one."""
    status = model.status.rows[1]
    for attribute in payment.attributes:
        if not attribute or find_node(model.evidence.table, attribute_key(attribute)):
            continue
        sighting = learner.sightings.rows[touch_node(learner.sightings, attribute)]
        sighting.count += 1
        if sighting.count >= _SIGHTINGS_FOR_A_LEVEL:
            sighting.count = 0
            touch_node(model.evidence.table, attribute_key(attribute))
            if not find_node(learner.term_stats.table, attribute_id(attribute)):
                status.review_at = 0
            buffer[:] = 0
            as_term_stats(buffer).outcomes = _SIGHTINGS_FOR_A_LEVEL
            add(learner.term_stats, attribute_id(attribute), np.uint64(0), status.now, buffer)


@kernel
def score_candidates(
    status: Record,
    candidates: Table,
    values: Array,
    acquirer: np.uint64,
    volume_weight: float,
    weight: float,
    residual: float,
) -> None:
    """Adds one outcome, with its weight w and residual r, to each candidate's test and bucket.

    Values that clash in a bucket wear down its owner, so the commonest of them holds it.

    What an acquirer's latest residuals all share is taken out first, or any candidate with the hour
    in it would seem to predict an incident.
    """
    lane = acquirer % np.uint64(len(status.mean_residuals))
    residual -= weight * status.mean_residuals[lane]
    status.mean_residuals[lane] += _MEAN_GAIN * residual
    deviation = 1 / volume_weight - status.crowding
    status.crowding += deviation / min(status.outcomes + 1, SEARCH_MEMORY)
    is_retry = values[Feature.RETRY.value] > 0
    for row in range(1, candidates.header[0].used):
        candidate = candidates.rows[row]
        if not candidate.is_tried or candidate.is_retry != is_retry:
            continue
        digest = _digest(candidate, values, acquirer)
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
def warm_start(model: Model, candidates: Table, path: Path, buffer: Array) -> None:
    """Starts each new level of a found term from the search's buckets, which hold its past.

    The buckets have no volume weights, so a shared level takes only 1 / crowding of them.
    """
    table = model.evidence.table
    status = model.status.rows[1]
    for level in path.levels:
        term = model.plan.rows[level.term]
        if (
            not (term.is_found and level.is_updated)
            or level.is_private
            or table.rows[level.node].at
        ):
            continue
        candidate = candidates.rows[find_node(candidates, mix(term.id, 0))]
        share = 1 / max(status.crowding if level.is_shared else 1.0, 1.0)
        for acquirer in path.acquirers:
            digest = _digest(term, path.values, acquirer)
            bucket = candidate.buckets[digest >> _BUCKET_SHIFT]
            if bucket.owner == np.uint32(digest):
                buffer[:] = 0
                as_evidence(buffer).weight = share * bucket.weight
                as_evidence(buffer).total = share * bucket.total
                cell = touch_cell(table, level.node, acquirer)
                accumulate(table.rows[cell], model.evidence.decay, status.now, buffer)


@kernel
def _digest(term: Record, values: Array, acquirer: np.uint64) -> np.uint64:
    slots = term.slots
    value = combined(values[slots[0]], values[slots[1]], values[slots[2]])
    digest = (value + acquirer) * _SCRAMBLE
    return (digest ^ digest >> np.uint64(29)) * _SCRAMBLE
