"""Keeps testing the acquirers that seem worse, so that no wrong estimate lasts.

Each cell of a chain runs a CUSUM test of one hypothesis: that its acquirer now beats the best of
the others by TESTED_LEAD. Each outcome moves the statistic by its log-likelihood ratio:

    cusum = max(0, cusum + ln(the chance of the result if the hypothesis is true / if it is not))

The acquirer is tried about as often as the hypothesis may be true. So a few approvals bring more
tries, and it can take the traffic long before the old evidence is outweighed.

Reference: Page (1954), "Continuous inspection schemes".
"""

import math

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array
from authroute.strategies.adaptive.lookup import Path
from authroute.strategies.adaptive.posterior import Posterior, rate_of

TESTED_LEAD = 0.25  # in log-odds
_PRIOR_ODDS = 0.0002
_MOST_CUSUM = 9.0
_LEADER_DECAY = 0.05  # lost with each outcome once it does lead


@kernel
def probe_chance(rows: Array, path: Path, arm: int, information: float, cost: float) -> float:
    """Gives an arm's chance of a try: odds of PRIOR_ODDS exp(cusum), less for tries in flight.

    The statistic is the highest on the path. `cost` is what a try loses, in units of a usual gap.
    A dearer one is made less often, by the square-root rule for the time between inspections.
    """
    cusum = 0.0
    in_flight = path.cells[0, arm].in_flight
    for index in range(len(path.levels)):
        cell = path.cells[index, arm]
        if path.levels[index].is_chained and rows[cell.row].cusum > cusum:
            cusum = rows[cell.row].cusum
            in_flight = cell.in_flight
    odds = _PRIOR_ODDS * math.exp(cusum) / math.sqrt(max(cost, 1.0))
    return odds / (1 + odds + 0.1 * information * in_flight * odds)


@kernel
def update_cusum(
    rows: Array,
    path: Path,
    posterior: Posterior,
    is_approved: bool,
    incident_weight: float,
    outlier_weight: float,
) -> None:
    """Adds an outcome of arm 0 to the statistics in its cells of `rows`."""
    used = posterior.arms[0]
    rival = -math.inf
    for arm in range(1, len(path.acquirers)):
        rival = max(rival, posterior.arms[arm].log_odds)
    change = -_LEADER_DECAY
    if used.log_odds < rival:
        rate = rate_of(used.log_odds, used.variance)
        tested = rate_of(rival + TESTED_LEAD, used.variance)
        change = math.log(tested / rate if is_approved else (1 - tested) / (1 - rate))
    for level in path.levels:
        if level.is_chained:
            row = rows[level.used]
            weight = incident_weight * level.volume_weight
            weight *= outlier_weight if level.is_shared else 1.0
            row.cusum = min(max(row.cusum + weight * change, 0.0), _MOST_CUSUM)
