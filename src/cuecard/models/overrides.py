"""An agent's request on its way through a method that a program has put in place of a `Client`'s own.

That method gets only the documented arguments. When it calls the original, the rest of the request is found here.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from msgspec.structs import replace

from cuecard.models.completion_builder import CompletionBuilder
from cuecard.models.formats.base import Listener
from cuecard.models.protocol import Reply, Request

_SETTINGS = ("output_schema", "temperature", "top_p", "max_tokens", "stall", "first_byte")
_current: ContextVar[Relay | None] = ContextVar("relay", default=None)


class Relay(CompletionBuilder):
    """Builds the original method's record, and meanwhile passes the pieces of the reply to the agent's listener."""

    def __init__(self, client: object, request: Request, listener: Listener) -> None:
        super().__init__()
        self._client, self._request, self._listener = client, request, listener
        self._loop, self.streaming = asyncio.get_running_loop(), listener.streaming
        self.reply: Reply | None = None
        """What the provider last answered."""

    @staticmethod
    def of(client: object) -> Relay | None:
        relay = _current.get()
        return relay if relay and relay._client is client else None

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            self.streaming = False  # after a cancellation, the method's thread may go on

    def completed(self, request: Request) -> Request:
        """The request that the method has made, with the agent's settings wherever it has none of its own."""
        self.retract()  # the method may ask more than once
        unset = [name for name in _SETTINGS if getattr(request, name) is None]
        return replace(request, **{name: getattr(self._request, name) for name in unset})

    def text(self, piece: str) -> None:
        self._pass_on(self._listener.text, piece)

    def thinking(self, piece: str) -> None:
        self._pass_on(self._listener.thinking, piece)

    def retract(self) -> bool:
        self._pass_on(self._listener.retract)
        return True

    def _pass_on(self, method: Callable[..., object], *arguments: str) -> None:
        if self.streaming:
            self._loop.call_soon_threadsafe(method, *arguments)
