"""Strategies rank and learn over arrays, and do nothing else. Each is imported when first named."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from authroute.strategies.base import Strategy

DEFAULT = "thompson"

_CLASSES = {
    "adaptive": "adaptive.Adaptive",
    "thompson": "thompson.Thompson",
}
NAMES = tuple(_CLASSES)


def strategy_class(name: str) -> "type[Strategy]":
    module, _, attribute = _CLASSES[name].rpartition(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
