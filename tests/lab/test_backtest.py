import json

import numpy as np
import polars as pl
import pytest

from authroute.lab.backtest import overview, replay
from authroute.lab.backtest.analysis import backtest
from authroute.lab.logs.log import Hints
from authroute.lab.logs.reader import read_log
from tests.browser import opened
from tests.harness import run
from tests.lab.logs import simulated_log


def read(tmp_path, table):
    table.write_parquet(tmp_path / "log.parquet")
    return read_log(tmp_path / "log.parquet", Hints())


def figures_of(tmp_path, table):
    return backtest(read(tmp_path, table), ["adaptive"]).figures


def coverage(tmp_path, monkeypatch, lead, trials):
    """How often the interval holds the true gain of the choices made, and is above 0."""
    moved = []
    update = replay.Replay.update

    def spy(self, requests, cells, chances, wanted):
        is_beta = cells["acquirer"].to_numpy() == log.acquirers.index("beta")
        moved.append((wanted - cells["attempts"].to_numpy())[is_beta].sum())
        update(self, requests, cells, chances, wanted)

    monkeypatch.setattr(replay.Replay, "update", spy)
    monkeypatch.setattr(overview, "bin_features", lambda *_: None)  # which takes most of the time
    covered = gains = 0
    for seed in range(trials):
        moved.clear()
        log = read(tmp_path, simulated_log(seed, 6000, lead).drop("probability"))
        low, high = backtest(log, []).figures["strategies"]["adaptive"]["interval"]
        covered = covered + (low <= 100 * lead * sum(moved) / 6000 <= high)
        gains = gains + (low > 0)
    return covered / trials, gains / trials


@pytest.mark.parametrize("lead", [0, 0.1])
@pytest.mark.slow
def test_intervals_cover_the_truth_and_biased_routing_shows_no_gain(tmp_path, monkeypatch, lead):
    covered, gains = coverage(tmp_path, monkeypatch, lead, 50)
    assert covered >= 0.9
    assert gains > 0.6 if lead else gains <= 0.05


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"acquirer": pl.lit("alpha")}, "one acquirer"),
        ({"approved": 0}, "only declines"),
        ({"acquirer": "country"}, "too little overlap"),
    ],
)
@pytest.mark.slow
def test_cannot_tell(tmp_path, change, reason):
    figures = figures_of(tmp_path, simulated_log(1).with_columns(**change))
    assert figures["verdict"] == "cannot-tell" and reason in figures["reason"]


def test_a_file_with_no_times_that_is_sorted_by_outcome_shows_no_gain(tmp_path):
    table = simulated_log(2).drop("time", "probability").sort("acquirer", "approved")
    assert figures_of(tmp_path, table)["verdict"] == "cannot-tell"


def test_estimates_from_logged_probabilities(tmp_path):
    table = simulated_log(3, lead=0.06)
    weights = 0.5 / table["probability"].to_numpy()
    wins = table["approved"].to_numpy()
    figures = figures_of(tmp_path, table)
    even = figures["even_split"]
    assert even["ips"] == pytest.approx((weights * wins).mean())
    assert even["snips"] == pytest.approx(np.average(wins, weights=weights))
    assert even["effective_sample_size"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert even["doubly_robust"] == pytest.approx(even["snips"], abs=0.003)
    assert figures["strategies"]["adaptive"]["weighted"]["doubly_robust"] > even["logged"] + 0.01


@pytest.mark.slow
def test_the_command_finds_a_gain_and_an_incident_and_text_stays_text(tmp_path):
    table = simulated_log(4, 60_000, lead=0.06).drop("probability")
    is_hit = (
        pl.int_range(pl.len()).is_between(30_000, 31_500)
        & (pl.col("acquirer") == "alpha")
        & (pl.col("country") == "DE")
    )
    table.with_columns(approved=pl.col("approved") * ~is_hit).sample(
        fraction=1, shuffle=True, seed=1
    ).write_csv(tmp_path / "log.csv")
    figures = json.loads(
        run(
            "authroute", "backtest", "log.csv", "--json", "--html", "page.html", cwd=tmp_path
        ).stdout
    )
    assert (figures["verdict"], figures["rows_read"], figures["rows_used"], figures["skipped"]) == (
        "gain",
        60_000,
        60_000,
        {},
    )
    assert figures["acquirers"]["beta"]["attempts"] == (table["acquirer"] == "beta").sum()
    assert [(each["acquirer"], each["where"]) for each in figures["incidents"]] == [("alpha", "DE")]
    assert sum(cluster["bins"] for cluster in figures["bin_profile"]) == 200
    with opened(tmp_path / "page.html") as page:
        assert (
            "<script>alert(1)</script>" in page.inner_text("body")
            and page.locator("svg").count() == 4
        )
    assert (
        "would be overwritten"
        in run(
            "authroute", "backtest", "log.csv", "--html", "log.csv", cwd=tmp_path, check=False
        ).stderr
    )


def test_replay_teaches_a_sidecar_once(sidecar, tmp_path):
    simulated_log(5, 8000, lead=0.08).write_csv(log := tmp_path / "log.csv")
    for expected in ("accepted", "duplicate"):
        assert (
            f"Outcomes: 8,000 {expected}"
            in run("authroute", "replay", log, "--target", sidecar.target).stdout
        )
    assert sidecar.restart().share("beta", acquirers=("alpha", "beta"), issuer_country="DE") > 0.8
