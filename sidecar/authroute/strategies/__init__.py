"""Strategies rank and learn over arrays, and do nothing else. Each is imported when first named."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from authroute.strategies.base import Strategy

DEFAULT = "adaptive"

_CLASSES = {
    "adaptive": "adaptive.Adaptive",
    "play-the-winner": "play_the_winner.PlayTheWinner",
    "greedy-pursuit": "greedy_pursuit.GreedyPursuit",
    "gradient": "gradient.Gradient",
    "exp31": "exp31.Exp31",
    "thompson": "thompson.Thompson",
    "weighted-split": "weighted_split.WeightedSplit",
    "ucb": "ucb.Ucb",
    "softmax": "softmax.Softmax",
    "gittins": "gittins.Gittins",
    "ab-test": "ab_test.AbTest",
    "success-rate-window": "success_rate_window.SuccessRateWindow",
    "multi-fingered": "multi_fingered.MultiFingered",
}
NAMES = tuple(_CLASSES)


def strategy_class(name: str) -> "type[Strategy]":
    module, _, attribute = _CLASSES[name].rpartition(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
