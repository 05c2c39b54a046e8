"""What a turn reports while it runs. Text is provisional until `Done`, or for a bot until its `Acted`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

import msgspec
from msgspec import Struct

from cuecard.records import Record, Response, TokenCounts

if TYPE_CHECKING:  # a plain agent has no actions, and need not load them
    from cuecard.actions import Action

StopReason: TypeAlias = Literal[
    "done", "max_iterations", "approval", "limit", "no_response", "length", "content_filter", "refusal"
]


class BaseEvent(Struct, frozen=True, tag_field="type"):
    def to_dict(self) -> dict[str, Any]:
        """The event as JSON data, with its `type`."""
        data: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self, enc_hook=_dump))
        return data


def _dump(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


class Text(BaseEvent, frozen=True, tag="text", gc=False):
    """The next piece of the model's answer."""

    type: ClassVar[Literal["text"]] = "text"
    text: str


class Thinking(BaseEvent, frozen=True, tag="thinking", gc=False):
    """The next piece of the model's reasoning."""

    type: ClassVar[Literal["thinking"]] = "thinking"
    text: str


class Reset(BaseEvent, frozen=True, tag="reset"):
    """The text and thinking of the current reply are void, and it starts again."""

    type: ClassVar[Literal["reset"]] = "reset"


class Called(BaseEvent, frozen=True, tag="tool_call"):
    """A tool is about to run. With `handoff`, it is a dialog, which has the conversation until its result."""

    type: ClassVar[Literal["tool_call"]] = "tool_call"
    id: str
    name: str
    arguments: Any
    handoff: bool = False


class Returned(BaseEvent, frozen=True, tag="tool_result"):
    """A tool's result, as the model will read it."""

    type: ClassVar[Literal["tool_result"]] = "tool_result"
    id: str
    name: str
    content: str
    failed: bool = False
    handoff: bool = False


class Compacting(BaseEvent, frozen=True, tag="compaction"):
    """The older part of the history, which holds about `tokens` in all, is being summarised."""

    type: ClassVar[Literal["compaction"]] = "compaction"
    tokens: int


class Approval(BaseEvent, frozen=True, tag="approval"):
    """A call waits for `approve` or `deny`. That is stored, so it can be decided at once."""

    type: ClassVar[Literal["approval"]] = "approval"
    id: str
    name: str
    arguments: Record


class Done(BaseEvent, frozen=True, tag="done"):
    """An agent's turn is over and stored. `message` is what `trigger` would have returned."""

    type: ClassVar[Literal["done"]] = "done"
    message: Response[Any]
    stop_reason: StopReason
    usage: TokenCounts
    """The tokens of this turn."""


class Acted(BaseEvent, frozen=True, tag="action"):
    """A bot's action is stored, and therefore final. With `streamed`, `Text` events have already given its text."""

    type: ClassVar[Literal["action"]] = "action"
    action: Action
    streamed: bool = False


Event: TypeAlias = Text | Thinking | Reset | Called | Returned | Compacting | Approval | Done | Acted
Emit: TypeAlias = Callable[[Event], None]
