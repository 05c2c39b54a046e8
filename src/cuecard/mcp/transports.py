"""The two ways to reach a server: a command's pipes, and HTTP."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from cuecard import blocking
from cuecard.errors import UsageError
from cuecard.mcp.watchdog import watching
from cuecard.redaction import redact

START_SECONDS = 15
"""Added to a command's first timeout. The SDK alone waits 10 s for an old server that ignores its opening request."""
MAX_EVENT_BYTES = 64 << 20
TAIL_CHARACTERS = 2000

Env = Mapping[str, str] | Sequence[str] | None

_CREDENTIAL = r"(?i)(?:(?:key|token|secret|password)[= ]|bearer )(\S+)|://[^/\s:@]*:([^/\s@]+)@"


class Transport:
    """A server's address. `name` is fit to show, and `secrets` are not."""

    name: str
    secrets: list[str]
    start_seconds = 0
    detail = ""
    """What the server said outside the protocol, which may explain a failure."""

    def redact(self, text: str) -> str:
        return redact(text, self.secrets, "***")


class Command(Transport):
    grace_seconds: float = 2
    """If we are killed, how long the program has to end by itself, and then again after SIGTERM."""

    def __init__(self, command: str, args: Sequence[str] | None, env: Env, start_seconds: int = START_SECONDS) -> None:
        self.start_seconds = start_seconds
        if "://" in command:
            raise UsageError("`target` is a command, or a URL that starts with http:// or https://")
        if not isinstance(args, list | tuple | None) or not all(isinstance(a, str | os.PathLike) for a in args or ()):
            raise UsageError('`args` is a list of strings, such as ["--port", "80"]')
        if isinstance(env, list | tuple) and all(isinstance(entry, str) and entry.find("=") > 0 for entry in env):
            env = dict(entry.split("=", 1) for entry in env)
        if not isinstance(env, Mapping | None) or not all(isinstance(s, str) for e in (env or {}).items() for s in e):
            raise UsageError('`env` is a list of "KEY=value" strings, or a dict of strings')
        self._command, self._args, self._env = command, [os.fspath(arg) for arg in args or ()], dict(env or {})
        self.name = Path(command if Path(command).exists() else command.split()[0]).name
        found = re.findall(_CREDENTIAL, " ".join([command, *self._args]))
        self.secrets = [*self._env.values(), *map("".join, found)]

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        import anyio
        from mcp.client.stdio import StdioServerParameters, stdio_client

        parameters = StdioServerParameters(command=self._command, args=self._args, env=self._env)
        self.detail, (output, errlog) = "", os.pipe()
        draining = asyncio.create_task(blocking.call(lambda: self._drain(output), abandonable=True))
        try:
            with os.fdopen(errlog, "w") as stderr:
                async with watching(stdio_client(parameters, stderr), self.grace_seconds) as streams:
                    yield streams
        finally:
            with anyio.move_on_after(1, shield=True):  # a grandchild may hold the pipe open
                await draining

    def _drain(self, descriptor: int) -> None:
        """Keep the end of the child's stderr, with enough before it that a secret is redacted whole."""
        tail = b""
        with os.fdopen(descriptor, "rb", buffering=0) as pipe:
            while chunk := pipe.read(1 << 16):
                tail = (tail + chunk)[-8 * TAIL_CHARACTERS :]
                self.detail = self.redact(tail.decode(errors="replace"))[-TAIL_CHARACTERS:]


class Endpoint(Transport):
    def __init__(self, url: str, bearer_token: str) -> None:
        if not isinstance(bearer_token, str) or not re.fullmatch("[ -~]*", token := bearer_token.strip()):
            raise UsageError("`bearer_token` is one line of ASCII text")
        if not re.match(r"\w+://([^/]*@)?([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?([/?#]|$)", url):
            raise UsageError("`target` needs a host after the `://`, and a port is a number")
        parts = urlsplit(url)
        self._url, self._headers = url, {"Authorization": f"Bearer {token}"} if token else {}
        self.name = parts.netloc.rpartition("@")[2]
        self.secrets = [token, parts.password or "", parts.query, *(value for _, value in parse_qsl(parts.query))]
        self.secrets += re.findall("[^/]{16,}", parts.path)  # some hosts put the key in the path

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        async def note_status(response: httpx2.Response) -> None:  # the SDK's errors leave it out
            if response.request.method == "POST":
                self.detail = f"HTTP {response.status_code} {response.reason_phrase}" if response.is_error else ""

        self.detail = ""
        hooks, limits = {"response": [note_status]}, httpx2.Limits(max_keepalive_connections=20)
        async with (
            httpx2.AsyncClient(headers=self._headers, timeout=None, limits=limits, event_hooks=hooks) as http,
            streamable_http_client(
                self._url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams
