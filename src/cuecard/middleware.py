"""The one path of every model request and every tool call.

Whatever must see them all wraps them here. Middleware applies to all that runs inside `using`, and so also to
summaries, to merges of memories, and to agents that a tool starts.
"""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from cuecard import tracing
from cuecard.events import Emit
from cuecard.messages import ToolCall
from cuecard.models.protocol import Model, Reply, Request

AskModel = Callable[[Request], Awaitable[Reply]]


class Middleware:
    """Override either method. `proceed` goes on to the next middleware, and in the end to the model or the tool."""

    async def model_request(self, request: Request, proceed: AskModel) -> Reply:
        return await proceed(request)

    async def tool_call(self, call: ToolCall, proceed: Callable[[], Awaitable[Any]]) -> Any:
        return await proceed()


_active = ContextVar[tuple[Middleware, ...]]("middleware", default=())


@contextmanager
def using(middleware: Sequence[Middleware]) -> Iterator[None]:
    """Add middleware inside any that is already in use. The first is the outermost."""
    token = _active.set((*_active.get(), *middleware))
    try:
        yield
    finally:
        _active.reset(token)


async def _through_middleware(model: Model, request: Request, emit: Emit | None) -> Reply:
    proceed: AskModel = partial(tracing.reply, model, emit=emit)
    for middleware in reversed(_active.get()):
        proceed = partial(middleware.model_request, proceed=proceed)
    return await proceed(request)


async def call_tool(call: ToolCall, proceed: Callable[[], Awaitable[Any]]) -> Any:
    for middleware in reversed(_active.get()):
        proceed = partial(middleware.tool_call, call, proceed)
    with tracing.tool(call.name, call.id):
        return await proceed()


_requesting = ContextVar("requesting", default=False)


async def request_model(model: Model, request: Request, emit: Emit | None = None) -> Reply:
    token = _requesting.set(True)
    try:
        return await _through_middleware(model, request, emit)
    finally:
        _requesting.reset(token)


async def request_for_program(model: Model, request: Request, emit: Emit | None = None) -> Reply:
    """A program's own call of a `Client`. One that a middleware or a stand-in makes is already on this path."""
    return await (model.reply(request, emit) if _requesting.get() else request_model(model, request, emit))
