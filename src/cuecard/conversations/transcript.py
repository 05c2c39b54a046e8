"""The part of a conversation's actions that is speech, as a model reads it."""

from collections.abc import Iterable, Mapping
from typing import Any

from cuecard.messages import Message, attributed

RECENT_TURNS = 10


def spoken(action: Mapping[str, Any]) -> Message | None:
    match action:
        case {"type": "text", "payload": {"message": str(said)}} | {"type": "template", "payload": {"text": str(said)}}:
            role = "assistant"
        case {"type": "user_message", "payload": {"text": str(said)}}:
            role = "user"
        case _:
            return None
    return Message(role, said) if said.strip() else None


def messages(actions: Iterable[Mapping[str, Any]]) -> list[Message]:
    return list(filter(None, map(spoken, actions)))


def recent(transcript: list[Message], turns: int = RECENT_TURNS) -> list[Message]:
    """The messages from the user's last few on."""
    starts = [at for at, message in enumerate(transcript) if message.role == "user"]
    return transcript[starts[-turns] :] if len(starts) > turns else transcript


def line(action: Mapping[str, Any]) -> str:
    """One entry of a handoff's transcript."""
    if not (message := spoken(action)):
        return ""
    return attributed("User" if message.role == "user" else "Bot", message.text)
