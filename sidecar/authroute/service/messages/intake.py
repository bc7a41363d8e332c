"""What the readers of routes and of outcomes share.

Reading a field from Python is most of a payment's cost, so each is read once, by C-level maps.
Whatever repeats within a batch, such as the list of acquirers, is worked out once.
"""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from authroute.arrays.types import Array
from authroute.payments.attribute_reading import read_attributes
from authroute.payments.fields import TEXT_FIELDS
from authroute.payments.masking import MAX_TEXT_BYTES, scrub
from authroute.payments.names import short_digest
from authroute.payments.reading import read_fields
from authroute_client.v1 import router_pb2 as api

CACHED = 4096
MOST_ATTEMPTS = 255
_MOST_CACHED_CHARACTERS = 4096

payment_of = attrgetter("payment")
_texts_of = attrgetter(*TEXT_FIELDS)
_amount_of = attrgetter("amount_minor")
_attributes_of = attrgetter("attributes")


def read_payments(
    messages: Sequence[api.Payment], payments: Array, faults: Array, seed: int
) -> tuple[bytes, bytes]:
    """Returns the masked texts of their fields, and of their attributes."""
    payments["amount_minor"] = list(map(_amount_of, messages))
    text = read_fields(list(map(_texts_of, messages)), payments, faults, seed)
    return text, read_attributes(list(map(_attributes_of, messages)), payments, faults)


def point_of(name: str) -> int:
    return short_digest(scrub(name[: MAX_TEXT_BYTES + 1]))


def repeated(rows: list[bytes], index: list[int], dtype: np.dtype) -> Array:
    """An array of `rows[index[0]]`, `rows[index[1]]` and so on."""
    if len(rows) == 1:
        return np.frombuffer(bytearray(rows[0]) * len(index), dtype)
    return np.frombuffer(bytearray().join(map(rows.__getitem__, index)), dtype)


def is_small(*texts: str) -> bool:
    """Enough to be a key in a cache."""
    return sum(map(len, texts)) + len(texts) <= _MOST_CACHED_CHARACTERS
