"""The promises of docs/adaptive.md."""

import statistics

import numpy as np
import pytest

from authroute.lab.simulation.markets import MARKETS
from authroute.lab.simulation.player import play
from authroute.payments.reasons import Result
from tests.desk import Desk

DAY_S = 86_400
BINS = [str(410_000 + number) for number in range(30)]
CARDS = {"issuer_country": "US", "issuer": "bank", "bin": BINS, "merchant": "shop"}
HEALTHY = {"a": 0.9, "b": 0.85}


def settled(seed=0, **fields):
    desk = Desk(seed=seed)
    desk.teach(HEALTHY, 4000, seconds=DAY_S, **CARDS | fields)
    return desk


@pytest.mark.parametrize(
    ("field", "usual", "odd"),
    [
        ("company", "big", "small"),
        ("merchant", "shop", "other"),
        ("issuer_country", "US", "BR"),
        ("issuer", "bank", "other"),
        ("bin", "411111", "522222"),
        ("bin", "41111111", "41111122"),
        ("variant", "visacredit", "mcdebit"),
        ("interaction", "ecommerce", "contauth"),
    ],
)
def test_any_field_can_overturn_the_ranking(field, usual, odd):
    desk, base = Desk(), CARDS | {"bin": "411111"}
    for _ in range(10):
        desk.teach({"a": 0.9, "b": 0.8}, 400, **base | {field: usual})
        desk.teach({"a": 0.72, "b": 0.88}, 100, **base | {field: odd})
    desk.now += 7200
    assert desk.chances(**base | {field: usual})[0] > 0.95
    assert desk.chances(**base | {field: odd})[1] > 0.95


def test_a_new_bin_starts_from_its_relatives_and_missing_fields_are_harmless():
    desk = Desk()
    for _ in range(10):
        desk.teach({"a": 0.9, "b": 0.8}, 400, issuer_country="US", issuer=["x", "y", "z"], bin=BINS)
        desk.teach(
            {"a": 0.75, "b": 0.9}, 100, issuer_country="BR", issuer="w", bin=["522222", "533333"]
        )
    assert desk.chances(issuer_country="US", issuer="x", bin="499999")[0] > 0.9
    for fields in ({"issuer": "w", "bin": "599999"}, {"bin": "52222299"}, {"merchant": "new"}):
        assert desk.chances(issuer_country="BR", **fields)[1] > 0.9
    estimate = desk.estimates(issuer_country="BR", issuer="w", bin="522222")[1]
    assert estimate.low < 0.9 < estimate.high < estimate.low + 0.1
    assert estimate.level[0].field in ("issuer", "bin")


def test_an_acquirer_is_not_credited_for_easy_traffic():
    desk = Desk()
    for _ in range(20):
        desk.teach({"a": 0.95}, 200, bin="411111")
        desk.teach({"b": 0.6}, 200, bin="522222")
        desk.teach({"a": 0.75, "b": 0.83}, 50, bin="433333")
    assert desk.chances(bin="499999")[1] > 0.9


def test_retries_are_kept_apart_but_start_from_first_attempts():
    desk = settled()
    assert desk.chances(attempt=1, **CARDS)[0] > 0.9
    desk.teach({"a": 0.05, "b": 0.4}, 2000, attempt=1, **CARDS)
    assert desk.chances(attempt=1, **CARDS)[1] > 0.95
    assert desk.estimates(**CARDS)[0].rate > 0.85 and not desk.incidents()


def test_it_forgets_by_time():
    desk = settled()
    firsts = desk.live({"a": 0.82, "b": 0.88}, 30_000, batch=50, gap_s=20, **CARDS)
    assert firsts[-3000:].count("b") > 2700


@pytest.mark.parametrize("jump_s", [3000 * DAY_S, -3000 * DAY_S])
def test_it_survives_a_clock_that_jumps(jump_s):
    desk = settled()
    for step in (jump_s, -jump_s):
        desk.now += step
        assert desk.live(HEALTHY, 1000, batch=10, **CARDS).count("a") > 750
    assert desk.live({"a": 0, "b": 0.85}, 200, **CARDS).count("a") < 30


def outage(seed, failure, **fields):
    """The payments lost before traffic moved, and the share that is back five minutes after."""
    desk, cards = settled(seed, **fields), CARDS | fields
    usual = desk.live(HEALTHY, 600, batch=5, **cards).count("a") / 600
    down = desk.live({"a": 0, "b": 0.85}, 100, failure=failure, **cards)
    down += desk.live({"a": 0, "b": 0.85}, 1500, batch=5, failure=failure, **cards)
    back = desk.live(HEALTHY, 300, batch=2, **cards)[-30:].count("a") / 30
    return down[: down.find("b" * 10)].count("a"), down.count("a"), back / usual


@pytest.mark.parametrize("fields", [{}, {"bin": "411111"}])
@pytest.mark.parametrize(("failure", "most"), [(Result.DECLINED, 15), (Result.NOT_SENT, 5)])
@pytest.mark.slow
def test_a_hard_outage_costs_little_and_traffic_returns(failure, most, fields):
    first, in_all, back = zip(*(outage(seed, failure, **fields) for seed in range(9)), strict=True)
    assert statistics.median(first) <= most and max(in_all) < 70
    assert sorted(back)[1] >= 0.9


@pytest.mark.parametrize(
    ("field", "names"), [("issuer_country", "US BR"), ("issuer", "x y"), ("variant", "visa mc")]
)
def test_a_brownout_in_one_kind_of_traffic_moves_only_that(field, names):
    well, ill = names.split()
    desk, firsts = settled(**{field: [well, ill]}), {well: "", ill: ""}
    for _ in range(200):
        firsts[well] += desk.live(HEALTHY, 3, batch=3, **CARDS | {field: well})
        firsts[ill] += desk.live({"a": 0.35, "b": 0.85}, 1, **CARDS | {field: ill})
    assert firsts[well].count("a") > 0.8 * 600 and firsts[ill][50:].count("a") < 0.2 * 150
    assert desk.estimates(**CARDS | {field: ill})[0].incident


def test_a_fall_at_every_acquirer_demotes_nobody():
    fallen = {name: 0.45 * rate for name, rate in HEALTHY.items()}
    during, after = [], []
    for seed in range(9):
        desk = settled(seed)
        during.append(desk.live(fallen, 800, batch=4, **CARDS).count("a"))
        assert len(desk.incidents()) != 1
        after.append(desk.live(HEALTHY, 600, batch=4, **CARDS)[100:].count("a"))
    assert statistics.median(during) > 600 and statistics.median(after) > 425


def test_traffic_moves_to_the_first_acquirer_that_recovers_from_a_shared_fall():
    stayed = []
    for seed in range(9):
        desk = settled(seed)
        desk.live({"a": 0.4, "b": 0.38}, 300, batch=4, **CARDS)
        stayed.append(desk.live({"a": 0.4, "b": 0.85}, 600, batch=4, **CARDS).count("a"))
    assert sum(count < 200 for count in stayed) >= 7


def test_card_testing_on_one_bin_demotes_nobody():
    desk, others = settled(), ""
    for _ in range(100):
        desk.live({"a": 0.01, "b": 0.01}, 50, batch=10, gap_s=0.02, **CARDS | {"bin": BINS[0]})
        others += desk.live(HEALTHY, 5, **CARDS | {"bin": BINS[1:]})
    assert others.count("a") > 425 and not desk.incidents()
    desk.now += 3600
    assert np.mean([desk.chances(**CARDS | {"bin": each})[0] for each in BINS[1:]]) > 0.85


def test_when_all_are_down_there_is_still_a_full_order():
    desk = settled()
    desk.live({"a": 0, "b": 0}, 500, failure=Result.NOT_SENT, **CARDS)
    assert set(desk.decide(desk.payments(100, **CARDS))) <= {"ab", "ba"}
    assert not desk.decisions["reason"].any()
    assert desk.live({"a": 0, "b": 0.85}, 600, **CARDS)[-200:].count("b") > 180


def test_a_billing_run_is_not_poured_into_an_untested_acquirer():
    desk = settled()
    run = np.array_split(desk.payments(200_000, **CARDS), 800)
    assert sum(order[0] == "c" for part in run for order in desk.decide(part, "cab")) < 2000


@pytest.mark.many_seeds
def test_exploring_costs_little_where_the_static_order_is_right():
    world = MARKETS["right-order"].build(5)
    played = play(world, [Desk().router], 5)
    assert world.volumes.sum() == 600_000
    assert 100 * (played.best.sum() - played.routed[0].sum()) / 600_000 < 0.1
