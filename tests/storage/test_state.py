"""What a real sidecar keeps, and what it does with a state directory in a bad way."""

import json
import shutil
import signal
import tarfile
from pathlib import Path

import grpc
import psutil
import pytest

from authroute.storage import frames
from authroute_client.v1 import router_pb2 as api
from tests.harness import eventually, outcome, request, run


def estimates(sidecar, **fields):
    answer = sidecar.stub.Inspect(api.InspectRequest(route=request(**fields)))
    return {each.acquirer: (round(each.rate, 3), round(each.outcomes)) for each in answer.estimates}


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_what_was_acknowledged_survives_and_counts_once(sidecar, how):
    decision = sidecar.route()
    sidecar.teach({"a": 0.5, "b": 0.9}, bin="411111")
    eventually((sidecar.state / "state.mdb").exists)
    sent = sidecar.teach({"a": 0.6, "b": 0.7}, bin="522222")
    before = estimates(sidecar, bin="522222")
    assert estimates(sidecar.restart(how), bin="522222") == before
    assert (sidecar.stats().outcomes_accepted, sidecar.stats().routed) == (1600, 1)
    assert {a.disposition for a in sidecar.exchange([], sent).outcomes} == {
        api.DISPOSITION_DUPLICATE
    }
    assert sidecar.report(decision).disposition == api.DISPOSITION_ACCEPTED
    assert not sidecar.stats().problems


def test_a_strategy_that_is_switched_off_keeps_its_state(new_sidecar):
    sidecar = new_sidecar(config="strategy = 'thompson'").start()
    sidecar.teach({"a": 0.5, "b": 0.9})
    for config in ("[limits]\nduplicate_window = 500", "strategy = 'thompson'"):
        sidecar.stop()
        sidecar.config.write_text(config)
        sent = sidecar.start().teach({"a": 1}, count=2000, merchant="other")
    assert estimates(sidecar) == {"a": (0.5, 400), "b": (0.898, 400)}
    assert (
        sidecar.restart().exchange([], sent[:1]).outcomes[0].disposition
        == api.DISPOSITION_DUPLICATE
    )


def test_keys_the_window_and_the_journal_are_bounded(new_sidecar):
    config = "strategy = 'thompson'\n[limits]\nkeys = 500\nduplicate_window = 1000\njournal_mb = 2"
    sidecar = new_sidecar(config=config).start()
    first = sidecar.teach({"a": 1}, count=1, merchant="stale")
    for batch in range(40):
        sidecar.teach({"a": 1}, count=1, merchant="busy")
        routes = [request(merchant=f"m{batch}-{number}") for number in range(250)]
        sidecar.deliver([outcome(decision) for decision in sidecar.exchange(routes).routes])
    assert sidecar.restart().stats().keys == 500
    assert sidecar.stats().outcomes_accepted == 10_041
    assert (
        estimates(sidecar, merchant="busy")["a"][1],
        estimates(sidecar, merchant="stale")["a"][1],
    ) == (40, 0)
    assert sum(file.stat().st_size for file in sidecar.state.glob("journal/*")) < 2.3 * 2**20
    assert sidecar.exchange([], first).outcomes[0].disposition == api.DISPOSITION_ACCEPTED


@pytest.mark.parametrize("removed", [None, "state.mdb"])
def test_state_from_a_newer_version_is_left_untouched(new_sidecar, removed):
    program = "import authroute.storage.frames as f; f.FORMAT_VERSION += 1\n"
    program += "from authroute.cli.main import main; main()"
    sidecar = new_sidecar()
    usual = sidecar.command
    sidecar.command = [usual[0].with_name("python"), "-c", program, *usual[1:]]
    sidecar.start().teach({"a": 1})
    sidecar.stop()
    if removed:
        (sidecar.state / removed).unlink()
    files = {file: file.read_bytes() for file in sidecar.state.rglob("*") if file.is_file()}
    sidecar.command = usual
    assert "newer authroute" in sidecar.start().stats().problems["store"]
    decision = sidecar.route()
    assert decision.source == api.SOURCE_LEARNED and sidecar.report(decision).send_again
    sidecar.stop()
    assert {file: file.read_bytes() for file in sidecar.state.rglob("*") if file.is_file()} == files


def test_backup_restore_and_verify(sidecar, new_sidecar, tmp_path):
    sidecar.teach({"a": 0.5, "b": 0.9})
    sidecar.ctl("drain", "c", "--for", "1h")
    backup, copy = tmp_path / "backup", new_sidecar()
    run("authroute", "state", "backup", sidecar.state, backup)
    assert "800 outcomes" in run("authroute", "state", "verify", backup).stdout
    assert (
        "is using"
        in run("authroute", "state", "restore", backup, sidecar.state, check=False).stderr
    )
    run("authroute", "state", "restore", backup, copy.state)
    assert (
        "already holds"
        in run("authroute", "state", "restore", backup, copy.state, check=False).stderr
    )
    assert estimates(copy.start()) == estimates(sidecar)
    assert copy.stats().drains[0].acquirer == "c"
    store = backup / "state.mdb"
    store.write_bytes(store.read_bytes()[:9000])
    assert "damaged" in run("authroute", "state", "verify", backup, check=False).stderr


@pytest.mark.parametrize("version", range(1, frames.FORMAT_VERSION + 1))
@pytest.mark.parametrize("removed", ["journal", "state.mdb"])
def test_the_stored_sample_of_each_format_opens(new_sidecar, version, removed):
    """Either part holds it all. tests/storage/samples/make.py wrote the sample."""
    sidecar = new_sidecar("--clock", "event")
    with tarfile.open(Path(__file__).with_name("samples") / f"format-{version}.tar.gz") as sample:
        sample.extractall(sidecar.home, filter="data")
    expected = json.loads((sidecar.home / "expected.json").read_text())
    shutil.move(sidecar.state / removed, sidecar.home / "removed")
    stats = sidecar.start().stats()
    assert (stats.outcomes_accepted, stats.routed) == (800, 1)
    is_noticed = removed == "journal" and version > 1  # format 1 has no index
    assert list(stats.problems) == (["journal"] if is_noticed else [])
    assert stats.stopped_rules == {"default": "paused: a sample"}
    late = api.ReportOutcomeRequest(
        token=bytes.fromhex(expected["token"]), acquirer="c", result=1, time_unix_ms=1
    )
    assert sidecar.stub.ReportOutcome(late).disposition == api.DISPOSITION_ACCEPTED
    known = estimates(sidecar, bin="411111")
    assert [known[name] for name in "ab"] == [
        (pytest.approx(r, abs=0.05), pytest.approx(400, abs=60)) for r in (0.7, 0.9)
    ]
    if removed != "journal":
        assert sidecar.ask("explain", "sample")["attempts"][0]["payment"]["bin"] == "411111"


def test_a_journal_file_that_goes_missing_is_reported(sidecar, tmp_path):
    sidecar.report(sidecar.route())  # each life leaves a file only once it has written
    for _ in range(3):
        sidecar.restart().report(sidecar.route())
    oldest, _, middle, _ = sorted(sidecar.state.glob("journal/*.journal"))
    oldest.unlink()  # as pruning would
    sidecar.stop()
    run("authroute", "state", "verify", sidecar.state)
    middle.unlink()
    assert middle.name in run("authroute", "state", "verify", sidecar.state, check=False).stderr
    assert middle.name in run("authroute", "report", sidecar.state, cwd=tmp_path).stdout
    assert middle.name in sidecar.start().stats().problems["journal"]

    sidecar.report(sidecar.route())  # the loss is reported by each start until a new index is saved
    sidecar.restart().report(sidecar.route())
    assert not sidecar.stats().problems
    (in_use := max(sidecar.state.glob("journal/*.journal"))).unlink()
    assert in_use.name in eventually(lambda: sidecar.stats().problems.get("journal"))
    sidecar.report(sidecar.route(id="afterwards"))
    assert sidecar.restart().ask("explain", "afterwards")["attempts"][0]["outcomes"]


def resident_mb(sidecar):
    return psutil.Process(sidecar.process.pid).memory_info().rss >> 20


def test_neither_a_changed_limit_nor_refused_batches_take_memory(sidecar):
    for lot in range(5):
        routes = [request(merchant=f"m{lot}-{number}") for number in range(2000)]
        sidecar.deliver([outcome(decision) for decision in sidecar.exchange(routes).routes])
    usual, keys = resident_mb(sidecar.restart(signal.SIGTERM)), sidecar.stats().keys
    for limit in (500_000, 4_000_000, 5000):
        sidecar.stop()
        sidecar.config.write_text(f"limits = {{keys = {limit}, duplicate_window = {4 * limit}}}")
        assert resident_mb(sidecar.start()) < 1.3 * usual
        assert sidecar.stats().keys == min(keys, limit)
    too_many = [request(bin="411111", issuer="bank")] * 100_000
    for _ in range(15):
        with pytest.raises(grpc.RpcError):
            sidecar.exchange(too_many)
    assert resident_mb(sidecar) < usual + 150


def test_reloads_take_no_memory(sidecar):
    usual = resident_mb(sidecar)
    for percent in range(12):
        sidecar.reconfigure(f"holdout_percent = {percent}")
    assert resident_mb(sidecar) < usual + 60
