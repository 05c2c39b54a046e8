"""A model that says what a test tells it to."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from msgspec.structs import replace

from cuecard.errors import ProviderError
from cuecard.events import Emit
from cuecard.messages import Message, ToolCall, as_text, with_unique_ids
from cuecard.models.protocol import Reply, Request
from cuecard.models.thinking import ThinkingFilter

Line: TypeAlias = str | ToolCall | Sequence[str | ToolCall] | Reply | BaseException
ScriptedReply: TypeAlias = Line | Callable[[Request], Line]


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A scripted tool call."""
    return ToolCall("", name, as_text(arguments))


class ScriptedModel:
    """A client that gives `replies` in order, keeps its `requests`, and refuses those that a strict provider would.

    A reply is text, a `call`, a list of both, a whole `Reply`, an exception to raise, or a function from the request to
    one of those.
    """

    def __init__(self, *replies: ScriptedReply) -> None:
        self.replies = deque(replies)
        self.requests: list[Request] = []

    def script(self, *replies: ScriptedReply) -> ScriptedModel:
        """Add replies after those that are left."""
        self.replies.extend(replies)
        return self

    def answer(self, request: Request) -> Reply:
        """The next reply, with any thinking still in its text."""
        request = replace(request, messages=list(request.messages), tools=list(request.tools))
        self.requests.append(request)
        if fault := _fault(request.messages):
            raise ProviderError(f"a strict provider would refuse this request: {fault}", status=400)
        if not self.replies:
            last = request.messages[-1]
            raise ProviderError(
                f"the script has no reply left for request {len(self.requests)}, which ends in the {last.role} "
                f"message {last.text[:80]!r}; add one with `script(...)`"
            )
        scripted = self.replies.popleft()
        line = scripted(request) if callable(scripted) else scripted
        if isinstance(line, BaseException):
            raise line
        if isinstance(line, Reply):
            return line
        parts = [line] if isinstance(line, str | ToolCall) else line
        text = "".join(part for part in parts if not isinstance(part, ToolCall))
        calls = tuple(part for part in parts if isinstance(part, ToolCall))
        message = with_unique_ids(Message("assistant", text, calls))
        return Reply(message, "tool_calls" if calls else "stop", model=request.model)

    async def reply(self, request: Request, emit: Emit | None = None) -> Reply:
        reply, listener = self.answer(request), ThinkingFilter(emit)
        if reply.thinking:
            listener.thinking(reply.thinking)
        for word in re.findall(r"\S+\s*|\s+", reply.message.text):
            listener.text(word)
        return listener.finish(reply)


def _fault(messages: Sequence[Message]) -> str:
    seen, waiting = set[str](), set[str]()
    for message in messages:
        if message.role == "tool":
            if message.call_id not in waiting:
                return f"the result for `{message.call_id}` follows no open call"
            waiting.remove(message.call_id)
        elif waiting:
            break
        for made in message.calls:
            if not made.id or made.id in seen:
                return f"the call id `{made.id}` is empty or used twice"
            seen.add(made.id)
            waiting.add(made.id)
    if waiting:
        return f"the call `{min(waiting)}` has no result"
    return "" if messages and messages[-1].role in ("user", "tool") else "it does not end in a user or tool message"
