"""What a conversation's writer keeps during a takeover, and what it tells the engine at the end."""

from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import msgspec
from msgspec import Meta, Struct

from cuecard.actions import Action, TextAction, UserAttachment, UserLocation, UserMessage
from cuecard.storage.unit_of_work import UnitOfWork

CUSTOMER_FIELDS = ("name", "first_name", "last_name", "email", "phone")
"""The only fields of a user that an operator is shown."""

Outcome: TypeAlias = Literal["released", "timed_out", "abandoned", "closed"]
Said: TypeAlias = TextAction | UserMessage | UserAttachment | UserLocation


class Pause(Struct, omit_defaults=True):
    """Stored in the conversation's row. It lasts until the engine has resumed, and has had the deferred events."""

    since: float | None = None
    """When the bot stopped, or `None` once it has resumed."""
    start: int = 0
    """How many actions there were then."""
    until: float = 0
    """When to ask the store whether the wait or the lease has run out."""
    operator: str | None = None
    outcome: Outcome | None = None
    """How it has ended. The engine may still be waiting for a tool."""
    deferred: tuple[int, int] | None = None
    """The range of the inbox that holds the events which the engine has yet to get."""

    @property
    def holds(self) -> bool:
        return self.since is not None


class Transfer(NamedTuple):
    reason: str
    timeout: float


class ToolUse(Struct):
    name: str
    arguments: Any
    result: Annotated[str | None, Meta(description="It is null while the call is open.")] = None
    failed: bool = False


class Ending(NamedTuple):
    outcome: Outcome
    seconds: float
    """How long the bot was paused."""
    answered: list[Said]
    """What the user and the operators said, up to an operator's last reply."""
    unanswered: list[Said]


def stored_pause(work: UnitOfWork) -> Pause:
    pause: Pause = work.decode(work.row.pause, Pause) if work.row.pause else Pause()
    return pause


def store_pause(work: UnitOfWork, pause: Pause) -> None:
    work.row.pause = msgspec.json.encode(pause) if pause.holds or pause.deferred else None


def ending(outcome: Outcome, seconds: float, actions: list[Action]) -> Ending:
    said = [action for action in actions if isinstance(action, Said) and action.sender != "bot"]
    end = max((at + 1 for at, action in enumerate(said) if action.sender == "operator"), default=0)
    return Ending(outcome, seconds, said[:end], said[end:])
