"""Serves Prometheus metrics.

The number of series is bounded: a label is a fixed word, a rule's name, or one of a limited number
of acquirers and places. A scrape arrives on another thread, so it asks the event loop for a
snapshot.
"""

import asyncio
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from authroute.payments.reasons import Reason, Verdict, code, source_of
from authroute.service.process.listen import AddressError, split_port
from authroute.service.rpc import LATENCY_BOUNDS_S, Service
from authroute_client.v1 import router_pb2 as api

_PARTS = (
    "journal",
    "store",
    "config",
    "acquirers",
    "rules",
    "secret",
    "fleet",
    "archive",
    "strategy",
    "router",
    "service",
    "log",
)
_MAX_PLACES = 100  # that are ever named in one process's incidents
_SOURCES = ("", "learned", "static", "fallback")

Samples = Mapping[tuple[str, ...], float]


def serve_metrics(address: str, service: Service) -> None:
    """Starts an HTTP server at HOST:PORT. Call it on the event loop. Raises AddressError."""
    registry = CollectorRegistry(auto_describe=False)
    ProcessCollector(registry=registry)
    registry.register(_Metrics(service, asyncio.get_running_loop()))
    host, port = split_port(address)
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        raise AddressError(f"cannot serve metrics on {address}: {error.strerror}") from None


class _Metrics(Collector):
    def __init__(self, service: Service, loop: asyncio.AbstractEventLoop) -> None:
        self._service = service
        self._loop = loop
        self._places: set[str] = set()

    def collect(self) -> Iterator[Metric]:
        stats, gauges = asyncio.run_coroutine_threadsafe(self._snapshot(), self._loop).result(5)
        yield _gauge("ready", "1 once state has loaded", (), {(): stats.ready})
        problems: Samples = {(part,): part in stats.problems for part in _PARTS}
        yield _gauge("problem", "1 while a part is in trouble", ["part"], problems)
        for name, (meaning, value) in gauges.items():
            yield _gauge(name, meaning, (), {(): value})
        if stats.ready:  # totals survive a restart, so they must not read 0 meanwhile
            yield from _totals(stats)
            yield from _current_gauges(stats)
            yield self._incidents(stats)
        counts = itertools.accumulate(self._service.latencies)
        yield HistogramMetricFamily(
            "authroute_route_seconds",
            "Time inside the sidecar of the message that carried each payment",
            buckets=list(zip([*map(str, LATENCY_BOUNDS_S), "+Inf"], counts, strict=True)),
            sum_value=self._service.latency_total_s,
        )

    def _incidents(self, stats: api.GetStatsResponse) -> Metric:
        labels = "acquirer", "scope", "place", "severity"
        found = (
            (i.acquirer or "every acquirer", i.scope, self._place(i), i.severity)
            for i in stats.incidents
        )
        samples: Samples = Counter(found)
        return _gauge("incidents", "Incidents now", labels, samples)

    def _place(self, incident: api.Incident) -> str:
        if incident.scope == "all":
            return "everywhere"
        if incident.where and len(self._places) < _MAX_PLACES:
            self._places.add(incident.where)
        return incident.where if incident.where in self._places else f"some {incident.scope}"

    async def _snapshot(self) -> tuple[api.GetStatsResponse, dict[str, tuple[str, float]]]:
        gauges = {name: (meaning, read()) for name, meaning, read in self._service.gauges}
        return self._service.stats(), gauges


def _totals(stats: api.GetStatsResponse) -> Iterator[Metric]:
    reasons = {"learned": stats.learned, **stats.decision_reasons}
    decisions: Samples = {
        (_SOURCES[source_of(r)], code(r)): reasons.get(code(r), 0) for r in Reason
    }
    yield _counter("decisions", "Payments routed", ["source", "reason"], decisions)
    verdicts = {"accepted": stats.outcomes_accepted, "duplicate": stats.outcomes_duplicate}
    verdicts.update(stats.rejection_reasons)
    outcomes: Samples = {(code(verdict),): verdicts.get(code(verdict), 0) for verdict in Verdict}
    yield _counter("outcomes", "Outcomes received", ["verdict"], outcomes)
    meaning = "Attempts that stayed pending too long, and counted as not paid"
    yield _counter("pending_expired", meaning, (), {(): stats.pending_expired})
    for field, meaning in (
        ("routed_first", "Payments for which an acquirer went first"),
        ("attempts", "Final outcomes at an acquirer"),
        ("approved", "Approvals at an acquirer"),
    ):
        samples: Samples = {(each.name,): getattr(each, field) for each in stats.acquirers}
        yield _counter(field, meaning, ["acquirer"], samples)


def _current_gauges(stats: api.GetStatsResponse) -> Iterator[Metric]:
    yield _gauge("unanswered", "Decisions with no final outcome", (), {(): stats.unanswered})
    yield _gauge("keys", "Keys in memory", (), {(): stats.keys})
    drains: Samples = {(drain.acquirer,): 1 for drain in stats.drains[:64]}
    yield _gauge("drained", "1 while an acquirer is drained", ["acquirer"], drains)
    stops: Samples = {
        (rule, "pause" if why.startswith("paused") else "guard"): 1
        for rule, why in stats.stopped_rules.items()
    }
    yield _gauge("rule_stopped", "1 while a rule is stopped", ["rule", "by"], stops)
    shares: Samples = {
        (contract.acquirer, kind): getattr(contract, kind)
        for contract in stats.contracts
        for kind in ("share", "min_share", "max_share")
    }
    yield _gauge("contract", "Shares in this period, and limits", ["acquirer", "kind"], shares)


def _counter(name: str, meaning: str, labels: Iterable[str], samples: Samples) -> Metric:
    return _filled(CounterMetricFamily(f"authroute_{name}", meaning, labels=list(labels)), samples)


def _gauge(name: str, meaning: str, labels: Iterable[str], samples: Samples) -> Metric:
    return _filled(GaugeMetricFamily(f"authroute_{name}", meaning, labels=list(labels)), samples)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, samples: Samples) -> Metric:
    for labels, value in samples.items():
        family.add_metric(labels, float(value))
    return family
