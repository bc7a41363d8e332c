"""Lists the incidents that the filters believe in, for operators.

It reads only the suspects, which are the levels that observing.py has blamed, so it needs no scan.
"""

import math
from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, find_node
from authroute.arrays.types import Array, Record
from authroute.strategies.adaptive.features import amounts_text, scope_of
from authroute.strategies.adaptive.incidents.filters import discount_shared, predict_belief, total
from authroute.strategies.adaptive.layout import DOWN, REFUSED, SEVERE, SEVERITIES
from authroute.strategies.adaptive.terms import MOST_FEATURES, Kind, features_in, kind_of
from authroute.strategies.base import Incident, Part, Scope

_MOST_HEALTHY = 0.25  # the chance of being healthy, above which an incident is not listed
_ACCOUNT_MOST_HEALTHY = 0.04  # accounts are so many that some begin with a few declines by chance
_LIKELY = 0.25
_WELL = 0.1
_RECENT_S = 1800.0
_MOST_LISTED = 1000
_ACCOUNTS = Kind.MERCHANT, Kind.ACCOUNT, Kind.LIMIT
_FOUND = np.dtype(
    [
        ("acquirer", "u8"),
        ("key", "u8"),
        ("kind", "i8"),
        ("term", "u8"),
        ("values", "u8", (MOST_FEATURES,)),
        ("owner", "u8"),
        ("trouble", "f8"),
        ("healthy", "f8"),  # the chance that it was healthy when last heard of
        ("is_sure_alone", "?"),
        ("down", "f8"),
        ("is_shared", "?"),
    ]
)
# Of a level that only other pods of format 2 saw in trouble, nothing is known but its kind.
_FIELD_OF_KIND = {
    Kind.COUNTRY: "issuer_country",
    Kind.ISSUER: "issuer",
    Kind.COMPANY: "company",
    Kind.MERCHANT: "merchant",
    Kind.VARIANT: "variant",
    Kind.INTERACTION: "interaction",
    Kind.OTHER: "other",
    Kind.ACCOUNT: "account",
    Kind.LIMIT: "account",
}


class _Band(NamedTuple):
    number: int
    healthy: float
    incident: Incident


def incidents(table: Table, suspects: Table, now: float) -> list[Incident]:
    """Trouble within a wider incident is not listed.

    Nor is trouble that every acquirer has, unless it is an issuer's or a country's. That is listed
    once, with no acquirer.
    """
    rows = np.zeros(_MOST_LISTED, _FOUND)
    found = []
    limits: dict[tuple[int, Scope], list[_Band]] = defaultdict(list)
    rows = rows[: _list(table, suspects, now, rows, np.zeros(len(SEVERITIES)))]
    is_shared = rows["is_shared"] & ~((rows["kind"] == Kind.ALL) & (rows["down"] > 0.5))
    # The first accounts that an outage of a card type meets take some of the blame for it.
    is_account = np.isin(rows["kind"], _ACCOUNTS) | (rows["owner"] > 0)
    troubled = rows["acquirer"][~is_account]
    is_explained = np.isin(rows["acquirer"], troubled) | (0 in troubled)
    is_excused = is_account & ~rows["is_sure_alone"] & is_explained
    for row in rows[~is_shared & ~is_excused]:
        scope = scope_of(features_in(int(row["term"])), row["values"].tolist())
        if not scope and row["kind"] != Kind.ALL:
            scope = (Part(_FIELD_OF_KIND.get(row["kind"], "other")),)
        if row["owner"]:
            scope = (Part("merchant", int(row["owner"])), *scope)
        severity = severity_of(row["down"], row["trouble"])
        trouble = float(row["trouble"])
        incident = Incident(int(row["acquirer"]), scope, severity, trouble, int(row["key"]))
        if row["kind"] == Kind.LIMIT and row["term"]:
            limits[incident.acquirer, scope[:-1]].append(
                _Band(int(row["values"][-1]), row["healthy"], incident)
            )
        elif row["kind"] not in _ACCOUNTS or row["healthy"] < _ACCOUNT_MOST_HEALTHY:
            found.append(incident)
    for bands in limits.values():
        if math.prod(band.healthy for band in bands) < _ACCOUNT_MOST_HEALTHY:
            found.append(_joined(bands))
    scopes = {(each.acquirer, frozenset(each.scope)) for each in found}
    return [each for each in found if not _lies_within(each, scopes)]


def severity_of(down: float, trouble: float) -> str:
    return "outage" if down > trouble / 2 else "brownout"


def _joined(bands: list[_Band]) -> Incident:
    """One account's bands of amounts, from the lowest that is refused to the highest."""
    surest = max((band.incident for band in bands), key=lambda incident: incident.confidence)
    numbers = [band.number for band in bands]
    amounts = surest.scope[-1]._replace(text=amounts_text(min(numbers), max(numbers)))
    return surest._replace(scope=(*surest.scope[:-1], amounts))


def _lies_within(incident: Incident, scopes: set[tuple[int, frozenset[Part]]]) -> bool:
    parts = incident.scope
    wider = (frozenset(own) for size in range(len(parts)) for own in combinations(parts, size))
    return any((incident.acquirer, scope) in scopes for scope in wider)


@kernel
def _list(table: Table, suspects: Table, now: float, out: Array, belief: Array) -> int:
    count = 0
    for suspect in suspects.rows[: suspects.header[0].used]:
        node = table.rows[find_node(table, suspect.key)]
        predict_belief(belief, node, now, 0.0, 0.0, 0.0)
        no_mild = 1 - total(belief)
        no_severe = 1 - belief[SEVERE] - belief[DOWN]
        first = count
        observed = 0
        recent = 0
        is_anyone_well = False
        shared_down = belief[DOWN]
        cell = node.sibling
        while cell and count < len(out):
            row = table.rows[cell]
            predict_belief(belief, row, now, 0.0, 0.0, 0.0)
            observed += row.observed_at > 0
            recent += row.observed_at > node.observed_at - _RECENT_S
            is_anyone_well |= total(belief) < _WELL and row.observed_at > 0
            discount_shared(belief, no_mild, no_severe)
            trouble = 1 - (1 - total(belief)) * (1 - row.support)
            healthy = (1 - row.support) / (1 + total(row.odds))
            if total(belief) > _LIKELY and trouble > 0.5 and healthy < _MOST_HEALTHY:
                own = out[count]
                own.acquirer = row.key
                _set_place(own, suspect)
                own.trouble = trouble
                own.healthy = healthy
                own.is_sure_alone = 1 / (1 + total(row.odds)) < _ACCOUNT_MOST_HEALTHY
                own.down = trouble * (belief[DOWN] + belief[REFUSED]) / total(belief)
                count += 1
            cell = row.sibling
        for own in out[first:count]:
            own.is_shared = no_severe < 0.5 and observed > 1 and not is_anyone_well
        is_of_cards = Kind.COUNTRY <= kind_of(suspect.key) <= Kind.ISSUER and not suspect.owner
        if is_of_cards and no_severe < _MOST_HEALTHY and recent > 1 and first < len(out):
            count = first + 1  # in place of its acquirers' own
            own = out[first]
            _set_place(own, suspect)
            own.acquirer = 0
            own.is_shared = False
            own.trouble = 1 - no_mild
            own.down = shared_down
    return count


@kernel
def _set_place(found: Record, suspect: Record) -> None:
    found.key = suspect.key
    found.kind = kind_of(suspect.key)
    found.term = suspect.term
    found.owner = suspect.owner
    for place in range(MOST_FEATURES):
        found.values[place] = suspect.values[place]
