"""What a conversation needs of whatever advances it: a bot's driver, or a Python agent's."""

from abc import ABC, abstractmethod
from typing import Any

from msgspec import Struct

from cuecard.events import Acted, Emit, Event
from cuecard.records import Record
from cuecard.storage.conversations import UnitOfWork


class Status(Struct):
    exists: bool = False
    closed: bool = False
    failure: str = ""
    """The error that ended it, if nothing handled one."""
    wake_at: float | None = None
    variables: dict[str, Any] = {}


class Writer(ABC):
    """One conversation, for as long as this process is the one that writes to it."""

    def __init__(self, work: UnitOfWork, emit: Emit | None) -> None:
        self.work, self.streaming, self._emit = work, emit is not None, emit
        self.committed: list[Record] = []
        """The actions that it has stored."""

    @abstractmethod
    async def load(self) -> None:
        """Take up the stored state."""

    @abstractmethod
    async def settle(self, until: int, *, start: bool = False) -> None:
        """Go on until the conversation waits for the user, having handled the inbox before position `until`."""

    @abstractmethod
    def status(self) -> Status: ...

    def report(self, event: Event) -> None:
        if isinstance(event, Acted):
            self.committed.append(event.action)
        if self._emit:
            self._emit(event)
