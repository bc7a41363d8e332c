"""Compares each rule's live traffic with its holdout, on first attempts.

It looks at everything since the rule was last resumed, and at this week alone, so that a long
good record cannot hide a recent fall.
"""

import numpy as np

from authroute.arrays.fading_sums import Sums
from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.types import Array, Record
from authroute.payments.reasons import Group
from authroute.routing.controls.fees import Prices, net_worth
from authroute.routing.controls.period_sums import DAY_S, Tally, count, read, tally_key
from authroute.statistics.sequential import compare, group_weight, half_width, observe

_ALL_WEEKS = -1
_group_weight = kernel(group_weight)


@kernel
def count_groups(
    policies: Array,
    tallies: Sums,
    prices: Prices,
    payments: Array,
    outcomes: Array,
    amounts: Array,
) -> None:
    for i, payment in enumerate(payments):
        is_compared = payment.live_share > 0 and payment.holdout_share > 0
        if not is_compared or payment.attempt or payment.group > Group.HOLDOUT:
            continue
        is_live = payment.group == Group.LIVE
        if is_live:
            weight = _group_weight(payment.live_share, payment.holdout_share)
        else:
            weight = _group_weight(payment.holdout_share, payment.live_share)
        observe(
            amounts, weight, net_worth(prices, payment, outcomes[i].acquirer, outcomes[i].result)
        )
        for policy in policies:
            if policy.rule == payment.rule and payment.time >= policy.watched_since:
                for week in (_ALL_WEEKS, _week(payment.time)):
                    count(tallies, _key(policy, week, is_live), outcomes[i].time, amounts)


@kernel
def find_harm(policies: Array, tallies: Sums, margin: float, now: float) -> tuple[int, float]:
    """A running policy that is surely worse by more than the margin, and by how much; or -1."""
    for index, policy in enumerate(policies):
        if policy.holdout_share and policy.group == Group.LIVE and not policy.stopped:
            for week in (_ALL_WEEKS, _week(now)):
                live = read(tallies, _key(policy, week, True))
                holdout = read(tallies, _key(policy, week, False))
                gain, variance = compare(live.sums, holdout.sums)
                if gain + half_width(variance) < -margin:
                    return index, -gain
    return -1, 0.0


@kernel
def _week(time: float) -> int:
    return int(time // (7 * DAY_S))


@kernel
def _key(policy: Record, week: int, is_live: bool) -> np.uint64:
    watch = mix(policy.rule, int(policy.watched_since * 1000))
    return tally_key(Tally.GUARD, watch, 2 * week + is_live)
