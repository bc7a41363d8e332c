"""Shares what the filters hear across a fleet, as sums of log-likelihood ratios."""

import math

import numpy as np

from authroute.arrays.fading_sums import Sums, add, locate
from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, find_cell, find_node, touch_node
from authroute.arrays.types import Array, Record
from authroute.strategies.adaptive.layout import ALARM_S, SEVERITIES, Learner, as_alarm
from authroute.strategies.adaptive.terms import Level, level_of
from authroute.strategies.adaptive.watch.filters import (
    PASSING_SHARES,
    REFUSED_SHARES,
    believe,
    total,
    update,
)
from authroute.strategies.adaptive.work import Work

_MOST_AT_ONCE = 100.0  # outcomes that are taken as one observation


@kernel
def is_named(level: int) -> bool:
    """Whether its incidents are listed and shared. A single BIN's are too many and too small."""
    return level != Level.BIN and level != Level.BIN8 and level != Level.LATE


@kernel
def raise_alarm(
    alarms: Sums, work: Work, key: np.uint64, row: Record, since_s: float, now: float
) -> None:
    """This row of arm 0 has just been updated."""
    alarm = as_alarm(work.sums)
    alarm.outcomes = 1
    alarm.seconds = min(max(since_s, 0.0), ALARM_S)
    for severity in range(len(SEVERITIES)):
        alarm.log_ratios[severity] = math.log(work.arms[0].ratios[severity])
        alarm.beliefs[severity] = alarm.seconds * row.odds[severity] / (1 + total(row.odds))
    add(alarms, key, work.arms[0].acquirer, now, work.sums)


@kernel
def hear_alarms(table: Table, learner: Learner, work: Work, news: Array, now: float) -> None:
    """Take the other pods' outcomes as one observation. A newcomer takes their beliefs instead."""
    alarms = learner.alarms.known
    belief = work.arms[0].belief
    ratios = work.arms[0].ratios
    for change in news:
        heard = as_alarm(change.sums)
        if not change.cell or heard.outcomes < 0.5:
            continue
        whole = as_alarm(
            alarms.rows[find_cell(alarms, find_node(alarms, change.key), change.cell)].sums
        )
        row = table.rows[locate(table, change.key, change.cell)]
        level = min(level_of(change.key), Level.UNWATCHED.value)
        outcomes = min(heard.outcomes, _MOST_AT_ONCE)
        believe(belief, row, now, outcomes, PASSING_SHARES[level], REFUSED_SHARES[level])
        is_stale = whole.seconds < 1
        is_new = heard.outcomes > 0.9 * whole.outcomes and (is_stale or outcomes == _MOST_AT_ONCE)
        for severity in range(len(SEVERITIES)):
            ratios[severity] = math.exp(min(heard.log_ratios[severity], 30.0))
            if is_new:
                share = whole.beliefs[severity] / max(whole.seconds, 1e-300)
                belief[severity] = min(max(share, 0.0), 0.99)
                ratios[severity] = 1.0
        # How far the seconds have faded tells how long ago they were watched.
        age_s = -ALARM_S * math.log(max(whole.seconds, 1e-300)) if is_new and is_stale else 0.0
        update(row, belief, ratios, now - age_s)
        if total(row.odds) > 1:
            touch_node(learner.suspects, change.key)
