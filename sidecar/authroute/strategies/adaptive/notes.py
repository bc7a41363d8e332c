"""An outcome's note says how it was taken. It has 32 bits, which come back with a correction."""

import math

from authroute.arrays.jit import kernel

_LOG_STEPS = 2500


@kernel
def write_note(incident_weight: float, outlier_weight: float, heard: float) -> int:
    """Each weight has a byte, so that PLAIN_NOTE is 1 for both.

    The other two bytes hold the logarithm of `heard`, the acquirer's weighted count of outcomes.
    """
    log_heard = min(1 + round(_LOG_STEPS * math.log1p(max(heard, 0.0))), 0xFFFF)
    return log_heard << 16 | round(255 * outlier_weight) << 8 | round(255 * incident_weight)


@kernel
def read_note(note: int) -> tuple[float, float, float]:
    heard = math.expm1(((note >> 16) - 1) / _LOG_STEPS)
    return (note & 0xFF) / 255, (note >> 8 & 0xFF) / 255, heard
