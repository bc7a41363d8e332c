"""Payments as format 1 wrote them, in its tokens and journals."""

import numpy as np

from authroute.arrays.types import Array
from authroute.payments.fields import TEXT_FIELDS
from authroute.payments.records import PAYMENT

_DIGESTS = (
    "id",
    "company",
    "merchant",
    "issuer_country",
    "issuer",
    "variant",
    "interaction",
    "currency",
)
_TEXTS = (*_DIGESTS, "bin", "rollout_id")
_PAYMENT = np.dtype(
    [
        *((name, "u8") for name in _DIGESTS),
        ("amount_minor", "i8"),
        ("time", "f8"),
        ("advised", "u8"),
        *((name, "u4") for name in ("bin6", "bin8", "point", "rule")),
        ("chance", "f4"),
        ("rollout_id", "u4"),  # the half of its digest that deals the groups
        ("live_share", "f4"),
        ("holdout_share", "f4"),
        *((name, "u1") for name in ("attempt", "group", "candidates", "do_not_learn")),
        ("checksum", "u4"),
    ]
)
_KEPT = [name for name in _PAYMENT.names or () if name not in ("rule", "checksum")]
TOKEN_BYTES = _PAYMENT.itemsize


def payments_of(data: bytes | memoryview) -> Array:
    old = np.frombuffer(data, _PAYMENT)
    payments = np.zeros(len(old), PAYMENT)
    for name in _KEPT:
        payments[name] = old[name]
    return payments


def text_of(text: bytes) -> bytes:
    texts = text.split(b"\0")[:-1]
    columns = {name: texts[place :: len(_TEXTS)] for place, name in enumerate(_TEXTS)}
    missing = [b""] * len(columns["id"])
    rows = zip(*(columns.get(name, missing) for name in TEXT_FIELDS), strict=True)
    return b"".join(b"\0".join(row) + b"\0" for row in rows)
