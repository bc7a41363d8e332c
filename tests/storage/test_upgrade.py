"""A state directory that format 1's sidecar left when it was killed, with payments in flight.

Its checkpoint has the payments named `saved-*`, and only its journal has those named `late-*`. Each
was offered acquirer c alone, and was reported with the results in its name.
"""

import json
import shutil
import signal
import tarfile
from pathlib import Path

import polars as pl
import pytest

from authroute_client.v1 import router_pb2 as api
from tests.harness import APPROVED, DECLINED, NOT_SENT, request, run


@pytest.fixture
def old(new_sidecar):
    sidecar = new_sidecar("--clock", "event", config="")
    with tarfile.open(Path(__file__).with_name("samples") / "format-1-in-flight.tar.gz") as sample:
        sample.extractall(sidecar.home, filter="data")
    sidecar.expected = json.loads((sidecar.home / "expected.json").read_text())
    sidecar.config.write_text(sidecar.expected["config"])
    return sidecar


def report(sidecar, name, result, acquirer="c"):
    token, time = bytes.fromhex(sidecar.expected["tokens"][name]), sidecar.expected["time_unix_ms"]
    asked = api.ReportOutcomeRequest(
        token=token, acquirer=acquirer, result=result, time_unix_ms=time
    )
    return sidecar.stub.ReportOutcome(asked)


def is_news(*arguments):
    return report(*arguments).disposition == api.DISPOSITION_ACCEPTED


def totals_of_c(sidecar):
    (found,) = (each for each in sidecar.stats().acquirers if each.name == "c")
    return found.attempts, found.approved


@pytest.mark.parametrize("restarts", [[], [signal.SIGTERM, signal.SIGKILL]])
def test_payments_in_flight_are_settled_by_their_old_tokens(old, restarts):
    old.start()
    for how in restarts:
        old.restart(how)
    assert not old.stats().problems
    for part in ("saved", "late"):
        assert not is_news(old, f"{part}-approved", APPROVED)
        assert not is_news(old, f"{part}-declined", DECLINED)
        for name in ("approved", "unknown", "pending"):
            assert not report(old, f"{part}-{name}", NOT_SENT, "b").try_next_acquirer
        assert report(old, f"{part}-declined", NOT_SENT, "b").try_next_acquirer
        for name in ("declined", "unknown", "pending", "open"):
            assert is_news(old, f"{part}-{name}", APPROVED)
        report(old, f"{part}-unknown-approved", APPROVED)
    assert totals_of_c(old.restart()) == (12, 12)


def test_without_the_journal_duplicates_are_still_known_and_declines_still_corrected(old):
    shutil.rmtree(old.state / "journal")
    old.start().restart(signal.SIGTERM)
    assert totals_of_c(old) == (4, 1)
    assert not any(
        is_news(old, f"saved-{name}", DECLINED) for name in ("approved", "declined", "unknown")
    )
    assert is_news(old, "saved-declined", APPROVED) and is_news(old, "saved-pending", APPROVED)
    assert totals_of_c(old) == (5, 3)


def test_keys_resets_drains_shares_and_groups_carry_over(old):
    expected = old.start().expected

    def routed(name, **fields):
        asked = request(id=name, **expected["fields"] | fields)
        asked.time_unix_ms = expected["time_unix_ms"]
        return asked

    keyed = routed("k", merchant="keyed", bin="52222233", currency="USD")
    known = old.stub.Inspect(api.InspectRequest(route=keyed)).estimates
    assert {each.acquirer: each.outcomes for each in known} == {"a": 100, "b": 100}
    old.stub.Route(routed("sets the clock", currency="EUR"))
    assert old.stats().contracts[0].share == pytest.approx(expected["share"], abs=0.02)
    assert [drain.acquirer for drain in old.stats().drains] == ["z"]
    groups = {
        name: old.stub.Route(routed(name)).reason.partition(":")[0] for name in expected["groups"]
    }
    assert groups == expected["groups"]


def test_its_journal_is_explained_and_exported_beside_a_new_one(old, tmp_path):
    report(old.start(), "saved-unknown", APPROVED)
    (attempt,) = old.ask("explain", "saved-unknown")["attempts"]
    assert attempt["payment"] == old.expected["fields"] | {
        "id": "saved-unknown",
        "rollout_id": "shopper",
        "attributes": {},
    }
    assert [each["stands"] for each in attempt["outcomes"]] == [False, True]
    run("authroute", "export", old.state, "--out", tmp_path / "out.parquet")
    table = pl.read_parquet(tmp_path / "out.parquet").filter(
        pl.col("payment_id").str.contains("unknown")
    )
    assert dict(table.select("payment_id", "result").rows()) == {
        "saved-unknown": "approved",
        "saved-unknown-approved": "approved",
        "late-unknown": "unknown",
        "late-unknown-approved": "approved",
    }
    assert set(table.select("bin", "currency").rows()) == {("41111122", "EUR")}
