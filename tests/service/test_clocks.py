"""A real sidecar under a clock that is set while it runs, by libfaketime."""

from pathlib import Path

import pytest

from tests.harness import DECLINED, eventually, needs, outcome, request

DAY_S = 86_400


@pytest.fixture
def skewed(new_sidecar):
    def start(config, seconds):
        needs("faketime", "faketime")
        sidecar = new_sidecar(config=config)
        (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        sidecar.environment = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(sidecar.home / "skew"),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        (sidecar.home / "skew").write_text(f"{seconds:+d}\n")
        return sidecar.start()

    return start


def set_clock(sidecar, seconds):
    steps = sidecar.log.read_text().count("clock_stepped")
    (sidecar.home / "skew").write_text(f"{seconds:+d}\n")
    eventually(lambda: sidecar.log.read_text().count("clock_stepped") > steps)


def test_a_drain_and_a_repeat_last_as_long_as_they_were_meant_to(skewed):
    sidecar = skewed("# defaults", DAY_S)
    sidecar.ctl("drain", "a", "--for", "1h")
    asked = [request("bcd") for _ in range(50)]
    before = [answer.acquirers for answer in sidecar.exchange(asked).routes]
    sidecar.teach({"b": 0.1, "c": 0.9})
    for seconds in (DAY_S - 120, 0, 2 * DAY_S):
        set_clock(sidecar, seconds)
        (drain,) = sidecar.stats().drains
        assert sidecar.share("b") == 1 and drain.remaining_ms == pytest.approx(
            3_500_000, abs=100_000
        )
    sidecar.restart()
    assert sidecar.share("b") == 1
    assert [answer.acquirers for answer in sidecar.exchange(asked).routes] == before


def test_a_resume_under_a_fast_clock_leaves_the_guard_on(skewed):
    sidecar = skewed(
        "strategy = 'weighted-split'\nparameters.first_share = 0\nholdout_percent = 50", DAY_S
    )
    sidecar.ctl("resume")
    set_clock(sidecar, 0)
    decisions = sidecar.exchange([request() for _ in range(1000)]).routes
    sidecar.deliver(
        [outcome(d, DECLINED) if d.acquirers[0] == "b" else outcome(d) for d in decisions]
    )
    assert "guard" in sidecar.stats().stopped_rules["default"]
    sidecar.ctl("resume")
    assert not sidecar.stats().stopped_rules
