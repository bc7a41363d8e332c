"""Finds a payment's path: its level of each term, and the sums of each acquirer at those levels.

`find_path` does so for a route and changes no table. `touch_path` does so for an outcome, and
creates the rows that are missing. `gather` then reads the sums. Later steps only read the path.

The acquirers on a path are its arms, as in a bandit. They are the route's candidates, or the one
acquirer that an outcome is for, followed by the other acquirers in use.
"""

from typing import NamedTuple

import numpy as np

from authroute.arrays.decaying_sums import GRAIN_S, Sums, decay_into
from authroute.arrays.jit import kernel
from authroute.arrays.table import (
    Table,
    find_node,
    row_number,
    touch_cell,
    touch_node,
)
from authroute.arrays.types import Array, Record
from authroute.payments.fields import MAX_OPTIONS
from authroute.payments.records import FIRST_TAG, tag_of
from authroute.strategies.adaptive.features import MAX_NAMES, SLOTS, Feature, read_features
from authroute.strategies.adaptive.layout import (
    BY_SPAN,
    DRIFT,
    LASTING,
    MAX_TERMS,
    Model,
    as_evidence,
)
from authroute.strategies.adaptive.terms import MERCHANT, ROOT_KEY, Chain, Kind, id_of, level_key

MAX_LEVELS = 2 * MAX_TERMS  # a term may have a shared level and a private one

_SECOND = np.uint64(0xD6E8FEB86659FD93)
_THIRD = np.uint64(0xA0761D6478BD642F)
_ONE = np.uint64(1)
_ID_OF_NO_FEATURE = np.uint64(id_of(()))
_LEAST_SHARE = 1e-4  # of all outcomes, for an acquirer that was not offered to be an arm
_ALIAS_SHARE = 0.05  # a merchant with all but this share of the traffic is "all" by another name
_MOST_VOLUME = 0.33  # that one merchant counts for, against all the others together
_PRIOR_OTHERS = 20.0  # outcomes that the other merchants are taken to have at the start
_FEW_OTHERS = 0.04  # shares of all outcomes
_NO_OTHERS = 0.02
_PRIVATE_SCALE = 0.7
_LEAST_SCALE = 0.005

_LEVEL = np.dtype(
    [
        ("key", "u8"),
        ("term", "u4"),  # its place in the plan
        ("kind", "i8"),
        ("spans", "i8"),  # 0 with no effect, 1 with a lasting one, and 2 if it also drifts
        ("node", "u4"),  # its row
        ("used", "u4"),  # the row of the cell that an outcome is for
        ("is_chained", "?"),
        ("is_nested", "?"),  # in the level before
        ("is_leaf", "?"),  # no level is nested in it
        ("is_shared", "?"),  # with other merchants
        ("is_private", "?"),  # a large merchant's own copy of a shared level
        ("is_updated", "?"),  # a retry updates only the terms of retries
        ("volume_weight", "f8"),  # of the payment's merchant here
        ("traffic", "f8"),
        ("outside", "f8"),  # the share of traffic that is not in this level
        ("scale", "f8"),  # of its term's variances
    ],
    align=True,
)
_CELL = np.dtype(
    [
        ("row", "u4"),
        ("outcomes", "f8"),
        ("in_flight", "f8"),
        ("weight", *BY_SPAN),  # W
        ("total", *BY_SPAN),  # S
    ],
    align=True,
)


class Path(NamedTuple):
    """What the tables hold on one payment. Its first level is the root, which all share."""

    values: Array  # of the features, by slot
    levels: Array
    acquirers: Array  # digests, by arm
    cells: Array  # [level, arm], set only where the level has spans


def new_path() -> Path:
    """Gives room for the longest path. `find_path` and `touch_path` give the part that is used."""
    return Path(
        np.zeros(SLOTS, np.uint64),
        np.zeros(MAX_LEVELS, _LEVEL),
        np.zeros(MAX_OPTIONS, np.uint64),
        np.zeros((MAX_LEVELS, MAX_OPTIONS), _CELL),
    )


@kernel
def find_path(
    model: Model, payment: Record, candidates: Array, now: float, room: Path, buffer: Array
) -> Path:
    """Gives a route's path, in `room`. Its first arms are the candidates, in their order."""
    table = model.evidence.table
    for number, option in enumerate(candidates):
        room.acquirers[number] = option.acquirer
    arms = _add_other_arms(table, len(candidates), room.acquirers)
    read_values(model, payment, room.values)
    depth = trace(model, room.values, model.status.rows[1].terms, now, room.levels, buffer)
    for level in room.levels[:depth]:
        level.node = find_node(table, level.key)
    return Path(room.values, room.levels[:depth], room.acquirers[:arms], room.cells)


@kernel
def touch_path(
    model: Model, payment: Record, acquirer: np.uint64, is_late: bool, room: Path, buffer: Array
) -> Path:
    """Gives an outcome's path, in `room`. Arm 0 is its acquirer."""
    table = model.evidence.table
    now = model.status.rows[1].now
    read_values(model, payment, room.values)
    room.values[Feature.LATE.value] = is_late
    depth = trace(model, room.values, model.status.rows[1].terms, now, room.levels, buffer)
    for level in room.levels[:depth]:
        level.node = touch_node(table, level.key)
        level.used = touch_cell(table, level.node, acquirer)
    room.acquirers[0] = acquirer
    arms = _add_other_arms(table, 1, room.acquirers)
    return Path(room.values, room.levels[:depth], room.acquirers[:arms], room.cells)


@kernel
def gather(model: Model, now: float, path: Path, buffer: Array) -> None:
    """Completes a path with each level's traffic and each cell's sums, faded to `now`."""
    rows = model.evidence.table.rows
    is_retry = path.values[Feature.RETRY.value] > 0
    for index in range(len(path.levels)):
        level = path.levels[index]
        evidence = sums_of(model, level)
        level.traffic = faded_sums(evidence, level.node, now, buffer).traffic
        level.outside = 1 - min(level.traffic / (path.levels[0].traffic + 1e-9), 1.0)
        if model.plan.rows[level.term].prior_v:  # or else it only drifts, and not as the root does
            level.scale *= _distinctness(level, is_retry and level.is_updated)
        if not level.is_chained and level.scale < _LEAST_SCALE:
            level.spans = 0
        if not level.spans:
            continue
        for arm in range(len(path.acquirers)):
            _clear(path.cells[index, arm])
        row = row_number(rows[level.node].sibling)
        while row:
            arm = arm_of(path.acquirers, len(path.acquirers), rows[row].key)
            if arm >= 0:
                sums = faded_sums(evidence, row, now, buffer)
                cell = path.cells[index, arm]
                cell.row = row
                cell.outcomes = sums.outcomes
                cell.in_flight = max(sums.in_flight, 0.0)
                cell.weight[LASTING] = max(sums.weight, 0.0)
                cell.total[LASTING] = sums.total
                cell.weight[DRIFT] = max(sums.drift_weight, 0.0)
                cell.total[DRIFT] = sums.drift_total
            row = row_number(rows[row].sibling)


@kernel
def sums_of(model: Model, level: Record) -> Sums:
    """Gives the evidence, with the decay that this level's rows have."""
    return Sums(
        model.evidence.table, model.evidence.decay if level.is_chained else model.side_decay
    )


@kernel
def read_values(model: Model, payment: Record, values: Array) -> None:
    """Writes every feature to `values`. An attribute is missing until its value has a level."""
    read_features(payment, values)
    tags = model.status.rows[1].tags
    for slot in range(MAX_NAMES):
        values[FIRST_TAG + slot] = 0
    for attribute in payment.attributes:
        if attribute and find_node(model.evidence.table, attribute_key(attribute)):
            for slot in range(MAX_NAMES):
                if tags[slot] == tag_of(attribute):
                    values[FIRST_TAG + slot] = attribute


@kernel
def attribute_id(attribute: np.uint64) -> np.uint64:
    """Gives the id of the term for this attribute's name."""
    return _ID_OF_NO_FEATURE | np.uint64(tag_of(attribute))


@kernel
def attribute_key(attribute: np.uint64) -> np.uint64:
    """Gives the key of the level for this attribute's value."""
    return level_key(Kind.OTHER.value, attribute_id(attribute), attribute)


@kernel
def combined(first: np.uint64, second: np.uint64, third: np.uint64) -> np.uint64:
    """Gives the values of a term's features as one number. That of a lone feature is unchanged."""
    return first + (second - _ONE) * _SECOND + (third - _ONE) * _THIRD


@kernel
def trace(model: Model, values: Array, terms: int, now: float, levels: Array, buffer: Array) -> int:
    """Writes a level for each of the plan's first `terms` that applies, and gives their number.

    A merchant with much of the traffic has a volume weight below 1 in the levels that it shares
    with others. To make up for that, it also gets a private copy of each of them. Trouble that only
    it reports then has somewhere to be blamed, too.
    """
    depth = 0
    volume_weight = 1.0
    for is_private in (False, True):
        if is_private and volume_weight == 1:
            break
        depth = trace_plan(model.plan.rows, values, terms, is_private, volume_weight, depth, levels)
        if not is_private:
            volume_weight = _volume_weight_of(model.evidence, levels[:depth], now, buffer)
    for level in levels[:depth]:
        level.volume_weight = volume_weight if level.is_shared else 1.0
    return depth


@kernel
def trace_plan(
    plan: Array,
    values: Array,
    terms: int,
    is_private: bool,
    volume_weight: float,
    depth: int,
    levels: Array,
) -> int:
    """Adds the ordinary or the private levels after the first `depth`, and gives the new number.

    A term is skipped if one of its values is missing, except that in an interaction that was found,
    "missing" is a value like any other.
    """
    is_retry = values[Feature.RETRY.value] > 0
    owner = values[MERCHANT] if is_private else np.uint64(0)
    chain = 0
    skipped_v = 0.0
    for place in range(1, 1 + terms):
        term = plan[place]
        first = values[term.slots[0]]
        second = values[term.slots[1]]
        third = values[term.slots[2]]
        if (term.is_retry and not is_retry) or (is_private and not term.may_be_private):
            continue
        if not (term.is_found or (first and second and third)):
            if term.chain == Chain.CARD:
                skipped_v += term.prior_v
            continue
        level = levels[depth]
        level.term = place
        level.kind = term.kind
        level.spans = term.spans
        level.is_private = is_private
        level.is_shared = not (term.has_merchant or is_private)
        level.is_updated = term.is_retry == is_retry
        level.is_chained = term.chain != Chain.NONE
        level.is_nested = level.is_chained and term.chain == chain
        level.is_leaf = True
        level.scale = _PRIVATE_SCALE * (1 - volume_weight) if is_private else 1.0
        seed = term.seed ^ owner
        if level.is_nested:
            levels[depth - 1].is_leaf = False
            seed = levels[depth - 1].key
        if term.chain == Chain.CARD:  # it stands in for any that are missing above it
            level.scale *= 1 + skipped_v / term.prior_v
            skipped_v = 0.0
        level.key = level_key(term.kind, seed, combined(first, second, third))
        chain = term.chain
        depth += 1
    return depth


@kernel
def _volume_weight_of(evidence: Sums, levels: Array, now: float, buffer: Array) -> float:
    """The sample weight that keeps one merchant's volume from deciding the shared levels.

    It is min(1, MOST_VOLUME others' traffic / its own), and 1 where there is next to nobody else.
    """
    index = merchant_index(levels)
    if not index:
        return 1.0
    sums = faded_sums(evidence, find_node(evidence.table, levels[index].key), now, buffer)
    own_traffic = sums.traffic
    own_outcomes = sums.outcomes
    sums = faded_sums(evidence, find_node(evidence.table, levels[0].key), now, buffer)
    limited = _MOST_VOLUME * (sums.traffic - own_traffic + _PRIOR_OTHERS) / (own_traffic + 1e-9)
    others_share = 1 - own_outcomes / (sums.outcomes + 1e-9)
    alone = (_FEW_OTHERS - others_share) / (_FEW_OTHERS - _NO_OTHERS)
    return min(max(limited, alone), 1.0)


@kernel
def merchant_index(levels: Array) -> int:
    """Gives the index of the merchant's level, or 0 if the payment names no merchant."""
    for index in range(len(levels)):
        if levels[index].kind == Kind.MERCHANT:
            return index
    return 0


@kernel
def _add_other_arms(table: Table, given: int, acquirers: Array) -> int:
    """Adds the other acquirers in use, whose evidence bears on all. Gives the number of arms."""
    root = table.rows[find_node(table, np.uint64(ROOT_KEY))]
    least = _LEAST_SHARE * as_evidence(root.sums).outcomes
    arms = given
    cell = row_number(root.sibling)
    while cell and arms < MAX_OPTIONS:
        row = table.rows[cell]
        if arm_of(acquirers, given, row.key) < 0 and as_evidence(row.sums).outcomes > least:
            acquirers[arms] = row.key
            arms += 1
        cell = row_number(row.sibling)
    return arms


@kernel
def faded_sums(evidence: Sums, row: int, now: float, buffer: Array) -> Record:
    """Gives a row's sums as of `now`. They may be a view of `buffer`, until that is used again."""
    held = evidence.table.rows[row]
    if now - held.at < GRAIN_S:
        return as_evidence(held.sums)
    decay_into(buffer, held, evidence.decay, now)
    return as_evidence(buffer)


@kernel
def is_probe(payment: Record) -> bool:
    """Outside the chains only probes are counted as in flight, to limit those of an incident."""
    return payment.chance < 0.5


@kernel
def _distinctness(level: Record, is_of_retries: bool) -> float:
    """A level that holds all the traffic says nothing that the root does not."""
    if level.kind == Kind.COMPANY or level.kind == Kind.MERCHANT:
        return min(level.outside / _ALIAS_SHARE, 1.0)
    return 1.0 if level.is_chained or is_of_retries else level.outside


@kernel
def _clear(cell: Record) -> None:
    cell.row = 0
    cell.outcomes = 0.0
    cell.in_flight = 0.0
    cell.weight[LASTING] = 0.0
    cell.total[LASTING] = 0.0
    cell.weight[DRIFT] = 0.0
    cell.total[DRIFT] = 0.0


@kernel
def arm_of(acquirers: Array, arms: int, acquirer: np.uint64) -> int:
    """Gives this acquirer's place among the first `arms`, or -1."""
    place = -1
    for arm in range(arms):  # with no early exit, which the CPU would mispredict
        place = arm if acquirers[arm] == acquirer else place
    return place
