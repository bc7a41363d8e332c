"""Sorts each payment's options: the candidates in static order, the drained, the not allowed."""

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array, Record
from authroute.payments.names import name_of
from authroute.payments.reasons import Constraint, Reason
from authroute.payments.records import MAX_OPTIONS, OPTION

DRAIN = np.dtype([("name", "u8"), ("start", "f8"), ("end", "f8")])
_SPARE = np.zeros(1, OPTION)  # kernels cannot allocate the record that a swap needs


def shortlist(
    policies: Array, drains: Array, payments: Array, options: Array, decisions: Array
) -> None:
    _shortlist(policies, drains, payments, options, decisions, _SPARE)


@kernel
def _shortlist(
    policies: Array, drains: Array, payments: Array, options: Array, decisions: Array, spare: Array
) -> None:
    for i, payment in enumerate(payments):
        decision = decisions[i]
        policy, offered = policies[decision.policy], options[i, : payment.candidates]
        decision.offered = decision.length = len(offered)
        for place, option in enumerate(offered):
            option.offered_at, option.constraint = place, Constraint.NONE
            option.chance = option.score = option.trouble = option.bonus = 0
            option.approval_fee = option.decline_fee = 0
            option.rate = np.nan
        if not (policy.allow[0] or policy.order[0] or len(drains)):
            continue
        if policy.allow[0] and decision.reason != Reason.UNKNOWN_POINT:
            _forbid(policy, offered, decision)
        for option in offered:
            if not option.constraint and _is_drained(drains, option, payment):
                option.constraint = Constraint.DRAINED
        _sort(policy, offered, spare)
        payment.candidates = 0
        for option in offered:
            payment.candidates += option.constraint == offered[0].constraint


@kernel
def _forbid(policy: Record, offered: Array, decision: Record) -> None:
    allowed = 0
    for option in offered:
        allowed += _place_in(policy.allow, option) < MAX_OPTIONS
    if not allowed:
        decision.reason = Reason.NONE_ALLOWED
        return
    decision.length = allowed
    for option in offered:
        if _place_in(policy.allow, option) == MAX_OPTIONS:
            option.constraint = Constraint.NOT_ALLOWED


@kernel
def _is_drained(drains: Array, option: Record, payment: Record) -> bool:
    for drain in drains:
        if drain.name == name_of(option.acquirer) and drain.start <= payment.time < drain.end:
            return not payment.point
    return False


@kernel
def _place_in(names: Array, option: Record) -> int:
    for place in range(MAX_OPTIONS):
        if names[place] == name_of(option.acquirer):
            return place
    return MAX_OPTIONS


@kernel
def _sort(policy: Record, offered: Array, spare: Array) -> None:
    for end in range(1, len(offered)):
        spare[0] = offered[end]
        rank, at = _rank(policy, spare[0]), end
        while at and _rank(policy, offered[at - 1]) > rank:
            offered[at] = offered[at - 1]
            at -= 1
        offered[at] = spare[0]


@kernel
def _rank(policy: Record, option: Record) -> int:
    return 32 * int(option.constraint) + _place_in(policy.order, option)
