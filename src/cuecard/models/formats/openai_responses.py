"""OpenAI's Responses format, used without the state that its server can keep."""

from typing import Any

import msgspec
from msgspec import Struct

from cuecard.messages import Message, ToolSpec, Usage, as_text
from cuecard.models.formats.base import Codec, Listener, PartialCall, TokenDetails, dump
from cuecard.models.formats.normalize import arrange, image_url, json_instruction
from cuecard.models.formats.tool_specs import completed, wire_spec
from cuecard.models.http.errors import parse_error
from cuecard.models.protocol import Request
from cuecard.models.providers import Provider


class _Part(Struct):
    text: str = ""
    refusal: str = ""


class _Item(Struct):
    type: str = ""
    call_id: str = ""
    name: str = ""
    arguments: str | dict[str, Any] = ""
    content: list[_Part] | None = None
    summary: list[_Part] | None = None


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_details: TokenDetails | None = None


class _Incomplete(Struct):
    reason: str | None = None


class _Body(Struct):
    output: list[dict[str, Any]] | None = None
    status: str | None = None
    incomplete_details: _Incomplete | None = None
    usage: _Usage | None = None
    error: Any = None
    id: str = ""
    model: str = ""


class _Event(Struct, gc=False):
    type: str = ""
    output_index: int = 0
    delta: Any = None
    item: dict[str, Any] | None = None
    response: _Body | None = None
    error: Any = None

    def piece(self) -> str:
        """The delta as text, which it need not be in events that we do not read."""
        return msgspec.convert(self.delta or "", str)


_decode = msgspec.json.Decoder(_Event).decode


class OpenAIResponses(Codec):
    path = "responses"

    def __init__(self, provider: Provider, listener: Listener) -> None:
        super().__init__(provider, listener)
        self._items: dict[int, dict[str, Any]] = {}
        self._streamed: set[int] = set()

    def encode(self, request: Request) -> bytes:
        schema = request.output_schema
        system, turns = arrange(request.messages)
        shape = {"type": "json_schema", "name": "answer", "schema": completed(schema), "strict": False}
        if schema is not None and not (schema.get("type") == "object" and self.provider.schemas):
            shape = {"type": "json_object" if not schema else "text"}
            turns.append(Message("developer", json_instruction(schema)))  # JSON mode ignores `instructions`
        return self.body(
            request,
            tools=self.cached(request.tools, _tool),
            instructions=system.text if system else None,
            input=self.cached(turns, self._input),
            max_output_tokens=request.max_tokens,
            text=None if schema is None else {"format": shape},
            store=False,
        )

    def _input(self, message: Message) -> bytes:
        plain = isinstance(message.content, str) or message.role == "assistant"
        content = message.text if plain else [_part(part) for part in message.content if isinstance(part, dict)]
        if message.role == "tool":
            return dump({"type": "function_call_output", "call_id": self.call_id(message.call_id), "output": content})
        calls = [
            {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
            for call in self.sendable(message)
        ]
        said = [{"role": message.role, "content": content}] if content or not calls else []
        return dump(self.replay(message, "function_call", calls) or [*said, *calls])[1:-1]

    def read_body(self, body: bytes) -> None:
        if (response := msgspec.json.decode(body, type=_Body)).output is None:
            raise parse_error(body)
        self._read_response(response)

    def read_event(self, data: bytes) -> None:
        if data == b"[DONE]":  # gateways add it
            return
        event = _decode(data)
        match event.type.removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                self._streamed.add(event.output_index)
                self.add_text(event.piece())
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self._streamed.add(event.output_index)
                self.add_thinking(event.piece())
            case "function_call_arguments.delta" if event.output_index in self.slots:
                self.add_arguments(self.slots[event.output_index], event.piece())
            case "output_item.added" if event.item and event.item.get("type") == "function_call":
                self._read_call(event.output_index, msgspec.convert(event.item, _Item))
            case "output_item.done" if event.item:
                self._read_item(event.output_index, event.item)
            case "created" if event.response:
                self.head = {"id": event.response.id, "model": event.response.model}
            case "completed" | "incomplete" | "failed" if event.response:
                self._read_response(event.response)
            case kind if kind == "error" or event.error:
                raise parse_error(data)

    def _read_response(self, response: _Body) -> None:
        if response.error or response.status == "failed":
            raise parse_error(response.error or "the response failed")
        self.head, self.ended = {"id": response.id, "model": response.model}, True
        if response.status == "incomplete":
            self.reason = (response.incomplete_details and response.incomplete_details.reason) or "length"
        if usage := response.usage:
            cached = usage.input_tokens_details and usage.input_tokens_details.cached_tokens
            self.usage = Usage(usage.input_tokens, usage.output_tokens, cached or 0)
        for index, fields in enumerate(response.output or ()):
            if index not in self._items:
                self._read_item(index, fields)

    def _read_item(self, index: int, fields: dict[str, Any]) -> None:
        self._items[index] = fields
        if fields.get("type") not in ("message", "reasoning", "function_call"):
            return  # the server's own tools use the same field names for other things
        item = msgspec.convert(fields, _Item)
        if item.type == "function_call":
            self._read_call(index, item)
        for part in (item.content or []) + (item.summary or []):
            self.refused |= bool(part.refusal)
            if index not in self._streamed:
                (self.add_text if item.type == "message" else self.add_thinking)(part.text or part.refusal)

    def _read_call(self, index: int, item: _Item) -> None:
        if (slot := self.slots.setdefault(index, len(self.calls))) == len(self.calls):
            self.calls.append(PartialCall())
        call = self.calls[slot]
        call.id, call.name = item.call_id, self.tool_name(item.name)
        arguments = as_text(item.arguments or "")
        self.add_arguments(slot, arguments[sum(map(len, call.pieces)) :])
        call.pieces = [arguments]

    def reasoning_state(self) -> dict[str, Any] | None:
        items = list(self._items.values())
        thoughts = [item for item in items if item.get("type") == "reasoning"]
        if not all(item.get("encrypted_content") or item.get("content") for item in thoughts):
            return None  # the server keeps nothing, so it could not look these up
        return self.recording(items) if thoughts or any(item.get("phase") for item in items) else None


def _part(part: dict[str, Any]) -> dict[str, Any]:
    if "text" in part:
        return {"type": "input_text", "text": part["text"]}
    if "image_url" not in part:
        return part
    detail = isinstance(part["image_url"], dict) and part["image_url"].get("detail")
    return {"type": "input_image", "image_url": image_url(part), "detail": detail or "auto"}


def _tool(tool: ToolSpec) -> bytes:
    return dump({"type": "function", **msgspec.structs.asdict(wire_spec(tool, object_root=True)), "strict": False})
