"""Learns how much each term matters, and how much of that drifts."""

import numpy as np

from authroute.arrays.types import Array
from authroute.strategies.adaptive.layout import DRIFT, LASTING
from authroute.strategies.adaptive.terms import Prior

_STEPS = 0.7 * np.arange(-6, 13)  # of ln u, about the prior's median
_BOLDNESS = 1.3
_COMMON_SPREAD = 1.0
_LEAST_SHARE = 0.02
_MOST = 3.0
# A term that matters much in the long run likely drifts much too, and the other way about.
_DRIFT_FOLLOWS = 0.5
_LASTING_FOLLOWS = 0.3


def variances_of(priors: list[Prior], lessons: Array) -> tuple[Array, Array]:
    """v and c, by term and span."""
    first_v = np.array([(prior.v_lasting, prior.v_drift) for prior in priors])
    first_c = np.array([(prior.c_lasting, prior.c_drift) for prior in priors])
    spread = np.array([[prior.spread] for prior in priors])
    information = lessons["v_information"]
    evidence = lessons["v_evidence"]
    alone = _posterior_mean(first_v, spread, information, evidence)
    growth = np.divide(alone, first_v, out=np.ones_like(alone), where=first_v > 0)
    first_v[:, DRIFT] *= growth[:, LASTING] ** _DRIFT_FOLLOWS
    first_v[:, LASTING] *= growth[:, DRIFT] ** _LASTING_FOLLOWS
    v = _posterior_mean(first_v, spread, information, evidence)
    spread[:] = _COMMON_SPREAD
    return v, _posterior_mean(first_c, spread, lessons["c_information"], lessons["c_evidence"])


def _posterior_mean(first: Array, spread: Array, information: Array, evidence: Array) -> Array:
    """Of a variance u, on a grid. Its prior is log-normal, with the mean `first`.

    The log-likelihood is G u - I u^2 / 2.
    """
    grid = (first * np.exp(-(spread**2) / 2))[..., None] * np.exp(_STEPS)
    fit = grid * (evidence[..., None] - np.maximum(information, 0)[..., None] * grid / 2)
    belief = _BOLDNESS * fit - _STEPS**2 / (2 * spread[..., None] ** 2)
    weights = np.exp(belief - belief.max(axis=-1, keepdims=True))
    mean = (weights * grid).sum(axis=-1) / weights.sum(axis=-1)
    return np.clip(mean, _LEAST_SHARE * first, _MOST)
