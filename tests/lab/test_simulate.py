import dataclasses
import json
import os

import numpy as np
import pytest

from authroute.lab.simulation.markets import MARKETS
from authroute.lab.simulation.player import play
from authroute.lab.simulation.world import Delay
from tests.browser import opened
from tests.harness import run

# An independent rebuild of the thesis's BINs from the same published tables.
REBUILT = {
    "play-the-winner": 0.41,
    "greedy-pursuit": 1.02,
    "gradient": 1.01,
    "exp31": 0.71,
    "thompson": 1.01,
}


def simulate(*arguments, **options):
    return json.loads(run("authroute", "simulate", *arguments, "--json", **options).stdout)


@pytest.mark.slow
def test_the_thesis_is_reproduced(tmp_path):
    figures = simulate("thesis", "--runs", "2", "--html", tmp_path / "page.html")["strategies"]
    assert {name: figures[name]["weighted_improvement"] for name in REBUILT} == pytest.approx(
        REBUILT, abs=0.15
    )
    assert figures["adaptive"]["regret"] < min(figures[name]["regret"] for name in REBUILT)
    with opened(tmp_path / "page.html") as page:
        assert page.locator("svg").count() == 6


@pytest.mark.slow
def test_a_table_of_ones_own_gives_the_same_result_on_any_number_of_cores(tmp_path):
    rows = [
        f"2027-01-{day:02};411111;{a};500;{rate}%"
        for day in range(1, 11)
        for a, rate in (("a", 80), ("b", 90))
    ]
    (tmp_path / "t.csv").write_text("\n".join(["day;bin;acquirer;attempts;rate", *rows]))
    arguments = (
        tmp_path / "t.csv",
        "-s",
        "thompson",
        "-s",
        "weighted-split:first_share=0.2",
        "--delay",
        "fixed:3",
    )
    figures = simulate(*arguments, "--html", tmp_path / "page.html")
    assert figures == simulate(
        *arguments, preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    )
    assert figures["opportunity"] == pytest.approx(5)
    assert [each["improvement"] for each in figures["strategies"].values()] == pytest.approx(
        [4.9, 3], abs=0.15
    )


@pytest.mark.slow
def test_the_multi_fingered_bandit_beats_an_even_split():
    figures = simulate("taglines", "--runs", "4")["strategies"]
    assert figures["multi-fingered"]["revenue"] > figures["even split"]["revenue"]
    assert figures["value-scaled counts"]["regret_less_multi_fingered_interval"]


@pytest.mark.parametrize(("delay", "mean"), [(Delay("fixed", 3), 4), (Delay("stochastic", 0.2), 5)])
def test_responses_wait_as_the_thesis_says(delay, mean):
    class Counting:
        waiting = 0
        backlog = ()

        def decide(self, payments, options):
            payments["advised"] = options["acquirer"][:, 0]
            self.waiting += len(payments)
            self.backlog += (self.waiting,)

        def learn(self, payments, outcomes):
            self.waiting -= len(payments)

    world = dataclasses.replace(
        MARKETS["market"], days=1, daily_payments=5000, refresh_s=0.01
    ).build(1)
    play(dataclasses.replace(world, delay=delay), [counting := Counting()], 1)
    assert np.mean(counting.backlog) == pytest.approx(mean + 1, abs=1.1)


@pytest.mark.slow
def test_a_mistake_is_named():
    assert (
        "is neither a file nor one of"
        in run("authroute", "simulate", "nowhere", check=False).stderr
    )
    assert (
        "not a parameter of ucb"
        in run("authroute", "simulate", "-s", "ucb:size=3", check=False).stderr
    )


@pytest.mark.slow
def test_the_demo_shows_a_gain():
    output = run("authroute", "demo").stdout
    assert "alpha is down" in output and "attributes.three_ds" in output
    assert "wallet" not in output and int(output.split("it sent alpha ")[1].split("%")[0]) < 15
    routed, static = (
        float(word[:-1])
        for word in output.split("In all:")[1].split("\n")[0].split()
        if "%" in word
    )
    assert routed > static + 5


@pytest.mark.slow
def test_the_demo_can_leave_a_state_and_an_export_that_both_show_a_gain(tmp_path):
    kept = tmp_path / "kept"
    run("authroute", "demo", "--keep", kept)
    for command in ("report", kept / "state"), ("backtest", kept / "payments.csv"):
        assert json.loads(run("authroute", *command, "--json").stdout)["verdict"] == "gain"
    assert "name a new folder" in run("authroute", "demo", "--keep", kept, check=False).stderr
