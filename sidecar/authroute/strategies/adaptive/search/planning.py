"""Decides which terms are in use, and with what variances. It runs once in many outcomes.

The plan follows from the lessons alone, and those add up across a fleet, so pods agree on it. A
node's key depends only on its term and its values, so evidence adds up even while they do not.
"""

import numpy as np

from authroute.arrays.fading_sums import Sums, add
from authroute.arrays.jit import kernel
from authroute.arrays.table import Table, mark_changed
from authroute.arrays.types import Array
from authroute.payments.records import FIRST_TAG
from authroute.strategies.adaptive.layout import (
    LASTING,
    LESSON,
    LESSONS_S,
    MAX_FOUND,
    Learner,
    Model,
    as_lesson,
)
from authroute.strategies.adaptive.search.candidates import Candidates
from authroute.strategies.adaptive.search.variances import variances_of
from authroute.strategies.adaptive.terms import (
    COMPANY,
    MERCHANT,
    STANDING,
    WATCHED_ONLY,
    Term,
    attribute_term,
    found_term,
    id_of,
    slots_of,
    traits_in,
)
from authroute.strategies.adaptive.traits import MAX_NAMES

_LEAST_BETWEEN = 32  # outcomes between reviews
_MOST_BETWEEN = 4096
_PROBATION = 20_000  # outcomes for which a nomination holds a place
_LEAST_VARIANCE = 0.0015  # of a term that is worth keeping after that
_COMMON_WORTH = 0.25
_LEAST_VARIETY = 0.02
_HELD_BY_MERCHANT = (), (COMPANY,)  # a private node for these would be the merchant's own
_STANDING_TRAITS = {trait for term in STANDING for trait in term.traits}
_STANDING_IDS = {term.id for term in STANDING}


class Planner:
    def __init__(self, model: Model, learner: Learner) -> None:
        self._model = model
        self._lessons = learner.lessons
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
        """Nominate the scout's best candidate, if it has one, and plan again."""
        outcomes = int(self._status["outcomes"])
        between = min(max(outcomes // 48, _LEAST_BETWEEN), _MOST_BETWEEN)
        self._status["review_at"] = outcomes + between
        self.replan(self._candidates.take_best(between, self._status["now"]))

    def replan(self, nominee: int = 0) -> None:
        _file_lessons(self._lessons, self._model.status, self._model.plan, np.uint64(nominee))
        lessons = self.lessons()
        # A fleet may have lessons that this version cannot read, or on attributes that it lacks.
        listed = [traits for term_id in lessons if id_of(traits := traits_in(term_id)) == term_id]
        names = [traits for traits in listed if len(traits) == 1 and traits[0] >= FIRST_TAG]
        names.sort(key=lambda traits: (-lessons[id_of(traits)]["outcomes"], traits))
        tags = sorted(tag for (tag,) in names[:MAX_NAMES])
        known = _STANDING_TRAITS.union(tags)
        crosses = [
            found_term(traits)
            for traits in listed
            if len(traits) > 1 and known.issuperset(traits) and id_of(traits) not in _STANDING_IDS
        ]
        effects = [*STANDING, *map(attribute_term, tags), *_best_of(crosses, lessons)]
        own = _lessons_of(effects, lessons)
        self._lay_out([*effects, *WATCHED_ONLY], tags)
        planned = self._model.plan.rows[1 : 1 + len(effects)]
        planned["v"], planned["c"] = variances_of([term.prior for term in effects], own)
        is_varied = own["variety"] > _LEAST_VARIETY * own["outcomes"]
        self._candidates.aim(
            [t for t, v in zip(effects, is_varied, strict=True) if v or t.is_found], tags
        )

    def lessons(self) -> dict[int, np.void]:
        """By term id, as of now."""
        table = self._lessons.known
        rows = table.rows[: table.header["used"][0]]
        rows = rows[rows["touched"] > 0]
        age_s = np.maximum(self._status["now"] - rows["at"], 0)
        faded = rows["sums"] * np.exp(-np.minimum(age_s / LESSONS_S, 1))[:, None]
        return dict(zip(rows["key"].tolist(), faded.view(LESSON)[:, 0], strict=True))

    def _lay_out(self, terms: list[Term], tags: list[int]) -> None:
        if terms == self._terms:
            return
        self._terms = terms
        self._status["terms"] = len(terms)
        self._status["tags"] = [*tags, *[0] * (MAX_NAMES - len(tags))]
        for row, term in zip(self._model.plan.rows[1:], terms, strict=False):
            row["id"] = term.id
            row["seed"] = term.seed
            row["slots"] = slots_of(term.traits, tags)
            row["level"] = term.level
            row["chain"] = term.chain
            row["spans"] = (term.prior.v_lasting > 0) + (term.prior.v_drift > 0)
            row["is_retry"] = term.is_retry
            row["is_found"] = term.is_found
            row["has_merchant"] = MERCHANT in term.traits
            row["may_be_private"] = (
                row["spans"] and term.traits not in _HELD_BY_MERCHANT and not row["has_merchant"]
            )
            row["first_v"] = term.prior.v_lasting


def _lessons_of(terms: list[Term], lessons: dict[int, np.void]) -> Array:
    none = bytes(LESSON.itemsize)
    rows = (lessons[term.id].tobytes() if term.id in lessons else none for term in terms)
    return np.frombuffer(b"".join(rows), LESSON)


def _best_of(crosses: list[Term], lessons: dict[int, np.void]) -> list[Term]:
    """Those on probation, and then those that make the most difference, unless it is none."""
    if not crosses:
        return []
    own = _lessons_of(crosses, lessons)
    v, c = variances_of([term.prior for term in crosses], own)
    is_new = own["outcomes"] < _PROBATION * own["nominations"]
    is_useful = v[:, LASTING] + _COMMON_WORTH * c[:, LASTING] > _LEAST_VARIANCE
    gaps = own["gaps"] / (own["outcomes"] + 1)
    order = np.lexsort((-gaps, ~is_new))
    best = [crosses[place] for place in order if is_new[place] or is_useful[place]]
    return sorted(best[:MAX_FOUND], key=lambda term: term.id)


@kernel
def _file_lessons(lessons: Sums, status: Table, plan: Table, nominee: np.uint64) -> None:
    """Also marks the whole plan for the next checkpoint, as it is about to change."""
    mark_changed(status, 1)
    for place in range(1, plan.header[0].used):
        term = plan.rows[place]
        if term.spans and as_lesson(term.lesson).outcomes:
            add(lessons, term.id, np.uint64(0), status.rows[1].now, term.lesson)
        term.lesson[:] = 0
        mark_changed(plan, place)
    if nominee:
        blank = plan.rows[1].lesson
        as_lesson(blank).nominations = 1
        add(lessons, nominee, np.uint64(0), status.rows[1].now, blank)
        blank[:] = 0
