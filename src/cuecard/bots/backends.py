"""The back ends that a bot really reaches: HTTP, and the MCP servers that `app.yaml` names."""

import threading
from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from cuecard.agent.tools import Tool
from cuecard.bots import http_client
from cuecard.bots.versions import Versions
from cuecard.errors import ScriptRuntimeError, did_you_mean
from cuecard.interpreter.values.types import Value


class LiveBackends:
    def __init__(self, versions: Versions) -> None:
        self._versions = versions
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

    def close(self) -> None:
        while self._clients:
            self._clients.popitem()[1].close()
