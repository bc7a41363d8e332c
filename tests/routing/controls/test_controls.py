import dataclasses
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from authroute.lab.simulation.markets import MARKETS
from authroute.lab.simulation.player import play
from authroute.payments.reading import payments_with
from authroute.payments.reasons import Group, Reason, Result
from authroute.payments.records import OUTCOME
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
        ({"attempt": 1}, ""),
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
    payments["watch"] = desk.router.policies.rows["watch"][0]
    for _ in range(looks):
        payments["rollout_id"] = desk.rng.integers(2**62, size=1000)
        payments["group"] = is_held = desk.rng.random(1000) < 0.2
        outcomes["result"] = 1 + (desk.rng.random(1000) > 0.85 - loss * ~is_held)
        desk.router.learn(payments, outcomes)
    return bool(desk.router.commands.latest_for_rule("default"))


@pytest.mark.many_seeds
def test_the_guard_stops_three_points_worse_and_spares_an_equal():
    assert all(guard_fires(seed, 0.03, 60) for seed in range(30))
    assert sum(guard_fires(seed, 0, 30) for seed in range(1000)) <= 50


def false_stops(runs, weeks, payments_a_week, shoppers):
    """Equal groups, with no margin. Each shopper is approved at a rate of their own."""
    stops = 0
    for seed in range(runs):
        desk = Desk(
            "strategy = 'weighted-split'\nholdout_percent = 50\nguard_margin_points = 0", seed
        )
        ids, rates = desk.rng.integers(2**62, size=shoppers), desk.rng.beta(2, 0.5, shoppers)
        groups = desk.rng.random(shoppers) < 0.5
        payments, outcomes = desk.payments(1).repeat(500), np.zeros(500, OUTCOME)
        payments["live_share"] = payments["holdout_share"] = 0.5
        payments["watch"] = desk.router.policies.rows["watch"][0]
        for time in np.linspace(START, START + weeks * 7 * 86_400, weeks * payments_a_week // 500):
            who = desk.rng.integers(shoppers, size=500)
            payments["rollout_id"], payments["group"] = ids[who], groups[who]
            payments["time"] = outcomes["time"] = time
            outcomes["result"] = 1 + (desk.rng.random(500) > rates[who])
            desk.router.learn(payments, outcomes)
        stops += bool(desk.router.commands.latest_for_rule("default"))
    return stops


@pytest.mark.many_seeds
def test_the_guards_bound_holds_over_years_and_when_payments_share_a_rollout_id():
    assert false_stops(60, weeks=104, payments_a_week=2000, shoppers=200_000) <= 3
    assert false_stops(100, weeks=4, payments_a_week=20_000, shoppers=600) <= 5


def test_the_guard_sees_a_bad_week_after_a_long_good_record():
    desk = Desk("strategy = 'weighted-split'\nparameters.first_share = 0\nholdout_percent = 50")
    desk.live({"a": 0.8, "b": 0.9}, 100_000, 1000, gap_s=300)
    desk.now += 7 * 86_400
    assert not desk.router.commands.latest_for_rule("default")
    desk.live({"a": 0.8, "b": 0.68}, 5000, 100)
    assert desk.router.commands.latest_for_rule("default").kind == "guard"


def test_rules_match_whole_ids():
    ids = [f"shopper-{number}" for number in range(200_000)]
    halves = payments_with({"rollout_id": ids})["rollout_id"].astype(np.uint32)
    values, counts = np.unique(halves, return_counts=True)
    named, twin = (ids[at] for at in np.flatnonzero(halves == values[counts.argmax()]))
    desk = Desk(f"mode = 'off'\n[[rules]]\nname = 'r'\nmatch.rollout_id = '{named}'\ndeny = 'a'")
    assert [desk.decide(desk.payments(rollout_id=each))[0] for each in (named, twin)] == ["b", "ab"]


@pytest.mark.parametrize("before", [0, 1000])
@pytest.mark.parametrize("offered", ["a", "b"])
@pytest.mark.parametrize("amount", [10**10, 2**63 - 1])
def test_one_absurd_amount_leaves_a_cap_by_value_as_it_was(before, offered, amount):
    desk = Desk("[acquirers.b]\nmax_percent = 30\nshare_of = 'value'\ncurrency = 'EUR'")
    rates = {"a": 0.6, "b": 0.9}
    desk.teach(rates)
    desk.live(rates, before, 20, currency="EUR")
    desk.decide(desk.payments(currency="EUR", amount_minor=amount), offered)
    assert desk.live(rates, 3000, 20, currency="EUR").count("b") / 3000 == pytest.approx(
        0.295, abs=0.01
    )


@pytest.mark.slow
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


@pytest.mark.parametrize("share_of", ["", "share_of = 'value'\ncurrency = 'EUR'"])
def test_a_ramp_holds_for_retries_too(share_of):
    desk = Desk(f"[acquirers.b]\nramp = {{start = 2027-01-16, days = 4}}\n{share_of}")
    rates = {"a": 0.6, "b": 0.9, "c": 0.5}
    assert {order[2] for order in desk.decide(desk.payments(500), "bac")} == {"b"}
    for share in (0, 0.25, 0.5):
        firsts = desk.live(rates, 3000, 20, attempt=1)
        assert firsts.count("b") / 3000 == pytest.approx(share, abs=0.012)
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
    outcomes["result"], outcomes["time"], outcomes["may_learn"] = 2 - wins.ravel(), START, True
    desk.router.learn(payments, outcomes)

    def best(worth, currency="EUR"):
        return "gmus"[
            np.argmax(desk.chances("gmus", amount_minor=round(worth * 1000), currency=currency))
        ]

    assert [best(worth) for worth in (0.1, 5, 22.1, 22.9, 26.3, 27.3, 500)] == list("sssuugg")
    assert best(0) == best(5, "USD") == "g"


NAMES = st.lists(st.sampled_from("abcde"), min_size=1, unique=True)


@settings(max_examples=150)
@given(st.data(), NAMES, NAMES)
@pytest.mark.slow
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
        desk.router.apply_commands(
            [Command(kind=kind, subject=subject, issued=START, end=2 * START)]
        )
    desk.live(
        dict.fromkeys(offered, data.draw(st.sampled_from([0, 0.5]))),
        100,
        20,
        failure=Result.UNKNOWN,
    )
    payments = desk.payments(
        50, merchant=["m", "other"], amount_minor=data.draw(st.sampled_from([0, 1, 2**62]))
    )
    drained = {drain.command.subject for drain in desk.router.commands.drains.values()}
    is_ruled = payments["merchant"] == desk.payments(merchant="m")["merchant"]
    for answer, is_own in zip(desk.decide(payments, "".join(offered)), is_ruled, strict=True):
        assert sorted(answer) == sorted(set(offered) & set(allowed) if is_own else offered)
        assert list(answer) == sorted(answer, key=drained.__contains__)
    assert ((payments["chance"] > 0) & (payments["chance"] <= 1)).all()
    assert Reason.STRATEGY_ERROR not in desk.decisions["reason"]


def test_fees_may_differ_by_any_field():
    desk = Desk(
        """objective = "net-value"
        margin_percent = 5
        acquirers.b.fees.fixed_minor.EUR = 10
        [acquirers.a.fees]
        fixed_minor.EUR = 5
        cases = [
          { match = { variant = "amex", attributes.wallet = "applepay" }, fixed_minor.EUR = 0 },
          { match.variant = "amex", percent = 1 },
        ]"""
    )
    desk.teach({"a": 0.9, "b": 0.9})
    kinds = (
        {"variant": "visa"},
        {"variant": "amex"},
        {"variant": "amex", "attributes.wallet": "applepay"},
    )
    assert [round(desk.chances(currency="EUR", **kind)[0]) for kind in kinds] == [1, 0, 1]
