"""Anthropic's Messages format."""

import re
from collections import defaultdict
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from cuecard.messages import Message, ToolSpec, Usage, parse_object
from cuecard.models.formats.base import Codec, Listener, PartialCall, dump
from cuecard.models.formats.normalize import arrange, image_url, json_instruction, parts, without_calls
from cuecard.models.formats.tool_specs import completed, wire_spec
from cuecard.models.http.errors import parse_error
from cuecard.models.protocol import Request
from cuecard.models.providers import Provider

MAX_CONTINUATIONS = 10
LONGEST_UNSTREAMED = 16_000
"""A longer reply takes so long that an idle connection may be dropped."""
_NEXT_USER, _NEXT_ASSISTANT = b']},{"role":"user","content":[', b']},{"role":"assistant","content":['


class _Delta(Struct, gc=False):
    text: str = ""
    thinking: str = ""
    signature: str = ""
    partial_json: str = ""
    stop_reason: str | None = None


class _Block(_Delta, gc=False):
    id: str | None = None
    name: str | None = None


class _Body(Struct):
    content: list[dict[str, Any]] | None = None
    stop_reason: str | None = None
    usage: dict[str, Any] | None = None
    id: str = ""
    model: str = ""


class _Event(Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Delta | None = None
    content_block: dict[str, Any] | None = None
    message: _Body | None = None
    usage: dict[str, Any] | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Event).decode


class AnthropicMessages(Codec):
    path = "messages"

    def __init__(self, provider: Provider, listener: Listener) -> None:
        super().__init__(provider, listener)
        self._blocks: dict[int, dict[str, Any]] = {}
        self._deltas = defaultdict[int, list[_Delta]](list)
        self._counts = defaultdict[str, int](int)
        self._prefix = 0
        """A checksum of the system prompt and tools. Thinking is bound to them, and is refused once they change."""
        self._continuations, self._first_index, self._earlier_usage = 0, 0, Usage()
        """A paused reply comes in several responses, each of which numbers its blocks and counts its tokens anew."""

    def encode(self, request: Request) -> bytes:
        schema = request.output_schema
        enforced = _closed(completed(schema)) if schema and self.provider.schemas else None
        system, turns = arrange(request.messages, "" if schema is None or enforced else json_instruction(schema))
        if not request.tools:
            turns = without_calls(turns)
        prompt = self.cached([system] if system else [], self._content)
        tools, contents = self.cached(request.tools, _tool), self.cached(turns, self._content)
        self._prefix = crc32(b"".join(prompt + tools))
        for at, turn in enumerate(turns):
            if turn.reasoning and (data := self.reasoning(turn)) and data["prefix"] == self._prefix:
                [contents[at]] = self.cached([turn], self._content_with_thinking, "thinking")
        for blocks in (prompt, tools, contents) if self.provider.caching else ():
            if blocks:
                blocks[-1] = blocks[-1][:-1] + b',"cache_control":{"type":"ephemeral"}}'
        if self._continuations:
            turns, contents = [*turns, Message("assistant")], [*contents, dump(self._whole_blocks())[1:-1]]
        limit = request.max_tokens or self.provider.default_limit
        self.streaming |= limit > LONGEST_UNSTREAMED
        return self.body(
            request,
            max_tokens=limit,
            tools=tools,
            system=prompt,
            messages=[_messages(turns, contents)],
            output_config=enforced and {"format": {"type": "json_schema", "schema": enforced}},
        )

    def continuation(self, request: Request) -> bytes | None:
        if self.reason != "pause_turn" or not self._blocks or self._continuations == MAX_CONTINUATIONS:
            return None
        self._continuations += 1
        self._first_index, self._earlier_usage = max(self._blocks) + 1, self.usage or Usage()
        self._counts.clear()
        self.reason, self.ended = "", False
        return self.encode(request)

    def _content(self, message: Message) -> bytes:
        blocks = [block for part in parts(message) if (block := _block(part))]
        if message.role == "tool":
            result = {"type": "tool_result", "tool_use_id": self.call_id(message.call_id)}
            optional = {"content": blocks, "is_error": message.failed}
            return dump(result | {name: value for name, value in optional.items() if value})
        return dump([*blocks, *self._uses(message)] or [{"type": "text", "text": "(empty)"}])[1:-1]

    def _content_with_thinking(self, message: Message) -> bytes:
        replayed = self.replay(message, "tool_use", self._uses(message))
        return dump(replayed)[1:-1] if replayed else self._content(message)

    def _uses(self, message: Message) -> list[dict[str, Any]]:
        calls = self.sendable(message)
        return [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed()} for call in calls]

    def read_body(self, body: bytes) -> None:
        if (message := msgspec.json.decode(body, type=_Body)).content is None:
            raise parse_error(body)
        self._read_message(message)
        self.ended = True

    def read_event(self, data: bytes) -> None:
        if data == b"[DONE]":  # gateways add it
            return
        event = _decode(data)
        if event.error:
            raise parse_error(event.error)
        index = self._first_index + event.index
        if event.type == "content_block_delta" and (delta := event.delta):
            self._deltas[index].append(delta)
            self.add_text(delta.text)
            self.add_thinking(delta.thinking)
            if delta.partial_json and index in self.slots:
                self.add_arguments(self.slots[index], delta.partial_json)
        elif event.type == "content_block_start" and event.content_block:
            self._read_block(index, event.content_block)
        elif event.type == "message_start" and event.message:
            self._read_message(event.message)
        elif event.type == "message_delta":
            self.reason = (event.delta and event.delta.stop_reason) or self.reason
            self._count(event.usage)
        elif event.type == "message_stop":
            self.ended = bool(self.reason)

    def _read_message(self, message: _Body) -> None:
        self.head, self.reason = {"id": message.id, "model": message.model}, message.stop_reason or ""
        self._count(message.usage)
        for index, block in enumerate(message.content or (), self._first_index):
            self._read_block(index, block)

    def _read_block(self, index: int, block: dict[str, Any]) -> None:
        self._blocks[index], start = block, msgspec.convert(block, _Block)
        self.add_text(start.text)
        self.add_thinking(start.thinking)
        if block.get("type") == "tool_use":
            self.slots[index] = len(self.calls)
            self.calls.append(PartialCall(start.id or "", self.tool_name(start.name or "")))
            self.add_arguments(self.slots[index], dump(block["input"]).decode() if block.get("input") else "")

    def _count(self, usage: dict[str, Any] | None) -> None:
        if usage:
            counts = self._counts
            counts |= {name: count for name, count in usage.items() if isinstance(count, int)}
            cached = counts["cache_read_input_tokens"]
            prompt = counts["input_tokens"] + counts["cache_creation_input_tokens"] + cached
            self.usage = self._earlier_usage + Usage(prompt, counts["output_tokens"], cached)

    def reasoning_state(self) -> dict[str, Any] | None:
        if not any(block.get("type") in ("thinking", "redacted_thinking") for block in self._blocks.values()):
            return None
        blocks = [{"type": "tool_use"} if block.get("type") == "tool_use" else block for block in self._whole_blocks()]
        return self.recording(blocks) | {"prefix": self._prefix}

    def _whole_blocks(self) -> list[dict[str, Any]]:
        """The reply's blocks as they can go back: with their deltas, and without blank text."""
        blocks = []
        for index, block in self._blocks.items():
            for field in "text", "thinking", "signature":
                if rest := "".join([getattr(delta, field) for delta in self._deltas[index]]):
                    block = block | {field: block.get(field, "") + rest}
            if streamed_input := parse_object("".join([delta.partial_json for delta in self._deltas[index]])):
                block = block | {"input": streamed_input}
            if block.get("type") != "text" or block.get("text", "").strip():
                blocks.append(block)
        return blocks


def _messages(turns: list[Message], contents: list[bytes]) -> bytes:
    """Neighbours on one side become one message, which puts all the results of a round together."""
    pieces, previous = [b'{"role":"user","content":[', contents[0]], _NEXT_USER
    for turn, content in zip(turns[1:], contents[1:], strict=True):
        opening = _NEXT_ASSISTANT if turn.role == "assistant" else _NEXT_USER
        pieces.append(b"," if opening is previous else opening)
        pieces.append(content)
        previous = opening
    return b"".join([*pieces, b"]}"])


def _block(part: dict[str, Any]) -> dict[str, Any] | None:
    if "text" in part:
        return {"type": "text", "text": part["text"]} if part["text"].strip() else None
    if "image_url" not in part:
        return part
    if inline := re.match(r"data:([^;,]+)[^,]*;base64,", url := image_url(part)):
        return {"type": "image", "source": {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}}
    return {"type": "image", "source": {"type": "url", "url": url}}


def _tool(tool: ToolSpec) -> bytes:
    spec = wire_spec(tool, object_root=True)
    return dump({"name": spec.name, "description": spec.description, "input_schema": spec.parameters})


def _closed(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema with its objects closed, as structured output demands, unless it uses more than that supports."""

    def close(node: Any) -> dict[str, Any]:
        if not isinstance(node, dict) or not node or node.keys() - _KEYWORDS or node.get("additionalProperties"):
            raise LookupError
        closed = dict(node)
        for key in node.keys() & {"properties", "$defs"}:
            closed[key] = {name: close(inner) for name, inner in node[key].items()}
        if "anyOf" in node:
            closed["anyOf"] = list(map(close, node["anyOf"]))
        if "items" in node:
            closed["items"] = close(node["items"])
        if node.get("type") == "object":
            closed |= {"properties": closed["properties"], "additionalProperties": False}
        return closed

    try:
        return close(schema)
    except LookupError:
        return None


_KEYWORDS = {
    *("type", "title", "description", "default", "enum", "const", "$ref", "$defs", "anyOf"),
    *("items", "properties", "required", "additionalProperties"),
}
