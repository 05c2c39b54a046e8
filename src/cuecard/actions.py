"""The record of a conversation: all that passes between it and its user."""

from datetime import UTC, datetime
from functools import reduce
from operator import or_
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import field

from cuecard import payloads
from cuecard.messages import Message, Search, attributed, colleague
from cuecard.payloads import Fields, JsonStruct, with_fields


class Envelope(JsonStruct, kw_only=True):
    id: int
    """Counts a conversation's actions from 1."""
    time: str
    delay: int
    """Milliseconds for a client to wait before showing it."""
    sender: Literal["bot", "user", "operator"]
    operator: str | None = None
    """For an operator's own, their name."""
    input: str | None = None
    """For the user's own and an operator's, the id of the input."""
    seen: int | None = None
    """For the user's own, the last action that they had been shown, unless that is the one before."""
    visibility: Literal["internal"] | None = None
    as_: Any = field(name="as", default=None)


class Tagged(Envelope, tag_field="type"):
    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class TextAction(Tagged, tag="text"):
    payload: payloads.TextPayload


class TypingAction(Tagged, tag="typing"):
    payload: bool


class SleepAction(Tagged, tag="sleep"):
    payload: bool


class EventAction(Tagged, tag="event"):
    payload: payloads.EventPayload


class TagAction(Tagged, tag="side_effect"):
    payload: payloads.TagPayload


class RepairAction(Tagged, tag="repair"):
    payload: payloads.RepairPayload


class SearchAction(Tagged, tag="search"):
    payload: payloads.SearchPayload


class ApprovalAction(Tagged, tag="approval"):
    payload: payloads.ApprovalPayload


class TakeoverAction(Tagged, tag="takeover"):
    """The internal record of a change in who has the conversation."""

    payload: payloads.TakeoverPayload


class PresenceAction(Tagged, tag="presence"):
    """What the user is told of that change."""

    payload: payloads.PresencePayload


class NoteAction(Tagged, tag="note"):
    """An operator's internal note, which neither the user nor a model sees."""

    payload: payloads.NotePayload


class UserMessage(Tagged, tag="user_message"):
    payload: payloads.MessagePayload


class UserEvent(Tagged, tag="user_event"):
    payload: payloads.UserEventPayload


class UserAttachment(Tagged, tag="user_attachment"):
    payload: payloads.AttachmentPayload


class UserLocation(Tagged, tag="user_location"):
    payload: payloads.LocationPayload


class ContentAction(Envelope):
    """What a script shows: `media`, a `location`, a `contact` or a `template`. The script decides its fields."""

    type: str
    payload: Fields


BotAction: TypeAlias = TextAction | ContentAction | TypingAction | SleepAction | EventAction | PresenceAction
InternalAction: TypeAlias = TagAction | RepairAction | SearchAction | ApprovalAction | TakeoverAction | NoteAction
UserAction: TypeAlias = UserMessage | UserEvent | UserAttachment | UserLocation
Action: TypeAlias = BotAction | InternalAction | UserAction

_BY_TYPE: dict[Any, Any] = {kind.__struct_config__.tag: kind for kind in Tagged.__subclasses__()}


def new_action(id: int, type: str, payload: Any, time: float, **fields: Any) -> Action:
    stamp = datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
    return read_action(
        {"id": id, "type": type, "payload": payload, "time": stamp, "delay": 0, "sender": "bot"} | fields
    )


def read_action(data: dict[str, Any]) -> Action:
    try:
        action: Action = msgspec.convert(data, _BY_TYPE.get(data.get("type"), ContentAction), dec_hook=_as_fields)
    except msgspec.ValidationError:  # a script can show content of its own making under any type
        action = msgspec.convert(data, ContentAction, dec_hook=_as_fields)
    return action


def decode_action(body: bytes) -> Action:
    try:
        action: Action = _TAGGED.decode(body)
    except msgspec.ValidationError:
        action = msgspec.json.decode(body, type=ContentAction, dec_hook=_as_fields)
    return action


def _as_fields(_: type, value: Any) -> Any:
    return with_fields(value)


_TAGGED = msgspec.json.Decoder(reduce(or_, _BY_TYPE.values()), dec_hook=_as_fields)


def text_payload(message: Message) -> dict[str, Any]:
    """That of the `text` action which says a model's message."""
    if not message.sources:
        return {"message": message.text}
    return {"message": message.text, "sources": list(map(msgspec.structs.asdict, message.sources))}


def search_payload(search: Search) -> dict[str, Any]:
    return {"query": search.query, "found": bool(search.passages)}


def spoken(action: Action) -> Message | None:
    """What was said, as a model reads it, if the action is speech."""
    match action:
        case TextAction(operator=str(name)):
            message = Message("assistant", attributed(colleague(name), action.payload.message))
        case TextAction():
            message = Message("assistant", action.payload.message)
        case ContentAction(type="template", payload={"text": str(text)}):
            message = Message("assistant", text)
        case UserMessage():
            message = Message("user", action.payload.text)
        case _:
            return None
    return message if message.text.strip() else None


def described(upload: UserAttachment | UserLocation) -> str:
    """An upload in a transcript."""
    return payloads.described(upload.type.removeprefix("user_"), upload.payload.to_dict())
