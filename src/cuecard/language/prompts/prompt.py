"""Prompts, and the messages that they become."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from cuecard.errors import ScriptRuntimeError
from cuecard.language.prompts.outlines import GAP, OutlineBuffer, as_text, pieces
from cuecard.language.validation import ValidationError, validate
from cuecard.messages import Message
from cuecard.understanding.locales import localized

ROLES = ("system", "user", "assistant")
TRANSCRIPTS = ("transcript", "full_transcript")

_LINK = re.compile(r"\[[^\[\]]*\]\(urn:tool_call:([\w.?!-]+)\)")
_MARKER = re.compile(r"\[\[ *([A-Za-z_]\w*) *\]\]")
_BOUNDARY = re.compile(rf"^({'|'.join(ROLES)}):|{_MARKER.pattern}", re.MULTILINE)
_LIQUID = re.compile(r"\{[{%]")
_TOOL_KEYS = {"task": "task", "dialog": "dialog", "mcp": "server", "knowledge": "folder"}
_USE_KNOWLEDGE = "add `{type: knowledge, folder: help}` to the prompt's tools"


class ToolReference(NamedTuple):
    type: Literal["task", "dialog", "mcp", "knowledge"]
    name: str


class Marker(Struct, frozen=True):
    """Where earlier turns go: `transcript` or `full_transcript`."""

    name: str


class PromptSpec(Struct, frozen=True):
    text: Any
    """A template; or a list of template and values in turn; or a `$i18n` map of either."""
    id: str = ""
    provider: str | None = None
    model: str | None = None
    temperature: Annotated[float, Meta(ge=0)] | None = None
    max_tokens: Annotated[int, Meta(gt=0)] | None = None
    timeout: Annotated[float, Meta(gt=0)] | None = None
    endpoint_params: dict[str, Any] | None = None
    response_format: str = "text"
    response_json_schema: dict[str, Any] | None = None
    memory: bool = False
    repair: bool = True
    tools: tuple[ToolReference, ...] = ()

    def versions(self) -> list[Any]:
        """The text in each locale."""
        if isinstance(self.text, dict) and self.text.get("$i18n") is True:
            return [text for key, text in self.text.items() if key != "$i18n" and text is not None]
        return [self.text]

    def links(self) -> list[str]:
        """The tools that the text links to."""
        return sorted({name for text in self.versions() for name in _LINK.findall(_split(text)[0])})

    def variables(self) -> list[str]:
        """The bindings that the text reads. Raises `ScriptRuntimeError` if its Liquid is broken."""
        names: set[str] = set()
        for source, _ in map(_split, self.versions()):
            names |= set(_MARKER.findall(source)) - set(TRANSCRIPTS)
            if _LIQUID.search(source):
                from cuecard.language.prompts import templates

                names |= templates.variables(source)
        return sorted(names)


def read_prompt(fields: Mapping[str, Any]) -> PromptSpec:
    """The prompt with these fields, or a `ScriptRuntimeError`."""
    if fields.get("knowledge"):
        raise ValidationError(f"the field `knowledge` is unsupported; {_USE_KNOWLEDGE}", "knowledge")
    given = {key: value for key, value in fields.items() if key not in ("label", "scopes", "knowledge")}
    tools = given.pop("tools", None) or []
    if not isinstance(tools, list | tuple):
        raise ValidationError("`tools` is a list of maps, each with a `type`", "tools")
    prompt = validate(given, PromptSpec)
    if not (versions := prompt.versions()):
        raise ValidationError("`text` has no version in any locale", "text")
    for text in versions:
        if "[!kb]" in _split(text)[0]:
            raise ValidationError(f"`[!kb]` is unsupported; {_USE_KNOWLEDGE}", "text")
    has_schema = prompt.response_json_schema is not None
    response_format = given.get("response_format") or ("json_schema" if has_schema else "text")
    if response_format not in ("text", "json_object", "json_schema"):
        raise ValidationError("`response_format` is text, json_object or json_schema", "response_format")
    if has_schema != (response_format == "json_schema"):
        message = "`response_format: json_schema` and `response_json_schema` go together"
        raise ValidationError(message, "response_format")
    references = tuple(dict.fromkeys(_reference(tool, index) for index, tool in enumerate(tools)))
    return msgspec.structs.replace(prompt, tools=references, response_format=str.__str__(response_format))


def _reference(tool: Any, index: int) -> ToolReference:
    for kind, key in _TOOL_KEYS.items():
        if isinstance(tool, Mapping) and tool.get("type") == kind and isinstance(tool.get(key), str):
            if extra := tool.keys() - {"type", key}:
                raise ValidationError(f"a tool of type {kind} has no `{min(extra)}`", "tools", index, min(extra))
            return ToolReference(kind, str.__str__(tool[key]))  # type: ignore[arg-type]
    forms = ", ".join(f"{{type: {kind}, {key}: NAME}}" for kind, key in _TOOL_KEYS.items())
    raise ValidationError(f"tool {index + 1} must be one of {forms}", "tools", index)


def _split(text: Any) -> tuple[str, Sequence[Any]]:
    """A text's template, with a numbered gap for each interpolated value, and those values."""
    parts = list(text) if isinstance(text, list | tuple) else [text]
    if not parts or not all(isinstance(part, str) and GAP not in part for part in parts[::2]):
        raise ValidationError("`text` is a string, or a map of strings by locale with `$i18n: true`", "text")
    values = parts[1::2]
    parts[1::2] = [f"{GAP}{index}{GAP}" for index in range(len(values))]
    return "".join(parts), values


def render(
    prompt: PromptSpec,
    bindings: Mapping[str, Any],
    *,
    locale: str | None = None,
    default_locale: str | None = None,
    now: datetime | None = None,
) -> list[Message | Marker]:
    """The prompt's messages, without the empty ones. Dates are in the zone of `now`. Raises `ScriptRuntimeError`."""
    source, values = _split(localized(prompt.text, locale, default_locale))
    buffer = OutlineBuffer()
    if _LIQUID.search(source):
        from cuecard.language.prompts import templates

        templates.render(source, values, bindings, buffer, now=now)
    else:
        for piece in pieces(source, values):
            buffer.write(piece)
    parts = [None, None, *_BOUNDARY.split(_LINK.sub(r"\1", "".join(buffer.outline)))]
    role = "user"
    messages: list[Message | Marker] = []
    for opened, marker, outline in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        role = opened or role
        if marker:
            messages += [Marker(marker)] if marker in TRANSCRIPTS else _turns(marker, bindings.get(marker))
        if (content := "".join(pieces((outline or "").strip(), buffer.values))).strip():
            messages.append(Message(role, content))
    return messages


def _turns(name: str, turns: Any) -> Iterator[Message]:
    if turns is None:
        return
    for turn in turns if isinstance(turns, list) else [None]:
        if not isinstance(turn, Mapping) or turn.get("role") not in ROLES or "content" not in turn:
            raise ScriptRuntimeError(
                f"`[[ {name} ]]` needs a list of maps with a `content` and a `role` ({', '.join(ROLES)})"
            )
        if (content := as_text(turn["content"])).strip():
            yield Message(str.__str__(turn["role"]), content)
