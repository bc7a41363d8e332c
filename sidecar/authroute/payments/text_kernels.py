"""Hands texts to kernels, as one array of bytes in which a zero ends each."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from authroute.arrays.hashing import digest_bytes
from authroute.arrays.jit import kernel
from authroute.arrays.types import Text
from authroute.payments import masking, tidying
from authroute.payments.masking import MAX_TEXT_BYTES

mask_cards = kernel(masking.mask_cards)
tidy_bytes = kernel(tidying.tidy_bytes)

_STAND_IN = tuple(b"~hidden~")
_STAND_IN_BYTES = len(_STAND_IN) + 16
_SMALL_A = ord("a")


def joined(rows: Sequence[Sequence[str]], count: int) -> bytearray:
    """`count` is of the texts in all rows."""
    whole = "\0".join([*map("\0".join, rows), ""])
    if whole.count("\0") != count or masking.has_foreign_digits(whole):
        whole = "".join(_plain(text) + "\0" for text in chain(*rows))
    return bytearray(whole, "utf-8")


def _plain(text: str) -> str:
    is_veiled = len(text) <= MAX_TEXT_BYTES and masking.has_foreign_digits(text)
    return (masking.unveiled(text) if is_veiled else text).replace("\0", " ")


@kernel
def end_of(given: Text, start: int) -> int:
    end = start
    while given[end]:
        end += 1
    return end


@kernel
def digest_of(text: Text, start: int, end: int) -> np.uint64:
    """A client stores a text that passes for a card number as its digest, in the letters a to p."""
    is_stand_in = end - start == _STAND_IN_BYTES
    for place, byte in enumerate(_STAND_IN):
        is_stand_in = is_stand_in and text[start + place] == byte
    if not is_stand_in:
        return digest_bytes(text, start, end)
    digest = np.uint64(0)
    for at in range(start + len(_STAND_IN), end):
        digest = digest << np.uint64(4) | np.uint64((text[at] - _SMALL_A) & 15)
    return digest
