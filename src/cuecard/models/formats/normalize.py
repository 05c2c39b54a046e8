"""Arranging any history so that the strictest provider accepts it. What is added here is for the model alone."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from cuecard.messages import CUE, Message
from cuecard.models.formats.base import dump

_BEGIN = Message("user", "(The conversation begins.)")
_NOTED = Message("assistant", "Noted.")


def parts(message: Message) -> list[dict[str, Any]]:
    if isinstance(message.content, str):
        return [{"type": "text", "text": message.content}] if message.content else []
    return message.content


def image_url(part: dict[str, Any]) -> str:
    image = part["image_url"]
    return str(image if isinstance(image, str) else image["url"])


def json_instruction(schema: dict[str, Any]) -> str:
    shape = f"JSON that follows this schema: {dump(schema).decode()}" if schema else "a JSON object"
    return f"Give your final answer, without other text or a code fence, as {shape}"


def arrange(messages: Sequence[Message], instruction: str = "") -> tuple[Message | None, list[Message]]:
    """The one system message, and the turns: the first is the user's, and the last is not the assistant's."""
    system: list[Message] = []
    turns: list[Message] = []
    for message in messages:
        if message.role in ("system", "developer"):
            system.append(message)
        elif message.content or message.calls or message.role != "assistant":
            turns.append(message)
    if not turns or turns[0].role != "user":
        turns.insert(0, _BEGIN)
    if turns[-1].role == "assistant":
        turns.append(CUE)
    if len(system) == 1 and system[0].role == "system" and system[0].text.strip() and not instruction:
        return system[0], turns
    text = "\n\n".join(filter(None, [*(message.text for message in system), instruction]))
    return _system(text) if text.strip() else None, turns


@lru_cache(maxsize=16)
def _system(text: str) -> Message:
    return Message("system", text)


def lift_images(turns: list[Message]) -> list[Message]:
    """Tool messages hold only text, so their images follow the round in a user message."""
    if not [turn for turn in turns if type(turn.content) is list and turn.role == "tool"]:
        return turns
    lifted = []
    for role, run in groupby(turns, lambda turn: turn.role):
        lifted += (group := list(run))
        if role == "tool" and (images := [part for turn in group for part in parts(turn) if "text" not in part]):
            lifted.append(Message("user", [{"type": "text", "text": "Images from the tool results above:"}, *images]))
    return lifted


def without_calls(turns: list[Message]) -> list[Message]:
    """Calls and results as text. Both are user messages, since a model imitates what it seems to have written."""
    told = []
    for turn in turns:
        if turn.calls or turn.role == "tool":
            told += turn.encoded.get("told") or turn.encoded.setdefault("told", _told(turn))
        else:
            told.append(turn)
    return told


def _told(turn: Message) -> list[Message]:
    if turn.role == "tool":
        return [Message("user", [{"type": "text", "text": f"Result of tool call {turn.call_id}:"}, *parts(turn)])]
    calls = "\n".join(f"Your tool call {call.id}: {call.name} {call.arguments}" for call in turn.calls)
    said = [Message("assistant", turn.content)] if turn.text.strip() else []
    return [*said, Message("user", calls)]


def alternate(turns: list[Message]) -> list[Message]:
    """Merge neighbours of one role, and let the assistant speak between a tool and the user."""
    merged: list[Message] = []
    for role, run in groupby(turns, lambda turn: turn.role):
        group = list(run)
        if role == "user" and merged and merged[-1].role == "tool":
            merged.append(_NOTED)
        if role != "tool" and len(group) > 1:
            every = [part for turn in group for part in parts(turn)]
            content = "\n\n".join(part["text"] for part in every) if all("text" in part for part in every) else every
            group = [Message(role, content, group[-1].calls, reasoning=group[-1].reasoning)]
        merged += group
    return merged
