"""Configuration and on-call commands, on a real sidecar and through `authroutectl`."""

import json
import shutil
import signal

import pytest

from authroute_client.v1 import router_pb2 as api
from tests.harness import DECLINED, Sidecar, eventually, outcome, request, run

RULE = "[[rules]]\nname = 'german'\nmatch.issuer_country = 'de'\n"


def test_a_change_keeps_what_was_learned_and_a_bad_file_changes_nothing(sidecar):
    sidecar.teach({"a": 0.5, "b": 0.9})
    sidecar.reconfigure(RULE + "mode = 'off'")
    assert sidecar.route(issuer_country="DE").reason.startswith("off: ")
    assert sidecar.share("b") > 0.95
    for bad, cause in (RULE + "mdoe = 'live'", "line 4"), ("", "it is empty"):
        sidecar.config.write_text(bad)
        assert eventually(lambda cause=cause: cause in sidecar.stats().problems.get("config", ""))
        assert sidecar.route(issuer_country="DE").source == api.SOURCE_STATIC
    assert "config: keeping version" in sidecar.ctl("health", check=False).stdout
    sidecar.reconfigure("# defaults")
    assert sidecar.ctl("health").stdout == "healthy\n"


def test_drains_and_pauses_survive_a_kill(sidecar):
    sidecar.teach({"a": 0.5, "b": 0.9})
    sidecar.ctl("drain", "b", "--for", "1h", "--note", "their maintenance")
    sidecar.ctl("pause")
    sidecar.restart()
    assert sidecar.route(["b", "a"]).acquirers == ["a", "b"]
    assert sidecar.route().reason.startswith("paused")
    assert sidecar.route(["b", "a"], bin="1").acquirers == ["a", "b"]
    assert sidecar.route(["b"]).acquirers == ["b"]
    assert "drained: b, for another 0:59" in sidecar.ctl("stats").stdout
    assert b"their maintenance" in b"".join(f.read_bytes() for f in sidecar.state.glob("journal/*"))
    sidecar.ctl("resume")
    assert sidecar.share("a") == 1
    sidecar.ctl("undrain", "b")
    assert sidecar.restart().share("b") > 0.95
    assert "is not drained" in sidecar.ctl("undrain", "b", check=False).stderr


def test_a_drain_holds_while_state_is_loading(sidecar, tmp_path):
    sidecar.ctl("drain", "a", "--for", "1h")
    sidecar.stop()
    sidecar.environment["AUTHROUTE_CACHE_DIR"] = str(tmp_path)
    eventually(sidecar.launch().try_stats)
    decision = sidecar.route()
    assert decision.reason.startswith("loading") and decision.acquirers == ["b", "a"]


def test_a_maintenance_window_begins_and_ends(new_sidecar):
    sidecar = new_sidecar("--clock", "event", config="mode = 'off'").start()

    def first_at(hour):
        asked = request()
        asked.time_unix_ms = (1_798_761_600 + 3600 * hour) * 1000  # from 2027-01-01
        return sidecar.stub.Route(asked).acquirers[0]

    first_at(0)
    sidecar.ctl("drain", "a", "--at", "2027-01-01T03:00+01:00", "--for", "1h30m")
    assert [first_at(hour) for hour in (1, 2, 3, 4)] == ["a", "b", "b", "a"]


def test_resets_forget_one_key_or_one_acquirer(new_sidecar):
    sidecar = new_sidecar(config="strategy = 'thompson'").start()
    for merchant in ("kept", "reset"):
        sidecar.teach({"a": 0.5, "b": 0.9}, merchant=merchant)

    def known(merchant):
        estimates = sidecar.ask("inspect", "--merchant", merchant)["estimates"]
        return {each["acquirer"]: each["outcomes"] for each in estimates}

    sidecar.ctl("reset", "--merchant", "reset")
    assert (known("kept"), known("reset")) == ({"a": 400, "b": 400}, {"a": 0, "b": 0})
    sidecar.ctl("reset", "--acquirer", "a")
    sidecar.teach({"a": 1}, count=3, merchant="kept")
    sidecar.restart()
    assert known("kept") == {"a": 3, "b": 400}


def test_shadow_mode_learns_and_records_what_it_would_do(new_sidecar, tmp_path):
    sidecar = new_sidecar(config=RULE + "mode = 'shadow'\nallow = ['a', 'b']").start()
    sidecar.teach({"a": 0.5, "b": 0.9}, issuer_country="DE")
    for attempt in (0, 1):
        decision = sidecar.route(
            ("a", "b", "c"), attempt, id="p1", issuer_country="DE", merchant="[red]x"
        )
        sidecar.report(decision, DECLINED, response_code="iso:05")
    assert (decision.acquirers, decision.source) == (["a", "b"], api.SOURCE_STATIC)
    live = sidecar.ask("explain", "p1")
    first, second = live["attempts"]
    assert (first["rule"], first["group"], first["shadow_choice"], second["attempt"]) == (
        "german",
        "shadow",
        "b",
        1,
    )
    assert [c["constraint"] for c in first["candidates"]] == ["", "", "not-allowed"]
    assert first["config_version"] == sidecar.stats().config_version
    assert first["outcomes"][0]["response_code"] == "iso:05"
    assert "[red]x" in sidecar.ctl("explain", "p1").stdout
    sidecar.stop(signal.SIGKILL)
    shutil.copytree(sidecar.state / "journal", tmp_path / "copied")
    assert (
        json.loads(run("authroutectl", "explain", "p1", "--journal", tmp_path, "--json").stdout)
        == live
    )


def test_the_guard_stops_a_rule_until_it_is_resumed(new_sidecar):
    config = "strategy = 'weighted-split'\nparameters.first_share = 0\nholdout_percent = 50"
    sidecar = new_sidecar(config=config).start()
    decisions = sidecar.exchange([request() for _ in range(1000)]).routes
    sidecar.deliver(
        [outcome(d, DECLINED) if d.acquirers[0] == "b" else outcome(d) for d in decisions]
    )
    assert "points worse" in sidecar.restart().stats().stopped_rules["default"]
    assert sidecar.route().reason.startswith("guard: ") and sidecar.share("a") == 1
    sidecar.ctl("resume")
    sidecar.report(sidecar.route())
    assert sidecar.share("b") > 0.3


@pytest.fixture(scope="module")
def retrying():
    config = "learn_from_cardholder_declines = false\nstrategy = 'thompson'\n"
    config += (
        "[retry]\ntechnical_declines = true\n[codes.'own:7']\ndecline_class = "
        "'technical'\nretry = true\n"
    )
    config += "[points.tagline]\noptions = ['x', 'y']\nstrategy = 'multi-fingered'\n"
    with Sidecar(config=config + "parameters.payouts = {free = 1, pro = 50}") as sidecar:
        yield sidecar


@pytest.mark.parametrize(
    ("code", "advice", "attempt", "expected"),
    [
        ("iso:91", "", 0, (True, "technical", 0)),
        ("ISO:5", "", 0, (True, "technical", 0)),
        ("own:07", "", 0, (True, "technical", 0)),
        ("iso:91", "", 1, (False, "technical", 0)),
        ("iso:91", "mac:03", 0, (False, "technical", 0)),
        ("iso:51", "mac:25", 0, (False, "discretionary", 86_400)),
        ("iso:14", "", 0, (False, "discretionary", 0)),
        ("adyen:UNKNOWN", "", 0, (False, "technical", 0)),
        ("adyen:fraud", "", 0, (False, "fraud", 0)),
        ("91", "", 0, (False, "unknown", 0)),
        ("", "", 0, (False, "unknown", 0)),
    ],
)
def test_retry_advice(retrying, code, advice, attempt, expected):
    answer = retrying.report(
        retrying.route(attempt=attempt), DECLINED, response_code=code, advice_code=advice
    )
    assert (answer.try_next_acquirer, answer.decline_class, answer.retry_after_seconds) == expected


def test_what_is_left_out_of_learning(retrying):
    unlearned = request(merchant="quiet")
    unlearned.do_not_learn = True
    retrying.report(retrying.stub.Route(unlearned))
    retrying.report(retrying.route(merchant="quiet"), do_not_learn=True)
    retrying.report(retrying.route(merchant="quiet"), DECLINED, response_code="iso:51")
    retrying.report(retrying.route(merchant="quiet"), DECLINED, response_code="iso:05")
    assert (
        sum(e["outcomes"] for e in retrying.ask("inspect", "--merchant", "quiet")["estimates"]) == 1
    )


def test_another_decision_point_has_its_own_options_and_strategy(retrying):
    for _ in range(10):
        routes = [request(("y", "x", "z")) for _ in range(50)]
        for route in routes:
            route.decision_point = "tagline"
        decisions = retrying.exchange(routes).routes
        retrying.deliver(
            [outcome(d, payout="pro" if d.acquirers[0] == "y" else "free") for d in decisions]
        )
    assert {tuple(decision.acquirers) for decision in decisions} == {("y", "x")}
    assert "y" not in [each.name for each in retrying.stats().acquirers]


def test_the_cli_routes_reports_and_watches(sidecar):
    token = sidecar.ask("route", "-a", "a,b", "--country", "DE")["token"]
    report = "report", "--token", token, "--acquirer", "a", "--result", "not-sent"
    assert sidecar.ctl(*report).stdout == "accepted; it is safe to try the next acquirer\n"
    assert sidecar.ask(*report)["disposition"] == "DISPOSITION_DUPLICATE"
    sidecar.teach({"a": 0.9, "b": 0.8}, issuer_country="DE")
    sidecar.teach({"a": 0, "b": 0.8}, count=60, issuer_country="DE")
    assert "outage" in sidecar.ctl("inspect", "--country", "DE").stdout
    assert "outage: a" in sidecar.ctl("watch", "--every", "0.1", "--count", "2").stdout
    sidecar.stop()
    assert "Start one with `authroute serve`" in sidecar.ctl("stats", check=False).stderr
