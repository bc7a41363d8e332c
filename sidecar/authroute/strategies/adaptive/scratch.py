"""Lays out the room that the steps of a route or an outcome fill, so that they allocate nothing."""

from typing import Any

import numpy as np

from authroute.arrays.table import Fields
from authroute.arrays.types import Array


def one_record(**parts: Any) -> Array:
    """Lays out arrays, and named tuples of arrays, as the fields of a single record.

    A kernel reads a record's fields just as it does a named tuple's. But Python passes it one array
    in place of a dozen, which is quicker, and every shape is known when it is compiled.
    """
    fields: Fields = []
    for name, part in parts.items():
        if isinstance(part, np.ndarray):
            fields.append((name, part.dtype, part.shape))
        else:
            fields.append((name, one_record(**part._asdict()).dtype))
    return np.zeros(1, np.dtype(fields, align=True))
