"""Names for what kernels take, in annotations."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Record: TypeAlias = Any  # one element of a record array; kernels read its fields as attributes
Text: TypeAlias = Any  # UTF-8 in a bytearray, or in bytes
