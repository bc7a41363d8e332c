"""What format 2's sidecar, clients and fleet left when they were killed, with payments in flight.

The checkpoint has the payments named `saved-*`, and only the journal has those named `late-*`. Each
was offered acquirer c alone, and was reported with the result in its name. The `long` ones have an
id and a merchant that pass for card numbers. Each client saved a payment that was pending at d, and
spooled three approvals: one that the sidecar had counted at c, and two new ones at e.
"""

import hashlib
import json
import shutil
import signal
import tarfile
import uuid
from pathlib import Path

import polars as pl
import pytest

from authroute.payments.reading import digests_of
from authroute_client.disk.home import Home
from authroute_client.v1 import router_pb2 as api
from tests.clients.conftest import driver, java_driver  # noqa: F401
from tests.fleet.servers import Redis
from tests.harness import APPROVED, DECLINED, NOT_SENT, eventually, request, run

NAMES = [f"{part}-{kind}" for part in ("saved", "late") for kind in ("plain", "long")]


@pytest.fixture
def old(new_sidecar):
    sidecar = new_sidecar("--clock", "event", config="")
    with tarfile.open(Path(__file__).with_name("samples") / "format-2-in-flight.tar.gz") as sample:
        sample.extractall(sidecar.home, filter="data")
    sidecar.expected = json.loads((sidecar.home / "expected.json").read_text())
    sidecar.config.write_text(sidecar.expected["config"])
    return sidecar


def payment(old, name):
    merchant = old.expected["merchant"] if "long" in name else "shop"
    return api.Payment(id=old.expected["ids"][name], merchant=merchant, bin="555555")


def report(old, name, result, acquirer="c", has_token=True, at=None):
    token = bytes.fromhex(old.expected["tokens"][name]) if has_token else b""
    asked = api.ReportOutcomeRequest(
        token=token, payment=payment(old, name), acquirer=acquirer, result=result
    )
    asked.time_unix_ms = old.expected["time_unix_ms"]
    return (at or old).stub.ReportOutcome(asked)


def is_news(*arguments, **options):
    return report(*arguments, **options).disposition == api.DISPOSITION_ACCEPTED


def totals(sidecar):
    return {each.name: [each.attempts, each.approved] for each in sidecar.stats().acquirers}


@pytest.mark.parametrize("restarts", [[], [signal.SIGTERM, signal.SIGKILL]])
@pytest.mark.parametrize("has_token", [True, False])
def test_payments_in_flight_are_known_by_their_old_tokens_and_ids(old, restarts, has_token):
    old.start()
    for how in restarts:
        old.restart(how)
    assert not old.stats().problems and totals(old) == old.expected["totals"]
    for name in NAMES:
        assert not is_news(old, f"{name}-approved", APPROVED, has_token=has_token)
        assert not is_news(old, f"{name}-declined", DECLINED, has_token=has_token)
        for end in ("approved", "unknown", "pending", "declined"):
            earlier = [api.EarlierAttempt(acquirer="b", result=NOT_SENT)]
            retry = api.RouteRequest(
                payment=payment(old, f"{name}-{end}"), acquirers="e", earlier=earlier
            )
            is_safe = end == "declined"
            assert bool(old.stub.Route(retry).acquirers) == is_safe
            assert (
                report(old, f"{name}-{end}", NOT_SENT, "b", has_token).try_next_acquirer == is_safe
            )
        for end in ("declined", "unknown", "pending"):
            assert is_news(old, f"{name}-{end}", APPROVED, has_token=has_token)
            assert not is_news(old, f"{name}-{end}", APPROVED, has_token=not has_token)
        assert is_news(old, f"{name}-open", APPROVED)
        assert not is_news(old, f"{name}-open", APPROVED, has_token=False)
    assert totals(old.restart())["c"] == [20, 20]


def test_what_was_learned_of_a_numbered_merchant_and_the_drains_carry_over(old):
    merchant = old.start().expected["merchant"]

    def estimates(**fields):
        asked = request(merchant=merchant, **fields)
        asked.time_unix_ms = old.expected["time_unix_ms"]
        return old.stub.Inspect(api.InspectRequest(route=asked)).estimates

    for _ in range(2):
        found = estimates(currency="EUR", attributes={"terminal": merchant})
        rates = {each.acquirer: each.rate for each in found}
        # As 0.2.0 reads it. The sums are the same, but the model now has other terms too.
        assert rates == pytest.approx({"a": 0.476, "b": 0.795}, abs=0.02)
        assert [each.outcomes for each in estimates(currency="USD")] == [100, 100]
        assert [drain.scope for drain in old.stats().drains] == [{"issuer_country": "DE"}]
        old.restart(signal.SIGTERM)
    assert old.route(merchant="100000000000009").acquirers == ["a"]
    eventually(lambda: b"100000000000009" not in (old.state / "config.json").read_bytes())


def test_its_journal_is_explained_and_exported_with_no_unkeyed_digest(old, tmp_path):
    report(old.start(), "saved-long-unknown", APPROVED, has_token=False)
    (attempt,) = old.ask(
        "explain", old.expected["ids"]["saved-long-unknown"], "--merchant", old.expected["merchant"]
    )["attempts"]
    assert [each["stands"] for each in attempt["outcomes"]] == [False, True]
    run("authroute", "export", old.state, "--out", tmp_path / "out.parquet")
    table = pl.read_parquet(tmp_path / "out.parquet").filter(advised="c")
    assert table.height == table["payment_digest"].n_unique() == 19  # the kill lost two routes
    assert table.filter(result="approved").height == 5
    merchant = digests_of("merchant", [old.expected["merchant"]]) * 0x9E3779B97F4A7C15
    ids = digests_of("id", [text for name, text in old.expected["ids"].items() if "long" in name])
    assert {*ids.tolist(), *(ids ^ merchant).tolist()}.isdisjoint(table["payment_digest"])


@pytest.mark.parametrize("driver", ["python", "java"], indirect=True)
def test_spools_saves_and_saved_restrictions(old, driver, request, client_directory):  # noqa: F811
    language = request.node.callspec.params["driver"]
    socket = old.target.removeprefix("unix:").encode()
    of_java = uuid.UUID(bytes=hashlib.md5(socket).digest(), version=3)
    name = Home(old.target, None).name if language == "python" else of_java
    for file in (old.home / language).iterdir():
        end = "-1-old.spool" if file.suffix == ".spool" else file.suffix
        shutil.copy(file, client_directory / f"{name}{end}")
    driver("open", old.target, 5000, 100)
    brazilian = {"payment": {"issuer_country": "BR"}, "acquirers": ["a", "b"]}
    assert driver("route", json.dumps(brazilian))["acquirers"] == ["b"]

    old.start()
    eventually(lambda: driver("available"))
    for saved in old.expected["saves"].values():
        driver("resume", saved["save"])
        driver("tell", "d", "RESULT_APPROVED", "", "")
        again = {"payment": {"id": saved["id"], "merchant": old.expected["merchant"]}}
        driver("start", json.dumps(again | {"acquirers": ["a"]}))
        assert driver("next") == "may-be-charged"
    eventually(lambda: driver("count", "outcomes.recovered") == 3)
    assert driver("flush", 30_000) and driver("count", "outcomes.duplicate") == 1
    driver("close")
    assert totals(old) == old.expected["totals"] | {"d": [2, 2], "e": [2, 2]}


def test_a_new_pod_knows_the_outcomes_that_its_fleet_had_received(old, new_sidecar):
    with Redis() as server:
        book = {bytes.fromhex(name): bytes.fromhex(v) for name, v in old.expected["book"].items()}
        server.client.hset("authroute:1:book", mapping=book)
        for name, posts in old.expected["claims"].items():
            server.client.zadd(name, {bytes.fromhex(post): turn for post, turn in posts})
        new = new_sidecar("--clock", "event", "--fleet", server.url).start()
        for name in NAMES[:2]:
            assert not is_news(old, f"{name}-approved", APPROVED, has_token=False, at=new)
            assert not report(old, f"{name}-unknown", NOT_SENT, "b", at=new).try_next_acquirer
