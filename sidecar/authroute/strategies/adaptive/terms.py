"""The terms of the model, and what is expected of each before any evidence.

A term is a trait, or a combination of up to three. It has a node for each combination of values.
The standing terms are listed here. Attributes get theirs when they are first seen, and other
combinations when the scout finds them.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.payments.fields import KEY_FIELDS
from authroute.payments.records import FIRST_TAG
from authroute.strategies.adaptive.traits import Trait, trait_of

MOST_TRAITS = 3
_TRAIT_BITS = 20
_LEVEL_BITS = np.uint64(4)
_LEVEL_SHIFT = np.uint64(60)

Traits = tuple[int, ...]  # in falling order


class Level(IntEnum):
    """A kind of node. It is the top four bits of the node's key, and so is numbered for good."""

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
    UNWATCHED = 13  # it has no incidents


class Chain(IntEnum):
    """In a chain each term lies inside the one before."""

    NONE = 0
    CARD = 1
    MERCHANT = 2


class Prior(NamedTuple):
    """Variances of log-odds: v is an acquirer's own, and c is common to all acquirers."""

    v_lasting: float = 0
    c_lasting: float = 0
    v_drift: float = 0
    spread: float = 1.1  # the standard deviation of ln v about the truth

    @property
    def c_drift(self) -> float:
        return 0.001 if self.v_drift else 0


class Term(NamedTuple):
    traits: Traits
    level: Level
    prior: Prior = Prior()
    chain: Chain = Chain.NONE
    is_found: bool = False

    @property
    def id(self) -> int:
        return id_of(self.traits)

    @property
    def seed(self) -> int:
        """Of its keys, unless it is nested. A term with a level of its own needs none."""
        return self.id if self.level >= Level.OTHER else 0

    @property
    def is_retry(self) -> bool:
        return not RETRY_TRAITS.isdisjoint(self.traits)


def id_of(traits: Traits) -> int:
    """Never 0, as it is a key."""
    return 1 << 63 | sum(trait << _TRAIT_BITS * place for place, trait in enumerate(traits))


def traits_in(term_id: int) -> Traits:
    traits = (term_id >> _TRAIT_BITS * place & 2**_TRAIT_BITS - 1 for place in range(MOST_TRAITS))
    return tuple(filter(None, traits))


def slots_of(traits: Traits, tags: list[int]) -> list[int]:
    """Given the tags of the attributes that have slots."""
    slots = [FIRST_TAG + tags.index(trait) if trait >= FIRST_TAG else trait for trait in traits]
    return slots + [Trait.ANY] * (MOST_TRAITS - len(slots))


def crossed(*traits: int) -> Traits:
    return tuple(sorted(map(int, traits), reverse=True))


@kernel
def node_key(level: int, seed: np.uint64, value: np.uint64) -> np.uint64:
    return mix(seed, value) >> _LEVEL_BITS | np.uint64(level) << _LEVEL_SHIFT


@kernel
def level_of(key: np.uint64) -> int:
    return np.int64(key >> _LEVEL_SHIFT)  # type: ignore[return-value]


RETRY_TRAITS = frozenset({Trait.RETRY, Trait.TRIED_AT, Trait.FAILED_WITH})
COMPANY, MERCHANT, COUNTRY, ISSUER, VARIANT, INTERACTION, CURRENCY = map(
    trait_of,
    ("company", "merchant", "issuer_country", "issuer", "variant", "interaction", "currency"),
)
ROOT_KEY = 0x0DBD238973A2B148  # node_key(Level.ALL, 0, 1)

# Acquirers are expected to differ most overall, and then by issuer, since the issuer decides.
# Any one other trait most likely makes no difference, but may make a large one.
_SIDE = Prior(0.002, 0.07, spread=1.95)
_AMOUNT = Prior(0.002, 0.01, spread=1.95)
_TIME = Prior(0.0005, 0.003, spread=1.95)
_FOUND = Prior(0.01, 0.004, spread=1.4)
_NAMED = (
    Term((), Level.ALL, Prior(0.035, 2, 0.0012), Chain.CARD),
    Term((COUNTRY,), Level.COUNTRY, Prior(0.01, 0.04, 0.0015), Chain.CARD),
    Term((ISSUER,), Level.ISSUER, Prior(0.018, 0.12, 0.007), Chain.CARD),
    Term((Trait.BIN6,), Level.BIN, Prior(0.0105, 0.12, 0.0055), Chain.CARD),
    Term((Trait.BIN8,), Level.BIN8, Prior(0.008, 0.06, 0.003), Chain.CARD),
    Term((COMPANY,), Level.COMPANY, Prior(0.003, 0.06, 0.0007, spread=1.7), Chain.MERCHANT),
    Term((MERCHANT,), Level.MERCHANT, Prior(0.006, 0.12, 0.0015, spread=1.7), Chain.MERCHANT),
    Term((VARIANT,), Level.VARIANT, _SIDE),
    Term((INTERACTION,), Level.INTERACTION, _SIDE),
)
CHAINED_TERMS = sum(term.chain != Chain.NONE for term in _NAMED)  # they come first
_PLACED = {trait for term in _NAMED for trait in term.traits} | {trait_of("bin")}
STANDING = (
    *_NAMED,
    *(Term((t,), Level.OTHER, _SIDE) for t in map(trait_of, KEY_FIELDS) if t not in _PLACED),
    Term((Trait.BAND,), Level.UNWATCHED, _AMOUNT),
    Term((Trait.SIZE,), Level.UNWATCHED, _AMOUNT),
    Term((Trait.HOUR,), Level.UNWATCHED, _TIME),
    Term((Trait.STRETCH,), Level.UNWATCHED, _TIME),
    Term((Trait.RETRY,), Level.UNWATCHED, Prior(0.02, 2, spread=1.7)),
    Term((Trait.TRIED_AT,), Level.UNWATCHED, Prior(0.05, 0.1, spread=1.7)),
    Term((Trait.FAILED_WITH,), Level.UNWATCHED, Prior(0.02, 1, spread=1.7)),
    Term(
        crossed(Trait.TRIED_AT, Trait.FAILED_WITH), Level.UNWATCHED, Prior(0.01, 0.03, spread=1.7)
    ),
)
# These have no effects. They are the ways in which an account may not be set up, and late reports.
WATCHED_ONLY = (
    Term(crossed(MERCHANT, CURRENCY), Level.ACCOUNT),
    Term(crossed(MERCHANT, INTERACTION), Level.ACCOUNT),
    Term(crossed(MERCHANT, CURRENCY, Trait.BAND), Level.LIMIT),
    Term((Trait.LATE,), Level.LATE),
)


def attribute_term(tag: int) -> Term:
    return Term((tag,), Level.OTHER, _SIDE)


def found_term(traits: Traits) -> Term:
    return Term(traits, Level.UNWATCHED, _FOUND, is_found=True)
