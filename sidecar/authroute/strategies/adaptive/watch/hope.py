"""Keeps testing the acquirers that seem worse, so that no wrong estimate lasts.

Each cell of a chain holds a running test of one idea: that its acquirer now beats the best of the
others by HOPED_LEAD. The acquirer is tried about as often as the idea may be true. So a few
approvals bring more tries, and it can take the traffic long before the old evidence is outweighed.
"""

import math

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array
from authroute.strategies.adaptive.effects import rate_of
from authroute.strategies.adaptive.layout import DRIFT
from authroute.strategies.adaptive.work import Work

HOPED_LEAD = 0.25  # in log-odds
_USUAL_ODDS = 0.0002
_MOST_HOPE = 9.0
_FULFILLED = 0.05  # lost with each outcome once it does lead


@kernel
def hope_of(rows: Array, work: Work, depth: int, number: int, weight: float) -> float:
    """The chance to try it: odds of USUAL_ODDS exp(the highest hope), less for tries in flight."""
    hope = 0.0
    in_flight = work.cells[0, number].in_flight
    for index in range(depth):
        cell = work.cells[index, number]
        if work.steps[index].spans > DRIFT and rows[cell.row].hope > hope:
            hope = rows[cell.row].hope
            in_flight = cell.in_flight
    odds = _USUAL_ODDS * math.exp(hope)
    return odds / (1 + odds + 0.1 * weight * in_flight * odds)


@kernel
def weigh_hope(
    rows: Array, work: Work, depth: int, arms: int, is_approved: bool, trust: float, credence: float
) -> None:
    """hope = max(0, hope + ln(the chance of this result if the idea is true / if it is not))"""
    used = work.arms[0]
    rival = -math.inf
    for number in range(1, arms):
        rival = max(rival, work.arms[number].log_odds)
    change = -_FULFILLED
    if used.log_odds < rival:
        rate = rate_of(used.log_odds, used.doubt)
        hoped = rate_of(rival + HOPED_LEAD, used.doubt)
        change = math.log(hoped / rate if is_approved else (1 - hoped) / (1 - rate))
    for step in work.steps[:depth]:
        if step.spans > DRIFT:
            row = rows[step.used]
            weight = trust * step.say * (credence if step.is_shared else 1.0)
            row.hope = min(max(row.hope + weight * change, 0.0), _MOST_HOPE)
