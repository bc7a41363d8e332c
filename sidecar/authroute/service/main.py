"""Wires a sidecar together: listen first, load behind, then keep house until told to stop."""

import asyncio
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from authroute.service.fallback import hinted_drains
from authroute.service.listen import Tls, bind
from authroute.service.log import Sink
from authroute.service.problems import Problems
from authroute.service.rpc import Service
from authroute.storage.folder import Folder
from authroute.v1.router_pb2_grpc import add_RouterServicer_to_server

if TYPE_CHECKING:
    from authroute.service.core import Core

_log = structlog.get_logger()
_ROUTER = "authroute.v1.Router"
_TICK_S = 1.0
_SERVER_OPTIONS = (("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", 8 << 20))
_MOST_CALLS = 2048
_STATUS = health_pb2.HealthCheckResponse

Result = TypeVar("Result")


@dataclass(frozen=True)
class Options:
    listen: str
    state_dir: Path
    config: Path | None
    clock: str
    tls: Tls | None
    metrics: str | None
    fleet: str | None


class StartError(Exception):
    pass


async def serve(options: Options, sink: Sink) -> None:
    os.umask(0o027)
    sys.setswitchinterval(0.0005)  # how long a background thread may keep a payment waiting
    folder, problems = Folder(options.state_dir), Problems()
    folder.lock()
    problems.sources.append(
        lambda: {"log": "nobody is reading stderr"} if sink.is_blocked() else {}
    )
    service = Service(folder, problems, hinted_drains(folder.drains))
    server = grpc.aio.server(options=_SERVER_OPTIONS, maximum_concurrent_rpcs=_MOST_CALLS)
    health_service = health.aio.HealthServicer()
    await health_service.set(_ROUTER, _STATUS.NOT_SERVING)
    add_RouterServicer_to_server(service, server)
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    reflection.enable_server_reflection(
        [_ROUTER, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    address = bind(server, options.listen, options.tls)
    if options.metrics:
        from authroute.service.metrics import serve_metrics

        serve_metrics(options.metrics, service)
    await server.start()
    _log.info("listening", address=address, state_dir=str(folder.path))
    running = asyncio.create_task(_run(options, folder, service, health_service))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    try:
        await running
    except asyncio.CancelledError:
        _log.info("stopping")
    finally:
        await server.stop(0.2)
        if service.core:
            service.core.keeper.close()


async def _run(
    options: Options, folder: Folder, service: Service, health_service: health.aio.HealthServicer
) -> None:
    loop = asyncio.get_running_loop()
    core, content = await _in_background(lambda: _load(options, folder, service.problems, loop))
    gc.freeze()  # numba's many objects would make each full collection a long pause
    gc.set_threshold(20_000)
    async with asyncio.TaskGroup() as tasks:
        if options.config:
            from authroute.service.reload import follow

            tasks.create_task(follow(options.config, content, core, bool(options.fleet)))
        if options.fleet:
            from authroute.fleet.link import Link
            from authroute.fleet.member import Member

            member = Member(core.router, core.obey)
            link = Link(options.fleet, member, core.clock.now, options.clock == "event")
            service.problems.sources.append(link.problems)
            service.gauges.append(("fleet_lag_seconds", "Since the last exchange", link.lag_s))
            tasks.create_task(link.run())
            await link.tried.wait()  # so that a new pod's first answers are not a cold one's
        service.open(core)
        backlog = "checkpoint_lag_records", "Journal records not yet in a checkpoint"
        service.gauges.append((*backlog, lambda: core.keeper.backlog))
        _log.info("ready", strategy=core.router.config.strategy, keys=core.router.tables.keys())
        while True:
            try:
                core.tick()
            except Exception as error:
                service.problems.failed("store", error)
            service.problems.log_changes()
            is_well = not service.problems.current()
            await health_service.set(_ROUTER, _STATUS.SERVING if is_well else _STATUS.NOT_SERVING)
            await asyncio.sleep(_TICK_S)


def _load(
    options: Options, folder: Folder, problems: Problems, loop: asyncio.AbstractEventLoop
) -> tuple["Core", bytes]:
    from authroute.routing.config_file import BadConfigError, parse_config
    from authroute.service import explain, on_call, views  # noqa: F401  (not in mid-request)
    from authroute.service.clock import EventClock, WallClock
    from authroute.service.core import Core
    from authroute.service.reload import read_config, version_of
    from authroute.service.warm_up import warm_up, warm_up_recovery, with_every_control
    from authroute.storage.keeper import keep

    try:
        config = parse_config(content := read_config(options.config))
    except BadConfigError as error:
        raise StartError(f"{options.config}: {error}") from None
    clock = EventClock() if options.clock == "event" else WallClock()
    core = Core(keep(folder, config, loop), clock, problems)
    core.configure(config, version_of(content))
    warm_up_recovery(warm_up(config, bool(options.fleet)))
    if options.config:  # so that switching a control on needs no compiling
        warm_up(with_every_control())
    return core, content


async def _in_background(work: Callable[[], Result]) -> Result:
    """Unlike an executor's, this thread does not keep a stopping process alive."""
    future: Future[Result] = Future()

    def run() -> None:
        future.set_running_or_notify_cancel()
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="load", daemon=True).start()
    return await asyncio.wrap_future(future)
