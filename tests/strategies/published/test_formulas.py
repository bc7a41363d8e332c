"""Values worked out from each strategy's formulas. In a history, a capital is an approval."""

from math import exp, log, sqrt

import numpy as np
import pytest
from pytest import approx

from tests.desk import Desk


def after(history, strategy, parameters="", offered="ab", **told):
    desk = Desk(f"strategy = '{strategy}'\nparameters = {{{parameters}}}")
    desk.tell(history, offered=len(offered), **told)
    return desk


def scores(desk, offered="ab"):
    desk.decide(desk.payments(), offered)
    return desk.options["score"][0].tolist()


def test_play_the_winner_switches_at_the_threshold_and_ignores_late_failures():
    for history, chances in ("aA", [1, 0]), ("aAa", [0, 1]), ("aaaaab", [0, 1]), ("aabb", [1, 0]):
        assert after(history, "play-the-winner", "threshold = 2").chances() == chances
    assert after("ab", "play-the-winner", "threshold = 1", "abc").chances("abc") == [0, 0, 1]
    assert after("", "play-the-winner", "initial = {b = 1}").chances() == [0, 1]


def test_greedy_pursuit_updates_only_the_arm_used():
    desk = after("AAab", "greedy-pursuit", "exploration = 0.2, recency = 0.5, initial = {b = 1}")
    assert scores(desk) == [0.375, 0.5]  # a: 0, .5, .75, .375; b: 1, .5
    assert desk.chances() == approx([0.1, 0.9])
    assert scores(after("AAaA", "greedy-pursuit", "recency = 0")) == [0.75, 0]


@pytest.mark.parametrize(
    ("schedule", "second"),
    [("decreasing", 2 / 5 / 2), ("greedy-mix", 2 * log(5) / 5 / 2), ("least-taken", 4 / (4 + 1))],
)
def test_exploration_schedules(schedule, second):
    desk = after("AAAb", "greedy-pursuit", f"exploration = 2, schedule = '{schedule}'")
    assert desk.chances()[1] == approx(second)


def test_gradient():
    # The second outcome is 0.5 under the mean, at even chances; the third is 1/3 over it.
    gap = 2 * 0.4 * 0.5 * 0.5
    gap += 2 * 0.4 / 3 * (1 - 1 / (1 + exp(-gap)))
    assert after("AbA", "gradient", "recency = 0.4").chances()[0] == approx(1 / (1 + exp(-gap)))
    assert after("Aa", "gradient", "recency = 0.6", "abc").chances("abc")[1] == approx(
        1 / (2 + exp(-0.3))
    )
    assert after("", "gradient", "initial = {a = 1}").chances()[0] == approx(1 / (1 + exp(-1)))


def test_exp31_weighs_by_the_chance_at_decision_time_and_restarts():
    # With two arms, the bounds of epochs 0 to 3 are -1.19, -0.77, 4.91 and 35.6.
    assert after("", "exp31").chances() == [0.5, 0.5]
    weight = exp(0.25 * 4 / 2)
    assert after("bA", "exp31", chance=0.25).chances()[0] == approx(
        0.75 * weight / (1 + weight) + 0.125
    )
    assert after("bAA", "exp31", chance=0.25).chances() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("history", "first"),
    [("", 1 / 2), ("A", 2 / 3), ("Ab", 5 / 6), ("AAaB", 2 / 5), ("aaB", 1 / 10)],
)
def test_thompson_with_two_arms_is_exact(history, first):
    assert after(history, "thompson").chances()[0] == approx(first)


@pytest.mark.parametrize(
    "counts",
    [[(80, 20), (150, 50)], [(0, 0), (3, 1), (700, 300)], [(85, 15), (9, 1), (840, 160), (5, 5)]],
)
def test_thompson_is_close_to_sampling(counts):
    offered, rng = "abcd"[: len(counts)], np.random.default_rng(0)
    history = "".join(
        n.upper() * wins + n * losses for n, (wins, losses) in zip(offered, counts, strict=True)
    )
    samples = rng.beta(*(np.array(counts).T + 1), (200_000, len(counts)))
    sampled = np.bincount(samples.argmax(axis=1), minlength=len(counts)) / 200_000
    assert after(history, "thompson", offered=offered).chances(offered) == approx(sampled, abs=0.04)


def test_weighted_split():
    assert after("aaaB", "weighted-split").chances("abc") == approx([0.95, 0.025, 0.025])
    assert after("", "weighted-split", "weights = {b = 3, c = 1, d = 4}").chances("abc") == [
        0,
        0.75,
        0.25,
    ]


def test_ucb():
    bonus = 2 * sqrt(log(6))
    assert scores(after("aaAAB", "ucb", "exploration = 2")) == approx([0.5 + bonus / 2, 1 + bonus])
    assert scores(after("aaAAB", "ucb", "exploration = 2, window = 3"))[0] == approx(
        2 / 3 + bonus / sqrt(3)
    )
    assert after("A", "ucb").chances() == [0, 1]


def test_softmax():
    assert after("AAb", "softmax", "temperature = 0.5").chances()[0] == approx(
        1 / (1 + exp(-(3 / 4 - 1 / 3) * 2))
    )
    cooled = after("AAb", "softmax", "temperature = 0.5, schedule = 'decreasing'")
    assert cooled.chances()[0] == approx(1 / (1 + exp(-(3 / 4 - 1 / 3) * 8)))
    assert after("Ab", "softmax", "schedule = 'gauss-match'").chances()[0] == approx(
        0.8413, abs=1e-4
    )  # z = 1


def test_gittins_matches_the_published_table():
    assert scores(after("Bc", "gittins", "discount = 0.9"), "abc") == approx(
        [0.7029, 0.8001, 0.5001], abs=0.001
    )


def test_ab_tests():
    clear, close = (
        "A" * 40 + "a" * 60 + "B" * 60 + "b" * 40,
        "A" * 50 + "a" * 50 + "B" * 60 + "b" * 40,
    )
    assert after(clear, "ab-test", "size = 101").chances() == [0.5, 0.5]
    assert after(clear + "b" * 500, "ab-test", "size = 100").chances() == [0, 1]  # z = 2.83
    assert after(close, "ab-test", "size = 100").chances() == [1, 0]  # z = 1.42
    assert after(clear, "ab-test", "design = 'sequential'").chances() == [0.5, 0.5]  # needs 3.66
    assert after(clear * 2, "ab-test", "design = 'sequential'").chances() == [0, 1]  # 4.00 > 3.26


def test_success_rate_window():
    desk = after("a" * 50 + "A" * 100 + "b" * 24, "success-rate-window")
    assert scores(desk) == approx([100 / 125, 101 / 125])
    assert desk.chances() == approx([0.025, 0.975])


def test_multi_fingered_sums_samples_times_values_and_never_scales_counts():
    desk = after("a" * 170 + "b" * 190, "multi-fingered", "payouts = {free = 1, pro = 5}")
    desk.tell("A" * 28 + "B" * 4, payout="free")
    desk.tell("A" * 2 + "B" * 6, payout="pro")
    rng = np.random.default_rng(0)
    a, b = (
        rng.beta(f + 1, 201 - f, 200_000) + 5 * rng.beta(p + 1, 201 - p, 200_000)
        for f, p in ((28, 2), (4, 6))
    )
    assert desk.chances()[0] == approx(np.mean(a > b), abs=0.02)
    assert [each.outcomes for each in desk.estimates()] == [200, 200]
