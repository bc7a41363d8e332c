"""What `adaptive` must find in a payment by itself, and what must not fool it."""

import numpy as np
import pytest

from authroute.arrays.hashing import digest
from authroute.payments.attributes import PREFIX
from authroute.payments.reading import digests_of
from authroute.payments.reasons import Result
from authroute.strategies.adaptive.terms import COUNTRY, MERCHANT, crossed, id_of
from tests.desk import Desk

HOUR_S, DAY_S = 3600, 86_400
SHOPS = [f"shop-{number}" for number in range(12)]
CARDS = {
    "merchant": SHOPS,
    "issuer_country": ["DE", "FR", "US"],
    "bin": [str(410_000 + number) for number in range(60)],
}
FULL = CARDS | {
    "variant": ["visa", "mc", "amex"],
    "interaction": ["ecommerce", "contauth"],
    "currency": ["EUR", "USD", "GBP"],
    "attributes.three_ds": ["yes", "no"],
    "attributes.device": ["phone", "desktop", "tv"],
}


def has(payments, field, *texts):
    column = payments["attributes"] if field.startswith(PREFIX) else payments[field][:, None]
    return np.isin(column, digests_of(field, texts)).any(axis=1)


def usual(payments):
    return np.tile([0.9, 0.85], (len(payments), 1))


class Shop(Desk):
    def play(self, world, count, fields=FULL, batch=50, gap_s=2.0, acquirers="ab"):
        """`world` gives rates by payment and acquirer. Returns the payments, and who led each."""
        every = self.payments(count, **fields)
        every["amount_minor"] = self.rng.lognormal(8.3, 1, count)
        firsts = np.zeros(count, int)
        for start in range(0, count, batch):
            payments = every[start : start + batch]
            payments["time"] = self.now
            names = [order[0] for order in self.decide(payments, acquirers)]
            chosen = firsts[start : start + batch] = list(map(acquirers.index, names))
            rates = world(payments)[np.arange(len(payments)), chosen]
            self.now += gap_s * len(payments)
            self.report(payments, names, self.rng.random(len(payments)) < rates)
        return every, firsts

    def main_factors(self):
        factors = self.router.strategies[0].main_factors()
        return [{part.field for part in factor.scope} for factor in factors]

    def keys(self):
        return self.router.tables.keys()


SPLITS = {
    "currency": lambda p: has(p, "currency", "USD"),
    "attribute": lambda p: has(p, "attributes.device", "tv"),
    "amount": lambda p: p["amount_minor"] > 5000,
    "hour": lambda p: p["time"] % DAY_S < 7 * HOUR_S,
    "two fields": lambda p: has(p, "merchant", *SHOPS[:6]) ^ has(p, "interaction", "contauth"),
    "two attributes": lambda p: (
        has(p, "attributes.three_ds", "yes") ^ has(p, "attributes.device", "phone")
    ),
    "three features": lambda p: (
        has(p, "currency", "EUR") & (has(p, "variant", "visa") ^ (p["amount_minor"] > 3000))
    ),
}


@pytest.mark.parametrize("name", SPLITS)
@pytest.mark.slow
def test_it_finds_what_the_best_acquirer_depends_on(name):
    def world(payments):
        return np.where(SPLITS[name](payments)[:, None], [0.78, 0.9], [0.9, 0.78])

    shop = Shop()
    shop.play(world, 50_000, gap_s=10)
    payments, firsts = shop.play(world, 10_000, gap_s=10)
    assert np.mean(firsts == SPLITS[name](payments)) > 0.93


@pytest.mark.slow
def test_a_combination_is_put_to_use_as_soon_as_it_is_found():
    """With what the interaction search saw of it, and not from nothing."""

    def split(payments):
        return has(payments, "merchant", *SHOPS[:6]) ^ has(payments, "issuer_country", "DE")

    def world(payments):
        return np.where(split(payments)[:, None], [0.8, 0.9], [0.9, 0.8])

    def share_right(seed, forgets):
        shop = Shop(seed=seed)
        strategy = shop.router.strategies[0]
        wanted = id_of(crossed(MERCHANT, COUNTRY))
        plan = strategy._model.plan.rows
        assert any(shop.play(world, 50) and wanted in plan["id"] for _ in range(1000))
        if forgets:
            strategy._learner.candidates.rows["buckets"] = 0
        shop.play(world, 200)
        payments = shop.payments(1000, **FULL)
        return np.mean([order[0] == "b" for order in shop.decide(payments)] == split(payments))

    assert np.mean([share_right(seed, False) - share_right(seed, True) for seed in range(6)]) > 0.03


@pytest.mark.slow
def test_it_says_what_matters_and_nothing_else():
    def world(payments):
        return np.where(SPLITS["two fields"](payments)[:, None], [0.8, 0.9], [0.9, 0.8])

    shop = Shop()
    shop.play(world, 60_000)
    first, *rest = shop.main_factors()
    assert first == {"merchant", "interaction"} and all(each <= first for each in rest)


@pytest.mark.many_seeds
def test_irrelevant_fields_cost_next_to_nothing():
    def lost(fields):
        shares = [Shop(seed=seed).play(usual, 30_000, fields)[1].mean() for seed in range(16)]
        return 5 * np.mean(shares)

    assert lost(FULL) < lost(CARDS) + 0.07


def test_an_attribute_that_is_unique_to_each_payment_changes_nothing():
    plain, noisy = Shop(), Shop()
    every = plain.payments(30_000, **FULL)
    marked = every.copy()
    marked["attributes"][:, -1] = digests_of("attributes.session", list(map(str, range(30_000))))
    for part in np.array_split(np.arange(30_000), 300):
        luck = plain.rng.random(len(part))
        orders = [plain.decide(every[part]), noisy.decide(marked[part])]
        assert orders[0] == orders[1]
        names = [order[0] for order in orders[0]]
        for shop, payments in (plain, every), (noisy, marked):
            shop.report(payments[part], names, luck < 0.85)
    assert noisy.keys() == plain.keys()


def refusing(is_refused):
    return lambda payments: usual(payments) * np.where(is_refused(payments)[:, None], [0, 1], 1)


def is_odd(payments):
    return has(payments, "merchant", SHOPS[3])


REFUSALS = {
    "merchant": is_odd,
    "merchant+currency": lambda p: is_odd(p) & has(p, "currency", "USD"),
    "merchant+interaction": lambda p: is_odd(p) & has(p, "interaction", "contauth"),
    "merchant+currency+amount_minor": lambda p: (
        is_odd(p) & has(p, "currency", "EUR") & (p["amount_minor"] > 5000)
    ),
    "variant": lambda p: has(p, "variant", "amex"),
    "attributes.": lambda p: has(p, "attributes.three_ds", "yes"),
}


@pytest.mark.parametrize("scope", REFUSALS)
@pytest.mark.parametrize(
    "from_the_start", [True, pytest.param(False, marks=pytest.mark.many_seeds)]
)
@pytest.mark.slow
def test_a_refusal_is_found_in_a_few_payments_and_named(scope, from_the_start):
    lost, named, others = [], [], []
    for seed in range(5):
        shop = Shop(seed=seed)
        shop.teach({"a": 0.9, "b": 0.85}, 4000, DAY_S, **FULL | {"merchant": SHOPS[4:]})
        if not from_the_start:
            shop.play(usual, 6000, gap_s=10)
        payments, firsts = shop.play(refusing(REFUSALS[scope]), 3000, batch=2)
        is_refused = REFUSALS[scope](payments)
        went = "".join(map(str, firsts[is_refused])) + "1" * 10
        lost.append(went[: went.find("1" * 10)].count("0"))
        others.append(np.mean(firsts[~is_refused] == 0))
        named.append(["+".join(part.field for part in each.scope) for each in shop.incidents()])
    assert np.median(lost) <= (15 if "amount" in scope else 10)
    assert (
        sum(each == [scope] for each in named) >= (3 if "amount" in scope else 4)
        and np.median(others) > 0.8
    )


@pytest.mark.many_seeds
def test_a_blocked_account_stays_avoided_for_days_and_returns_once_mended():
    shop = Shop()
    payments, firsts = shop.play(refusing(is_odd), 40_000, batch=10, gap_s=15)
    assert np.sum(is_odd(payments) & (firsts == 0)) < 0.01 * np.sum(is_odd(payments))
    shop.play(usual, 30_000, batch=10, gap_s=15)
    payments, firsts = shop.play(usual, 5000, batch=10, gap_s=15)
    assert np.mean(firsts[is_odd(payments)] == 0) > 0.8 and not shop.incidents()


BULLIES = {
    "card testing": lambda p: np.full((len(p), 2), 0.01),
    "all declined at the better": lambda p: np.tile([0, 0.85], (len(p), 1)),
    "all approved at the worse": lambda p: np.tile([0.9, 1], (len(p), 1)),
    "truly the other way": lambda p: np.tile([0.7, 0.9], (len(p), 1)),
    "the other way in one country": lambda p: np.where(
        has(p, "issuer_country", "DE")[:, None], [0.5, 0.95], [0.95, 0.8]
    ),
}


@pytest.mark.many_seeds
@pytest.mark.parametrize("name", BULLIES)
@pytest.mark.parametrize("settled", [0, 20_000])
def test_one_large_merchant_does_not_move_the_others(name, settled):
    def world(payments):
        return np.where(
            has(payments, "merchant", "bully")[:, None], BULLIES[name](payments), [0.9, 0.86]
        )

    shares = []
    for seed in range(5):
        shop = Shop(seed=seed)
        shop.play(world, settled, CARDS)
        crowded = CARDS | {"merchant": SHOPS + ["bully"] * 60}
        payments, firsts = shop.play(world, 60_000, crowded, batch=200, gap_s=0.3)
        during = firsts[~has(payments, "merchant", "bully")]
        shares.append((during.mean(), shop.play(world, 10_000, CARDS)[1].mean()))
    during, after = np.mean(shares, axis=0)
    assert during < (0.22 if "one country" in name else 0.15) and after < 0.05


def test_an_outage_for_only_a_large_merchant_in_one_country_is_named_as_that():
    def is_lost(payments):
        return has(payments, "merchant", "giant") & has(payments, "issuer_country", "DE")

    crowded = CARDS | {"merchant": SHOPS + ["giant"] * 12}
    shop = Shop()
    shop.play(usual, 8000, crowded)
    shop.play(refusing(is_lost), 2000, crowded, batch=2)
    payments, firsts = shop.play(refusing(is_lost), 1000, crowded, batch=2)
    assert firsts[is_lost(payments)].mean() > 0.9 and firsts[~is_lost(payments)].mean() < 0.2
    scopes = [[part.field for part in each.scope] for each in shop.incidents()]
    assert scopes == [["merchant", "issuer_country"]]


def test_an_acquirer_that_was_long_poor_is_found_once_it_is_the_best():
    shop = Shop()
    shop.teach({"a": 0.88, "b": 0.7}, 50_000, 10 * DAY_S, **CARDS)
    shop.play(lambda p: np.tile([0.88, 0.95], (len(p), 1)), 40_000, CARDS, batch=20)
    assert shop.play(lambda p: np.tile([0.88, 0.95], (len(p), 1)), 3000, CARDS)[1].mean() > 0.85


@pytest.mark.parametrize("gap_s", [0.1, 5, 120])
def test_an_acquirer_that_never_answers_gets_little(gap_s):
    shop = Shop()
    shop.play(usual, 5000, gap_s=gap_s)
    firsts = ""
    for _ in range(500):
        payments = shop.payments(10, **CARDS)
        names = np.array([order[0] for order in shop.decide(payments, "cab")])
        shop.now += 10 * gap_s
        shop.report(
            payments[names != "c"], names[names != "c"], shop.rng.random(sum(names != "c")) < 0.87
        )
        firsts += "".join(names)
    assert firsts[2500:].count("c") < 0.05 * 2500


@pytest.mark.parametrize("failure", [Result.UNKNOWN, Result.DECLINED])
@pytest.mark.parametrize("late_s", [HOUR_S, 5 * HOUR_S])
def test_late_reports_of_an_old_outage_change_little(failure, late_s):
    shop = Shop()
    shop.play(usual, 5000)
    stuck = shop.payments(400, **FULL)
    shop.decide(stuck, "a")
    shop.play(usual, 2000, gap_s=late_s / 2000)
    shop.report(stuck, "a" * 400, False, failure)
    assert not shop.incidents()
    assert shop.play(usual, 300, batch=10)[1].mean() < 0.25


@pytest.mark.parametrize("stray_s", [-3 * DAY_S, -3000 * DAY_S, 400 * DAY_S])
def test_a_few_stray_times_erase_nothing(stray_s):
    shop = Shop()
    for _ in range(100):
        shop.live({"a": 0.9, "b": 0.85}, 49, batch=49)
        shop.now += stray_s
        shop.live({"a": 0.9, "b": 0.85}, 1)
        shop.now -= stray_s
    assert sum(each.outcomes for each in shop.estimates()) > 4850


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_a_brownout_is_not_blamed_on_the_acquirer_that_takes_over(seed):
    def world(strength):
        at_home = [0.8, 0.94 * strength, 0.74]
        return lambda p: np.where(
            has(p, "issuer_country", "FR")[:, None], at_home, [0.84, 0.8, 0.9]
        )

    shop = Shop(seed=seed)
    pace = {"batch": 10, "gap_s": 0.2}
    for strength in (1, 0.5):
        shop.play(world(strength), 6000, CARDS, acquirers="abc", **pace)
    french = CARDS | {"issuer_country": "FR"}
    _, firsts = shop.play(lambda p: world(0.5)(p)[:, 1:], 900, french, acquirers="bc", **pace)
    assert firsts.mean() > 0.8
    assert {each.acquirer for each in shop.incidents()} <= {int(digest("b"))}


def test_a_retry_is_ranked_by_who_declined_and_with_what():
    """a and b share a processor, and so do c and d. After code 2, nobody approves."""
    shop = Shop()
    shop.teach(dict.fromkeys("abcd", 0.85), 1000, **CARDS)

    def retries(first, code, count):
        payments = shop.payments(count, attempt=1, **CARDS)
        payments["tried_at"], payments["failed_with"] = ord(first), code
        return payments, np.array([o[0] for o in shop.decide(payments, "abcd".replace(first, ""))])

    twin = dict(zip("abcd", "badc", strict=True))
    for _ in range(400):
        first, code = shop.rng.choice(list("abcd")), shop.rng.integers(1, 3)
        payments, names = retries(first, code, 20)
        rates = np.where(names == twin[first], 0.1, 0.45) if code == 1 else 0.01
        shop.now += 60
        shop.report(payments, names, shop.rng.random(20) < rates)
    for first in "abcd":
        payments, names = retries(first, 1, 200)
        assert np.mean(names == twin[first]) < 0.05
        assert payments["rate"].mean() == pytest.approx(0.45, abs=0.07)
        assert retries(first, 2, 200)[0]["rate"].mean() < 0.04


def test_a_large_effect_of_one_attribute_is_credited_to_it_in_full():
    shop = Shop()
    for _ in range(30):
        shop.teach({"a": 0.9, "b": 0.6}, 100, **FULL | {"attributes.three_ds": "no"})
        shop.teach({"a": 0.6, "b": 0.9}, 100, **FULL | {"attributes.three_ds": "yes"})
    rates = [each.rate for each in shop.estimates(**FULL | {"attributes.three_ds": "yes"})]
    assert rates == pytest.approx([0.6, 0.9], abs=0.05)
    assert shop.main_factors()[0] == {PREFIX}
