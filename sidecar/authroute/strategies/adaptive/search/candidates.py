"""Chooses the interactions for the search to try, and picks the ones that it has proved.

This is forward selection. The candidates are every pair of the features that vary, and every pair
that was found with any third. One is proved when its score statistic G / sqrt(I), which
interactions.py keeps, passes a threshold. Their buckets are too large for each checkpoint, so they
are saved only every few minutes.
"""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, mark_changed, touch_node
from authroute.arrays.types import Array
from authroute.strategies.adaptive.features import Feature
from authroute.strategies.adaptive.layout import SEARCH_MEMORY
from authroute.strategies.adaptive.terms import (
    COMPANY,
    COUNTRY,
    ISSUER,
    MERCHANT,
    RETRY_FEATURES,
    Features,
    Term,
    crossed,
    features_in,
    id_of,
    slots_of,
)

_MOST_TRIED = 400
_PROOF = 3.4  # standard errors
_PROOF_FOR_THREE = 3.7
_SAVE_EVERY_S = 300.0
# What is left of a candidate's evidence, by how many features it shares with a nominee.
_LEFT_BY_SHARED = (1.0, 0.7, 0.3, 0.0)
_TOO_FINE = {Feature.BIN6, Feature.BIN8, Feature.DAY}
# One of each pair settles the other, so together they say nothing new.
_NESTED: list[set[int]] = [
    {COUNTRY, ISSUER},
    {COMPANY, MERCHANT},
    {Feature.BAND, Feature.SIZE},
    {Feature.HOUR, Feature.STRETCH},
]


class Candidates:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._aimed_at: object = None
        self._saved_at = 0.0
        _save(table)  # now, so that it is not compiled while payments wait

    def aim(self, terms: list[Term], tags: list[int]) -> None:
        """Sets the candidates to try, given the terms in use that vary and the attributes' tags."""
        if (terms, tags) == self._aimed_at:
            return
        self._aimed_at = terms, tags
        in_use = {term.features for term in terms}
        for term in terms:
            if term.is_found:
                self._retire(term.id)  # if it came from an earlier format's fleet
        new = (
            features for features in dict.fromkeys(_interactions(terms)) if features not in in_use
        )
        tried = list(islice(new, _MOST_TRIED))
        ids = np.array(list(map(id_of, tried)), np.uint64)
        slots = np.array([slots_of(features, tags) for features in tried], np.int64).reshape(-1, 3)
        of_retries = np.array([not RETRY_FEATURES.isdisjoint(each) for each in tried], np.bool_)
        _aim(self._table, ids, slots, of_retries)

    def take_best(self, outcomes: int, now: float) -> int:
        """Gives the id of the best candidate that is proved, or 0, and stops trying it.

        It also fades every candidate's evidence, for the `outcomes` since the last call.
        """
        rows = self._table.rows[: self._table.header["used"][0]]
        kept = 1 - outcomes / SEARCH_MEMORY
        rows["evidence"] *= kept
        rows["information"] *= kept**2
        if abs(now - self._saved_at) > _SAVE_EVERY_S:
            self._saved_at = now
            _save(self._table)
        proof = np.where(rows["slots"][:, -1] == Feature.ANY, _PROOF, _PROOF_FOR_THREE)
        lead = rows["evidence"] / np.sqrt(rows["information"] + 1e-9) - proof
        best = int(np.argmax(lead * rows["is_tried"]))
        if lead[best] <= 0 or not rows["is_tried"][best]:
            return 0
        nominee = int(rows["id"][best])
        self._retire(nominee)
        self._aimed_at = None  # it is tried again if the plan has no room for it
        return nominee

    def _retire(self, nominee: int) -> None:
        """What it explains is no evidence for the candidates that overlap it."""
        rows = self._table.rows[: self._table.header["used"][0]]
        is_own = rows["is_tried"] & (rows["id"] == nominee)
        if not is_own.any():
            return
        features = set(features_in(nominee))
        shared = [len(features.intersection(features_in(each))) for each in rows["id"].tolist()]
        rows["evidence"] *= np.take(_LEFT_BY_SHARED, shared)
        rows["evidence"][is_own] = 0
        rows["is_tried"][is_own] = False


def _interactions(terms: list[Term]) -> Iterator[Features]:
    lone = [term.features[0] for term in terms if len(term.features) == 1]
    usual = [feature for feature in lone if feature not in _TOO_FINE | RETRY_FEATURES]
    pairs = [
        term.features
        for term in terms
        if len(term.features) == 2 and (term.is_found or not term.is_retry)
    ]
    for group in (
        *combinations(usual, 2),
        *((own, feature) for own in RETRY_FEATURES.intersection(lone) for feature in usual),
        *((*pair, feature) for pair in pairs for feature in usual if feature not in pair),
    ):
        if not any(nested <= set(group) for nested in _NESTED):
            yield crossed(*group)


@kernel
def _aim(table: Table, ids: Array, slots: Array, of_retries: Array) -> None:
    for row in range(1, table.header[0].used):
        table.rows[row].is_tried = False
        mark_changed(table, row)
    for i, term_id in enumerate(ids):
        candidate = table.rows[touch_node(table, mix(term_id, 0))]
        candidate.id = term_id
        candidate.is_tried = True
        candidate.is_retry = of_retries[i]
        for place, slot in enumerate(slots[i]):
            candidate.slots[place] = slot


@kernel
def _save(table: Table) -> None:
    for row in range(1, table.header[0].used):
        if table.rows[row].is_tried:
            mark_changed(table, row)
