"""What each sequence of results comes to, in the totals, in learning and in the guard."""

import itertools

import numpy as np
import pytest

from authroute import strategies
from authroute.arrays.hashing import digest
from authroute.config.parsing import parse_config
from authroute.payments.batches import Outcomes, Report
from authroute.payments.reasons import Result, Verdict
from authroute.payments.records import OUTCOME
from authroute.routing.state import State
from tests.desk import Desk

APPROVED, DECLINED, NOT_SENT, UNKNOWN, PENDING, _ = Result


class Gateway(Desk):
    def __init__(self, config="", seed=0):
        super().__init__(config, seed)
        self.state = State(parse_config(f"limits.keys = 20_000\n{config}".encode()))
        self.router = self.state.router

    def send(self, payments, acquirers, results, may_learn=True):
        outcomes = np.zeros(len(payments), OUTCOME)
        outcomes["acquirer"] = [digest(name) for name in acquirers]
        outcomes["result"], outcomes["time"], outcomes["may_learn"] = results, self.now, may_learn
        reports = [Report(name, "", "", "", "") for name in "ab"]
        self.state.apply_outcomes(Outcomes(payments.copy(), outcomes, reports))
        return outcomes["verdict"].tolist()

    def play(self, rounds, batch, first_result, share=0.3, delay=0):
        """Equal acquirers, but that share of a's results are first reported as something else."""
        firsts, late = "", []
        for _ in range(rounds):
            payments = self.payments(batch)
            chosen = np.array([order[0] for order in self.decide(payments)])
            results = np.where(self.rng.random(batch) < 0.85, APPROVED, DECLINED)
            is_late = (chosen == "a") & (self.rng.random(batch) < share)
            self.send(payments, chosen, np.where(is_late, first_result, results))
            self.now += batch
            late.append((payments[is_late], chosen[is_late], results[is_late]))
            if len(late) > delay:
                self.send(*late.pop(0))
            firsts += "".join(chosen)
        for each in late:
            self.send(*each)
        return firsts


@pytest.mark.parametrize("is_one_batch", [False, True])
def test_the_result_of_highest_precedence_wins_and_the_attempt_counts_once(is_one_batch):
    gateway = Gateway("strategy = 'thompson'")
    precedence = {PENDING: 1, UNKNOWN: 2, NOT_SENT: 3, DECLINED: 3, APPROVED: 4}
    attempts = approved = 0
    for results in itertools.product(precedence, repeat=4):
        payments = gateway.payments().repeat(4)
        if is_one_batch:
            verdicts = gateway.send(payments, "aaaa", results)
        else:
            verdicts = [gateway.send(payments[:1], "a", result)[0] for result in results]
        ranks = [precedence[result] for result in results]
        is_higher = [rank > max(ranks[:at], default=0) for at, rank in enumerate(ranks)]
        assert verdicts == [Verdict.ACCEPTED if new else Verdict.DUPLICATE for new in is_higher]
        attempts += max(ranks) > 1
        approved += APPROVED in results
        assert gateway.state.totals.by_acquirer()[0][2:] == (attempts, approved)
        (known,) = gateway.estimates("a")
        assert (known.outcomes, known.rate) == (
            attempts,
            pytest.approx((approved + 1) / (attempts + 2)),
        )


@pytest.mark.parametrize("strategy", [name for name in strategies.NAMES if name != "adaptive"])
def test_a_published_strategy_ends_where_the_right_results_would_have_left_it(strategy):
    direct, corrected = (Gateway(f"strategy = '{strategy}'") for _ in range(2))
    rng = np.random.default_rng(1)
    for number in range(400):
        name, result = (
            "ab"[number % 2],
            APPROVED if rng.random() < 0.99 - 0.01 * (number % 2) else DECLINED,
        )
        payment = direct.payments()
        direct.send(payment, name, result)
        if name == "a" and number > 20:
            corrected.send(payment, name, UNKNOWN)
        corrected.send(payment, name, result)
    assert corrected.estimates() == direct.estimates()
    assert corrected.chances() == pytest.approx(direct.chances(), abs=0.03)


@pytest.mark.parametrize("first_result", [UNKNOWN, DECLINED])
@pytest.mark.parametrize(("batch", "delay"), [(10, 0), (10, 6), (500, 0)])
@pytest.mark.many_seeds
def test_equal_acquirers_stay_equal_when_one_is_corrected(first_result, batch, delay):
    shares, gaps = [], []
    for seed in range(8):
        gateway = Gateway(seed=seed)
        shares.append(
            gateway.play(10_000 // batch, batch, first_result, delay=delay).count("a") / 10_000
        )
        first, second = gateway.estimates()
        gaps.append(first.rate - second.rate)
        assert first.outcomes + second.outcomes < 10_001
    assert abs(np.mean(gaps)) < (0.015 if batch < 100 else 0.035)  # a run of corrections overshoots
    assert (0.15 if delay else 0.3) < np.mean(shares) < 0.8  # until then, they count as failures


def test_an_outage_is_still_noticed_when_its_timeouts_are_corrected_to_declines():
    gateway = Gateway()
    gateway.teach({"a": 0.9, "b": 0.8})
    payments = gateway.payments(20)
    gateway.send(payments, "a" * 20, UNKNOWN), gateway.send(payments, "a" * 20, DECLINED)
    assert [each.severity for each in gateway.incidents()] == ["outage"]
    gateway.send(payments, "a" * 20, APPROVED)
    assert not gateway.incidents()


def test_a_failure_is_taken_back_when_its_correction_is_not_learned_from():
    for strategy in ("thompson", "adaptive"):
        gateway = Gateway(f"strategy = '{strategy}'")
        gateway.teach({"a": 0.9, "b": 0.9}, 2000)
        before = gateway.estimates()[0]
        for _ in range(100):
            gateway.send(payment := gateway.payments(), "a", UNKNOWN)
            gateway.send(payment, "a", DECLINED, may_learn=False)
        assert gateway.estimates()[0][:4] == pytest.approx(before[:4], rel=0.005)


def test_a_floor_sees_the_corrected_results():
    gateway = Gateway("acquirers.a = {min_percent = 40, floor_percent = 50}")
    gateway.teach({"a": 0.3, "b": 0.6}, 100)
    payments = gateway.payments(1000)
    gateway.send(payments, "a" * 1000, DECLINED, may_learn=False)
    assert gateway.chances()[0] == 0
    gateway.send(payments, "a" * 1000, APPROVED, may_learn=False)
    assert "ab" in gateway.decide(gateway.payments(100))


def test_the_guard_sees_the_corrected_results():
    live_is_a = "strategy = 'weighted-split'\nholdout_percent = 50\nparameters.weights.a = 1\n"
    for delay, is_stopped in (0, False), (1000, True):
        gateway = Gateway(live_is_a + "[[rules]]\nname = 'r'\norder = 'b'")
        gateway.play(200, 50, UNKNOWN, delay=delay)
        assert bool(gateway.router.commands.latest_for_rule("r")) == is_stopped
