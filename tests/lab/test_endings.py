"""A backtest counts payments by how they end, and moves them only where they could have gone."""

import numpy as np
import polars as pl
import pytest

from authroute.config.parsing import parse_config
from authroute.lab.backtest.analysis import backtest
from authroute.lab.backtest.unmapped import unmapped_columns
from authroute.lab.logs.log import Hints
from authroute.lab.logs.reader import read_log
from authroute.lab.logs.roles import LogError
from tests.lab.drawn_logs import coverage
from tests.lab.shapes import is_north, is_ok, later, plain

pytestmark = pytest.mark.slow
DENY_NORTH = "rules = [{ name = 'leave', deny = 'north' }]"


def figures_of(tmp_path, table, config=""):
    table.write_csv(path := tmp_path / "log.csv")
    log = read_log(path, Hints())
    others = unmapped_columns([path], Hints(), log)
    return backtest(log, [], parse_config(config.encode()), others=others).figures


def payments(count=3000, north=0.8, south=0.8):
    rng = np.random.default_rng(1)
    table = plain(rng, count)[0].with_columns(luck=rng.random(count), kind=rng.random(count))
    is_approved = pl.col("luck") < pl.when(is_north).then(north).otherwise(south)
    status = pl.when(is_approved).then(pl.lit("approved")).otherwise(pl.lit("declined"))
    return table.with_columns(status=status).drop("luck")


def extra(figures):
    return figures["earnings"]["extra_approvals"]["period"]


def covers(span, truth):
    return span["interval"][0] <= truth <= span["interval"][1]


@pytest.mark.parametrize("strategy", ["weighted-split", "adaptive"])
def test_intervals_cover_the_truth_in_drawn_worlds(tmp_path, strategy):
    shares = coverage(range(15), strategy, tmp_path, count=4000)
    assert np.mean([on for _, on, _ in shares.values()]) >= 0.9
    assert all(on >= 0.8 for _, on, _ in shares.values())
    if strategy == "adaptive":
        assert all(over <= 0.1 for name, (_, _, over) in shares.items() if name != "fees")


def cascade():
    """North is down for a fifth of its payments, and south then answers as north would have."""
    table = payments(6000)
    is_down = is_north & (pl.col("kind") < 0.2)
    errors = table.filter(is_down).with_columns(status=pl.lit("error"), attempt=1)
    retries = later(table.filter(is_down), 0, acquirer="south", attempt=pl.lit(2))
    rest = table.filter(~is_down).with_columns(attempt=1)
    return pl.concat([retries, errors, rest]).drop("kind")


@pytest.mark.parametrize(
    "dropped", [["attempt"], ["id"], ["id", "attempt"], ["id", "amount", "created_at"]]
)
def test_failures_that_the_cascade_saves_are_no_gain(tmp_path, dropped):
    figures = figures_of(tmp_path, cascade().drop(dropped))
    assert figures["payments"] == pytest.approx(6000, abs=1)
    assert covers(extra(figures), 0) and figures["verdict"] == "cannot-tell"
    assert figures["earnings"]["rate_before"] == pytest.approx(0.8, abs=0.015)
    assert bool(figures["untraced_retries"]) == ("amount" in dropped)


def test_a_retry_that_the_rules_forbid_saves_nothing(tmp_path):
    table = cascade()
    config = "mode = 'off'\nrules = [{ name = 'r', match.retry = true, deny = 'south' }]"
    saved = table.filter(is_ok, attempt=2).height
    assert extra(figures_of(tmp_path, table, config))["value"] == pytest.approx(-saved)


def test_payments_that_the_rules_leave_with_nobody_are_lost(tmp_path):
    is_amex = is_north & (pl.col("kind") < 0.4)
    brand = pl.when(is_amex).then(pl.lit("amex")).otherwise(pl.lit("visa"))
    table = payments(south=0.88).with_columns(brand=brand).drop("kind")
    figures = figures_of(tmp_path, table, DENY_NORTH)
    amex = table.filter(brand="amex")
    assert (figures["verdict"], figures["lost_payments"]) == ("loss", amex.height)
    moved = table.filter(is_north, brand="visa").height
    assert covers(extra(figures), 0.08 * moved - 0.8 * amex.height)


def test_forbidden_payments_with_no_like_one_go_to_their_markets_substitute(tmp_path):
    """Most BINs are too rare to have been at both acquirers in one period."""
    bins = 400_000 + (pl.col("kind") ** 4 * 50_000).cast(pl.Int32)
    table = payments(6000, north=0.9, south=0.7).with_columns(bin=bins).drop("kind")
    figures = figures_of(tmp_path, table, DENY_NORTH)
    assert figures["lost_payments"] == 0 and figures["displaced_payments"] > 2000
    assert covers(extra(figures), -0.2 * table.filter(is_north).height)
    assert figures["moves"]["acquirers"][0]["after"] == pytest.approx(1)


def test_a_rule_on_a_field_that_the_log_lacks_is_named_and_allows_no_gain(tmp_path):
    table = payments(north=0.9, south=0.7).drop("kind")
    rule = "rules = [{ name = 'r', match.issuer_country = 'BR', deny = 'north' }]"
    figures = figures_of(tmp_path, table, rule)
    assert figures["verdict"] == "cannot-tell" and "issuer_country" in figures["reason"]
    assert figures_of(tmp_path, table.with_columns(country=pl.lit("DE")), rule)["verdict"] == "gain"


@pytest.mark.parametrize(
    "shown",
    [
        {"buyer_card_maker": pl.when(is_north).then(pl.lit("Visa"))},
        {"tender": pl.when(is_north).then(pl.lit("card")).otherwise(pl.lit("Gift card"))},
        {"acquirer": pl.col("acquirer").replace("south", "gift_card")},
        {"status": pl.when(is_north).then("status").otherwise(pl.lit("approved"))},
    ],
    ids=lambda shown: next(iter(shown)),
)
def test_card_payments_are_not_moved_to_another_tender(tmp_path, shown):
    figures = figures_of(tmp_path, payments(south=0.97).drop("kind").with_columns(**shown))
    assert figures["verdict"] == "cannot-tell" and figures["compared_share"] == 0
    assert any("No payments are moved" in remark for remark in figures["remarks"])


def test_whole_amounts_give_a_verdict_and_a_question_but_no_money(tmp_path):
    table = payments(north=0.9, south=0.7).with_columns(pl.col("amount").cast(pl.Int32) + 1)
    figures = figures_of(tmp_path, table)
    assert figures["verdict"] == "gain" and not figures["earnings"]["money"]
    assert "--amount-unit" in figures["amount_question"]
    with pytest.raises(LogError, match="--amount-unit"):
        figures_of(tmp_path, table, "objective = 'net-value'\nmargin_percent = 2")


@pytest.mark.parametrize("stray", ["1970-01-01", "2026-11-01", "2099-12-31"])
def test_a_stray_date_does_not_stretch_the_period(tmp_path, stray):
    table = payments()
    odd = table[:1].with_columns(created_at=pl.lit(stray).str.to_datetime(time_unit="ms"))
    figures = figures_of(tmp_path, pl.concat([table, odd]))
    assert figures["earnings"]["days"] == pytest.approx(12, abs=0.05)
    assert figures["skipped"] == {"a date far from all the others": 1}
