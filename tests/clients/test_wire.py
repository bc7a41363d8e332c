"""The cases of docs/client-specification.md that need a real connection."""

import pytest

from authroute_client.v1 import router_pb2 as api
from tests.clients.stand_ins import connect, route
from tests.harness import eventually


@pytest.fixture
def server(driver, scripted):
    yield scripted
    driver("close")


@pytest.mark.parametrize("order", [[], ["a", "stranger"], ["a", "a"]])
def test_an_answer_that_is_no_order_of_the_offer_is_not_used(driver, server, order):
    connect(driver, server)
    server.order = lambda offered: order
    assert route(driver) == ("ab", "bad-answer")


def test_a_frozen_sidecar_opens_the_breaker_and_a_thawed_one_closes_it(driver, server):
    connect(driver, server, deadline_ms=100)
    server.awake.clear()
    assert route(driver)[1] in ("timeout", "breaker-open")
    eventually(lambda: route(driver) == ("ab", "breaker-open"))
    assert driver("count", "routes.fallback.breaker-open") > 0
    server.awake.set()
    eventually(lambda: route(driver) == ("ba", ""))


def test_a_drained_acquirer_goes_last_in_the_fallback_until_its_time_is_up(driver, server):
    server.drains.acquirers.add(acquirer="a", remaining_ms=3_600_000)
    server.drains.acquirers.add(acquirer="b", remaining_ms=1)
    connect(driver, server)
    server.stop()
    eventually(lambda: route(driver, "abc") == ("bca", "unavailable"))
    assert route(driver, "a")[0] == "a"


def test_an_outcome_that_is_put_off_is_sent_again_and_a_rejected_one_is_not(driver, server):
    connect(driver, server)
    route(driver)
    server.receipt = api.ReportOutcomeResponse(
        disposition=api.DISPOSITION_REJECTED, send_again=True
    )
    driver("report", "b", "RESULT_APPROVED")
    eventually(lambda: len(server.outcomes) >= 3)
    server.receipt = api.ReportOutcomeResponse(disposition=api.DISPOSITION_REJECTED)
    assert driver("flush", 30_000) and driver("count", "outcomes.rejected") == 1


def test_the_sidecars_advice_is_passed_on(driver, server):
    connect(driver, server)
    route(driver, "abc")
    for result, advice in ("DECLINED", True), ("NOT_SENT", False):
        server.receipt.try_next_acquirer = advice
        driver("report", "a", f"RESULT_{result}")
        assert driver("advice") == advice


def test_no_payment_waits_behind_an_outcome(driver, server):
    connect(driver, server)
    server.disk.clear()
    route(driver)
    driver("report", "b", "RESULT_APPROVED")
    assert not driver("flush", 200)
    assert route(driver) == ("ba", "")
