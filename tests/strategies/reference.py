"""The mathematics of the adaptive strategy in plain numpy, for the kernels to be tested against.

docs/adaptive.md explains the model and its symbols. The constants are stated here again, and
nothing is imported from the product, so that changing one there fails a test.

It covers first attempts that name no merchant and are reported at once. Arrays have one entry for
each acquirer, except those of the incident filter, which have one for each severity.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

DAY_S = 86_400
LASTING, DRIFT = 0, 1  # the two parts of an effect
APPROVED, DECLINED, UNREACHED = "approved", "declined", "unreached"

# The share of the approval rate that is left in a mild brownout, a severe one, an outage and a
# refusal.
SEVERITIES = np.array([0.75, 0.4, 0.005, 0.002])
QUIET_ODDS = 0.02


class Prior(NamedTuple):
    """What is expected of a term before any evidence."""

    v: tuple[float, ...]  # the variance of an acquirer's own part: lasting, and drifting if any
    c: tuple[float, ...]  # the same, of the part that is common to all acquirers
    spread: float  # the standard deviation of ln v
    passing: float  # the share of time spent at each of the first three severities
    refused: float  # and at the last
    most: float = 3  # that a variance may grow to


PRIORS = {
    "all": Prior((0.035, 0.0012), (2, 0.001), 1.1, 0.002, 0),
    "issuer_country": Prior((0.01, 0.0015), (0.04, 0.001), 1.1, 0.002, 0.002),
    "issuer": Prior((0.018, 0.007), (0.12, 0.001), 1.1, 0.0012, 0),
    "bin": Prior((0.0105, 0.0055), (0.12, 0.001), 1.1, 0.0012, 0),
    "bin8": Prior((0.008, 0.003), (0.06, 0.001), 1.1, 0.0006, 0),
    "variant": Prior((0.002,), (0.07,), 1.95, 0.001, 0.002),
    "spell": Prior((0, 0.001), (0, 0.001), 1.95, 0, 0, most=0.02),  # it has no filters
}
CHAIN = ("all", "issuer_country", "issuer", "bin", "bin8")


@dataclass
class Filter:
    """The state of one hidden Markov filter."""

    chances: np.ndarray = field(default_factory=lambda: np.zeros(4))  # of each severity
    idle_s: float = np.inf  # since its last outcome

    @property
    def odds(self):
        return self.chances / (1 - self.chances.sum())

    @property
    def is_quiet(self):
        return self.odds.sum() <= QUIET_ODDS


@dataclass
class Level:
    """One value of one feature, and all that is stored for it."""

    feature: str
    v: np.ndarray  # [part]
    c: np.ndarray
    traffic: float
    information: np.ndarray  # W [part, acquirer]
    total: np.ndarray  # S [part, acquirer]
    damping: np.ndarray  # F
    filters: list[Filter]  # one for each acquirer
    shared: Filter  # for trouble at all acquirers at once


class Posterior(NamedTuple):
    """Of one part of one level's effect."""

    mean: np.ndarray  # theta
    variance: np.ndarray  # V
    shrinkage: np.ndarray  # o
    own: np.ndarray  # v d, the mean of each acquirer's own part
    common: float  # C
    common_variance: float  # K
    information: np.ndarray  # W
    v: float


# The posterior


def condition(information, total, v, c, mean_above=0.0, variance_above=0.0):
    """The normal-normal posterior of theta = mu + common + own, a random-effects model.

    The log-likelihood is sum(S theta - W theta^2 / 2). The variance is the law of total variance:
    what is left if mu is known, plus what is inherited from the uncertainty of the acquirer's mu.
    """
    shrinkage = 1 / (1 + v * information)
    common_variance = c / (1 + c * np.sum(shrinkage * information))
    common = common_variance * np.sum(shrinkage * (total - information * mean_above))
    own = v * shrinkage * (total - information * (mean_above + common))
    derivative = shrinkage * (1 - common_variance * shrinkage * information)  # of theta by mu
    variance = v * shrinkage + common_variance * shrinkage**2 + derivative**2 * variance_above
    mean = mean_above + common + own
    return Posterior(mean, variance, shrinkage, own, common, common_variance, information, v)


def heavy_tailed(posterior, c):
    """New v and c, by one EM step for a Student-t prior with 3 degrees of freedom.

    u' = (3 u + E[part^2]) / 4
    """
    p = posterior
    own_squares = p.own**2 + p.v * p.shrinkage + (1 - p.shrinkage) ** 2 * p.common_variance
    return (3 * p.v + own_squares.mean()) / 4, (3 * c + p.common**2 + p.common_variance) / 4


def drifted(information, total, damping, elapsed_s, memory_s=4.5 * DAY_S):
    """The time step of a Kalman filter in information form, for an Ornstein-Uhlenbeck process.

    The damping F is W times the variance of the process. Returns W, S and F after the step.
    """
    f = np.exp(-elapsed_s / memory_s)
    divisor = 1 + damping * (1 - f**2)
    return information * f**2 / divisor, total * f / divisor, damping * f**2 / divisor


def wait(levels, elapsed_s):
    """Lets time pass. All but the drifting sums are forgotten exponentially."""
    for level in levels:
        memory_s = 4.5 * DAY_S if level.feature in CHAIN else 4 * 3600
        level.traffic *= np.exp(-elapsed_s / (3.3 * DAY_S))
        level.information[LASTING] *= np.exp(-elapsed_s / (90 * DAY_S))
        level.total[LASTING] *= np.exp(-elapsed_s / (90 * DAY_S))
        level.information[DRIFT], level.total[DRIFT], level.damping = drifted(
            level.information[DRIFT], level.total[DRIFT], level.damping, elapsed_s, memory_s
        )
        for each in (*level.filters, level.shared):
            each.idle_s += elapsed_s


def posteriors(levels):
    """Each level's posteriors, as [level][part]. The chain comes first, from the top down."""
    found = []
    for index, level in enumerate(levels):
        scale = _variance_scale(levels, index)
        parts = []
        for part in range(len(level.v)):
            above = found[-1][part][:2] if index and level.feature in CHAIN else ()
            sums = level.information[part].copy(), level.total[part]  # as `update` changes it
            v = scale * level.v[part]
            c = scale * level.c[part]
            if part == LASTING and level.feature in CHAIN:
                v, c = heavy_tailed(condition(*sums, v, c, *above), c)
            parts.append(condition(*sums, v, c, *above))
        found.append(parts)
    return found


def _variance_scale(levels, index):
    """A level of the chain takes on the variance of those that are missing just above it.

    Any other level has less variance, the more of the traffic it holds, unless it only drifts.
    """
    level = levels[index]
    if level.feature == "spell":
        return 1
    if level.feature not in CHAIN:
        return 1 - level.traffic / levels[0].traffic
    first = CHAIN.index(levels[index - 1].feature) + 1 if index else 0
    covered = CHAIN[first : CHAIN.index(level.feature) + 1]
    return sum(PRIORS[name].v[LASTING] for name in covered) / PRIORS[level.feature].v[LASTING]


def _is_leaf(levels, index):
    return index + 1 == len(levels) or levels[index + 1].feature not in CHAIN


def log_odds(levels):
    """eta and its variance, in an additive logistic model whose terms are taken as independent."""
    found = posteriors(levels)
    leaves = [p for index, parts in enumerate(found) if _is_leaf(levels, index) for p in parts]
    return 1 + sum(p.mean for p in leaves), sum(p.variance for p in leaves)


def logistic(x):
    return 1 / (1 + np.exp(-x))


def mean_rate(eta, variance):
    """The mean of a logistic-normal variable, by the probit approximation."""
    return logistic(eta / np.sqrt(1 + np.pi * variance / 8))


def fisher_information(rate):
    """w, of one outcome about the log-odds."""
    return max(rate * (1 - rate), 0.01)


def passed_up(gradient, posterior):
    """The chain rule: turns the gradient of eta by a level's theta into that by its mu."""
    p = posterior
    through_common = p.common_variance * p.information * np.sum(gradient * p.shrinkage)
    return p.shrinkage * (gradient - through_common)


def update(levels, used, is_approved, sample_weight, rarer):
    """Adds one outcome to the sums, linearised at the estimate as in an extended Kalman filter.

    W += k w g^2 and S += k (w g^2 theta + r g), each times the sample weight. Here w has a floor,
    which falls with `rarer`, the acquirer's count of the kind of result that it has had less of.
    """
    found = posteriors(levels)
    eta, variance = log_odds(levels)
    rate = mean_rate(eta[used], variance[used])
    w = fisher_information(rate)
    is_used = np.arange(len(eta)) == used
    g = {}
    k = {}
    for index, level in reversed(list(enumerate(levels))):
        for part, posterior in enumerate(found[index]):
            if _is_leaf(levels, index):
                g[part] = 1.0 * is_used
                k[part] = 1 / (1 + w * (variance[used] - posterior.variance[used]))
            else:
                g[part] = passed_up(g[part], found[index + 1][part])
        weight = sample_weight * (is_used | (np.abs(g[LASTING]) >= 0.001))
        for part, posterior in enumerate(found[index]):
            gain = weight * k[part] * max(w, 0.12 * 30 / (30 + rarer)) * g[part] ** 2
            level.information[part] += gain
            level.total[part] += gain * posterior.mean
            level.total[part] += weight * k[part] * (is_approved - rate) * g[part]
            if part == DRIFT:
                level.damping += gain * (level.v[DRIFT] + level.c[DRIFT])
        level.traffic += 1


def empirical_bayes(prior, v_information, v_evidence, c_information, c_evidence):
    """A term's v and c, given I and G for each."""
    parts = len(prior.v)
    v = _mean_variance(np.array(prior.v), prior.spread, v_information[:parts], v_evidence[:parts])
    c = _mean_variance(np.array(prior.c), 1.0, c_information[:parts], c_evidence[:parts])
    return np.minimum([v, c], prior.most)


def _mean_variance(prior_mean, spread, information, evidence):
    """On a grid, with a log-normal prior and the log-likelihood 1.3 (G u - I u^2 / 2)."""
    steps = 0.7 * np.arange(-6, 13)[:, None]
    u = prior_mean * np.exp(steps - spread**2 / 2)
    log_weights = 1.3 * (evidence * u - information * u**2 / 2) - (steps / spread) ** 2 / 2
    weights = np.exp(log_weights - log_weights.max(axis=0))
    return np.maximum(np.average(u, axis=0, weights=weights), 0.02 * prior_mean)


def fair_delays(own, other):
    """The ages at which results with the delays `own` are learned, by quantile mapping."""
    ranks = (np.argsort(np.argsort(own)) + 0.5) / len(own)
    return np.maximum(own, np.quantile(other, ranks))


# The choice


def upper_confidence_bounds(levels):
    """The rate at eta + 1.3 sqrt(sum(u ln(1 + u w traffic horizon))), as in UCB.

    Each u is what is left of a variance.
    """
    found = posteriors(levels)
    eta, variance = log_odds(levels)
    w = fisher_information(mean_rate(eta.mean(), variance.mean()))
    squared_bonus = 0.0
    share = 1.0
    for level, parts in reversed(list(zip(levels, found, strict=True))):
        is_chained = level.feature in CHAIN
        lasting = parts[LASTING]
        shrinkage = 1 / (1 + lasting.v * lasting.information)
        u = shrinkage * (lasting.v + shrinkage * 0.8 * min(lasting.common_variance, lasting.v))
        gain = u * _log1p(u * w * level.traffic * 0.6)
        squared_bonus += (share if is_chained else 0.4) * gain
        share *= shrinkage**2 if is_chained else 1
        if len(parts) > DRIFT:
            u = 1 / (1 / parts[DRIFT].v + parts[DRIFT].information)
            squared_bonus += u * _log1p(u * w * level.traffic * (0.2 if is_chained else 0.013))
    return mean_rate(eta + 1.3 * np.sqrt(squared_bonus), variance.mean())


def _log1p(x):
    """ln(1 + x), by a Pade approximant where x is small."""
    return np.where(x < 2, x * (6 + x) / (6 + 4 * x), np.log1p(x))


# The incident filter


def predict(chances, elapsed_s, outcomes=0, passing=0.0, refused=0.0):
    """The prediction step of a hidden Markov filter. Incidents begin and end by time and by use."""
    stays = np.exp(-elapsed_s / np.array([6500, 6500, 6500, 45 * DAY_S]))
    ends = outcomes * np.array([0.003, 0.003, 0.003, 0.0003])
    shares = np.array([passing, passing, passing, refused])
    return chances * stays * (1 - ends) + shares * (1 - stays + 0.0002 * outcomes)


def likelihoods_of(result, rate, unreached, others):
    """The chance of a result when healthy, and then at each severity.

    A healthy acquirer approves at `rate`, and cannot be reached for the share `unreached`. Other
    filters' incidents leave `others` of its rate.
    """
    left = others * np.array([1, *SEVERITIES])
    if result == UNREACHED:  # half of what an incident loses is lost so, but a refusal is an answer
        likelihoods = unreached + (1 - left) / 2
        likelihoods[-1] = likelihoods[0]
    else:
        likelihoods = rate * left if result == APPROVED else 1 - rate * left
    return likelihoods


def correct(chances, likelihoods):
    """The correction step, which is Bayes' rule."""
    joint = likelihoods * [max(1 - chances.sum(), 1e-6), *chances]
    return joint[1:] / joint.sum()


def rate_left(chances):
    """The share of the approval rate that is expected to be left."""
    return 1 - chances @ (1 - SEVERITIES)


def observe(levels, used, result, unreached):
    """Runs every filter of a payment on its outcome, and returns the outcome's sample weight.

    The filters are a factored approximation: each level takes the others' incidents at their mean.
    Within a level, an acquirer's own filter is conditional on there being no shared trouble.
    """
    eta, variance = log_odds(levels)
    rate = min(logistic(eta[used] - np.sqrt(variance[used])), 0.985)
    unreached = max(unreached, 0.003)
    sample_weight = 1.0
    predicted = []
    for level in levels:
        prior = PRIORS[level.feature]
        held = level.filters[used]
        own = predict(held.chances, held.idle_s, 1, prior.passing, prior.refused)
        is_quiet = held.is_quiet and level.shared.is_quiet
        shared = np.zeros(4)
        if not is_quiet:
            shared = predict(level.shared.chances, level.shared.idle_s, 1, prior.passing / 4)
            # Shared trouble that has just ended leaves the acquirer well.
            own[:3] *= min((1 - level.shared.chances.sum()) / (1 - shared.sum()), 1)
        discount = level.traffic / (level.traffic + 100)
        sample_weight *= (1 - own[3] - discount * own[:3].sum()) * (1 - discount * shared.sum())
        level_left = shared @ SEVERITIES + (1 - shared.sum()) * rate_left(own)
        predicted.append((own, shared, is_quiet, level_left))
    left = np.prod([level_left for *_, level_left in predicted])
    for level, (own, shared, is_quiet, level_left) in zip(levels, predicted, strict=True):
        likelihoods = likelihoods_of(result, rate, unreached, left / level_left)
        level.filters[used] = Filter(correct(own, likelihoods), 0)
        if is_quiet:  # the shared filter only follows, at a quarter of the odds
            odds = level.filters[used].odds * [0.25, 0.25, 0.25, 0]
            level.shared = Filter(odds / (1 + odds.sum()), 0)
        else:
            # With no shared trouble, the acquirer may have its own.
            likelihoods[0] = likelihoods @ [1 - own.sum(), *own]
            level.shared = Filter(correct(shared, likelihoods), 0)
    return sample_weight


def assess(levels, acquirer):
    """An acquirer's chance of an incident of its own, and its approval rate given all incidents.

    A brownout is not its own as far as all acquirers have one that is as bad.
    """
    shared = _running(level.shared for level in levels)
    no_trouble = np.prod([1 - chances.sum() for chances in shared])
    no_severe = np.prod([1 - chances[1] - chances[2] for chances in shared])
    own = _running(level.filters[acquirer] for level in levels)
    own = [chances * [no_trouble, no_severe, 1, 1] for chances in own]
    trouble = 1 - np.prod([1 - chances.sum() for chances in own])
    left = np.prod([rate_left(chances) for chances in shared + (own if trouble > 0.2 else [])])
    return trouble, mean_rate(*log_odds(levels))[acquirer] * left


def _running(filters):
    return [predict(each.chances, each.idle_s) for each in filters if not each.is_quiet]
