"""What actions and inputs carry. Each reads by attribute, and by the keys of its JSON."""

from collections.abc import KeysView
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

POSTBACK = "postback"
"""The `input_type` of a message that a card's button sends."""

_OPTIONAL_CONTENT = frozenset(
    ["alt", "buttons", "caption", "card", "elements", "input_method", "preview_image", "quick_replies", "text"]
)


class Fields(dict[str, Any]):
    """A map that a script has built, such as a card. A misspelt name raises; a part that was left out is `None`."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name in self or name in _OPTIONAL_CONTENT:
            return self.get(name)
        raise AttributeError(f"this map has no field `{name}`; it has: {', '.join(self)}")


def with_fields(value: Any) -> Any:
    """A copy of JSON data in which every map is a `Fields`."""
    if isinstance(value, dict):
        return Fields({key: with_fields(item) for key, item in value.items()})
    if isinstance(value, list):
        return [with_fields(item) for item in value]
    return value


class JsonStruct(Struct, eq=False, omit_defaults=True, forbid_unknown_fields=True):
    """A struct that also reads as its JSON object, and equals it."""

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self)
        return data

    def keys(self) -> KeysView[str]:
        return self.to_dict().keys()

    def get(self, key: str, default: Any = None) -> Any:
        return self.to_dict().get(key, default)

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def __contains__(self, key: str) -> bool:
        return key in self.to_dict()

    def __eq__(self, other: object) -> bool:
        return self.to_dict() == (other.to_dict() if isinstance(other, JsonStruct) else other)


class SourcePayload(JsonStruct):
    source: str
    """The article's path in its folder."""
    title: str
    url: str | None


class TextPayload(JsonStruct):
    message: str
    quick_replies: list[Fields] | None = None
    class_: Any = field(name="class", default=None)
    message_parts: list[str] | None = None
    """If `message` repeats a user's words that could be read as Markdown: Markdown and such words in turn."""
    sources: list[SourcePayload] = []
    """The articles on which a model's reply rests."""


class EventPayload(JsonStruct):
    name: str
    payload: Any

    def __post_init__(self) -> None:
        self.payload = with_fields(self.payload)


class TagPayload(JsonStruct):
    type: Literal["tag", "untag"]
    data: str


class RepairPayload(JsonStruct):
    kind: Literal["side_answer", "side_dialog", "read_back", "answer", "change", "cancel", "failed"]
    dialog: str
    detail: str


class SearchPayload(JsonStruct):
    query: str
    found: bool
    """Whether any article fitted."""


class ApprovalPayload(JsonStruct):
    calls: list[Fields]
    error: str | None = None


class TakeoverPayload(JsonStruct):
    change: Literal["queued", "taken", "released", "timed_out", "abandoned", "closed"]
    """After `timed_out` nobody had taken it in time, and after `abandoned` its operator's lease had run out."""
    reason: str | None = None
    """Why it was `queued`."""
    name: str | None = None
    """The operator who has taken it, or who had it."""


class PresencePayload(JsonStruct):
    state: Literal["waiting", "operator", "bot"]
    """Whether the user waits for an operator, talks to one, or is back with the bot."""
    name: str | None = None


class NotePayload(JsonStruct):
    text: str


class OperatorPayload(JsonStruct):
    kind: Literal["queued", "taken", "released", "timed_out", "abandoned", "closed", "reply", "note"]
    name: str | None = None
    text: str = ""
    """A reply, a note, or the reason for the queue."""
    id: str | None = None
    """As the operator's client knows it."""
    until: float | None = None
    """When the wait in the queue, or the operator's lease, runs out."""


class MessagePayload(JsonStruct):
    text: str
    data: Any = None
    """A widget's value."""
    type: str | None = None
    input_type: str | None = None
    title: str | None = None
    """What the user pressed, where `text` is a postback's and not for display."""


class UserEventPayload(JsonStruct):
    name: str
    payload: Any = None
    sender: str | None = None


class AttachmentPayload(JsonStruct):
    type: Literal["image", "audio", "video", "file"]
    url: str
    caption: str | None = None
    metadata: Any = None


class LocationPayload(JsonStruct):
    lat: Annotated[float, Meta(ge=-90, le=90)]
    lon: Annotated[float, Meta(ge=-180, le=180)]


def described(kind: str, upload: dict[str, Any]) -> str:
    """An `attachment` or a `location` in a transcript. Its address is left out, since that may be the whole file."""
    if kind == "location":
        return f"(sends the location {upload['lat']}, {upload['lon']})"
    return f"(sends an attachment of type {upload['type']}) {upload.get('caption', '')}".strip()
