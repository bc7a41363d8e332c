"""The exchange, step by step, against a real Redis."""

import dataclasses
import itertools

import pytest

from authroute.fleet.member import Member
from authroute.lab.simulation.markets import MARKETS
from authroute.lab.simulation.player import play
from authroute.routing.commands import Command
from tests.desk import START, Desk
from tests.fleet.pods import Pods, Redis, exchange


@pytest.fixture
def server():
    with Redis() as running:
        yield running


class Pod(Desk):
    def __init__(self, server, config="", seed=0):
        super().__init__(config, seed)
        self.server, self.member = server, Member(self.router, self.router.obey)

    def sync(self):
        exchange(self.member, self.server, self.now)
        return self

    def known(self, **fields):
        return round(sum(each.outcomes for each in self.estimates(**fields)))


def sync(*pods, rounds=3):
    for pod in pods * rounds:
        pod.sync()


def test_evidence_adds_up_once_even_when_an_answer_is_lost(server):
    one, two = Pod(server), Pod(server)
    one.tell("AB" * 50)
    server.script(args=one.member.offer(START, True))  # applied, but the pod never hears
    one.tell("AB" * 10)
    two.tell("AB" * 20)
    sync(one, two)
    assert one.known() == two.known() == Pod(server).sync().known() == 160


def test_what_was_restored_is_never_added_again(server):
    old = Pod(server)
    old.tell("AB" * 50)
    sync(old)
    old.member = Member(old.router, old.router.obey)  # a restart
    sync(old)
    assert Pod(server).sync().known() == old.known() == 100


def test_a_wipe_erases_nothing(server):
    one, two = Pod(server), Pod(server)
    one.tell("AB" * 50, bin="411111")
    one.router.obey([Command(kind="pause", subject="*", issued=START)])
    sync(one, two)
    server.client.flushall()
    two.tell("AB" * 5, bin="522222")
    sync(two, one)
    newcomer = Pod(server).sync()
    assert one.known() == two.known() == newcomer.known() == 110
    assert newcomer.chances(bin="411111") == pytest.approx(one.chances(bin="411111"), abs=0.01)
    assert newcomer.router.commands.ruling("default").kind == "pause"


@pytest.mark.parametrize("spoil", ["types", "values", "numbers"])
def test_malformed_values_are_dropped_and_replaced(server, spoil):
    pod, client = Pod(server), server.client
    pod.tell("AB" * 50)
    pod.router.obey([Command(kind="pause", subject="*", issued=START)])
    sync(pod)
    for key in client.keys("*"):
        if spoil == "types":
            client.delete(key), client.lpush(key, "junk")
        elif client.type(key) == b"hash":
            for field, value in client.hgetall(key).items():
                nans = value[:32] + b"\xff" * 8 + value[40:]
                client.hset(key, field, nans if spoil == "numbers" else value[3:])
    pod.tell("AB")
    sync(pod)
    assert pod.member.malformed and pod.known() == Pod(server).sync().known() == 102
    assert sum(pod.chances()) == pytest.approx(1)


def test_an_incident_reaches_other_pods_and_a_newcomer(server):
    one, two = Pod(server), Pod(server)
    one.teach({"a": 0.9, "b": 0.8}, 3000)
    sync(one, two)
    for _ in range(20):
        one.live({"a": 0, "b": 0.8}, 10)
        two.now = one.now
        sync(one, two, rounds=1)
    newcomer = Pod(server)
    newcomer.now = one.now
    assert two.chances()[1] > 0.9 and two.incidents()[0].severity == "outage"
    assert newcomer.sync().estimates()[0].rate < 0.7


def test_contract_shares_and_the_guard_hold_across_pods(server):
    one, two = (Pod(server, "acquirers.a.min_percent = 30", seed) for seed in (1, 2))
    one.teach({"a": 0.7, "b": 0.9})
    firsts = ""
    for _ in range(50):
        firsts += one.live({"a": 0.7, "b": 0.9}, 40, 20, 0) + two.live({"b": 0.9}, 40, 20, 0)
        sync(two, one, rounds=1)
    assert firsts.count("a") / len(firsts) == pytest.approx(0.3, abs=0.015)
    config = "strategy = 'weighted-split'\nparameters.first_share = 0\nholdout_percent = 50"
    pods = [Pod(server, config, seed) for seed in range(4)]
    for pod in pods:  # each alone has too few to judge by
        pod.sync().live({"a": 1, "b": 0}, 120, 60)
        sync(*pods, rounds=2)
    assert {pod.router.commands.ruling("default").kind for pod in pods} == {"guard"}


@pytest.mark.many_seeds
def test_pods_learn_nearly_as_one(server):
    market = dataclasses.replace(MARKETS["market"], days=5, refresh_s=1800)
    played = play(market.build(1), [Pods(1), Pods(8, server), Pods(8)], 1)
    single, fleet, isolated = (played.best.sum() - each.sum() for each in played.routed)
    assert fleet < 1.25 * single < isolated


def test_a_combination_that_one_pod_finds_is_used_by_all(server):
    one, two = Pod(server), Pod(server)
    for _ in range(40):
        for currency, device in itertools.product(("EUR", "USD"), ("phone", "tv")):
            is_b_better = (currency == "EUR") == (device == "tv")
            rates = {"a": 0.7, "b": 0.9} if is_b_better else {"a": 0.9, "b": 0.7}
            one.teach(rates, 20, currency=currency, **{"attributes.device": device})
    sync(one, two)
    assert two.chances(currency="EUR", **{"attributes.device": "tv"})[1] > 0.95
    assert two.chances(currency="USD", **{"attributes.device": "tv"})[0] > 0.95


def test_redis_fades_sums_as_a_pod_does(server):
    alone, one = Desk(), Pod(server)
    for _ in range(5):
        for desk in (alone, one):
            desk.now += 86_400
            desk.tell("AaBAB" * 200, bin="411111")
        sync(one)
    tables = [desk.router.shared()["/adaptive/effects"].sums.known for desk in (alone, one)]
    expected, found = (table.rows["sums"][:200, :-1].sum(axis=0).tolist() for table in tables)
    assert found == pytest.approx(expected, rel=0.03)
