"""The cases of docs/clients.md. The Java and the Python client both pass each of them."""

import json
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf import json_format

from authroute_client import Client
from authroute_client.v1 import router_pb2 as api
from authroute_client.v1.router_pb2_grpc import RouterServicer, add_RouterServicer_to_server
from tests.harness import eventually
from tests.java import Driver


class Scripted(RouterServicer):
    """Reverses the acquirers, until a case tells it otherwise."""

    def __init__(self, target):
        self.target, self.server = target, None
        self.order = lambda offered: offered[::-1]
        self.receipt = api.ReportOutcomeResponse(disposition=api.DISPOSITION_ACCEPTED)
        self.drains, self.outcomes, self.awake = api.Drains(), [], threading.Event()
        self.awake.set()

    def start(self):
        self.server = grpc.server(ThreadPoolExecutor(32))
        add_RouterServicer_to_server(self, self.server)
        self.server.add_insecure_port(self.target)
        self.server.start()

    def stop(self):
        self.awake.set()
        if self.server:
            self.server.stop(0).wait()

    def Exchange(self, requests, context):
        for request in requests:
            self.awake.wait()
            response = api.ExchangeResponse(
                outcomes=[self.receipt] * len(request.outcomes), drains=self.drains
            )
            self.outcomes += request.outcomes
            for route in request.routes:
                response.routes.add(
                    acquirers=self.order(route.acquirers), source=api.SOURCE_LEARNED, token=b"t"
                )
            yield response


class PythonDriver:
    """The same commands as the Java CaseDriver."""

    def __call__(self, command, *words):
        try:
            return getattr(self, command)(*words)
        except ValueError:
            return "refused"

    def open(self, target, deadline_ms, queue):
        self.client = Client(target, deadline_ms=deadline_ms, max_queued_outcomes=queue)

    def route(self, text):
        asked = json_format.Parse(text, api.RouteRequest())
        made = self.decision = self.client.route(
            asked.payment,
            asked.acquirers,
            attempt=asked.attempt,
            earlier=asked.earlier,
            decision_point=asked.decision_point,
        )
        return json_format.MessageToDict(
            api.RouteResponse(acquirers=made.acquirers, source=made.source, reason=made.reason)
        )

    def route_all(self, text, count):
        decisions = self.client.route_all([json_format.Parse(text, api.RouteRequest())] * count)
        return sum(not decision.reason for decision in decisions)

    def report(self, acquirer, result):
        self.receipt = self.client.report(self.decision, acquirer, api.Result.Value(result))

    def advice(self):
        return self.receipt.try_next_acquirer()

    def available(self):
        return self.client.available

    def flush(self, timeout_ms):
        return self.client.flush(timeout_ms / 1000)

    def count(self, name):
        return self.client.counters()[name]

    def close(self):
        self.client.close(0.5)


@pytest.fixture(scope="module", params=["python", "java", "java-async"])
def driver(request):
    if request.param == "python":
        yield PythonDriver()
        return
    java, route = Driver("CaseDriver"), "route_async" if request.param == "java-async" else "route"
    yield lambda command, *words: java(route if command == "route" else command, *words)
    java.close()


@pytest.fixture
def server(driver):
    with tempfile.TemporaryDirectory(prefix="ar") as folder:
        yield (scripted := Scripted(f"unix:{folder}/sock"))
        driver("close")
        scripted.stop()


def connect(driver, server, deadline_ms=2000, queue=100):
    server.start()
    driver("open", server.target, deadline_ms, queue)
    eventually(lambda: driver("available"))


def asked(acquirers="ab", **payment):
    return json.dumps(
        {"payment": {"id": "p1", **payment}, "acquirers": list(acquirers), "attempt": 1}
    )


def route(driver, *arguments, **payment):
    """The order as one string, and the reason's code."""
    answer = driver("route", asked(*arguments, **payment))
    assert (answer["source"] == "SOURCE_FALLBACK") == ("reason" in answer)
    return "".join(answer["acquirers"]), answer.get("reason", "").partition(":")[0]


def test_the_sidecars_order_is_used_and_its_token_goes_back(driver, server):
    connect(driver, server)
    assert route(driver, merchant="shop") == ("ba", "")
    driver("report", "b", "RESULT_APPROVED")
    assert driver("flush", 30_000) and driver("count", "outcomes.accepted") == 1
    assert [(each.token, each.payment) for each in server.outcomes] == [
        (b"t", api.Payment(id="p1"))
    ]


def test_with_no_sidecar_it_routes_by_itself_and_reports_later(driver, server):
    driver("open", server.target, 2000, 100)
    assert route(driver, "abca") == ("abc", "unavailable")
    driver("report", "a", "RESULT_DECLINED")
    assert not driver("flush", 100)
    server.start()
    assert driver("flush", 30_000)
    eventually(lambda: driver("available"))  # Java's routes reconnect apart from its outcomes
    assert route(driver) == ("ba", "")
    assert [(each.token, each.payment.id, each.attempt) for each in server.outcomes] == [
        (b"", "p1", 1)
    ]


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


def test_a_full_queue_and_closing_drop_outcomes_and_count_them(driver, server):
    driver("open", server.target, 2000, 3)
    route(driver)
    for _ in range(5):
        driver("report", "a", "RESULT_APPROVED")
    assert driver("count", "outcomes.dropped") == 2
    driver("close")
    assert driver("count", "outcomes.dropped") == driver("count", "outcomes.reported") == 5
    assert route(driver) == ("ab", "closed")


def test_without_advice_only_an_unsent_attempt_may_be_retried(driver, server):
    driver("open", server.target, 2000, 100)
    for result in ("APPROVED", "DECLINED", "UNKNOWN", "PENDING", "NOT_SENT"):
        route(driver, id=result)
        driver("report", "a", f"RESULT_{result}")
        assert driver("advice") == (result == "NOT_SENT")


@pytest.mark.parametrize("charged", ["APPROVED", "UNKNOWN", "PENDING"])
def test_without_advice_no_retry_follows_a_possible_charge_or_comes_twice(driver, server, charged):
    driver("open", server.target, 2000, 100)
    route(driver)
    for acquirer, result, advice in (
        ("a", "NOT_SENT", True),
        ("a", "NOT_SENT", False),
        ("b", charged, False),
        ("c", "NOT_SENT", False),
    ):
        driver("report", acquirer, f"RESULT_{result}")
        assert driver("advice") == advice


def test_the_sidecars_advice_is_passed_on(driver, server):
    connect(driver, server)
    route(driver)
    for result, advice in ("DECLINED", True), ("NOT_SENT", False):
        server.receipt.try_next_acquirer = advice
        driver("report", "a", f"RESULT_{result}")
        assert driver("advice") == advice


def test_the_callers_own_mistakes(driver, server):
    connect(driver, server)
    assert driver("route", asked("")) == "refused"
    assert route(driver, merchant="x" * 10_000) == ("ab", "too-large")
    assert route(driver) == ("ba", "")


def test_a_billing_run_is_routed_whole(driver, server):
    connect(driver, server)
    assert driver("route_all", asked(), 5000) == 5000
