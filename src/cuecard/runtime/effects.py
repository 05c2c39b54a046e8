"""What the interpreter asks of the driver, beside the events that it reports. Each is committed with the state."""

from typing import Any, TypeAlias

from msgspec import Struct

from cuecard.events import Acted, Called, Returned


class Log(Struct):
    level: int
    text: str


class Put(Struct):
    """Write a key of the user's or of the whole bot's, or with no value delete it."""

    personal: bool
    key: str
    value: bytes | None
    expires_at: float | None = None


class Forward(Struct):
    """Post an event to another user's latest conversation."""

    user_id: str
    event: dict[str, Any]


Effect: TypeAlias = Acted | Called | Returned | Log | Put | Forward
