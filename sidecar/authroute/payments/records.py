"""The record arrays that kernels work on. Text appears only as 64-bit digests; 0 is "missing".

These layouts are also those of tokens and of the journal: changing one needs a new format version.
"""

from enum import IntEnum

import numpy as np

MAX_OPTIONS = 16

# One attempt of a payment, and how it was routed. Its bytes are the token.
PAYMENT = np.dtype(
    [
        ("id", "u8"),
        ("company", "u8"),
        ("merchant", "u8"),
        ("issuer_country", "u8"),
        ("issuer", "u8"),
        ("variant", "u8"),
        ("interaction", "u8"),
        ("currency", "u8"),
        ("amount_minor", "i8"),
        ("time", "f8"),  # when it was routed, in seconds since 1970
        ("advised", "u8"),  # the acquirer that went first; 0 if the gateway routed by itself
        ("bin6", "u4"),  # set for an 8-digit BIN too
        ("bin8", "u4"),
        ("point", "u4"),  # the decision point; 0 chooses an acquirer
        ("rule", "u4"),
        ("chance", "f4"),  # that `advised` went first
        ("lot", "u4"),  # digest of the rollout id
        ("live_share", "f4"),  # the chances of the two compared groups, when it was routed
        ("holdout_share", "f4"),
        ("attempt", "u1"),
        ("group", "u1"),
        ("candidates", "u1"),  # how many options the strategy ranks; 0 if the gateway routed
        ("do_not_learn", "u1"),
        ("checksum", "u4"),
    ],
    align=True,
)

# One acquirer offered for one payment. A batch holds them as [payment, option], in static order.
OPTION = np.dtype(
    [
        ("acquirer", "u8"),
        # Set by the strategy.
        ("chance", "f8"),  # of going first; the Router draws from these, so they are true
        ("score", "f4"),  # orders the rest, highest first; ties keep the static order
        ("rate", "f4"),  # the estimated approval rate
        ("trouble", "f4"),  # the chance that it is in an incident
        # Set by the Router. A priced strategy maximises rate * (1 - approval_fee) -
        # (1 - rate) * decline_fee + bonus, and lets an incident outrank any bonus.
        ("approval_fee", "f4"),  # fees are fractions of what an approval is worth
        ("decline_fee", "f4"),
        ("bonus", "f4"),
        ("offered_at", "u1"),  # its place in the request
        ("constraint", "u1"),
    ]
)

# What became of the payment at the same index.
OUTCOME = np.dtype(
    [
        ("acquirer", "u8"),  # the one really used
        ("payout", "u8"),
        ("time", "f8"),  # when it was reported
        ("report", "u2"),  # index of its texts in the batch
        ("result", "u1"),
        ("verdict", "u1"),
        ("teaches", "u1"),
    ],
    align=True,
)


class Result(IntEnum):
    """The API's numbers. Strategies never see PENDING."""

    APPROVED = 1
    DECLINED = 2
    NOT_SENT = 3
    UNKNOWN = 4
    PENDING = 5
