"""The back ends that a bot really reaches: HTTP, the MCP servers that `app.yaml` names, and its articles."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from cuecard.agent.tools import Tool
from cuecard.bots import http_client
from cuecard.bots.versions import Versions
from cuecard.errors import ScriptRuntimeError, did_you_mean
from cuecard.interpreter.program import Version
from cuecard.interpreter.values.types import Value
from cuecard.models.choice import Models
from cuecard.storage.database import Database

if TYPE_CHECKING:
    from cuecard.knowledge import Knowledge
    from cuecard.search.embedders import Embedder


class LiveBackends:
    def __init__(self, versions: Versions, database: Database, models: Models) -> None:
        self._versions, self._database, self._models = versions, database, models
        self._knowledge: dict[tuple[str, bool], Knowledge] = {}
        self._reading = threading.Lock()
        self._clients: dict[str, Any] = {}
        self._connecting = threading.Lock()

    async def fetch(self, request: http_client.HttpRequest) -> Value:
        return await http_client.perform(request)

    def mcp_tools(self, servers: Sequence[str]) -> tuple[list[Tool], str]:
        """A server is connected on first use."""
        from cuecard.agent.toolsets.mcp import server_tools
        from cuecard.mcp import Client

        known = self._versions.current.settings.mcp
        with self._connecting:
            for name in servers:
                if name not in known:
                    raise ScriptRuntimeError(f"app.yaml names no MCP server `{name}`{did_you_mean(name, known)}")
                if name not in self._clients:
                    given = {key: value for key, value in asdict(known[name]).items() if value}
                    self._clients[name] = Client(given.pop("url", None) or given.pop("command"), name, **given)
        return server_tools([self._clients[name] for name in servers])

    def knowledge(self, folder: str, *, by_meaning: bool = True) -> "Knowledge":
        with self._reading:
            if (folder, by_meaning) not in self._knowledge:  # for a test, or for an earlier version of the program
                self._knowledge[folder, by_meaning] = self._read(self._versions.current, folder, by_meaning)
            return self._knowledge[folder, by_meaning]

    def embedder(self) -> "Embedder | None":
        return self._embedder(self._versions.current)

    def _embedder(self, version: Version) -> "Embedder | None":
        if not version.settings.embedding:
            return None
        from cuecard.search.embedders import embedder_beside

        return embedder_beside(self._models, version.settings.embedding)

    def read_articles(self, version: Version) -> None:
        """Index a version's folders as they are now. Until that is done, searches use the old ones."""
        self._knowledge = {(folder, True): self._read(version, folder, True) for folder in version.source.knowledge}

    def _read(self, version: Version, folder: str, by_meaning: bool) -> "Knowledge":
        from cuecard.knowledge import Knowledge
        from cuecard.knowledge.folders import locate

        assert version.folder
        path, embedder = locate(version.folder, folder), self._embedder(version) if by_meaning else None
        is_in_memory = not (self._database.path or self._database.url)
        if is_in_memory:  # so the vectors go to the user's cache folder
            return Knowledge(path, embedder, locale=version.settings.locale)
        name = f"{version.source.bot['id']} {folder}"  # not the path, which a deploy may change
        return Knowledge(path, embedder, store=self._database, name=name, locale=version.settings.locale)

    def close(self) -> None:
        while self._clients:
            self._clients.popitem()[1].close()
