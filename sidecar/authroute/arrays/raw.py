"""Record arrays by way of bytes. numpy would visit each field, which takes ten times as long."""

import numpy as np

from authroute.arrays.types import Array


def blank(count: int, dtype: np.dtype) -> Array:
    return np.frombuffer(bytearray(count * dtype.itemsize), dtype)


def copied(records: Array) -> Array:
    return np.ndarray(records.shape, records.dtype, bytearray(records.tobytes()))


def repeated(rows: tuple[bytes, ...], index: list[int], dtype: np.dtype) -> Array:
    """An array of `rows[index[0]]`, `rows[index[1]]` and so on."""
    if len(rows) == 1:
        return np.frombuffer(bytearray(rows[0] * len(index)), dtype)
    return np.frombuffer(bytearray().join(map(rows.__getitem__, index)), dtype)
