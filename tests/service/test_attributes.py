"""Attributes, and what is said of the fields that matter, through a real sidecar."""

import json
import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from authroute_client import Client, EarlierAttempt, Payment
from tests.harness import APPROVED, DECLINED, outcome, request, run

CARD = "4000056655665556"


def play(sidecar, rate_of, batches, size=100, card=lambda rng: {}):
    """Payments of ten shops, some in dollars and some with a wallet."""
    rng = random.Random(1)
    for _ in range(batches):
        asked = [
            request(
                merchant=f"shop-{rng.randrange(10)}",
                currency=rng.choice(["EUR", "USD"]),
                attributes={
                    "Pay With": rng.choice(["Apple Pay", "card"]),
                    "mcc": rng.choice("123"),
                },
                **card(rng),
            )
            for _ in range(size)
        ]
        decisions = sidecar.exchange(asked).routes
        rates = [rate_of(a.payment, d.acquirers[0]) for a, d in zip(asked, decisions, strict=True)]
        results = [APPROVED if rng.random() < rate else DECLINED for rate in rates]
        sidecar.deliver(list(map(outcome, decisions, results)))


def test_inspect_and_stats_name_what_matters_and_a_reset_forgets_it(sidecar):
    def rate_of(payment, acquirer):
        return 0.9 if (acquirer == "b") == (payment.attributes["Pay With"] != "card") else 0.7

    play(sidecar, rate_of, 60)
    asked = "inspect", "--merchant", "shop-1", "--attribute", "paywith=applepay"
    found = sidecar.ask(*asked)
    first = found["factors"][0]
    assert found["estimates"][0]["acquirer"] == "b" and first["points"] > 3
    assert first["scope"] == "attributes.paywith" and first["where"] in ("applepay", "Apple Pay")
    assert "what puts b ahead of a" in sidecar.ctl(*asked).stdout
    assert [each.scope for each in sidecar.stats().factors][:1] == ["attributes.paywith"]
    assert "attributes.paywith" in sidecar.ctl("stats").stdout
    assert sidecar.restart().ask(*asked)["estimates"][0]["acquirer"] == "b"
    sidecar.ctl("reset", "--attribute", "paywith=applepay")
    assert "attributes.paywith" not in [each["scope"] for each in sidecar.ask(*asked)["factors"]]


@pytest.mark.parametrize(
    ("is_refused", "scope", "where"),
    [
        (
            lambda p: (p.merchant, p.currency) == ("shop-3", "USD"),
            "merchant+currency",
            "shop-3, USD",
        ),
        (lambda p: p.attributes["Pay With"] != "card", "attributes.paywith", "Apple Pay"),
    ],
)
def test_an_incident_names_its_place(sidecar, is_refused, scope, where):
    play(sidecar, lambda _, acquirer: 0.95 if acquirer == "a" else 0.7, 20)
    play(
        sidecar, lambda p, acquirer: 0.7 if acquirer == "b" else 0.95 * (not is_refused(p)), 30, 20
    )
    found = [(each.acquirer, each.scope, each.where) for each in sidecar.stats().incidents]
    assert found == [("a", scope, where)]
    assert f"outage: a for {scope} {where}" in sidecar.ctl("stats").stdout


@pytest.mark.parametrize(("rate", "severity"), [(0, "outage"), (0.3, "brownout")])
def test_an_issuer_that_fails_at_every_acquirer_is_named(sidecar, rate, severity):
    def card(rng):
        number = rng.randrange(48)
        country = ["DE", "US"][number % 2]
        return {
            "issuer_country": country,
            "issuer": f"bank-{number % 12}",
            "bin": f"4111{number:02}",
        }

    def usual(payment, acquirer):
        return 0.92 if acquirer == "a" else 0.85

    play(sidecar, usual, 40, card=card)
    play(sidecar, lambda p, a: rate if p.issuer == "bank-5" else usual(p, a), 40, 20, card)
    found = [(each.acquirer, each.scope, each.where) for each in sidecar.stats().incidents]
    assert found == [("", "issuer", "bank-5")]
    shown = " ".join(sidecar.ctl("stats").stdout.split())
    assert f"{severity}: every acquirer for issuer bank-5" in shown and "issuer's side" in shown


def test_they_are_masked_explained_and_exported(sidecar, tmp_path):
    given = {"note": f"card {CARD}", CARD: "x", "Three_DS": " Y ", "empty": "", "formula": "=1+1"}
    sidecar.report(sidecar.route(id="one", attributes=given))
    sidecar.report(sidecar.route(id="own", bin=CARD[:6], attributes={"note": CARD, "mcc": "5411"}))
    masked = "*" * 12 + CARD[-4:]
    explained = [sidecar.ask("explain", name)["attempts"][0]["payment"] for name in ("one", "own")]
    assert [each["attributes"] for each in explained] == [
        {"note": f"card {masked}", masked: "x", "Three_DS": "Y", "formula": "=1+1"},
        {"note": masked, "mcc": "5411"},
    ]
    assert "mcc 5411" in sidecar.ctl("explain", "own").stdout
    sidecar.stop()
    assert CARD.encode() not in sidecar.everything_written()
    run("authroute", "export", sidecar.state, "--out", tmp_path / "out.csv")
    table = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert table.select("attributes.three_ds", "attributes.mcc", "attributes.formula").rows() == [
        ("Y", None, "'=1+1"),
        (None, "5411", None),
    ]


def test_past_the_limits_a_payment_gets_the_static_order_and_the_cause(sidecar):
    eight = dict.fromkeys("abcdefgh", "x")
    asked = [request(attributes=each) for each in (eight, eight | {"i": "x"}, {"a": "x" * 129})]
    answers = sidecar.exchange(asked).routes
    assert [each.reason.partition(":")[0] for each in answers] == [
        "",
        "too-many-attributes",
        "field-too-long",
    ]
    assert all(len(each.acquirers) == 2 for each in answers)
    assert "NAME=VALUE" in sidecar.ctl("inspect", "--attribute", "wallet", check=False).stderr


def test_a_drain_can_be_for_an_attribute(sidecar):
    scope = "--attribute", "three_ds=true"
    assert "attributes.three_ds yes" in sidecar.ctl("drain", "a", "--for", "1h", *scope).stdout
    assert sidecar.restart().share("a", attributes={"three_ds": "1"}) == 0
    assert sidecar.share("a", attributes={"three_ds": "0"}) > 0
    sidecar.ctl("undrain", "a", *scope)
    assert not sidecar.stats().drains


def test_a_client_is_told_that_a_retry_is_hopeless(sidecar):
    rates = {"iso:05": 0.5, "iso:51": 0.01}
    rng = random.Random(1)
    with Client(sidecar.target, deadline_ms=10_000) as client:

        def retry(code):
            earlier = [EarlierAttempt(acquirer="a", result=DECLINED, response_code=code)]
            return client.route(Payment(id=str(rng.random())), ["a", "b"], earlier=earlier)

        for code in list(rates) * 200:
            client.report(retry(code), "b", APPROVED if rng.random() < rates[code] else DECLINED)
        assert client.flush(30)
        assert retry("iso:51").approval_chance < 0.06 < 0.4 < retry("iso:05").approval_chance


@pytest.mark.parametrize("age_days", [0.3, 900])
def test_replay_learns_attributes_in_order_and_raises_no_old_incident(sidecar, tmp_path, age_days):
    """With 3DS b is better, since it was mended after a week. At the end, a is down."""
    rng = random.Random(1)
    end = datetime.now(UTC) - timedelta(age_days)
    rows = []
    for left in range(12_000, 0, -1):
        acquirer, has_3ds = rng.choice("ab"), rng.random() < 0.5
        rate = {"a": 0.8, "b": 0.9 if has_3ds and left < 9000 else 0.7}[acquirer]
        is_approved = rng.random() < rate * (acquirer == "b" or left > 60)
        moment = end - timedelta(seconds=left * (20 if left <= 60 else 200))
        rows.append((moment, acquirer, is_approved, int(has_3ds), f"session-{left}"))
    columns = "time", "psp", "success", "3D_secured", "attributes.session"
    pl.DataFrame(rows, columns, orient="row").write_csv(log := tmp_path / "log.csv")
    told = json.loads(run("authroute", "replay", log, "--target", sidecar.target, "--json").stdout)
    assert told["moved_days"] == max(int(age_days) - 1, 0)
    assert "attributes.session" not in told["mapping"] and not sidecar.stats().incidents
    assert sidecar.share("b", attributes={"three_ds": "yes"}) > 0.9
    assert sidecar.share("a", attributes={"three_ds": "no"}) > 0.9
