"""The floor: the same gRPC server and message sizes, with canned answers and no work."""

import sys

import grpc
import uvloop

from authroute_client.v1 import router_pb2 as api
from authroute_client.v1.router_pb2_grpc import RouterServicer, add_RouterServicer_to_server

ROUTE = api.RouteResponse(acquirers=["beta", "alpha"], source=api.SOURCE_LEARNED, token=bytes(208))
ROUTED = api.ExchangeResponse(routes=[ROUTE]).SerializeToString()
ACCEPTED = api.ExchangeResponse(
    outcomes=[{"disposition": api.DISPOSITION_ACCEPTED}]
).SerializeToString()


class Echo(RouterServicer):
    async def Route(self, request, context):
        return ROUTE

    async def GetStats(self, request, context):
        return api.GetStatsResponse(ready=True)

    async def Exchange(self, requests, context):
        async for each in requests:
            yield api.ExchangeResponse.FromString(
                ROUTED * len(each.routes) + ACCEPTED * len(each.outcomes)
            )


async def serve():
    server = grpc.aio.server()
    add_RouterServicer_to_server(Echo(), server)
    server.add_insecure_port(sys.argv[sys.argv.index("--listen") + 1])
    await server.start()
    await server.wait_for_termination()


uvloop.run(serve())
