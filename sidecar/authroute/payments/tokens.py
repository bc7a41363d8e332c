"""A token is a PAYMENT record with its checksum set. It guards against damage, not forgery."""

import numpy as np

from authroute.arrays.hashing import mix
from authroute.arrays.jit import kernel
from authroute.arrays.types import Array
from authroute.payments.records import PAYMENT

TOKEN_BYTES = PAYMENT.itemsize
_VERSION = 1  # seeds the checksum, so a token of another layout is refused
_OPAQUE = np.dtype((np.void, TOKEN_BYTES))


def issue(payments: Array) -> list[bytes]:
    _sign(payments, payments.view(np.uint32))
    return payments.view(_OPAQUE).tolist()


def redeem(tokens: list[bytes]) -> tuple[Array, Array]:
    """The payments, and which tokens are whole. The other payments are zeros."""
    if set(map(len, tokens)) != {TOKEN_BYTES}:
        tokens = [token if len(token) == TOKEN_BYTES else bytes(TOKEN_BYTES) for token in tokens]
    payments = np.frombuffer(bytearray().join(tokens), PAYMENT)
    whole = np.zeros(len(payments), np.bool_)
    _check(payments, payments.view(np.uint32), whole)
    return payments, whole


@kernel
def _checksum(words: Array, index: int) -> np.uint32:
    value, count = np.uint64(_VERSION), TOKEN_BYTES // 4
    for word in words[index * count : (index + 1) * count - 1]:
        value = (value ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
    return np.uint32(mix(value, 0)) | np.uint32(1)


@kernel
def _sign(payments: Array, words: Array) -> None:
    for i, payment in enumerate(payments):
        payment.checksum = _checksum(words, i)


@kernel
def _check(payments: Array, words: Array, whole: Array) -> None:
    count = TOKEN_BYTES // 4
    for i, payment in enumerate(payments):
        whole[i] = payment.checksum == _checksum(words, i)
        if not whole[i]:
            words[i * count : (i + 1) * count] = 0
