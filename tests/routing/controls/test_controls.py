import dataclasses
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from authroute.lab.simulation.markets import MARKETS
from authroute.lab.simulation.player import play
from authroute.payments.reasons import Group, Reason
from authroute.payments.records import OUTCOME, Result
from authroute.routing.commands import Command
from authroute.routing.controls import contracts
from tests.desk import START, Desk

RULES = """
mode = "off"
[[rules]]
name = "large"
match = {currency = "eur", min_amount_minor = 50_000}
order = ["c", "b"]
[[rules]]
name = "range"
match = {bin = ["400000-400999", "51234567"], issuer_country = ["de", "NA"]}
allow = ["b", "z"]
[[rules]]
name = "retries"
match.retry = true
allow = "z"
"""


@pytest.mark.parametrize(
    ("fields", "order"),
    [
        ({"currency": "EUR", "amount_minor": 50_000}, "cba"),
        ({"currency": "EUR", "amount_minor": 49_999}, "abc"),
        ({"currency": "USD", "amount_minor": 50_000}, "abc"),
        ({"bin": "400999", "issuer_country": "DE"}, "b"),
        ({"bin": "40000012", "issuer_country": "na"}, "b"),
        ({"bin": "51234567", "issuer_country": "DE"}, "b"),
        ({"bin": "512345", "issuer_country": "DE"}, "abc"),
        ({"bin": "401000", "issuer_country": "DE"}, "abc"),
        ({"bin": "400000"}, "abc"),
        ({"attempt": 1}, "abc"),
    ],
)
def test_rules(fields, order):
    desk = Desk(RULES)
    assert desk.decide(desk.payments(**fields), "abc") == [order]
    assert desk.decisions["reason"] == (Reason.NONE_ALLOWED if "attempt" in fields else Reason.OFF)


def test_groups_are_stable_salted_and_kept_through_a_ramp():
    def groups(config, **fields):
        desk = Desk(f"holdout_percent = 10\n{config}")
        desk.decide(payments := desk.payments(20_000, **fields))
        return payments["group"]

    small, large = groups("live_percent = 5"), groups("live_percent = 50")
    assert np.bincount(small) / 20_000 == pytest.approx([0.05, 0.1, 0.85], abs=0.01)
    assert (large[small != Group.WAITING] == small[small != Group.WAITING]).all()
    assert (groups("live_percent = 5", attempt=1) == small).all()
    assert (groups("live_percent = 50\nsalt = 'new'") != large).mean() > 0.5
    assert len(set(groups("live_percent = 50", rollout_id="one shopper"))) == 1


def guard_fires(seed, loss, looks):
    desk = Desk("strategy = 'weighted-split'\nholdout_percent = 20", seed)
    payments, outcomes = desk.payments(1).repeat(1000), np.zeros(1000, OUTCOME)
    outcomes["time"], payments["live_share"], payments["holdout_share"] = START, 0.8, 0.2
    payments["rule"] = desk.router.policies.rows["rule"][0]
    for _ in range(looks):
        payments["group"] = is_held = desk.rng.random(1000) < 0.2
        outcomes["result"] = 1 + (desk.rng.random(1000) > 0.85 - loss * ~is_held)
        desk.router.learn(payments, outcomes)
    return bool(desk.router.commands.ruling("default"))


def test_the_guard_stops_three_points_worse_and_spares_an_equal():
    assert all(guard_fires(seed, 0.03, 60) for seed in range(30))
    assert sum(guard_fires(seed, 0, 30) for seed in range(1000)) <= 50


def test_a_minimum_share_is_met_with_the_cheapest_payments():
    market = dataclasses.replace(MARKETS["market"], lead=0.45, days=26)
    world = market.build(3)
    played = play(world, [Desk().router, Desk("acquirers.acquirer-B.min_percent = 30").router], 3)
    free, bound = (shares[1] for shares in played.shares)
    assert free < 0.2 and bound == pytest.approx(0.3, abs=0.01)
    all_at_b = (world.volumes * world.rates[..., 1]).sum()
    at_random = (0.3 - free) / (1 - free) * (played.routed[0].sum() - all_at_b)
    assert played.routed[0].sum() - played.routed[1].sum() < at_random / 2


def test_a_maximum_and_a_ramp_cap_the_better_acquirer():
    rates = {"a": 0.6, "b": 0.9}
    assert Desk("acquirers.b.max_percent = 40").live(rates, 5000, 20).count("b") == pytest.approx(
        1975, abs=30
    )
    desk = Desk("acquirers.b.ramp = {start = 2027-01-16, days = 4}")
    for share in (0, 0.25, 0.5):
        assert desk.live(rates, 3000, 20).count("b") / 3000 == pytest.approx(share, abs=0.012)
        desk.now += 86_400


def test_a_share_by_value_counts_one_currency():
    desk, value = (
        Desk("[acquirers.a]\nmin_percent = 30\nshare_of = 'value'\ncurrency = 'EUR'"),
        Counter(),
    )
    desk.teach({"a": 0.8, "b": 0.9})
    amounts = desk.rng.lognormal(8, 1, 5000).astype(int)
    for order, amount in zip(
        desk.decide(desk.payments(5000, amount_minor=amounts, currency="EUR")), amounts, strict=True
    ):
        value[order[0]] += amount
    assert value["a"] / value.total() == pytest.approx(0.3, abs=0.012)
    assert set(desk.decide(desk.payments(100, currency="USD"))) == {"ba"}


@pytest.mark.parametrize("contract", ["a.min_percent = 50", "b.max_percent = 50"])
def test_an_outage_outranks_a_contract(contract):
    desk = Desk(f"acquirers.{contract}")
    desk.live({"a": 0.8, "b": 0.85}, 2000, 10)
    assert desk.live({"a": 0, "b": 0.85}, 1000).count("a") < 80


def test_months_are_the_calendars():
    days = range(11_017, 47_000, 3)
    dates = [datetime.fromtimestamp(day * 86_400, UTC) for day in days]
    assert [contracts._month(day) for day in days] == [
        12 * (d.year - 2000) + d.month - 3 for d in dates
    ]


def test_a_floor_keeps_failing_traffic_from_an_acquirer():
    for floor, expected in (0, 0.4), (50, 0):
        desk = Desk(f"[acquirers.a]\nmin_percent = 40\nfloor_percent = {floor}")
        desk.teach({"a": 0.3, "b": 0.6})
        assert desk.live({"a": 0.3, "b": 0.6}, 2000, 10).count("a") / 2000 == pytest.approx(
            expected, abs=0.02
        )


def test_fees_choose_by_what_an_approval_is_worth():
    """The rates and fees of a public log: Goldcard, Moneycard, UK_Card and Simplecard."""
    log = {
        "g": (1303 / 3208, 1000, 500),
        "m": (1815 / 8297, 500, 200),
        "u": (5142 / 26459, 300, 100),
        "s": (1968 / 12446, 100, 50),
    }
    config = "objective = 'net-value'\nmargin_percent = 10\n"
    for name, (_, fixed, decline) in log.items():
        config += (
            f"acquirers.{name}.fees = "
            f"{{fixed_minor.EUR = {fixed}, decline_minor.EUR = {decline}}}\n"
        )
    desk, count = Desk(config), 100_000
    wins = np.diff(
        np.floor(np.arange(count + 1)[:, None] * [each[0] for each in log.values()]), axis=0
    )
    payments, outcomes = desk.payments(1).repeat(4 * count), np.zeros(4 * count, OUTCOME)
    outcomes["acquirer"] = np.tile(desk.offer(payments[:1], "gmus")["acquirer"][0], count)
    outcomes["result"], outcomes["time"], outcomes["teaches"] = 2 - wins.ravel(), START, True
    desk.router.learn(payments, outcomes)

    def best(worth, currency="EUR"):
        return "gmus"[
            np.argmax(desk.chances("gmus", amount_minor=round(worth * 1000), currency=currency))
        ]

    assert [best(worth) for worth in (0.1, 5, 22.1, 22.9, 26.3, 26.9, 500)] == list("sssuugg")
    assert best(0) == best(5, "USD") == "g"


NAMES = st.lists(st.sampled_from("abcde"), min_size=1, unique=True)


@settings(max_examples=150)
@given(st.data(), NAMES, NAMES)
def test_under_any_mix_of_controls_the_answer_is_an_order_of_the_offer(data, offered, allowed):
    lines = [
        "holdout_percent = 30",
        "live_percent = 40",
        "objective = 'net-value'\nmargin_percent = 1",
        "acquirers.a.min_percent = 60",
        "acquirers.b.max_percent = 0",
        "acquirers.c.floor_percent = 99",
        "acquirers.a.floor_percent = 99",
        "acquirers.d.fees.percent = 50",
        "acquirers.e.ramp = {start = 2030-01-01, days = 3}",
    ]
    config = "\n".join(data.draw(st.lists(st.sampled_from(lines), unique=True)))
    mode, order = (
        data.draw(st.sampled_from(["off", "shadow", "live"])),
        allowed[: data.draw(st.integers(1, 5))],
    )
    desk = Desk(
        f"{config}\n[[rules]]\nname = 'r'\nmatch.merchant = 'm'\nmode = '{mode}'\nallow = "
        f"{allowed}\norder = {order}"
    )
    for kind, subject in data.draw(
        st.lists(
            st.tuples(st.sampled_from(["drain", "reset-acquirer"]), st.sampled_from("abcde"))
            | st.just(("pause", "r"))
        )
    ):
        desk.router.obey([Command(kind=kind, subject=subject, issued=START, end=2 * START)])
    desk.live(
        dict.fromkeys(offered, data.draw(st.sampled_from([0, 0.5]))),
        100,
        20,
        failure=Result.UNKNOWN,
    )
    payments = desk.payments(
        50, merchant=["m", "other"], amount_minor=data.draw(st.sampled_from([0, 1, 2**62]))
    )
    drained = desk.router.commands.drained(desk.now)
    for answer in desk.decide(payments, "".join(offered)):
        assert answer and len(set(answer)) == len(answer) and set(answer) <= set(offered)
        assert list(answer) == sorted(answer, key=drained.__contains__)
    assert ((payments["chance"] > 0) & (payments["chance"] <= 1)).all()
    assert Reason.STRATEGY_ERROR not in desk.decisions["reason"]
