"""The terms of the model, and the prior variances of each.

A term is one feature, or an interaction of up to three. It has a level for each value, or
combination of values, as a factor does in a mixed model. The fixed terms, which are always in use,
are listed here. An attribute gets a term when it is first seen, and any other interaction when the
interaction search finds it.

A level's key in the hash table depends only on its term and its values, so it is the same on every
pod. `INTERACTION` here is the payment's field of that name, such as "ecommerce".
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.payments.fields import KEY_FIELDS
from authroute.payments.records import FIRST_TAG
from authroute.strategies.adaptive.features import Feature, feature_of

MOST_FEATURES = 3
_FEATURE_BITS = 20
_KIND_BITS = np.uint64(4)
_KIND_SHIFT = np.uint64(60)

Features = tuple[int, ...]  # in falling order


class Kind(IntEnum):
    """A kind of term. It is the top four bits of each level's key, so its number never changes."""

    ALL = 0
    COUNTRY = 1
    ISSUER = 2
    BIN = 3
    BIN8 = 4
    COMPANY = 5
    MERCHANT = 6
    VARIANT = 7
    INTERACTION = 8
    OTHER = 9  # any other field or attribute
    ACCOUNT = 10  # a merchant's payments of one kind
    LIMIT = 11  # a merchant's payments in one band of amounts
    LATE = 12
    UNMONITORED = 13  # it has no incidents


class Chain(IntEnum):
    """A chain is a hierarchy of nested terms: each lies inside the one before."""

    NONE = 0
    CARD = 1
    MERCHANT = 2


class Prior(NamedTuple):
    """Prior variances of log-odds: v is an acquirer's own, and c is common to all acquirers.

    A term in a chain drifts over days. Any other term that drifts does so over hours.
    """

    v_lasting: float = 0
    c_lasting: float = 0
    v_drift: float = 0
    spread: float = 1.1  # the standard deviation of ln v about the truth
    most: float = 3  # that any of them may grow to

    @property
    def c_drift(self) -> float:
        return 0.001 if self.v_drift else 0


class Term(NamedTuple):
    features: Features
    kind: Kind
    prior: Prior = Prior()
    chain: Chain = Chain.NONE
    is_found: bool = False

    @property
    def id(self) -> int:
        return id_of(self.features)

    @property
    def seed(self) -> int:
        """What its keys are hashed with, unless it is nested. It is 0 for a field's own kind."""
        return self.id if self.kind >= Kind.OTHER else 0

    @property
    def spans(self) -> int:
        return 2 if self.prior.v_drift else int(self.prior.v_lasting > 0)

    @property
    def is_retry(self) -> bool:
        return not RETRY_FEATURES.isdisjoint(self.features)


def id_of(features: Features) -> int:
    """Packs a term's features into its id, which is never 0, as it is used as a key."""
    return 1 << 63 | sum(feature << _FEATURE_BITS * place for place, feature in enumerate(features))


def features_in(term_id: int) -> Features:
    features = (
        term_id >> _FEATURE_BITS * place & 2**_FEATURE_BITS - 1 for place in range(MOST_FEATURES)
    )
    return tuple(filter(None, features))


def slots_of(features: Features, tags: list[int]) -> list[int]:
    """Gives the slot of each feature, padded with ANY. `tags` are the attributes with slots."""
    slots = [
        FIRST_TAG + tags.index(feature) if feature >= FIRST_TAG else feature for feature in features
    ]
    return slots + [Feature.ANY] * (MOST_FEATURES - len(slots))


def crossed(*features: int) -> Features:
    """Gives the interaction of these features, in the order that its id needs."""
    return tuple(sorted(map(int, features), reverse=True))


@kernel
def level_key(kind: int, seed: np.uint64, value: np.uint64) -> np.uint64:
    return mix(seed, value) >> _KIND_BITS | np.uint64(kind) << _KIND_SHIFT


@kernel
def kind_of(key: np.uint64) -> int:
    return np.int64(key >> _KIND_SHIFT)  # type: ignore[return-value]


RETRY_FEATURES = frozenset({Feature.RETRY, Feature.TRIED_AT, Feature.FAILED_WITH})
COMPANY, MERCHANT, COUNTRY, ISSUER, VARIANT, INTERACTION, CURRENCY = map(
    feature_of,
    ("company", "merchant", "issuer_country", "issuer", "variant", "interaction", "currency"),
)
ROOT_KEY = 0x0DBD238973A2B148  # level_key(Kind.ALL, 0, 1)

# Acquirers are expected to differ most overall, and then by issuer, since the issuer decides.
# Any one other feature most likely makes no difference, but may make a large one.
_SIDE = Prior(0.002, 0.07, spread=1.95)
_AMOUNT = Prior(0.002, 0.01, spread=1.95)
# One incident would fill a whole hour's level, and so make the hour seem to matter greatly.
_TIME = Prior(0.0005, 0.003, spread=1.95, most=0.02)
_TIME_FEATURES = {Feature.HOUR, Feature.STRETCH, Feature.WEEKEND}  # that a found term may have
_FOUND = Prior(0.01, 0.004, spread=1.4)
_SPELL_V = 0.001
_NAMED = (
    Term((), Kind.ALL, Prior(0.035, 2, 0.0012), Chain.CARD),
    Term((COUNTRY,), Kind.COUNTRY, Prior(0.01, 0.04, 0.0015), Chain.CARD),
    Term((ISSUER,), Kind.ISSUER, Prior(0.018, 0.12, 0.007), Chain.CARD),
    Term((Feature.BIN6,), Kind.BIN, Prior(0.0105, 0.12, 0.0055), Chain.CARD),
    Term((Feature.BIN8,), Kind.BIN8, Prior(0.008, 0.06, 0.003), Chain.CARD),
    Term((COMPANY,), Kind.COMPANY, Prior(0.003, 0.06, 0.0007, spread=1.7), Chain.MERCHANT),
    Term((MERCHANT,), Kind.MERCHANT, Prior(0.006, 0.12, 0.0015, spread=1.7), Chain.MERCHANT),
    Term((VARIANT,), Kind.VARIANT, _SIDE),
    Term((INTERACTION,), Kind.INTERACTION, _SIDE),
)
CHAINED_TERMS = sum(term.chain != Chain.NONE for term in _NAMED)  # they come first
_PLACED = {feature for term in _NAMED for feature in term.features} | {feature_of("bin")}
FIXED_TERMS = (
    *_NAMED,
    *(Term((t,), Kind.OTHER, _SIDE) for t in map(feature_of, KEY_FIELDS) if t not in _PLACED),
    Term((Feature.BAND,), Kind.UNMONITORED, _AMOUNT),
    Term((Feature.SIZE,), Kind.UNMONITORED, _AMOUNT),
    Term((Feature.HOUR,), Kind.UNMONITORED, _TIME),
    Term((Feature.STRETCH,), Kind.UNMONITORED, _TIME),
    Term((Feature.DAY,), Kind.UNMONITORED, _TIME),
    Term((Feature.WEEKEND,), Kind.UNMONITORED, _TIME._replace(v_lasting=_SIDE.v_lasting)),
    Term(
        (Feature.SPELL,),
        Kind.UNMONITORED,
        _TIME._replace(v_lasting=0, c_lasting=0, v_drift=_SPELL_V),
    ),
    # A merchant's card types often go through accounts of their own, which a small log shows late.
    Term(
        crossed(MERCHANT, VARIANT),
        Kind.UNMONITORED,
        _SIDE._replace(c_lasting=0.02, v_drift=_SPELL_V),
    ),
    Term((Feature.RETRY,), Kind.UNMONITORED, Prior(0.02, 2, spread=1.7)),
    Term((Feature.TRIED_AT,), Kind.UNMONITORED, Prior(0.05, 0.1, spread=1.7)),
    Term((Feature.FAILED_WITH,), Kind.UNMONITORED, Prior(0.02, 1, spread=1.7)),
    Term(
        crossed(Feature.TRIED_AT, Feature.FAILED_WITH),
        Kind.UNMONITORED,
        Prior(0.01, 0.03, spread=1.7),
    ),
)
# These have incident filters but no effects. They cover the ways in which an account may not be set
# up, and late reports.
INCIDENT_TERMS = (
    Term(crossed(MERCHANT, CURRENCY), Kind.ACCOUNT),
    Term(crossed(MERCHANT, INTERACTION), Kind.ACCOUNT),
    Term(crossed(MERCHANT, CURRENCY, Feature.BAND), Kind.LIMIT),
    Term((Feature.LATE,), Kind.LATE),
)


def attribute_term(tag: int) -> Term:
    return Term((tag,), Kind.OTHER, _SIDE)


def found_term(features: Features) -> Term:
    prior = _FOUND if _TIME_FEATURES.isdisjoint(features) else _FOUND._replace(most=_TIME.most)
    return Term(features, Kind.UNMONITORED, prior, is_found=True)
