"""Any object with a `completion` method, as a model."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from inspect import iscoroutinefunction
from typing import Any, cast

import msgspec

from cuecard import blocking
from cuecard.errors import ProviderError, UsageError
from cuecard.events import Emit
from cuecard.models.chat_completions import ChatCompletions, Chunk
from cuecard.models.client import Client
from cuecard.models.failures import Failure
from cuecard.models.protocol import Model, Reply, Request
from cuecard.models.providers import Provider
from cuecard.models.thinking import ThinkingFilter

_OWN = {name: getattr(Client, name, None) for name in ("completion", "completion_stream")}
_CALL = {"index": int, "id": str, "function": {"name": str, "arguments": str | dict}}
_MESSAGE = {"content": str | list, "refusal": str, "reasoning_content": str, "reasoning": str, "tool_calls": [_CALL]}
_SHAPE = {
    "model": str,
    "usage": {"prompt_tokens": int, "completion_tokens": int},
    "choices": [{"message": _MESSAGE, "delta": _MESSAGE, "finish_reason": str}],
}


def as_model(client: Any) -> Model:
    """The model behind whatever was given as a client."""
    if isinstance(client, Client):
        replaced = [
            name for name, own in _OWN.items() if getattr(getattr(client, name, None), "__func__", None) is not own
        ]
        return _StandIn(client, streams="completion_stream" in replaced) if replaced else client
    if iscoroutinefunction(getattr(type(client), "reply", None)):
        return cast(Model, client)
    if not hasattr(client, "completion") and not hasattr(client, "completion_stream"):
        raise UsageError(f"a client is a `Client(base_url)` or has a `completion` method; got {type(client).__name__}")
    return _StandIn(client, streams=hasattr(client, "completion_stream"))


class _StandIn:
    def __init__(self, client: Any, *, streams: bool) -> None:
        self._client, self._streams = client, streams

    async def reply(self, request: Request, emit: Emit | None = None) -> Reply:
        arguments = request.model, [message.to_record() for message in request.messages]
        tools = [tool.to_record() for tool in request.tools]
        options = {"tools": tools, "timeout": request.timeout, "extra_body": request.extra_body}
        options = {name: value for name, value in options.items() if value}
        exchange = ChatCompletions(Provider(), listener := ThinkingFilter(emit))
        exchange.ended = True
        if emit and self._streams:
            stream = await blocking.call(partial(self._client.completion_stream, *arguments, **options))
            while (chunk := await blocking.call(stream.next)) is not None:
                exchange.read(_chunk(chunk))
            if hasattr(stream, "err") and (error := stream.err()):
                raise ProviderError(str(error))
        else:
            exchange.read(_chunk(await blocking.call(partial(self._client.completion, *arguments, **options))))
        try:
            reply = exchange.reply()
        except Failure as failure:
            raise failure.kind(f"the client {failure.text}") from None
        return listener.finish(
            msgspec.structs.replace(reply, message=msgspec.structs.replace(reply.message, reasoning=None))
        )


def _chunk(value: Any) -> Chunk:
    return msgspec.convert(pick(value, _SHAPE) or {}, Chunk)


def pick(value: Any, shape: Any) -> Any:
    """What fits `shape` in nested dicts or objects. The rest, such as the attributes that a mock invents, is `None`."""
    if isinstance(shape, dict):
        get = value.get if isinstance(value, Mapping) else lambda name: getattr(value, name, None)
        found = {name: item for name, inner in shape.items() if (item := pick(get(name), inner)) is not None}
        return found or None
    if isinstance(shape, list):
        return [pick(item, shape[0]) or {} for item in value] if isinstance(value, list | tuple) else None
    return value if isinstance(value, shape) else None
