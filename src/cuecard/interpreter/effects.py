"""What the interpreter asks of the engine, beside the events that it reports. Each is committed with the state."""

from typing import Any, TypeAlias

from msgspec import Struct

from cuecard.errors import ScriptRuntimeError
from cuecard.events import Acted, Called, Returned
from cuecard.inputs import Input
from cuecard.insights.notes import Note

MAX_KEY_BYTES = 1000
"""PostgreSQL cannot index much more, and a commit that it refuses would be tried for ever."""


class Log(Struct):
    level: int
    text: str


class Put(Struct):
    """Write a key of the user's or of the whole bot's, or with no value delete it."""

    personal: bool
    key: str
    value: bytes | None
    expires_at: float | None = None

    def __post_init__(self) -> None:
        if len(self.key.encode()) > MAX_KEY_BYTES:
            raise ScriptRuntimeError(
                f"a key or a remembered path has at most {MAX_KEY_BYTES:,} bytes, with its store's name"
            )

    @staticmethod
    def name_of(personal: bool, key: str) -> str:
        return f"{'user' if personal else 'bot'} {key}"

    def value_at(self, time: float) -> bytes | None:
        return self.value if self.expires_at is None or self.expires_at > time else None


class Forward(Struct):
    """Post an event to another user's latest conversation."""

    user_id: str
    event: dict[str, Any]
    hops: int


class Redact(Struct):
    """Store this masked input in place of the one with its id."""

    input: Input


Effect: TypeAlias = Acted | Called | Returned | Log | Put | Forward | Redact | Note
