"""The one message model, which every provider, store and front door translates to and from."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Set
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from propcache.api import cached_property  # the standard one takes a lock, up to Python 3.11

from cuecard.errors import UsageError
from cuecard.records import Record, recorded
from cuecard.text import replace_surrogates

IMAGE_TOKENS = 85
MAX_NESTING = 100


def count_tokens(text: str) -> int:
    """An estimate that needs no tokenizer: four bytes of UTF-8 to a token."""
    return (len(text if text.isascii() else replace_surrogates(text).encode()) + 3) // 4


def as_text(value: Any) -> str:
    """A string as it is, and any other data as JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


class Sendable(Struct, frozen=True, dict=True):
    """Something immutable that goes into many requests, and is therefore encoded only once."""

    @cached_property
    def encoded(self) -> dict[Hashable, Any]:
        """What each wire format has made of this, under a key of its choice."""
        return {}


class ToolSpec(Sendable, frozen=True):
    """What a model is told about a tool. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]

    @cached_property
    def tokens(self) -> int:
        return len(msgspec.json.encode(self)) // 4

    def to_record(self) -> Record:
        return Record(type="function", function=recorded(msgspec.structs.asdict(self)))


class ToolCall(Struct, frozen=True):
    """A model's request to run a tool. `arguments` is the JSON text as it was sent, which may be broken."""

    id: str
    name: str
    arguments: str = "{}"

    def parsed(self) -> dict[str, Any] | None:
        return parse_object(self.arguments)

    def to_record(self) -> Record:
        parsed = self.parsed()
        arguments = self.arguments if parsed is None else recorded(parsed)
        return Record(id=self.id, type="function", function=Record(name=self.name, arguments=arguments))

    @classmethod
    def from_record(cls, call: Mapping[str, Any]) -> ToolCall:
        function = call.get("function") or call
        text = as_text(function.get("arguments") or "")
        empty = text.strip() in ("", "null")
        return cls(call.get("call_id") or call.get("id") or "", function.get("name") or "", "{}" if empty else text)


def parse_object(text: str) -> dict[str, Any] | None:
    """A JSON object, or `None` if the text is anything else, or nests too deep to be copied safely."""
    try:
        data = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return None
    few_brackets = text.count("{") + text.count("[") <= MAX_NESTING
    return data if few_brackets or _nests_within(data, MAX_NESTING) else None


def _nests_within(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return levels > 0 and all(_nests_within(item, levels - 1) for item in items)


class Reasoning(Struct, frozen=True):
    """Fields of a reply that must go back untouched to the provider named by `origin`, and to no other."""

    origin: str
    data: Any


class Message(Sendable, frozen=True, omit_defaults=True):
    """One entry of a history. Its JSON form is also its stored form."""

    role: str
    content: str | list[dict[str, Any]] = ""
    """Text, or a list of `text` and `image_url` parts."""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    """In a tool message, the call that it answers."""
    failed: bool = False
    """In a tool message, whether the content describes an error."""
    reasoning: Reasoning | None = None
    extra: dict[str, Any] | None = None
    """Other keys of a dict that the caller supplied, such as `name`."""
    transcript: bool = False
    """In a tool message, whether the content is what was said in a dialog, as `attributed` lines."""

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part["text"] for part in self.content if "text" in part)

    @cached_property
    def tokens(self) -> int:
        images = 0 if isinstance(self.content, str) else sum("text" not in part for part in self.content)
        calls = sum([count_tokens(call.name) + count_tokens(call.arguments) for call in self.calls])
        return 3 + count_tokens(self.role) + count_tokens(self.text) + images * IMAGE_TOKENS + calls

    def described(self) -> str:
        """Its text and its calls, for a reader."""
        return " ".join([self.text, *(f"(calls {call.name} with {call.arguments})" for call in self.calls)]).strip()

    def to_record(self) -> Record:
        """The message as the Python API shows it."""
        record = Record(role=self.role, content=recorded(self.content), **recorded(self.extra or {}))
        if self.calls:
            record["tool_calls"] = [call.to_record() for call in self.calls]
        if self.call_id:
            record["tool_call_id"] = self.call_id
        if self.reasoning:
            record["provider_data"] = recorded(msgspec.to_builtins(self.reasoning))
        return record

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Message:
        if not isinstance(record, Mapping) or not record.get("role"):
            raise UsageError(f'a message is a dict such as {{"role": "user", "content": "Hi"}}, not {record!r:.80}')
        rest = recorded(dict(record))
        content = rest.pop("content", None)
        if not isinstance(content, str | list | None):
            raise UsageError(f"a message's content is a string or a list of parts, not {content!r:.80}")
        message = cls(
            role=rest.pop("role"),
            content=content or "",
            calls=tuple(map(ToolCall.from_record, rest.pop("tool_calls", None) or ())),
            call_id=rest.pop("tool_call_id", None) or "",
            reasoning=msgspec.convert(rest.pop("provider_data", None), Reasoning | None),
            extra=rest or None,
        )
        try:
            msgspec.json.encode(message)
        except (TypeError, UnicodeError) as error:
            raise UsageError(f"a message holds only JSON data and valid Unicode: {error}") from None
        return message


class Usage(Struct, frozen=True):
    """Tokens spent. `cached_tokens` is the part of `prompt_tokens` that the provider had cached."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cached_tokens + other.cached_tokens,
        )

    def to_record(self) -> Record:
        return Record(msgspec.structs.asdict(self), total_tokens=self.prompt_tokens + self.completion_tokens)


CUE = Message("user", "(Go ahead.)")
"""Stands in for the user, for the model only, where a request would otherwise not end in a turn of theirs."""


def attributed(speaker: str, text: str) -> str:
    """One entry of a transcript. Further lines are indented, so that no text can pass for another speaker's."""
    return f"{speaker}: " + "\n  ".join(text.splitlines())


def new_call_id() -> str:
    """Nine letters and digits, the one form that every provider accepts."""
    return os.urandom(5).hex()[:9]


def with_unique_ids(message: Message, taken: Set[str] = frozenset()) -> Message:
    """The message, with a new id for each call whose own is missing, repeated or `taken`."""
    calls: dict[str, ToolCall] = {}
    for call in message.calls:
        while not call.id or call.id in taken or call.id in calls:
            call = replace(call, id=new_call_id())
        calls[call.id] = call
    unique = tuple(calls.values())
    return message if unique == message.calls else replace(message, calls=unique)
