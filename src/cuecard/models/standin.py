"""Any object with a `completion` method, as a model."""

from functools import partial
from inspect import iscoroutinefunction
from typing import Any, cast

from cuecard import blocking
from cuecard.errors import UsageError
from cuecard.events import Emit
from cuecard.models.client import Client, is_overridden
from cuecard.models.completion_builder import raise_failure
from cuecard.models.completions import ChunkAccumulator
from cuecard.models.protocol import Model, Reply, Request
from cuecard.models.thinking import ThinkingFilter


def as_model(client: Any) -> Model:
    """The model behind whatever was given as a client."""
    if isinstance(client, Client):
        streams = is_overridden(client, "completion_stream")
        return _StandIn(client, streams=streams) if streams or is_overridden(client, "completion") else client
    if iscoroutinefunction(getattr(type(client), "reply", None)):
        return cast(Model, client)
    if not (hasattr(client, "completion") or hasattr(client, "completion_stream")):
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
        accumulator = ChunkAccumulator(listener := ThinkingFilter(emit))
        if self._streams and (emit or not hasattr(self._client, "completion")):
            stream = await blocking.call(partial(self._client.completion_stream, *arguments, **options))
            while (chunk := await blocking.call(stream.next)) is not None:
                accumulator.add(chunk)
            raise_failure(stream)
        else:
            accumulator.add(await blocking.call(partial(self._client.completion, *arguments, **options)))
        return listener.finish(accumulator.reply())
