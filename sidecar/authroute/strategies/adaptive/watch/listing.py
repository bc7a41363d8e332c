"""Lists the incidents that the filters believe in."""

import math
from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, find_node
from authroute.arrays.types import Array
from authroute.strategies.adaptive.layout import DOWN, REFUSED, SEVERE, SEVERITIES
from authroute.strategies.adaptive.terms import MOST_TRAITS, Level, level_of, traits_in
from authroute.strategies.adaptive.traits import amounts_text, scope_of
from authroute.strategies.adaptive.watch.filters import believe, excuse, total
from authroute.strategies.base import Incident, Part, Scope

_DOUBT = 0.25
_ACCOUNT_DOUBT = 0.04  # there are so many that some begin with a few declines by chance
_LIKELY = 0.25
_WELL = 0.1
_MOST_LISTED = 1000
_ACCOUNTS = Level.MERCHANT, Level.ACCOUNT, Level.LIMIT
_FOUND = np.dtype(
    [
        ("acquirer", "u8"),
        ("key", "u8"),
        ("level", "i8"),
        ("term", "u8"),
        ("values", "u8", (MOST_TRAITS,)),
        ("owner", "u8"),
        ("trouble", "f8"),
        ("doubt", "f8"),  # the chance that it was healthy when last heard of
        ("is_sure_alone", "?"),
        ("down", "f8"),
        ("is_shared", "?"),
    ]
)
# Of a node that only other pods have seen in trouble, nothing is known but its level.
_FIELD_OF_LEVEL = {
    Level.COUNTRY: "issuer_country",
    Level.ISSUER: "issuer",
    Level.COMPANY: "company",
    Level.MERCHANT: "merchant",
    Level.VARIANT: "variant",
    Level.INTERACTION: "interaction",
    Level.OTHER: "other",
    Level.ACCOUNT: "account",
    Level.LIMIT: "account",
}


class _Band(NamedTuple):
    number: int
    doubt: float
    incident: Incident


def incidents(table: Table, suspects: Table, now: float) -> list[Incident]:
    """Trouble that every acquirer has is not listed, nor is trouble within a wider incident."""
    rows = np.zeros(_MOST_LISTED, _FOUND)
    found = []
    limits: dict[tuple[int, Scope], list[_Band]] = defaultdict(list)
    rows = rows[: _list(table, suspects, now, rows, np.zeros(len(SEVERITIES)))]
    is_shared = rows["is_shared"] & ~((rows["level"] == Level.ALL) & (rows["down"] > 0.5))
    # The first accounts that an outage of a card type meets take some of the blame for it.
    is_account = np.isin(rows["level"], _ACCOUNTS) | (rows["owner"] > 0)
    is_excused = (
        is_account
        & ~rows["is_sure_alone"]
        & np.isin(rows["acquirer"], rows["acquirer"][~is_account])
    )
    for row in rows[~is_shared & ~is_excused]:
        scope = scope_of(traits_in(int(row["term"])), row["values"].tolist())
        if not scope and row["level"] != Level.ALL:
            scope = (Part(_FIELD_OF_LEVEL.get(row["level"], "other")),)
        if row["owner"]:
            scope = (Part("merchant", int(row["owner"])), *scope)
        severity = severity_of(row["down"], row["trouble"])
        trouble = float(row["trouble"])
        incident = Incident(int(row["acquirer"]), scope, severity, trouble, int(row["key"]))
        if row["level"] == Level.LIMIT and row["term"]:
            limits[incident.acquirer, scope[:-1]].append(
                _Band(int(row["values"][-1]), row["doubt"], incident)
            )
        elif row["level"] not in _ACCOUNTS or row["doubt"] < _ACCOUNT_DOUBT:
            found.append(incident)
    for bands in limits.values():
        if math.prod(band.doubt for band in bands) < _ACCOUNT_DOUBT:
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
        believe(belief, node, now, 0.0, 0.0, 0.0)
        no_mild = 1 - total(belief)
        no_severe = 1 - belief[SEVERE] - belief[DOWN]
        first = count
        watched = 0
        is_anyone_well = False
        cell = node.sibling
        while cell and count < len(out):
            row = table.rows[cell]
            believe(belief, row, now, 0.0, 0.0, 0.0)
            watched += row.watched > 0
            is_anyone_well |= total(belief) < _WELL and row.watched > 0
            excuse(belief, no_mild, no_severe)
            trouble = 1 - (1 - total(belief)) * (1 - row.support)
            doubt = (1 - row.support) / (1 + total(row.odds))
            if total(belief) > _LIKELY and trouble > 0.5 and doubt < _DOUBT:
                own = out[count]
                own.acquirer = row.key
                own.key = suspect.key
                own.level = level_of(suspect.key)
                own.term = suspect.term
                own.owner = suspect.owner
                for place in range(MOST_TRAITS):
                    own.values[place] = suspect.values[place]
                own.trouble = trouble
                own.doubt = doubt
                own.is_sure_alone = 1 / (1 + total(row.odds)) < _ACCOUNT_DOUBT
                own.down = trouble * (belief[DOWN] + belief[REFUSED]) / total(belief)
                count += 1
            cell = row.sibling
        for own in out[first:count]:
            own.is_shared = no_severe < 0.5 and watched > 1 and not is_anyone_well
    return count
