"""What `serve --dev` adds: a view into any conversation, and a bot or an agent that follows its files."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from cuecard.bots.engine import ScriptEngine
from cuecard.conversations.rights import TRUSTED
from cuecard.errors import NotFoundError, StorageError
from cuecard.server.inspector import state
from cuecard.server.inspector.masking import Mask
from cuecard.server.inspector.recording import Recorder
from cuecard.server.inspector.reloading import reloader_for
from cuecard.server.operations import parsed
from cuecard.server.responses import json
from cuecard.server.routes import Resuming
from cuecard.workers.base import Worker

PAGE = Path(__file__).parents[1] / "web" / "inspector"


class Inspector:
    """`watch` is the bot's folder or file, or the `MODULE:NAME` of an agent's factory."""

    def __init__(self, worker: Worker, watch: str | Path | None, kept_requests: int) -> None:
        self._worker, self._service = worker, worker.service
        self._reloader = reloader_for(self._service.host, watch)
        self._recorder = Recorder(self._service.host, self._reloader.folder, kept_requests)
        self._service.around_run = self._recorder.recording
        self.routes = [Route("/conversations/{id}", self._describe), Mount("", StaticFiles(directory=PAGE, html=True))]

    async def run(self, stop: asyncio.Event) -> None:
        """Reload at each change, until `stop`."""
        following = asyncio.create_task(self._reloader.follow(self._retry_failed_turns))
        try:
            await stop.wait()
        finally:
            following.cancel()

    async def _retry_failed_turns(self) -> None:
        """The save may have mended them, and their next attempt could be a minute away."""
        for id in list(self._recorder.failing):
            with suppress(StorageError):
                await self._worker.schedule(id)

    async def _describe(self, request: Request) -> Response:
        id, after = request.path_params["id"], parsed(dict(request.query_params), Resuming).after
        try:
            engine = await self._service.load(await self._service.find(TRUSTED, id))
        except NotFoundError:
            engine = None
        program = self._reloader.status
        if isinstance(engine, ScriptEngine) and engine.machine.version is not engine.resources.versions.current:
            program += "; this conversation is finishing on an earlier version"
        seen: dict[str, Any] = await state.describe(self._service, engine)
        seen = Mask(self._service.host, engine).data(seen)
        seen |= Mask(self._service.host).data({"problems": self._reloader.problems, "program": program})
        seen |= self._recorder.entries(id if engine else None, after)
        return json(seen | {"settings": self._reloader.settings_changes})
