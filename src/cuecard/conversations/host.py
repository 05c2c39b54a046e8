"""What bots and served Python agents have in common: conversations that are fed by an inbox and answer in actions."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Self

from cuecard.conversations.conversation import Conversation
from cuecard.conversations.runner import Writer
from cuecard.events import Emit
from cuecard.storage.conversations import UnitOfWork, checked_id
from cuecard.storage.database import Database


class Host(ABC):
    """Its conversations can be held from any number of threads, tasks and processes at once."""

    kind: ClassVar[str]
    title = ""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.clock: Callable[[], float] = time.time

    def conversation(
        self, id: str | None = None, *, user_id: str | None = None, frontend: str = "web", locale: str | None = None
    ) -> Conversation:
        """The conversation with this id, which is created when it is first used."""
        id = os.urandom(16).hex() if id is None else checked_id("a conversation's id", id)
        return Conversation(self, id, None if user_id is None else checked_id("user_id", user_id), frontend, locale)

    @abstractmethod
    def first_state(self, conversation: Conversation) -> object: ...

    @abstractmethod
    def writer(self, work: UnitOfWork, emit: Emit | None = None) -> Writer: ...

    async def loaded(self, work: UnitOfWork, emit: Emit | None = None) -> Writer:
        """A writer that has taken up the stored state."""
        writer = self.writer(work, emit)
        await writer.load()
        return writer

    def close(self) -> None:  # noqa: B027 - a host may have started nothing
        """Stop whatever it has started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
