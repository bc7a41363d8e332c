"""The gRPC methods. They answer from the first moment: with the fallback until state has loaded."""

import asyncio
import bisect
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Container
from typing import TYPE_CHECKING, Any

import grpc

from authroute.payments.reasons import Reason, Verdict, reason_text
from authroute.service.fallback import rejection, static_order
from authroute.service.problems import Problems
from authroute_client.v1 import router_pb2 as api
from authroute_client.v1.router_pb2_grpc import RouterServicer

if TYPE_CHECKING:  # they need numba, which takes most of a second to load
    from authroute.service.admin.desk import Desk
    from authroute.service.core import Core

MAX_BATCH = 4096
LATENCY_BOUNDS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 1.0)
_SLICE = 256  # other callers get a turn between slices of a large batch

Context = grpc.aio.ServicerContext


class Service(RouterServicer):
    def __init__(self, problems: Problems, drained: Container[str]) -> None:
        self.core: Core | None = None
        self._desk: Desk | None = None
        self.problems = problems
        self.latencies = [0] * (len(LATENCY_BOUNDS_S) + 1)
        self.latency_total_s = 0.0
        self.gauges: list[tuple[str, str, Callable[[], float]]] = []  # name, meaning, reader
        self._drained = drained
        self._while_loading: Counter[str] = Counter()

    def open(self, core: "Core", desk: "Desk") -> None:
        core.state.totals.add(Reason.LOADING, self._while_loading["routes"])
        core.state.totals.add(Verdict.LOADING, self._while_loading["outcomes"])
        self.core = core
        self._desk = desk

    async def Route(self, request: api.RouteRequest, context: Context) -> api.RouteResponse:
        if not request.acquirers:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, reason_text(Reason.NO_ACQUIRERS))
        return (await self._exchange([request], [])).routes[0]

    async def ReportOutcome(
        self, request: api.ReportOutcomeRequest, context: Context
    ) -> api.ReportOutcomeResponse:
        return (await self._exchange([], [request])).outcomes[0]

    async def Exchange(
        self, requests: AsyncIterator[api.ExchangeRequest], context: Context
    ) -> AsyncIterator[api.ExchangeResponse]:
        async for request in requests:
            if max(len(request.routes), len(request.outcomes)) > MAX_BATCH:
                limit = f"a batch holds at most {MAX_BATCH} routes and {MAX_BATCH} outcomes"
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, limit)
            response = await self._exchange(request.routes[:], request.outcomes[:])
            if self.core:
                response.drains.acquirers.extend(self.core.drains())
                response.drains.SetInParent()
            yield response

    async def _exchange(
        self, routes: list[api.RouteRequest], outcomes: list[api.ReportOutcomeRequest]
    ) -> api.ExchangeResponse:
        if (core := self.core) is None:
            self._while_loading.update(routes=len(routes), outcomes=len(outcomes))
            return api.ExchangeResponse(
                routes=[static_order(each, Reason.LOADING, self._drained) for each in routes],
                outcomes=[rejection(Verdict.LOADING, each.result) for each in outcomes],
            )
        began, acknowledgements = time.perf_counter(), []
        for start in range(0, len(outcomes), _SLICE):
            if start:
                await asyncio.sleep(0)
            acknowledgements.append(core.report(outcomes[start : start + _SLICE]))
        response = core.route(routes[:_SLICE]) if routes else api.ExchangeResponse()
        for start in range(_SLICE, len(routes), _SLICE):
            await asyncio.sleep(0)
            response.MergeFrom(core.route(routes[start : start + _SLICE]))
        if outcomes:
            is_kept = core.keeper.is_saving() and await core.keeper.flush()
            response.MergeFromString(b"".join(answer(is_kept) for answer in acknowledgements))
        if routes:
            took = time.perf_counter() - began
            self.latencies[bisect.bisect_left(LATENCY_BOUNDS_S, took)] += len(routes)
            self.latency_total_s += took * len(routes)
        return response

    def stats(self) -> api.GetStatsResponse:
        if self._desk is None:
            return api.GetStatsResponse(problems=self.problems.current())
        return self._desk.stats()

    async def GetStats(self, request: api.GetStatsRequest, context: Context) -> Any:
        return self.stats()

    async def Inspect(self, request: api.InspectRequest, context: Context) -> Any:
        return await self._for_people(context, lambda desk: desk.inspect(request))

    async def Explain(self, request: api.ExplainRequest, context: Context) -> Any:
        return await self._for_people(context, lambda desk: desk.explain(request))

    async def Command(self, request: api.CommandRequest, context: Context) -> Any:
        return await self._for_people(context, lambda desk: desk.command(request))

    async def _for_people(self, context: Context, call: Callable[["Desk"], Awaitable[Any]]) -> Any:
        """For calls off the payment path: a refusal names its cause, and a bug shows no details."""
        if self._desk is None:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "state is still loading; try again")
        try:
            return await call(self._desk)
        except ValueError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except Exception as error:
            self.problems.failed("service", error)
            await context.abort(grpc.StatusCode.INTERNAL, "the sidecar failed; see its log")
