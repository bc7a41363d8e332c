"""A token is a PAYMENT record with its checksum set. It guards against damage, not forgery."""

import numpy as np

from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.types import Array
from authroute.payments import format_1
from authroute.payments.records import PAYMENT, fitted

TOKEN_BYTES = PAYMENT.itemsize
_VERSION = 2  # seeds the checksum, so a token of another layout is refused
_MOST_BYTES = 1024
_OPAQUE = np.dtype((np.void, TOKEN_BYTES))


def issue(payments: Array) -> list[bytes]:
    _sign(payments.view(np.uint32).reshape(-1, TOKEN_BYTES // 4))
    return payments.view(_OPAQUE).tolist()


def redeem(tokens: list[bytes]) -> tuple[Array, Array]:
    """The payments, and which tokens are whole. The other payments are zeros."""
    sizes = set(map(len, tokens))
    if sizes <= {TOKEN_BYTES}:
        return _redeem(tokens, TOKEN_BYTES)
    payments = np.zeros(len(tokens), PAYMENT)
    is_whole = np.zeros(len(tokens), np.bool_)
    for size in sizes:
        if format_1.TOKEN_BYTES <= size <= _MOST_BYTES and size % 8 == 0:
            own = [at for at, token in enumerate(tokens) if len(token) == size]
            payments[own], is_whole[own] = _redeem([tokens[at] for at in own], size)
    return payments, is_whole


def _redeem(tokens: list[bytes], size: int) -> tuple[Array, Array]:
    words = np.frombuffer(bytearray().join(tokens), np.uint32).reshape(-1, size // 4)
    is_whole = np.zeros(len(tokens), np.bool_)
    is_format_1 = size == format_1.TOKEN_BYTES
    _check(words, is_format_1, is_whole)
    if is_format_1:
        return format_1.payments_of(words.tobytes()), is_whole
    return fitted(words.view(np.uint8)), is_whole


@kernel
def _checksum(words: Array, version: int) -> np.uint32:
    value = np.uint64(version)
    for word in words:
        value = (value ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
    return np.uint32(mix(value, 0)) | np.uint32(1)


@kernel
def _sign(tokens: Array) -> None:
    for words in tokens:
        words[0] = _checksum(words[1:], _VERSION)


@kernel
def _check(tokens: Array, is_format_1: bool, is_whole: Array) -> None:
    for i, words in enumerate(tokens):
        if is_format_1:
            is_whole[i] = words[-1] == _checksum(words[:-1], 1)
        else:
            is_whole[i] = words[0] == _checksum(words[1:], _VERSION)
        if not is_whole[i]:
            words[:] = 0
