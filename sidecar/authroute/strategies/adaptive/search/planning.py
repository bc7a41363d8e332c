"""Keeps the plan: which terms are in use, and with what variances. It runs once in many outcomes.

The plan follows from the terms' statistics alone. A level's key depends only on its term and its
values, so a term that comes back into use finds its evidence again.
"""

import numpy as np

from authroute.arrays.decaying_sums import Sums, add
from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, mark_changed
from authroute.arrays.types import Array
from authroute.payments.records import FIRST_TAG
from authroute.strategies.adaptive.features import MAX_NAMES
from authroute.strategies.adaptive.layout import (
    LASTING,
    MAX_FOUND,
    TERM_STATS,
    TERM_STATS_S,
    Learner,
    Model,
    as_term_stats,
)
from authroute.strategies.adaptive.search.candidates import Candidates
from authroute.strategies.adaptive.search.empirical_bayes import variances_of
from authroute.strategies.adaptive.terms import (
    COMPANY,
    FIXED_TERMS,
    INCIDENT_TERMS,
    MERCHANT,
    Term,
    attribute_term,
    features_in,
    found_term,
    id_of,
    slots_of,
)

_LEAST_BETWEEN = 32  # outcomes between reviews
_MOST_BETWEEN = 4096
_PROBATION = 20_000  # outcomes for which a nomination holds a place
_LEAST_VARIANCE = 0.0015  # of a term that is worth keeping after that
_COMMON_WORTH = 0.25
_LEAST_VARIETY = 0.02
_HELD_BY_MERCHANT = (), (COMPANY,)  # a private level for these would be the merchant's own
_FIXED_FEATURES = {feature for term in FIXED_TERMS for feature in term.features}
_FIXED_IDS = {term.id for term in FIXED_TERMS}


class Planner:
    def __init__(self, model: Model, learner: Learner) -> None:
        self._model = model
        self._term_stats = learner.term_stats
        self._status = model.status.rows[1]
        self._outcomes = model.status.rows["outcomes"]  # far quicker to read than a record
        self._review_at = model.status.rows["review_at"]
        self._candidates = Candidates(learner.candidates)
        self._terms: list[Term] = []
        if not self._status["terms"]:
            self.replan()

    @property
    def is_due(self) -> bool:
        return bool(self._outcomes[1] >= self._review_at[1])

    def review(self) -> None:
        """Nominates the search's best candidate, if it has one, and plans again."""
        outcomes = int(self._status["outcomes"])
        between = min(max(outcomes // 48, _LEAST_BETWEEN), _MOST_BETWEEN)
        self._status["review_at"] = outcomes + between
        self.replan(self._candidates.take_best(between, self._status["now"]))

    def replan(self, nominee: int = 0) -> None:
        """Chooses the terms and their variances anew. `nominee` is a term to put on probation."""
        _file_term_stats(self._term_stats, self._model.status, self._model.plan, np.uint64(nominee))
        term_stats = self.term_stats()
        # A fleet may have terms that this version cannot read, or attributes that it lacks.
        listed = [
            features for term_id in term_stats if id_of(features := features_in(term_id)) == term_id
        ]
        names = [features for features in listed if len(features) == 1 and features[0] >= FIRST_TAG]
        names.sort(key=lambda features: (-term_stats[id_of(features)]["outcomes"], features))
        tags = sorted(tag for (tag,) in names[:MAX_NAMES])
        known = _FIXED_FEATURES.union(tags)
        crosses = [
            found_term(features)
            for features in listed
            if len(features) > 1
            and known.issuperset(features)
            and id_of(features) not in _FIXED_IDS
        ]
        effects = [*FIXED_TERMS, *map(attribute_term, tags), *_best_of(crosses, term_stats)]
        own = _stats_of(effects, term_stats)
        self._lay_out([*effects, *INCIDENT_TERMS], tags)
        planned = self._model.plan.rows[1 : 1 + len(effects)]
        planned["v"], planned["c"] = variances_of([term.prior for term in effects], own)
        is_varied = own["variety"] > _LEAST_VARIETY * own["outcomes"]
        self._candidates.aim(
            [t for t, v in zip(effects, is_varied, strict=True) if v or t.is_found], tags
        )

    def term_stats(self) -> dict[int, np.void]:
        """Gives each term's statistics by its id, faded to the present."""
        table = self._term_stats.table
        rows = table.rows[: table.header["used"][0]]
        rows = rows[rows["touched"] > 0]
        age_s = np.maximum(self._status["now"] - rows["at"], 0)
        faded = rows["sums"] * np.exp(-np.minimum(age_s / TERM_STATS_S, 1))[:, None]
        return dict(zip(rows["key"].tolist(), faded.view(TERM_STATS)[:, 0], strict=True))

    def _lay_out(self, terms: list[Term], tags: list[int]) -> None:
        if terms == self._terms:
            return
        self._terms = terms
        self._status["terms"] = len(terms)
        self._status["tags"] = [*tags, *[0] * (MAX_NAMES - len(tags))]
        for row, term in zip(self._model.plan.rows[1:], terms, strict=False):
            row["id"] = term.id
            row["seed"] = term.seed
            row["slots"] = slots_of(term.features, tags)
            row["kind"] = term.kind
            row["chain"] = term.chain
            row["spans"] = term.spans
            row["is_retry"] = term.is_retry
            row["is_found"] = term.is_found
            row["has_merchant"] = MERCHANT in term.features
            row["may_be_private"] = (
                row["spans"] and term.features not in _HELD_BY_MERCHANT and not row["has_merchant"]
            )
            row["prior_v"] = term.prior.v_lasting


def _stats_of(terms: list[Term], term_stats: dict[int, np.void]) -> Array:
    none = bytes(TERM_STATS.itemsize)
    rows = (term_stats[term.id].tobytes() if term.id in term_stats else none for term in terms)
    return np.frombuffer(b"".join(rows), TERM_STATS)


def _best_of(crosses: list[Term], term_stats: dict[int, np.void]) -> list[Term]:
    """Those on probation, and then those that make the most difference, unless it is none."""
    if not crosses:
        return []
    own = _stats_of(crosses, term_stats)
    v, c = variances_of([term.prior for term in crosses], own)
    is_new = own["outcomes"] < _PROBATION * own["nominations"]
    is_useful = v[:, LASTING] + _COMMON_WORTH * c[:, LASTING] > _LEAST_VARIANCE
    gaps = own["gaps"] / (own["outcomes"] + 1)
    order = np.lexsort((-gaps, ~is_new))
    best = [crosses[place] for place in order if is_new[place] or is_useful[place]]
    return sorted(best[:MAX_FOUND], key=lambda term: term.id)


@kernel
def _file_term_stats(term_stats: Sums, status: Table, plan: Table, nominee: np.uint64) -> None:
    """Also marks the whole plan for the next checkpoint, as it is about to change."""
    mark_changed(status, 1)
    for place in range(1, plan.header[0].used):
        term = plan.rows[place]
        if term.spans and as_term_stats(term.stats).outcomes:
            add(term_stats, term.id, np.uint64(0), status.rows[1].now, term.stats)
        term.stats[:] = 0
        mark_changed(plan, place)
    if nominee:
        blank = plan.rows[1].stats
        as_term_stats(blank).nominations = 1
        add(term_stats, nominee, np.uint64(0), status.rows[1].now, blank)
        blank[:] = 0
