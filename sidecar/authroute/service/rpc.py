"""The gRPC methods. They answer from the first moment: with the fallback until state has loaded.

Modules that need numba are imported where they are used, as it takes most of a second to load.
"""

import asyncio
import bisect
import functools
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Container
from typing import TYPE_CHECKING, Any

import grpc

from authroute.routing.reasons import Reason, Verdict, reason_text
from authroute.service.fallback import rejection, static_order
from authroute.service.problems import Problems
from authroute.storage.folder import Folder
from authroute.v1 import router_pb2 as api
from authroute.v1.router_pb2_grpc import RouterServicer

if TYPE_CHECKING:
    from authroute.service.core import Core

MAX_BATCH = 4096
LATENCY_BOUNDS_S = (0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 1.0)
_SLICE = 256  # other callers get a turn between slices of a large batch

Context = grpc.aio.ServicerContext
Method = Callable[..., Awaitable[Any]]


def _for_people(method: Method) -> Method:
    """For calls off the payment path: a refusal names its cause, and a bug shows no details."""

    @functools.wraps(method)
    async def call(self: "Service", request: Any, context: Context) -> Any:
        if self.core is None:
            await context.abort(grpc.StatusCode.UNAVAILABLE, "state is still loading; try again")
        try:
            return await method(self, request, self.core)
        except ValueError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except Exception as error:
            self.problems.failed("service", error)
            await context.abort(grpc.StatusCode.INTERNAL, "the sidecar failed; see its log")

    return call


class Service(RouterServicer):
    def __init__(self, folder: Folder, problems: Problems, drained: Container[str]) -> None:
        self.core: Core | None = None
        self.problems = problems
        self.latencies = [0] * (len(LATENCY_BOUNDS_S) + 1)
        self.latency_total_s = 0.0
        self.gauges: list[tuple[str, str, Callable[[], float]]] = []  # name, meaning, reader
        self._folder, self._drained = folder, drained
        self._while_loading: Counter[str] = Counter()
        self._explaining = asyncio.Lock()

    def open(self, core: "Core") -> None:
        core.state.totals.add(Reason.LOADING, self._while_loading["routes"])
        core.state.totals.add(Verdict.LOADING, self._while_loading["outcomes"])
        self.core = core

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
        if self.core is None:
            return api.GetStatsResponse(problems=self.problems.current())
        from authroute.service.views import stats

        return stats(self.core)

    async def GetStats(self, request: api.GetStatsRequest, context: Context) -> Any:
        return self.stats()

    @_for_people
    async def Inspect(self, request: api.InspectRequest, core: "Core") -> api.InspectResponse:
        from authroute.service.views import inspect

        return inspect(core, request.route)

    @_for_people
    async def Explain(self, request: api.ExplainRequest, core: "Core") -> api.ExplainResponse:
        from authroute.service.explain import explain
        from authroute.storage.entries import find_files

        def search() -> api.ExplainResponse:
            files = find_files([self._folder.journal] if self._folder.journal.exists() else [])
            return explain(request.payment_id, files, lambda damage: None)

        await core.keeper.flush()
        async with self._explaining:
            return await asyncio.to_thread(search)

    @_for_people
    async def Command(self, request: api.CommandRequest, core: "Core") -> api.CommandResponse:
        from authroute.service.on_call import carry_out

        summary = carry_out(core, request)
        if not await core.keeper.flush():
            summary += ". Warning: the journal cannot be written, so a restart may undo this"
        return api.CommandResponse(summary=summary)
