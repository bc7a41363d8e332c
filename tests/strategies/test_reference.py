"""Checks reference.py against exact answers, and then the adaptive strategy against it."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from authroute.arrays.hashing import digest
from authroute.payments.reasons import Result
from authroute.strategies.adaptive.features import Feature
from authroute.strategies.adaptive.feedback import delays
from authroute.strategies.adaptive.terms import Kind, id_of, level_key
from tests.desk import Desk
from tests.strategies import reference
from tests.strategies.reference import APPROVED, DAY_S, DECLINED, DRIFT, LASTING, UNREACHED

# All that these tests know of how the strategy stores things.
EVIDENCE_TABLE = "effects"  # in Strategy.carried()
VARIANCES_TABLE = "terms"
FILTER_ODDS = "odds"  # fields of a row of evidence
FILTER_TIME = "observed_at"
OUTCOMES, TRAFFIC, DAMPING = 0, 3, 5  # places in its sums
INFORMATION, TOTAL = [1, 6], [2, 7]  # lasting and drifting
VARIANCE_SUMS = slice(4, 12)  # I and G of v and then of c, each lasting and drifting
KINDS = {"all": 0, "issuer_country": 1, "issuer": 2, "bin": 3, "bin8": 4, "variant": 7}
SPELL_KEY = level_key(Kind.UNMONITORED.value, np.uint64(id_of((Feature.SPELL,))), np.uint64(1))
KIND_SHIFT = 60  # a level's kind is the top of its key

ACQUIRERS = "abc"
PAYMENTS = {
    "no fields": {},
    "no issuer": {"issuer_country": "DE", "bin": "411111"},
    "whole card": {"issuer_country": "DE", "issuer": "bank", "bin": "41111122", "variant": "visa"},
}
seeds = pytest.mark.parametrize("seed", range(4))
payments = pytest.mark.parametrize("fields", PAYMENTS.values(), ids=PAYMENTS)


def conditioned(mean, covariance, design, values, noise):
    """Exact Gaussian conditioning of x on values = design x + independent noise."""
    gain = covariance @ design.T @ np.linalg.inv(design @ covariance @ design.T + np.diag(noise))
    return mean + gain @ (values - design @ mean), covariance - gain @ design @ covariance


def random_level(seed, acquirers=3):
    """W, S, v, c and mu."""
    rng = np.random.default_rng(seed)
    information = rng.uniform(0.5, 60, acquirers)
    total = information * rng.normal(0, 1, acquirers)
    return information, total, *rng.uniform(0.01, 0.3, 2), rng.normal(0, 1, acquirers)


def exact_parts(information, total, v, c, above):
    """The posterior of (common, own parts), and the matrix that adds them up for each acquirer."""
    count = len(information)
    design = np.column_stack([np.ones(count), np.eye(count)])
    prior = np.zeros(1 + count), np.diag([c] + [v] * count)
    return *conditioned(*prior, design, total / information - above, 1 / information), design


@seeds
def test_one_level_is_exact_gaussian_conditioning(seed):
    *_, above = level = random_level(seed)
    mean, covariance, design = exact_parts(*level)
    posterior = reference.condition(*level)
    assert_allclose(posterior.mean, above + design @ mean)
    assert_allclose(posterior.variance, np.diag(design @ covariance @ design.T))


@seeds
def test_the_inherited_variance_is_exact_if_only_the_acquirers_own_parent_is_uncertain(seed):
    """The model leaves out what an acquirer inherits from the other acquirers' parents."""
    information, total, v, c, above = random_level(seed)
    parents = np.diag([0.4, 0, 0])
    prior = np.block([[parents, parents], [parents, parents + v * np.eye(3) + c]])
    mean, covariance = conditioned(
        np.tile(above, 2), prior, np.eye(6)[3:], total / information, 1 / information
    )
    posterior = reference.condition(information, total, v, c, mean[:3], np.diag(covariance)[:3])
    assert_allclose(posterior.mean, mean[3:])
    assert_allclose(posterior.variance[0], covariance[3, 3])


@seeds
def test_the_gradient_passed_up_is_that_of_the_exact_mean(seed):
    *sums, above = random_level(seed)
    gradient = np.random.default_rng(seed).normal(size=3)

    def prediction(above):
        mean, _, design = exact_parts(*sums, above)
        return gradient @ (above + design @ mean)

    expected = [prediction(above + step) - prediction(above) for step in np.eye(3)]
    assert_allclose(reference.passed_up(gradient, reference.condition(*sums, above)), expected)


@seeds
def test_drift_is_exact_conditioning_of_an_ornstein_uhlenbeck_process(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.uniform(0, 4 * DAY_S, 6))
    values = rng.normal(0, 0.3, 5)
    weights = rng.uniform(1, 100, 5)
    u = 0.02
    prior = u * np.exp(-np.abs(times - times[:, None]) / (4.5 * DAY_S))
    mean, covariance = conditioned(np.zeros(6), prior, np.eye(6)[:5], values, 1 / weights)
    sums = np.zeros(3)
    for value, weight, elapsed_s in zip(values, weights, np.diff(times), strict=True):
        sums = np.array(reference.drifted(*sums + weight * np.array([1, value, u]), elapsed_s))
    posterior = reference.condition(sums[:1], sums[1:2], u, 0)
    assert_allclose([*posterior.mean, *posterior.variance], [mean[-1], covariance[-1, -1]])


@seeds
def test_the_filter_is_the_sum_over_all_hidden_paths(seed):
    rng = np.random.default_rng(seed)
    rate, unreached, passing, refused = 0.85, 0.01, 0.002, 0.018
    left = np.array([1, 0.75, 0.4, 0.005, 0.002])  # healthy comes first
    likelihoods = {
        APPROVED: rate * left,
        DECLINED: 1 - rate * left,
        UNREACHED: unreached + (1 - left) * [0, 0.5, 0.5, 0.5, 0],
    }
    paths = np.array([(0, *path) for path in itertools.product(range(5), repeat=6)])
    weights = np.ones(len(paths))
    chances = np.zeros(4)
    for step, result in enumerate(rng.permutation(2 * list(likelihoods))):
        elapsed_s = rng.uniform(0, 300)
        stays = np.exp(-elapsed_s / np.array([6500] * 3 + [45 * DAY_S]))
        transition = np.zeros((5, 5))
        transition[:, 1:] = np.array([passing] * 3 + [refused]) * (1 - stays + 0.0002)
        transition[1:, 1:] += np.diag(stays * ([0.997] * 3 + [0.9997]))
        transition[:, 0] = 1 - transition.sum(axis=1)
        assert (transition >= 0).all()
        weights *= transition[paths[:, step], paths[:, step + 1]]
        weights *= likelihoods[result][paths[:, step + 1]]
        chances = reference.predict(chances, elapsed_s, 1, passing, refused)
        chances = reference.correct(chances, reference.likelihoods_of(result, rate, unreached, 1))
    assert_allclose(chances, np.bincount(paths[:, -1], weights)[1:] / weights.sum())


class Pair:
    """The strategy and the reference, with the same random evidence about one kind of payment.

    The strategy estimates its variances again at its 33rd outcome, so give it at most 29 more.
    """

    def __init__(self, seed, fields, has_learned_variances=False):
        self.rng = np.random.default_rng(seed)
        self.desk = Desk(seed=seed)
        self.fields = fields | {"amount_minor": 0}
        self.strategy = self.desk.router.strategies[0]
        self.desk.tell(ACQUIRERS.upper(), **self.fields)  # which makes the rows
        self.rows = self.strategy.carried()[EVIDENCE_TABLE].sums.table.rows[:100]
        self.unreached = dict.fromkeys(ACQUIRERS, 0.0)
        variance_sums = np.zeros((4, 2))
        if has_learned_variances:
            variance_sums[::2] = self.rng.uniform(100, 3000, (2, 2))
            variance_sums[1::2] = variance_sums[::2] * self.rng.uniform(0, 0.05, (2, 2))
        self._set_variance_sums(variance_sums)
        for name in ("sums", FILTER_ODDS, FILTER_TIME):
            self.rows[name] = 0
        # A level with all the traffic has no effect, which takes the time's levels out of play.
        self.rows["sums"][self.rows["touched"] > 0, TRAFFIC] = 5000
        features = [feature for feature in KINDS if len(self._find(feature))]
        self.levels = [
            self._fill(feature, 5000 * 0.4**depth, variance_sums)
            for depth, feature in enumerate(features)
        ]
        self.levels.append(self._fill("spell", 5000, variance_sums))
        self.results = {name: [APPROVED] for name in ACQUIRERS}

    def wait(self, elapsed_s):
        """The rows are made older, as moving the clock would bring in another hour's levels."""
        for name in ("at", FILTER_TIME):
            self.rows[name][self.rows[name] > 0] -= elapsed_s
        reference.wait(self.levels, elapsed_s)

    def report(self, acquirer, result):
        failure = Result.NOT_SENT if result == UNREACHED else Result.DECLINED
        self.desk.report(self.desk.payments(**self.fields), acquirer, [result == APPROVED], failure)
        used = ACQUIRERS.index(acquirer)
        unreached = self.unreached[acquirer] / (1 + 100)  # 1 routed payment, and a prior of 100
        weight = reference.observe(self.levels, used, result, unreached)
        self.results[acquirer].append(result)
        approvals = self.results[acquirer].count(APPROVED)
        rarer = min(approvals, len(self.results[acquirer]) - approvals)
        reference.update(self.levels, used, result == APPROVED, weight, rarer)
        self.unreached[acquirer] += weight * (result == UNREACHED)

    def ranked(self):
        payment = self.desk.payments(**self.fields)
        options = self.desk.offer(payment, ACQUIRERS)
        self.strategy.rank(payment, options)
        return options[0]

    def places(self, feature):
        """The number of a level's row, and those of its acquirers' rows."""
        (place,) = self._find(feature)
        is_under = (self.rows["touched"] == 0) & (self.rows["link"] == place)
        is_of = [self.rows["key"] == np.uint64(digest(name)) for name in ACQUIRERS]
        return place, [np.flatnonzero(is_under & each).item() for each in is_of]

    def _find(self, feature):
        if feature == "spell":
            return np.flatnonzero(self.rows["key"] == np.uint64(SPELL_KEY))
        is_of_kind = self.rows["key"] >> np.uint64(KIND_SHIFT) == KINDS[feature]
        return np.flatnonzero(is_of_kind & (self.rows["touched"] > 0))

    def _set_variance_sums(self, sums):
        """Gives every term the same. The first plan files what the first outcomes have added."""
        table = self.strategy.carried()[VARIANCES_TABLE].sums.table
        self.strategy._planner.replan()
        table.rows["sums"][1:100, VARIANCE_SUMS] = sums.ravel()
        self.strategy._planner.replan()

    def _fill(self, feature, traffic, variance_sums):
        v, c = reference.empirical_bayes(reference.PRIORS[feature], *variance_sums)
        count = len(ACQUIRERS)
        information = np.exp(self.rng.uniform(0, 5, (2, count)))
        information[len(v) :] = 0
        total = information * self.rng.normal([[0.7], [0]], 0.5, (2, count))
        damping = information[DRIFT] * self.rng.uniform(0.002, 0.02, count)
        place, cells = self.places(feature)
        sums = self.rows["sums"]
        sums[place, TRAFFIC] = traffic
        sums[cells, OUTCOMES] = 100
        sums[np.ix_(cells, INFORMATION)] = information.T
        sums[np.ix_(cells, TOTAL)] = total.T
        sums[cells, DAMPING] = damping
        filters = [reference.Filter() for _ in ACQUIRERS]
        stored = traffic, information, total, damping, filters, reference.Filter()
        return reference.Level(feature, v, c, *stored)


def assert_same_posterior(pair):
    """The rate and the top of its 95% interval together fix the log-odds and their variance."""
    eta, variance = reference.log_odds(pair.levels)
    estimates = pair.desk.estimates(ACQUIRERS, **pair.fields)
    assert_allclose([each.rate for each in estimates], reference.mean_rate(eta, variance), 1e-6)
    high = reference.logistic(eta + 1.959964 * np.sqrt(variance))
    assert_allclose([each.high for each in estimates], high, 1e-5)


@seeds
@payments
@pytest.mark.parametrize("has_learned_variances", [False, True])
def test_the_posterior_is_the_references(seed, fields, has_learned_variances):
    assert_same_posterior(Pair(seed, fields, has_learned_variances))


@payments
@pytest.mark.parametrize("elapsed_s", [60, DAY_S, 20 * DAY_S])
def test_evidence_fades_and_drifts_as_in_the_reference(fields, elapsed_s):
    pair = Pair(0, fields)
    pair.wait(elapsed_s)
    assert_same_posterior(pair)


@seeds
@payments
def test_the_upper_confidence_bounds_are_the_references(seed, fields):
    pair = Pair(seed, fields)
    pair.wait(300)
    assert_allclose(pair.ranked()["score"], reference.upper_confidence_bounds(pair.levels), 1e-6)


@seeds
@payments
def test_outcomes_update_the_sums_as_in_the_reference(seed, fields):
    pair = Pair(seed, fields)
    for _ in range(20):
        result = pair.rng.choice([APPROVED, DECLINED], p=[0.7, 0.3])
        pair.report(pair.rng.choice(list(ACQUIRERS)), result)
    for level in pair.levels:
        sums = pair.rows["sums"][pair.places(level.feature)[1]].T
        for part in (LASTING, DRIFT):
            assert_allclose(sums[INFORMATION[part]], level.information[part], 0, 1e-5)
            assert_allclose(sums[TOTAL[part]], level.total[part], 0, 1e-5)
        assert_allclose(sums[DAMPING], level.damping, 0, 1e-7)


@seeds
def test_an_early_result_is_held_as_long_as_the_reference_holds_it(seed):
    rng = np.random.default_rng(seed)
    own, other = rng.lognormal(np.log([[30], [600]]), 0.6, (2, 300))
    record = np.zeros(1, delays.DELAYS)[0]
    for approval_s, failure_s in zip(own, other, strict=True):
        delays.count_delay(record, True, approval_s, False, 0)
        delays.count_delay(record, False, failure_s, False, 0)
    ages = [delays.fair_delay(record, True, each, rng.random()) for each in own]
    shares = 0.1, 0.5, 0.9
    expected = np.quantile(reference.fair_delays(own, other), shares)
    assert_allclose(np.quantile(ages, shares), expected, 0.15)
    assert not any(delays.fair_delay(record, False, each, 0.5) for each in other)


# A capital letter is an approval at that acquirer, and a small one a failure.
HISTORIES = {
    "healthy": "ABaCAAbBCcAABACaABBA",
    "an outage and its end": "AaaBaaaBaaaaaCaaAAaAAA",
    "trouble everywhere": "abcabcabcabcabcaBAbCABC",
}


@payments
@pytest.mark.parametrize("history", HISTORIES.values(), ids=HISTORIES)
@pytest.mark.parametrize("failure", [DECLINED, UNREACHED])
def test_the_incident_filters_are_the_references(fields, history, failure):
    pair = Pair(0, fields)
    for letter in history:
        pair.report(letter.lower(), APPROVED if letter.isupper() else failure)
        for level in pair.levels[:-1]:
            place, cells = pair.places(level.feature)
            odds = [each.odds for each in (level.shared, *level.filters)]
            assert_allclose(pair.rows[FILTER_ODDS][[place, *cells]], odds, 1e-4)
        pair.wait(pair.rng.choice([0, 10, 300, 3000], p=[0.4, 0.3, 0.2, 0.1]))
        options = pair.ranked()
        troubles, rates = zip(*(reference.assess(pair.levels, n) for n in range(3)), strict=True)
        assert_allclose(options["trouble"], troubles, 1e-4)
        assert_allclose(options["rate"], rates, 1e-4)
