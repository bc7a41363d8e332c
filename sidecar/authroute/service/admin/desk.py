"""The calls that people make, on a loaded sidecar. A refusal is a ValueError that says why."""

import asyncio

from authroute.service.admin import on_call, views
from authroute.service.admin.explain import explain
from authroute.service.core import Core
from authroute.storage.folder import Folder
from authroute.storage.journal.files import find_files
from authroute_client.v1 import router_pb2 as api


class Desk:
    def __init__(self, core: Core, folder: Folder) -> None:
        self._core = core
        self._journal = folder.journal
        self._explaining = asyncio.Lock()

    def stats(self) -> api.GetStatsResponse:
        return views.stats(self._core)

    async def inspect(self, request: api.InspectRequest) -> api.InspectResponse:
        return views.inspect(self._core, request.route)

    async def explain(self, request: api.ExplainRequest) -> api.ExplainResponse:
        def search() -> api.ExplainResponse:
            files = find_files([self._journal] if self._journal.exists() else [])
            return explain(request.payment_id, files, lambda damage: None)

        await self._core.keeper.flush()
        async with self._explaining:
            return await asyncio.to_thread(search)

    async def command(self, request: api.CommandRequest) -> api.CommandResponse:
        summary = on_call.carry_out(self._core, request)
        if not await self._core.keeper.flush():
            summary += ". Warning: the journal cannot be written, so a restart may undo this"
        return api.CommandResponse(summary=summary)
