"""Learns each term's variances from the data (empirical Bayes), and so how much it matters.

update.py keeps two sums for each variance u, which make a quadratic (Gauss-Newton) approximation of
its log-likelihood: G u - I u^2 / 2. The variance used is the mean of u under that likelihood and a
log-normal prior. A term that predicts nothing gets a small variance, so its effects shrink to
nearly 0, as in automatic relevance determination.

Reference: Efron and Morris (1975), "Data analysis using Stein's estimator and its generalizations".
"""

import numpy as np

from authroute.arrays.types import Array
from authroute.strategies.adaptive.terms import Prior

_STEPS = 0.7 * np.arange(-6, 13)  # of ln u, about the prior's median
_LIKELIHOOD_POWER = 1.3
_COMMON_SPREAD = 1.0
_LEAST_SHARE = 0.02


def variances_of(priors: list[Prior], term_stats: Array) -> tuple[Array, Array]:
    """Gives v and c, by term and span, from each term's prior and its TERM_STATS record."""
    prior_v = np.array([(prior.v_lasting, prior.v_drift) for prior in priors])
    prior_c = np.array([(prior.c_lasting, prior.c_drift) for prior in priors])
    spread = np.array([[prior.spread] for prior in priors])
    v = _posterior_mean(prior_v, spread, term_stats["v_information"], term_stats["v_evidence"])
    spread[:] = _COMMON_SPREAD
    c = _posterior_mean(prior_c, spread, term_stats["c_information"], term_stats["c_evidence"])
    most = np.array([[prior.most] for prior in priors])
    return np.minimum(v, most), np.minimum(c, most)


def _posterior_mean(prior: Array, spread: Array, information: Array, evidence: Array) -> Array:
    """Gives the mean of a variance u, on a grid. Its prior is log-normal, with the mean `prior`.

    The log-likelihood is G u - I u^2 / 2.
    """
    grid = (prior * np.exp(-(spread**2) / 2))[..., None] * np.exp(_STEPS)
    fit = grid * (evidence[..., None] - np.maximum(information, 0)[..., None] * grid / 2)
    log_posterior = _LIKELIHOOD_POWER * fit - _STEPS**2 / (2 * spread[..., None] ** 2)
    weights = np.exp(log_posterior - log_posterior.max(axis=-1, keepdims=True))
    mean = (weights * grid).sum(axis=-1) / weights.sum(axis=-1)
    return np.maximum(mean, _LEAST_SHARE * prior)
