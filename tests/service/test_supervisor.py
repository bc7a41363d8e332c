"""`serve --supervise`: the process that a container watches never ends."""

import asyncio
import signal

import grpc
import psutil
import pytest

from authroute.service.rpc import MAX_STREAMS
from authroute_client.v1 import router_pb2 as api
from authroute_client.v1.router_pb2_grpc import RouterStub
from tests.harness import eventually


def child_of(sidecar):
    (child,) = eventually(psutil.Process(sidecar.process.pid).children)
    return child


def test_a_crash_and_a_freeze_are_recovered_from_and_a_stop_is_clean(new_sidecar):
    sidecar = new_sidecar("--supervise").start()
    sidecar.teach({"a": 0.9}, count=10)
    for harm, why in ((signal.SIGKILL, "signal 9"), (signal.SIGSTOP, "frozen")):
        child_of(sidecar).send_signal(harm)
        eventually(lambda why=why: why in sidecar.log.read_text())
        assert sidecar.wait_until_ready().stats().outcomes_accepted == 10
    child = child_of(sidecar)
    assert sidecar.stop() == 0 and not child.is_running()
    assert '"stopping"' in sidecar.log.read_text()


def test_it_is_started_again_before_memory_runs_out_and_ends_with_its_supervisor(new_sidecar):
    sidecar = new_sidecar("--supervise", "--memory-mb", "60").launch()
    eventually(lambda: sidecar.log.read_text().count("near the memory limit") > 1)
    assert sidecar.stop() == 0
    sidecar = new_sidecar("--supervise").start()
    child = child_of(sidecar)
    sidecar.stop(signal.SIGKILL)
    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_a_probe_and_a_command_get_through_with_every_stream_open(shared_sidecar):
    async def fill():
        async with grpc.aio.insecure_channel(shared_sidecar.target) as channel:
            calls = []
            for _ in range(MAX_STREAMS):  # one by one, as gRPC sheds calls once 1,000 are waiting
                calls.append(call := RouterStub(channel).Exchange())
                await call.write(api.ExchangeRequest())
                await call.read()
            with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
                shared_sidecar.exchange()
            shared_sidecar.ctl("health", "--live"), shared_sidecar.ctl("pause")

    asyncio.run(fill())
    assert shared_sidecar.stats().stopped_rules
    eventually(lambda: shared_sidecar.stub.Exchange(iter(())).code() == grpc.StatusCode.OK)
