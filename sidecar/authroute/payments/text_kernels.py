"""Hands texts to kernels, as one array of bytes in which a zero ends each."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from authroute.arrays.jit import kernel
from authroute.arrays.types import Array
from authroute.payments import masking, tidying
from authroute.payments.masking import MAX_TEXT_BYTES

mask_cards = kernel(masking.mask_cards)
tidy_bytes = kernel(tidying.tidy_bytes)


def joined(rows: Sequence[Sequence[str]], count: int) -> Array:
    """`count` is of the texts in all rows."""
    whole = "\0".join([*map("\0".join, rows), ""])
    if whole.count("\0") != count or masking.has_foreign_digits(whole):
        whole = "".join(_plain(text) + "\0" for text in chain(*rows))
    return np.frombuffer(bytearray(whole, "utf-8"), np.uint8)


def _plain(text: str) -> str:
    is_veiled = len(text) <= MAX_TEXT_BYTES and masking.has_foreign_digits(text)
    return (masking.unveiled(text) if is_veiled else text).replace("\0", " ")


@kernel
def end_of(given: Array, start: int) -> int:
    end = start
    while given[end]:
        end += 1
    return end
