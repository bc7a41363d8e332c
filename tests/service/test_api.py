"""The API of a real sidecar, as a client with plain stubs sees it."""

import random

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from authroute_client.v1 import router_pb2 as api
from tests.harness import APPROVED, CARD, DECLINED, NOT_SENT, eventually, outcome, request

ACCEPTED, DUPLICATE = api.DISPOSITION_ACCEPTED, api.DISPOSITION_DUPLICATE


@pytest.fixture
def sidecar(shared_sidecar):
    return shared_sidecar


def test_a_decision_has_a_full_order_a_chance_and_a_token(sidecar):
    names = [f"n{number}" for number in range(16)]
    decision = sidecar.route(names)
    assert sorted(decision.acquirers) == sorted(names)
    assert (decision.source, decision.reason) == (api.SOURCE_LEARNED, "")
    assert 0 < decision.probability <= 1 and decision.token
    assert sidecar.route(["only", "only"]).acquirers == ["only"]


def test_a_repeated_request_gets_the_same_answer(sidecar):
    requests = [request(("x", "y", "z"), merchant="repeat") for _ in range(1000)]
    first, again = (sidecar.exchange(requests).routes for _ in range(2))
    assert [(a.acquirers, a.probability) for a in first] == [
        (a.acquirers, a.probability) for a in again
    ]
    assert len({answer.acquirers[0] for answer in first}) == 3


def test_acquirers_are_known_by_name(sidecar):
    sidecar.teach({"good": 0.9, "poor": 0.5}, merchant="names")
    for offered in (("good", "poor"), ("poor", "good")):
        assert sidecar.share("good", acquirers=offered, merchant="names") > 0.95


def test_case_and_spaces_make_no_new_key(sidecar):
    sidecar.route(issuer_country="DE", variant="visadebit", interaction="ecommerce", currency="EUR")
    keys = sidecar.stats().keys
    sidecar.route(
        issuer_country=" de", variant="Visa Debit", interaction="ECOMMERCE\u00a0", currency="eur "
    )
    assert sidecar.stats().keys == keys


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (request(bin="41111"), "bad-bin"),
        (request(bin="41111x"), "bad-bin"),
        (request(merchant="é" * 65), "field-too-long"),
        (request(amount_minor=-1), "bad-amount"),
        (request([f"n{number}" for number in range(17)]), "bad-acquirers"),
        (request(["a", ""]), "bad-acquirers"),
        (request([]), "no-acquirers"),
        (api.RouteRequest(acquirers=["b", "a"], decision_point="unheard"), "unknown-point"),
    ],
)
def test_one_bad_item_falls_back_alone(sidecar, bad, reason):
    before, answer, after = sidecar.exchange([request(), bad, request(merchant="a\0b")]).routes
    assert (answer.source, answer.acquirers) == (api.SOURCE_FALLBACK, bad.acquirers)
    assert answer.reason.startswith(f"{reason}: ") and answer.probability == 1
    assert before.source == after.source == api.SOURCE_LEARNED


def test_only_a_request_with_no_acquirers_is_an_error(sidecar):
    assert sidecar.stub.Route(api.RouteRequest(acquirers=["a"])).source == api.SOURCE_LEARNED
    with pytest.raises(grpc.RpcError) as refusal:
        sidecar.route([])
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_the_batch_limit(sidecar):
    assert len(sidecar.exchange([request() for _ in range(4096)]).routes) == 4096
    with pytest.raises(grpc.RpcError, match="at most 4096"):
        sidecar.exchange([request()] * 4097)


def test_each_outcome_counts_once_and_the_numbers_reconcile(sidecar):
    before, asked = sidecar.stats(), request()
    decision = sidecar.stub.Route(asked)
    used, other = decision.acquirers
    damaged = bytes([decision.token[0] ^ 1]) + decision.token[1:]
    by_payment = {"payment": asked.payment, "acquirer": used, "result": APPROVED}
    cases = [
        (outcome(decision, api.RESULT_PENDING), ACCEPTED, ""),
        (outcome(decision, api.RESULT_PENDING), DUPLICATE, ""),
        (outcome(decision), ACCEPTED, ""),
        (outcome(decision, DECLINED), DUPLICATE, ""),
        (api.ReportOutcomeRequest(**by_payment), DUPLICATE, ""),
        (api.ReportOutcomeRequest(**by_payment, attempt=1), ACCEPTED, ""),
        (outcome(decision, acquirer=other), ACCEPTED, ""),
        (
            api.ReportOutcomeRequest(token=damaged, acquirer=used, result=APPROVED),
            None,
            "bad-token",
        ),
        (api.ReportOutcomeRequest(acquirer=used, result=APPROVED), None, "no-payment"),
        (outcome(decision, acquirer=" "), None, "bad-acquirer"),
        (outcome(decision, 99), None, "no-result"),
        (outcome(decision, response_code="x" * 129), None, "field-too-long"),
    ]
    answers = sidecar.exchange(outcomes=[case[0] for case in cases]).outcomes
    assert [(a.disposition, a.reason.partition(":")[0]) for a in answers] == [
        (disposition or api.DISPOSITION_REJECTED, reason) for _, disposition, reason in cases
    ]
    after = sidecar.stats()
    kinds = "outcomes_accepted", "outcomes_duplicate", "outcomes_rejected", "outcomes_pending"
    assert [getattr(after, kind) - getattr(before, kind) for kind in kinds] == [4, 3, 5, 1]


def test_damaged_tokens_are_all_rejected(sidecar):
    token, rng = sidecar.route().token, random.Random(1)
    flipped = [
        (int.from_bytes(token) ^ 1 << bit).to_bytes(len(token)) for bit in range(8 * len(token))
    ]
    tokens = flipped + [rng.randbytes(rng.choice([1, 127, 128, 128, 500])) for _ in range(1000)]
    outcomes = [
        api.ReportOutcomeRequest(token=each, acquirer="a", result=APPROVED) for each in tokens
    ]
    assert {a.reason[:9] for a in sidecar.exchange(outcomes=outcomes).outcomes} == {"bad-token"}


def test_a_retry_is_advised_only_when_nothing_was_sent(sidecar):
    results = APPROVED, DECLINED, NOT_SENT, api.RESULT_UNKNOWN, api.RESULT_PENDING
    advice = [
        sidecar.report(sidecar.route(), r, response_code="iso:91").try_next_acquirer
        for r in results
    ]
    assert advice == [False, False, True, False, False]
    for earlier in (api.RESULT_UNKNOWN, api.RESULT_PENDING, APPROVED):
        decision = sidecar.route()
        sidecar.report(decision, earlier)
        assert not sidecar.report(decision, NOT_SENT).try_next_acquirer


def test_a_clients_clock_changes_nothing(sidecar):
    asked = request()
    asked.time_unix_ms = 1
    sidecar.stub.Route(asked)
    (attempt,) = sidecar.stub.Explain(api.ExplainRequest(payment_id=asked.payment.id)).attempts
    assert attempt.time_unix_ms > 1e12


def test_health_and_reflection(sidecar):
    check = health_pb2_grpc.HealthStub(sidecar.channel).Check
    for service in ("", "authroute.v1.Router"):
        asked = health_pb2.HealthCheckRequest(service=service)
        assert eventually(
            lambda asked=asked: check(asked).status == health_pb2.HealthCheckResponse.SERVING
        )
    assert (
        "authroute.v1.Router" in ProtoReflectionDescriptorDatabase(sidecar.channel).get_services()
    )


def test_no_card_number_is_stored_logged_or_echoed(new_sidecar):
    sidecar, spaced = new_sidecar().start(), "4111 1111 1111 1111"
    fields = [
        field.name for field in api.Payment.DESCRIPTOR.fields if field.type == field.TYPE_STRING
    ]
    routes = [request(**{name: text}) for name in fields for text in (CARD, f"card {spaced}.")]
    answers = sidecar.exchange([*routes, request([CARD, "b"])])
    texts = [{name: CARD} for name in ("acquirer", "response_code", "advice_code", "payout")]
    receipts = sidecar.exchange(
        outcomes=[outcome(sidecar.route(), DECLINED, **each) for each in texts]
    )
    said = [
        sidecar.ctl("explain", CARD).stdout,
        sidecar.ctl("pause", "--note", CARD).stdout,
        sidecar.ctl("pause", "--rule", CARD, check=False).stderr,
        sidecar.ctl("drain", CARD, "--for", "1h", check=False).stderr,
        sidecar.ctl("stats").stdout,
    ]
    assert "************1111" in said[0]
    sidecar.stop()
    everything = sidecar.everything_written() + "".join(said).encode()
    everything += answers.SerializeToString() + receipts.SerializeToString()
    assert CARD.encode() not in everything and spaced.encode() not in everything
