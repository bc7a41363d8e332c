"""Carries over what format 1 learned, from a state or from a fleet. Keys are as they were.

Format 1 kept each node's approvals apart from its acquirers' effects. Retries had nodes at every
level, of which only the root's carries over.
"""

import numpy as np

from authroute.arrays.fading_sums import Forerunner, loose_row, sum_fields
from authroute.arrays.hashing import mix
from authroute.arrays.types import Array
from authroute.strategies.adaptive.effects import FIRST_LOG_ODDS
from authroute.strategies.adaptive.layout import ALARM, DRIFT, EVIDENCE, LASTING, LESSON, count_in
from authroute.strategies.adaptive.terms import ROOT_KEY, STANDING, Level, id_of, node_key
from authroute.strategies.adaptive.traits import Trait

_NODE = np.dtype(
    [(name, "f8") for name in ("outcomes", "approvals", "unreached", "recent")]
    + [("spare", "f8", 4)]
)
_CELL = np.dtype(
    [
        (name, "f8")
        for name in (
            *("use", "weight", "total", "slow_weight", "slow_total"),
            *("fast_weight", "fast_total", "in_flight"),
        )
    ]
)
_LEVELS = 9
_GUESS_OUTCOMES = 2.0
_GUESS_WEIGHT = 2.0
_WITNESS_WEIGHT = 50.0  # what a node's approvals alone may weigh, against the levels above
_DRIFT_VARIANCE = 0.008


def _carry_keys(old: Array, root: Array) -> Array:
    """W stays that of the comparison, and S / W becomes the acquirer's whole log-odds there."""
    old = np.concatenate([root, old[old["key"] != ROOT_KEY]])
    is_node = old["cell"] == 0
    node_of = np.cumsum(is_node) - 1
    nodes = np.ascontiguousarray(old["sums"][is_node]).view(_NODE)[node_of, 0]
    cells = np.where(is_node[:, None], 0, old["sums"]).view(_CELL)[:, 0]
    level = old["key"] >> np.uint64(60)
    is_side = level > Level.BIN8

    def by_node(values: Array) -> Array:
        return np.bincount(node_of, values)[node_of]

    count = np.maximum(nodes["outcomes"], 1e-9)
    used = np.maximum(np.where(is_side, cells["slow_weight"], cells["use"]), 0)
    share = used / (by_node(used) + 1e-12)
    usual = np.clip(nodes["approvals"][0] / count[0], 0.01, 0.99) if len(root) else 0.8
    rate = nodes["approvals"] / count + usual * is_side
    # Log-odds are taken along the tangent at a rate that a few outcomes cannot push to 0 or 1.
    steady = np.clip(
        (rate * count + usual * _GUESS_OUTCOMES) / (count + _GUESS_OUTCOMES), 0.01, 0.99
    )
    slope = steady * (1 - steady)
    own = cells["total"] / (np.maximum(cells["weight"], 0) + _GUESS_WEIGHT)
    log_odds = np.log(steady / (1 - steady)) + (rate - steady) / slope + own - by_node(share * own)

    usual_log_odds = np.log(usual / (1 - usual))
    is_root = old["key"] == ROOT_KEY
    of_root = dict(zip(old["cell"][is_root].tolist(), log_odds[is_root], strict=True))
    acquirers, places = np.unique(old["cell"], return_inverse=True)
    at_root = np.array([of_root.get(each, usual_log_odds) for each in acquirers.tolist()])[places]
    effect = np.where(is_side, log_odds - usual_log_odds, log_odds - FIRST_LOG_ODDS)
    is_retry = (level == Level.ALL) & ~is_root
    effect[is_retry] = (log_odds - at_root)[is_retry]

    new = _blank(old, EVIDENCE)
    sums = np.zeros(len(old), EVIDENCE)
    compared = np.maximum(cells["weight"], 0)
    sums["outcomes"] = np.where(is_node, count, count * share)
    sums["traffic"] = nodes["recent"] * is_node
    sums["weight"] = np.maximum(compared, np.minimum(slope * count * share, _WITNESS_WEIGHT))
    sums["total"] = sums["weight"] * effect
    has_drift = (level <= Level.MERCHANT) & ~is_retry
    sums["drift_weight"] = np.maximum(cells["slow_weight"], 0) * has_drift
    sums["drift_total"] = cells["slow_total"] * has_drift
    sums["drift_fill"] = _DRIFT_VARIANCE * sums["drift_weight"]
    new["sums"] = sums.view("f8").reshape(len(old), -1)
    new["key"][is_retry] = node_key(
        Level.UNWATCHED.value, np.uint64(id_of((Trait.RETRY,))), np.uint64(1)
    )
    return new


def _carry_lessons(old: Array, first: Array) -> Array:
    """It had a row for each kind of variance, with I and G for each level."""
    kinds = {int(mix(kind, 0)): kind for kind in range(5)}
    by_kind = {
        kinds.get(key): sums for key, sums in zip(old["key"].tolist(), old["sums"], strict=True)
    }
    terms = {term.level: term for term in reversed(STANDING)}
    lessons = np.zeros(_LEVELS, LESSON)
    for kind, name, span in ((0, "v", LASTING), (1, "v", DRIFT), (3, "c", DRIFT)):
        if (sums := by_kind.get(kind)) is not None:
            lessons["outcomes"] = sums[0]
            lessons[f"{name}_information"][:, span] = sums[1::2]
            lessons[f"{name}_evidence"][:, span] = sums[2::2]
    new = np.zeros(_LEVELS, loose_row(count_in(LESSON)))
    new["key"] = [terms[Level(level)].id for level in range(_LEVELS)]
    new["at"] = old["at"].max()
    new["sums"] = lessons.view("f8").reshape(_LEVELS, -1)
    return new


def _carry_alarms(old: Array, first: Array) -> Array:
    """It knew no refusals, whose column is added after each of its two lists of severities."""
    new = _blank(old, ALARM)
    new["sums"] = np.insert(old["sums"], [4, 8], 0, axis=1)
    return new


def _blank(old: Array, sums: np.dtype) -> Array:
    new = np.zeros(len(old), loose_row(count_in(sums)))
    for name in ("key", "cell", "at"):
        new[name] = old[name]
    return new


_FILTER = [("watched", "f8"), ("odds", "f4", (3,)), ("streak", "f4")]
KEYS = Forerunner("keys", [*sum_fields(8), *_FILTER], ROOT_KEY, _carry_keys)
LESSONS = Forerunner("lessons", sum_fields(1 + 2 * _LEVELS), 0, _carry_lessons)
ALARMS = Forerunner("alarms", sum_fields(8), 0, _carry_alarms)
