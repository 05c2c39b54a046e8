"""What a model was sent, in one shape for the three wire formats and for a client of the program's own."""

import json
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import msgspec

from cuecard.messages import Message, as_text
from cuecard.models.protocol import Request
from cuecard.server.inspector.masking import Mask

KEPT_OF_A_REQUEST = 400_000
"""Characters of its messages. A history is summarised at about a quarter of this."""
_SETTINGS = ("temperature", "top_p", "max_tokens", "output_schema", "extra_body")


def said(message: Message) -> dict[str, Any]:
    calls = [f"{call.name}({call.arguments})" for call in message.calls]
    return {"role": message.role, "text": _text(message.content), "calls": calls}


def news(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """What the model is to answer: all that has come since it last spoke, such as each result of a round."""
    recent = list(takewhile(lambda message: message.role in ("user", "tool"), reversed(messages)))[::-1]
    before = messages[: len(messages) - len(recent)][-1:]
    names = {call.id: call.name for message in before for call in message.calls}
    return [said(message) | {"tool": names.get(message.call_id), "failed": message.failed} for message in recent]


def from_request(request: Request, mask: Mask) -> dict[str, Any]:
    """For a client that makes no HTTP request, this is what it was given."""
    rest = {name: getattr(request, name) for name in _SETTINGS} | {"tools": list(request.tools)}
    rest = msgspec.to_builtins({name: value for name, value in rest.items() if value not in (None, [])}, enc_hook=repr)
    rest = json.loads(json.dumps(rest))  # tuples become lists, which are masked
    return _bounded(list(map(said, request.messages)), [tool.name for tool in request.tools], rest, mask)


def from_body(body: bytes, mask: Mask) -> dict[str, Any]:
    rest = msgspec.json.decode(body)
    items = [{"role": "system", "content": rest.pop(key)} for key in ("system", "instructions") if rest.get(key)]
    for key in ("messages", "input"):
        if isinstance(rest.get(key), list):
            items += rest.pop(key)
    tools = [tool.get("function", tool).get("name") or tool.get("type") for tool in rest.get("tools") or ()]
    return _bounded(list(map(_item, items)), tools, rest, mask)


def _item(item: Any) -> dict[str, Any]:
    """A message on the wire. Whatever is not its role or its text is shown as the JSON that it was."""
    rest = dict(item) if isinstance(item, dict) else {"content": item}
    role, content = rest.pop("role", None) or rest.pop("type", ""), rest.pop("content", None)
    return {"role": role, "text": _text(content), "calls": [as_text(rest)] if rest else []}


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return as_text(content or "")
    return "\n".join(as_text(_part(part)) for part in content)


def _part(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if part.get("type") == "image" and "data" in (part.get("source") or ()):
        return part | {"source": part["source"] | {"data": "…"}}
    return part.get("text", part)


def _bounded(messages: list[dict[str, Any]], tools: list[str], rest: Any, mask: Mask) -> dict[str, Any]:
    """Of a request that is too large to keep, the first message and the latest ones."""
    first, latest = mask.data(messages[:1]), []
    room = KEPT_OF_A_REQUEST - len(as_text(first))
    for message in map(mask.data, reversed(messages[1:])):
        if (room := room - len(as_text(message))) < 0:
            break
        latest.append(message)
    kept = [*first, *reversed(latest)]
    return {"messages": kept, "omitted": len(messages) - len(kept), "tools": mask.data(tools), "rest": mask.data(rest)}
