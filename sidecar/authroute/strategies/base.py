"""The interface between the Router and a strategy.

All lasting state lives in tables, so checkpoints need no help from the strategy, and a new
instance over the same tables (after a change of configuration) carries on where the last left off.
The arrays passed in are always contiguous and writable, and may be empty: an empty call is how
kernels are compiled before the first payment.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol

from authroute.arrays.decaying_sums import Carried
from authroute.arrays.table import Fields, Table
from authroute.arrays.types import Array
from authroute.strategies.settings import Settings


class OpenTable(Protocol):
    """Gives the strategy's table of that name: restored, kept from before a reload, or new."""

    def __call__(self, name: str, fields: Fields, max_keys: int | None = None, /) -> Table: ...


class Part(NamedTuple):
    """One field of a scope. State holds only digests, so the caller finds their texts."""

    field: str  # one of TEXT_FIELDS, `attributes.`, or a name of the strategy's own
    digest: int = 0  # of the value, if one is meant. An attribute's also stands for its name
    text: str = ""  # the value, where the strategy can say it


Scope = tuple[Part, ...]  # empty for all payments


class Estimate(NamedTuple):
    """What a strategy believes about one acquirer's approval rate for one payment."""

    rate: float
    low: float  # a 95% interval
    high: float
    outcomes: float
    level: str | Scope  # where most of the evidence comes from
    incident: str = ""


class Incident(NamedTuple):
    """A sudden fall in one acquirer's approval rate, for the payments within a scope."""

    acquirer: int  # digest; 0 if all fail alike, so that the trouble is the issuer's
    scope: Scope
    severity: str  # "brownout" or "outage"
    confidence: float
    place: int = 0  # a digest of the scope, the same on every pod even if `scope` is not


class Factor(NamedTuple):
    """A group of payments, and how much it makes two acquirers differ."""

    scope: Scope
    points: float  # of approval rate, between two acquirers


class Strategy(ABC):
    Parameters: ClassVar[type[Settings]] = Settings
    priced: ClassVar[bool] = False  # whether `rank` takes account of fees and bonuses
    keyed: ClassVar[bool] = False  # whether it uses the configured key

    @abstractmethod
    def __init__(self, parameters: Settings, key: Sequence[str], open_table: OpenTable) -> None: ...

    @abstractmethod
    def rank(self, payments: Array, options: Array) -> None:
        """Sets the chance, score and rate of `options[i, :payments[i].candidates]`.

        It changes no state. There is at least one candidate, and their chances add up to 1. The
        current time is `payments[i].time`.
        """

    @abstractmethod
    def learn(self, payments: Array, outcomes: Array) -> None:
        """Updates the strategy with final outcomes, each of which comes once.

        The acquirer that was used may not be the one that was advised. Learn only from the outcomes
        that have `may_learn` set. Give each of those a `note` other than 0, with whatever is needed
        to undo the update, and leave 0 in the others. An outcome that arrives with a note corrects
        the failure in `replaces`, which was given that note, so undo that failure first.

        In a fleet this is also given the other pods' outcomes. A payment with `is_remote` set was
        routed by another pod, so `sent` has not seen it.
        """

    @abstractmethod
    def inspect(self, payment: Array, options: Array) -> list[Estimate]:
        """Returns an estimate for each candidate, given a batch of one payment that was ranked."""

    def sent(self, payments: Array) -> None:  # noqa: B027
        """Notes that these payments are now in flight to their `advised` acquirers.

        That does not hold for a repeat, or for a payment with no advised acquirer. These calls are
        not replayed on a restart.
        """

    def impute(self, payments: Array, outcomes: Array) -> None:  # noqa: B027
        """Adds the `imputed` part of a failure for each pending try that has `may_learn` set.

        The same part comes again at the try's timeout, with the opposite sign.
        """

    def rekey(self, old: Array, new: Array) -> None:  # noqa: B027
        """Moves what was learned under the digests in `old` to those in `new`.

        Both hold the same payments, hashed with an earlier secret and with the present one.
        """

    def factors(self, payment: Array, options: Array) -> list[Factor]:
        """Returns what puts a payment's first option ahead of its second, largest factor first."""
        return []

    def main_factors(self) -> list[Factor]:
        """Returns what makes acquirers differ over all payments, largest factor first."""
        return []

    def incidents(self, now: float) -> list[Incident]:
        """Returns the incidents that the strategy believes are under way."""
        return []

    def carried(self) -> dict[str, Carried]:
        """Returns the sums that formats 1 and 2 left for it, by their names in a fleet's Redis."""
        return {}
