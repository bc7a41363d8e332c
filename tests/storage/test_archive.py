"""The archive, in a folder and on a real S3 server."""

import json
import shutil
import signal
import subprocess
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from authroute.storage.archive.indexes import RunIndex
from authroute.storage.archive.layout import Days, Run
from authroute.storage.archive.reading import Archive
from authroute_client.v1 import router_pb2 as api
from tests.fleet.servers import Redis
from tests.fleet.turnover import Turnover
from tests.harness import CARD, DECLINED, ROOT, Sidecar, eventually, outcome, request, run
from tests.s3 import S3

NOON_MS, DAY_MS = 1_798_804_800_000, 86_400_000  # 2027-01-01


@pytest.fixture(scope="module")
def s3():
    with S3() as server:
        yield server


def pay(sidecar, count, **fields):
    decisions = sidecar.exchange([request(**fields) for _ in range(count)]).routes
    sidecar.deliver([outcome(decision) for decision in decisions])


def report(*arguments):
    return json.loads(run("authroute", "report", *arguments, "--json").stdout)


def attempts(*arguments):
    figures = report(*arguments)
    assert not figures["damage"]
    return sum(each["attempts"] for each in figures["acquirers"].values())


def test_three_pods_replaced_twice_lose_nothing(s3, tmp_path):
    with Redis() as redis, Turnover(redis.url, s3.url + "/turnover") as fleet:
        fleet.join(3)
        fleet.load.start()
        fleet.replace_all(), fleet.replace_all()
        firsts, known = fleet.check(tmp_path)
        assert known == pytest.approx(firsts, abs=1)
        totals = fleet.serving[0].ask("stats", "--fleet")
        assert sum(each["attempts"] for each in totals["acquirers"]) == len(fleet.acknowledged)


def test_a_store_that_is_down_or_refuses_delays_nothing_and_shows(s3, new_sidecar):
    url = s3.url + "/down"
    sidecar = new_sidecar("--archive", url, config="limits.journal_mb = 1")
    sidecar.environment["AWS_SECRET_ACCESS_KEY"] = "hunter3"
    pay(sidecar.start(), 10, merchant=CARD)
    assert "403" in eventually(lambda: sidecar.stats().problems.get("archive"))
    explained = sidecar.ctl("explain", "nobody", check=False).stderr
    assert "only this pod's journal was read" in explained
    sidecar.stop()
    assert b"not_archived" in sidecar.log.read_bytes()
    sidecar.environment.clear()
    s3.process.send_signal(signal.SIGSTOP)
    try:
        pay(sidecar.start(), 10)
    finally:
        s3.process.send_signal(signal.SIGCONT)
    sidecar.stop()
    assert attempts(url) == 20
    assert b"hunter" not in sidecar.everything_written()


def test_a_file_that_is_pruned_before_it_is_copied_shows(new_sidecar, tmp_path):
    archive = tmp_path / "archive"
    sidecar = new_sidecar("--archive", archive, config="limits.journal_mb = 1").start()
    eventually(lambda: list(archive.rglob("*.journal")))
    sidecar.stop()
    archive.rename(tmp_path / "away")
    archive.touch()  # so that nothing can be written there
    sidecar.start()
    while min(int(path.name[:16]) for path in sidecar.state.glob("journal/0*")) < 10:
        pay(sidecar, 100)
    eventually(lambda: "pruned" in sidecar.stats().problems.get("archive", ""))


def test_a_stopping_pod_outlasts_a_short_outage(new_sidecar, tmp_path):
    (mount := tmp_path / "mount").touch()  # so that nothing can be written there
    sidecar = new_sidecar("--archive", mount / "archive").start()
    pay(sidecar, 30)
    sidecar.process.terminate()
    with pytest.raises(subprocess.TimeoutExpired):
        sidecar.process.wait(3)
    mount.unlink()
    sidecar.process.wait(60)
    assert attempts(mount / "archive") == 30 and b"not_archived" not in sidecar.log.read_bytes()


def test_a_crash_or_a_second_copy_counts_nothing_twice(new_sidecar, tmp_path):
    archive = tmp_path / "archive"
    sidecar = new_sidecar("--archive", archive).start()
    pay(sidecar, 30)
    pay(sidecar.restart(signal.SIGKILL), 20)
    sidecar.stop()
    (sidecar.state / "archived.json").unlink()
    assert "Copied 0" not in run("authroute", "state", "archive", sidecar.state, archive).stdout
    assert "Copied 0" in run("authroute", "state", "archive", sidecar.state, archive).stdout
    figures = report(archive, sidecar.state)
    assert figures["reconciliation"]["outcomes received"] == 50 and not figures["damage"]


@pytest.mark.slow
def test_a_journal_of_format_1_can_be_archived(tmp_path):
    shutil.unpack_archive(ROOT / "tests/storage/samples/format-1.tar.gz", tmp_path / "old")
    (journal,) = (tmp_path / "old").rglob("journal")
    run("authroute", "state", "archive", journal.parent, tmp_path / "archive")
    assert report(tmp_path / "archive") == report(journal.parent)


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """Ten payments on each of three days. The first of each is approved only five days later."""
    archive = tmp_path_factory.mktemp("archive")
    with Sidecar("--clock", "event") as sidecar:
        late = []
        for day in range(3):
            now = {"time_unix_ms": NOON_MS + day * DAY_MS}
            fields = {"attributes": {"three_ds": "yes", "x": "=1"}} if day else {}
            asked = [request(id=f"{day}-{n}", **fields) for n in range(10)]
            asked = [api.RouteRequest(payment=r.payment, acquirers="ab", **now) for r in asked]
            first, *rest = sidecar.exchange(asked).routes
            sidecar.deliver([outcome(first, api.RESULT_UNKNOWN, **now)])
            sidecar.deliver([outcome(decision, DECLINED, **now) for decision in rest])
            late.append(outcome(first, time_unix_ms=NOON_MS + 5 * DAY_MS))
            run("authroute", "state", "archive", sidecar.state, archive)
        sidecar.deliver(late)
        run("authroute", "state", "archive", sidecar.state, archive)
        yield archive, sidecar.state


def test_a_range_of_days_has_its_payments_with_their_late_results(days):
    archive, state = days
    second = "--from", "2027-01-02", "--to", "2027-01-02"
    acquirers = report(archive, *second)["acquirers"]
    assert acquirers == report(state, *second)["acquirers"]
    assert [sum(a[n] for a in acquirers.values()) for n in ("attempts", "approved")] == [10, 1]
    assert report(archive, "--from", "2027-01-02")["reconciliation"]["outcomes received"] == 22
    assert (
        "among those asked for"
        in run("authroute", "report", archive, "--to", "2026-12-31", check=False).stderr
    )
    explain = "authroutectl", "explain", "1-0", "--journal", archive
    assert "approved at" in run(*explain).stdout
    for source in days:
        assert "approved at" not in run(*explain[:-1], source, *second).stdout


def test_an_export_by_day_has_the_documented_columns_on_every_day(days, tmp_path):
    archive, state = days
    for source, out in ((archive, tmp_path / "one"), (state, tmp_path / "two")):
        run("authroute", "export", source, "--by-day", "--out", out)
    files = sorted((tmp_path / "one").rglob("*.*"))
    assert [file.parent.name for file in files] == [f"day=2027-01-0{day}" for day in (1, 2, 3)]
    table = pl.read_parquet(tmp_path / "one").sort("payment_id")
    assert table.equals(pl.read_parquet(tmp_path / "two").sort("payment_id"))
    assert table["result"].to_list() == (["approved"] + ["declined"] * 9) * 3
    assert table["attributes"][0].to_list() == []
    assert {tuple(pair.values()) for pair in table["attributes"][-1]} == {
        ("three_ds", "yes"),
        ("x", "=1"),
    }
    assert all(f"`{name}`" in (ROOT / "docs/archive.md").read_text() for name in table.columns)


@pytest.mark.parametrize("is_merged", [False, True])
def test_an_index_finds_every_payment_and_no_other(tmp_path, is_merged):
    ids = np.random.default_rng(1).integers(2**64, size=(50, 2000), dtype=np.uint64)
    ids[0, :2] = 1, 2**64 - 1
    ids[7, 0] = ids[3, 0]
    archive = Archive(str(tmp_path))
    index = RunIndex(Run("2027-01-01", 100, "0123456789abcd"))
    for number, part in enumerate(ids):
        index.add(part, 100 + 10 * number)
        archive.store.put(*index.latest("2027-01-01"))
    if is_merged:
        archive.indexes(date(2027, 1, 1)).merge(archive.threads)
    needed = archive.indexes(date(2027, 1, 1)).needed(archive.threads)
    assert len(needed) == (1 if is_merged else 3)  # 50 is 32 + 16 + 2

    def firsts(payment, days=Days()):  # noqa: B008
        return [int(piece.name[:16]) for piece in archive.pieces_holding(payment, days)]

    assert all(firsts(ids[n, m]) == [100 + 10 * n] for n in range(50) for m in range(1, 3))
    assert (firsts(ids[0, 0]), firsts(ids[3, 0])) == ([100], [130, 170])
    assert firsts(np.uint64(2**63)) == firsts(ids[1, 1], Days(date(2027, 1, 2))) == []


@pytest.mark.parametrize("url", ["ftp://x/y", "s3://key:hunter2@bucket", "az://box?sig=hunter2"])
def test_a_url_of_another_kind_or_with_a_secret_is_refused(url, tmp_path):
    refusal = run("authroute", "serve", "--archive", url, check=False, cwd=tmp_path).stderr
    assert "write s3://BUCKET/PATH" in refusal and "hunter2" not in refusal


def test_a_sidecar_explains_only_what_was_recorded_on_the_days_asked_for(new_sidecar, tmp_path):
    sidecar = new_sidecar("--archive", tmp_path / "archive").start()
    pay(sidecar, 1, id="order-1")
    today = datetime.now(UTC).date()
    around = "--from", str(today - timedelta(1)), "--to", str(today)
    assert "approved at" in sidecar.ctl("explain", "order-1", *around).stdout
    before = "--to", str(today - timedelta(2))
    assert "approved at" not in sidecar.ctl("explain", "order-1", *before, check=False).stdout
