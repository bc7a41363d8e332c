"""What `adaptive` must make of time: results that come late, days of the week, and spells."""

import numpy as np
import pytest

from tests.strategies.test_whole_payment import has
from tests.strategies.timed import DAY_S, FIELDS, Timed, bad_days, spells, steady

pytestmark = pytest.mark.slow


@pytest.mark.many_seeds
@pytest.mark.parametrize(("declines_s", "approvals_s"), [(1200, 1), (1, 700), (3000, 200)])
def test_a_late_kind_of_result_neither_misleads_it_nor_its_rates(declines_s, approvals_s):
    runs = []
    for seed in range(15):
        gateway = Timed(seed, declines_s, approvals_s)
        gateway.play(steady, 3000, gap_s=4)
        runs.append(gateway.play(steady, 8000, gap_s=2))
    assert np.median([run.regret for run in runs]) < 1
    assert abs(np.mean([run.overstatement for run in runs])) < 1


@pytest.mark.many_seeds
def test_card_testing_at_one_merchant_does_not_hide_the_late_approvals_of_the_others():
    def attacked(payments):
        return np.where(has(payments, "merchant", "bully")[:, None], 0.01, steady(payments))

    lost = []
    for seed in range(5):
        gateway = Timed(seed, approvals_s=700)
        gateway.play(steady, 8000)
        crowded = FIELDS | {"merchant": [*FIELDS["merchant"], *["bully"] * 60]}
        rates = gateway.play(attacked, 12_000, gap_s=0.3, fields=crowded).chosen_rates
        lost.append(0.87 - rates[rates > 0.01].mean())
    assert np.mean(lost) < 0.01


def down_for(*variants):
    return lambda p: np.where(has(p, "variant", *variants)[:, None], [0.82, 0], steady(p))


@pytest.mark.parametrize("variants", [("amex",), ("amex", "mc", "visa")])
def test_an_outage_is_found_long_before_late_approvals_would_show_it(variants):
    lost = []
    for seed in range(5):
        gateway = Timed(seed, approvals_s=700)
        gateway.play(steady, 8000)
        lost.append(np.sum(gateway.play(down_for(*variants), 600, batch=3).chosen_rates == 0))
    assert max(lost) < 70


def test_only_results_that_differ_in_their_delay_are_held_and_none_is_lost():
    def held(gateway):
        return gateway.router.strategies[0]._learner.held.header["keys"][0]

    alike, unlike = Timed(0, 600, 600), Timed(0, 600, 1)
    for gateway in (alike, unlike):
        gateway.play(steady, 5000)
    assert held(alike) < 30 < 300 < held(unlike)
    unlike.now += 3500
    unlike.play(steady, 20)
    unlike.now += 3500
    unlike.play(steady, 20)
    assert held(unlike) <= 20
    assert sum(each.outcomes for each in unlike.estimates()) == pytest.approx(5020, abs=25)


@pytest.mark.parametrize("days", [(5, 6), (0,)])
def test_it_learns_the_days_on_which_the_leader_is_poor(days):
    gateway = Timed()
    pace = {"gap_s": DAY_S / 2000, "batch": 50}
    gateway.play(bad_days(*days), 42_000, **pace)
    assert gateway.play(bad_days(*days), 14_000, **pace).regret < 0.3


def test_it_follows_spells_of_some_hours():
    """Any fixed choice loses 3 points."""
    assert Timed().play(spells, 40_000, gap_s=6, batch=50).regret < 1


@pytest.mark.parametrize(("rate", "severity"), [(0, "outage"), (0.25, "brownout")])
def test_an_issuer_that_fails_at_every_acquirer_is_blamed_itself(rate, severity):
    def world(payments):
        return np.where(has(payments, "issuer", "bank-3")[:, None], rate, steady(payments))

    gateway = Timed()
    gateway.play(steady, 4000)
    gateway.play(world, 800, batch=10)
    (incident,) = gateway.incidents()
    assert (incident.acquirer, incident.severity) == (0, severity)
    assert [part.field for part in incident.scope] == ["issuer"]


def test_old_approvals_that_are_reported_late_do_not_end_an_outage():
    gateway = Timed()
    gateway.play(steady, 3000)
    stuck = gateway.payments(20, **FIELDS)
    gateway.play(steady, 4000)
    gateway.play(lambda _: [0.82, 0], 200, batch=5)
    gateway.report(stuck, "b" * 20, True)
    assert [each.severity for each in gateway.incidents()] == ["outage"]
