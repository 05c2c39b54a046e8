"""Registering a route, and calling it with its checked path, query and body."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from cuecard.conversations.rights import Caller
from cuecard.errors import ForbiddenError, UsageError
from cuecard.server.auth import unauthorized
from cuecard.server.context import ServerContext

T = TypeVar("T")
Handler = Callable[..., Awaitable[Response]]
ID_HEADER, ID_PLACEHOLDER = "Cuecard-Conversation", "-"
"""A path can leave a conversation's id to this header, which a proxy does not log."""


class Operation(NamedTuple):
    method: str
    path: str
    handle: Handler
    shapes: dict[str, Any]
    """The types of its `body`, its `query` and its `reply`, where it has them."""
    streams: bool
    operators: bool
    """Whether it is for operators and trusted callers. An operator can call no other."""


OPERATIONS: list[Operation] = []


def route(
    method: str, path: str, *, streams: bool = False, operators: bool = False, **shapes: Any
) -> Callable[[Handler], Handler]:
    def register(handle: Handler) -> Handler:
        OPERATIONS.append(Operation(method, path, handle, shapes, streams, operators))
        return handle

    return register


async def perform(operation: Operation, server: ServerContext, request: Request) -> Response:
    if caller := request.scope.get("caller"):
        _check_kind(caller, operation)
    given, shapes = dict(request.path_params), operation.shapes
    if given.get("id") == ID_PLACEHOLDER:
        given["id"] = unquote(request.headers.get(ID_HEADER, ID_PLACEHOLDER))
    if "body" in shapes:
        given["body"] = await read_body(request, shapes["body"], server.limits.body_bytes)
    if "query" in shapes:
        given["query"] = parsed(dict(request.query_params) if request.scope["query_string"] else {}, shapes["query"])
    return await operation.handle(server, request, **given)


def _check_kind(caller: Caller, operation: Operation) -> None:
    if caller.operator and not operation.operators:
        raise ForbiddenError("an operator's token opens only the operator's routes")
    if operation.operators and not (caller.operator or caller.trusted):
        raise unauthorized("this needs an operator's token, from `cuecard token --operator NAME`, or the server's key")


async def read_body(request: Request, shape: type[T], limit: int) -> T:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise HTTPException(413, f"a request's body is limited to {limit:,} bytes")
    try:
        return msgspec.json.decode(body or b"{}", type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"the body is not the JSON that this route takes: {error}") from None


def parsed(query: dict[str, str], shape: type[T]) -> T:
    try:
        return msgspec.convert(query, shape, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"a parameter is wrong: {error}") from None
