"""Benchmarks of the simulator's and the backtest's speed, and of the default strategy's regret."""

import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from authroute.arrays.catalogue import Tables
from authroute.config.schema import Config
from authroute.lab.simulation import thesis
from authroute.lab.simulation.gateways import GATEWAYS
from authroute.lab.simulation.markets import MARKETS
from authroute.lab.simulation.player import play
from authroute.payments.reasons import Result
from authroute.routing.router import Router
from tests.benchmarks.measure import timed
from tests.lab.drawn_logs import coverage
from tests.lab.logs import simulated_log
from tests.lab.shapes import SHAPES, backtest_figures
from tests.strategies.test_adaptive import outage
from tests.strategies.timed import Timed, bad_days, spells, steady

# Reimplementations, as this project's strategies, of the settings that their authors recommend.
SHIPPED = [
    ("greedy-pursuit", ["bin"], {}),
    ("thompson", ["bin"], {}),
    ("success-rate-window", ["bin"], {}),
    ("success-rate-window", ["issuer_country"], {}),
    ("ucb", ["issuer_country"], {"window": 200}),
]
GRID = [
    *(
        ("greedy-pursuit", {"exploration": e, "recency": r})
        for e in (0.01, 0.1)
        for r in (0.003, 0.01)
    ),
    *(("gradient", {"recency": r}) for r in (0.01, 0.11, 0.41)),
    *(("ucb", {"exploration": e, "window": w}) for e in (0.1, 0.3) for w in (200, 1000)),
    ("success-rate-window", {"window": 500}),
    ("thompson", {}),
]
TUNED = SHIPPED + [
    (name, [key], each) for name, each in GRID for key in ("bin", "issuer", "issuer_country")
]
# The rates, the median delays of declines and of approvals, and the gap between payments.
TIME_WORLDS = {
    "prompt": (steady, 1, 1, 1),
    "late declines": (steady, 1200, 1, 1),
    "late approvals": (steady, 1, 700, 1),
    "both late": (steady, 3000, 200, 1),
    "bad weekends": (bad_days(5, 6), 1, 1, 40),
    "bad Mondays": (bad_days(0), 1, 1, 40),
    "spells": (spells, 1, 1, 6),
}


def simulate():
    yield f"thesis: {timed('authroute', 'simulate', 'thesis')}"
    yield f"full-scale, adaptive: {timed('authroute', 'simulate', 'full-scale', '-s', 'adaptive')}"
    world = MARKETS["full-scale"].build(1)
    for name in thesis.PUBLISHED:
        router = Router(Config(strategy=name))
        began = time.process_time()
        play(world, [router], 1)
        millions = world.volumes.sum() / (time.process_time() - began) / 1e6
        yield f"full-scale, {name}: {millions:.1f} million/s on a core"


def backtest():
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.csv")
        written = 0
        for millions in (3, 30):
            with log.open("ab") as file:
                for part in range(written, millions):
                    rows = simulated_log(part, 1_000_000, 0.01, bins=17_000, days=3).drop(
                        "probability"
                    )
                    rows = rows.with_columns(
                        pl.col("time") + pl.duration(days=3 * part),
                        amount=pl.int_range(pl.len()) % 997,
                    )
                    rows.write_csv(file, include_header=not part)
            written = millions
            took = timed(
                "authroute", "backtest", log, "--amount-unit", "major", "--html", f"{folder}/b.html"
            )
            yield f"{millions} million rows: {took}"


def backtest_coverage(worlds=150):
    for strategy in ("weighted-split", "adaptive"):
        with tempfile.TemporaryDirectory() as folder:
            shares = coverage(range(1000, 1000 + worlds), strategy, Path(folder))
        for name, (under, on, over) in shares.items():
            yield f"{strategy}, {name}: {on:.1%} on the truth, {under:.1%} under, {over:.1%} over"


def regret(seed=201):
    """Compares regret on the simulated markets, with a seed that no constant was fitted to."""
    ratios = []
    for name in (name for name in MARKETS if name not in ("full-scale", "right-order")):
        world = MARKETS[name].build(seed)
        configs = [Config(), *(Config(strategy=s, key=key, parameters=p) for s, key, p in TUNED)]
        played = play(world, [Router(each, Tables(30_000)) for each in configs], seed)
        static, ours, *peers = (
            100 * (played.best - each).sum() / world.volumes.sum()
            for each in (played.real, *played.routed)
        )
        shipped = min(peers[: len(SHIPPED)])
        tuned = min(peers)
        ratios.append((ours / shipped, ours / tuned))
        row = "{:16} static {:.3f}  shipped {:.3f}  tuned {:.3f}  adaptive {:.3f}  {}"
        yield row.format(name, static, shipped, tuned, ours, _calibration(world, played))
    yield "adaptive is {:.2f} of shipped and {:.2f} of tuned".format(
        *np.exp(np.log(ratios).mean(axis=0))
    )
    world = MARKETS["right-order"].build(seed)
    runs = [play(world, [Router(Config())], seed + run) for run in range(6)]
    yield "right-order: " + ", ".join(
        f"{100 * (r.best - r.routed[0]).sum() / 600_000:.3f}" for r in runs
    )


def gateway_regret(seed=201):
    """Compares regret with the static order's, and with Thompson's or UCB's on its best key."""
    keys = [], ["issuer_country"], ["issuer"], ["merchant"], ["merchant", "issuer_country"]
    keys += ["merchant", "currency"], ["variant", "interaction"]
    settings = ("thompson", {}), ("ucb", {"exploration": 0.1, "window": 1000})
    peers = [
        Config(strategy=s, key=key or ["company"], parameters=p)
        for s, p in settings
        for key in keys
    ]
    ratios = []
    for name, gateway in GATEWAYS.items():
        world = gateway.build(seed)
        played = play(world, [Router(each, Tables(100_000)) for each in (Config(), *peers)], seed)
        static, ours, *others = (
            100 * (played.best - each).sum() / world.volumes.sum()
            for each in (played.real, *played.routed)
        )
        ratios.append(ours / min(others))
        row = "{:16} static {:.3f}  keyed {:.3f}  adaptive {:.3f}  {}"
        yield row.format(name, static, min(others), ours, _calibration(world, played))
    yield f"adaptive is {np.exp(np.log(ratios).mean()):.2f} of the best keyed bandit"


def _calibration(world, played):
    """The first router's stated approval rate less the true one, in points."""
    return f"stated {100 * (played.stated[0] - played.routed[0]).sum() / world.volumes.sum():+.2f}"


def time_regret(seeds=(201, 202, 203)):
    """Gives regret and calibration from a cold start, where results are late or rates move."""
    for name, (world, declines_s, approvals_s, gap_s) in TIME_WORLDS.items():
        runs = [Timed(seed, declines_s, approvals_s).play(world, 80_000, gap_s) for seed in seeds]
        regret = np.mean([run.regret for run in runs])
        stated = np.mean([run.overstatement for run in runs])
        yield f"{name:16} adaptive {regret:.3f}  stated {stated:+.2f}"


def outage_cost():
    for failure in (Result.DECLINED, Result.NOT_SENT):
        first, in_all, back = zip(*(outage(seed, failure) for seed in range(100, 140)), strict=True)
        yield (
            f"{failure.name}: a median of {statistics.median(first)} lost before traffic moved, "
            f"{statistics.median(in_all)} in 27 minutes; {sum(b >= 0.9 for b in back)} of 40 back "
            "in 5 minutes"
        )


def equal_acquirers(logs=100):
    """Counts the backtest's verdicts in A/A tests, where any gain is a false positive."""
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            verdicts = Counter(
                backtest_figures(shape, seed, Path(folder))["verdict"] for seed in range(logs)
            )
            yield f"{shape.__name__}: {dict(verdicts)}"
