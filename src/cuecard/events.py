"""What a turn reports while it runs. Text is provisional until `Done`, or for a bot until its `Acted`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

from msgspec import Struct

from cuecard.records import Record

if TYPE_CHECKING:  # a plain agent has no actions, and need not load them
    from cuecard.actions import Action


class Text(Struct, frozen=True, gc=False):
    """The next piece of the model's answer."""

    type: ClassVar[Literal["text"]] = "text"
    text: str


class Thinking(Struct, frozen=True, gc=False):
    """The next piece of the model's reasoning."""

    type: ClassVar[Literal["thinking"]] = "thinking"
    text: str


class Reset(Struct, frozen=True):
    """The text and thinking of the current reply are void, and it starts again."""

    type: ClassVar[Literal["reset"]] = "reset"


class Called(Struct, frozen=True):
    """A tool is about to run. With `handoff`, it is a dialog, which has the conversation until its result."""

    type: ClassVar[Literal["tool_call"]] = "tool_call"
    id: str
    name: str
    arguments: Any
    handoff: bool = False


class Returned(Struct, frozen=True):
    """A tool's result, as the model will read it."""

    type: ClassVar[Literal["tool_result"]] = "tool_result"
    id: str
    name: str
    content: str
    failed: bool = False
    handoff: bool = False


class Compacting(Struct, frozen=True):
    """The older part of the history, which holds about `tokens` in all, is being summarised."""

    type: ClassVar[Literal["compaction"]] = "compaction"
    tokens: int


class Done(Struct, frozen=True):
    """An agent's turn is over and stored. `message` is what `trigger` would have returned."""

    type: ClassVar[Literal["done"]] = "done"
    message: Record


class Acted(Struct, frozen=True):
    """A bot's action is stored, and therefore final. With `streamed`, `Text` events have already given its text."""

    type: ClassVar[Literal["action"]] = "action"
    action: Action
    streamed: bool = False


Event: TypeAlias = Text | Thinking | Reset | Called | Returned | Compacting | Done | Acted
Emit: TypeAlias = Callable[[Event], None]
