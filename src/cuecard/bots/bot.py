"""The Bubblescript front door."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from msgspec.structs import asdict

from cuecard.agent.registry import ToolRegistry
from cuecard.agent.tools import Tool
from cuecard.bots import http_client
from cuecard.bots.build import build
from cuecard.bots.engine import ScriptEngine
from cuecard.bots.python_tools import python_tools
from cuecard.bots.versions import Versions
from cuecard.conversations.conversation import Conversation
from cuecard.conversations.host import Host
from cuecard.errors import Diagnostic, ScriptError, ScriptRuntimeError, did_you_mean
from cuecard.events import Emit
from cuecard.interpreter.program import Version
from cuecard.interpreter.state import State
from cuecard.interpreter.values.types import Value
from cuecard.language.project.folder import read_folder
from cuecard.language.project.settings import read_settings
from cuecard.models.choice import Models
from cuecard.storage.conversations import UnitOfWork
from cuecard.storage.database import Database, open_database

PathLike = str | os.PathLike[str]


def read_bot(
    path: PathLike, tools: ToolRegistry | None = None, *, strict: bool = True
) -> tuple[Version | None, list[Diagnostic]]:
    """A bot's program unless it has an error, and all its problems. Unless `strict`, it needs none of its secrets."""
    try:
        files, settings = read_folder(Path(path)), read_settings(Path(path), os.environ, strict=strict)
    except ScriptError as error:
        return None, list(error.problems)
    return build(files, settings, python_tools(Path(path), settings.tools) | (tools.own if tools else {}))


def check_bot(path: PathLike, tools: ToolRegistry | None = None) -> list[Diagnostic]:
    return read_bot(path, tools, strict=False)[1]


class Bot(Host):
    """A loaded bot. `name` keeps its users' data apart from that of other bots in the same store."""

    kind = "bot"

    def __init__(self, version: Version, database: Database, models: Models, name: str = "") -> None:
        super().__init__(database)
        self.models, self.versions, self.name = models, Versions(version, database), name
        self.title = version.source.bot["title"] or version.source.bot["id"]
        self.settings = version.settings
        self.seed: str | None = None
        self._servers: dict[str, Any] = {}
        self._connecting = threading.Lock()

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        client: Any = None,
        model: str | None = None,
        base_url: str | None = None,
        tools: ToolRegistry | None = None,
        store: PathLike | Database | None = None,
    ) -> Self:
        """Load a folder or one `.bubble` file, or raise `ScriptError`. What is not given comes from `app.yaml`.

        Without a store, conversations are kept in memory.
        """
        version, problems = read_bot(path, tools)
        if version is None:
            raise ScriptError(*(problem for problem in problems if problem.severity == "error"))
        settings = version.settings
        models = Models(client, model, settings.model, base_url or settings.base_url, settings.api_key)
        return cls(version, open_database(store or settings.db or ":memory:"), models, settings.id or "")

    def first_state(self, conversation: Conversation) -> State:
        seed, user_id = self.seed or os.urandom(16).hex(), conversation.user_id or conversation.id
        return State(seed, user_id, conversation.id, conversation.frontend, conversation.locale)

    def writer(self, work: UnitOfWork, emit: Emit | None = None) -> ScriptEngine:
        return ScriptEngine(self, work, emit)

    def server_tools(self, names: Sequence[str]) -> tuple[list[Tool], str]:
        """The tools and the skills of MCP servers named in `app.yaml`, which are connected on first use."""
        from cuecard.agent.mcp_tools import server_tools
        from cuecard.mcp import Client

        with self._connecting:
            for name in names:
                if name not in self.settings.mcp:
                    raise ScriptRuntimeError(
                        f"app.yaml names no MCP server `{name}`{did_you_mean(name, self.settings.mcp)}"
                    )
                if name not in self._servers:
                    given = {key: value for key, value in asdict(self.settings.mcp[name]).items() if value}
                    self._servers[name] = Client(given.pop("url", None) or given.pop("command"), name, **given)
        return server_tools([self._servers[name] for name in names])

    async def fetch(self, request: http_client.HttpRequest) -> Value:
        """Send one of the scripts' HTTP requests. A bot under test does not."""
        return await http_client.perform(request)

    async def between_steps(self, engine: ScriptEngine) -> None:
        """Called wherever a conversation could be put down and taken up again. A bot under test does just that."""

    def close(self) -> None:
        """Stop the MCP servers and the embedded model, if any were started."""
        while self._servers:
            self._servers.popitem()[1].close()
        self.models.close()
