"""What bots and served Python agents have in common."""

import time
from typing import Any, Self

from msgspec.structs import replace

from cuecard.agent.limits import UsageLimits
from cuecard.conversations.conversation import Conversation
from cuecard.conversations.limits import TurnLimits
from cuecard.conversations.service import ConversationService, EngineFactory, Identity
from cuecard.middleware import Middleware
from cuecard.storage.conversations import Owner, checked_id
from cuecard.storage.database import Database


class Host(EngineFactory):
    """Its conversations can be held from any number of threads, tasks and processes at once."""

    def __init__(self, database: Database, owner: Owner, title: str = "") -> None:
        self.database, self.owner, self.title, self.clock = database, owner, title, time.time
        self.limits = TurnLimits()
        self.usage_limits: UsageLimits | None = None
        self.context: Any = None
        self.middleware: list[Middleware] = []

    def conversation(
        self,
        id: str | None = None,
        *,
        user_id: str | None = None,
        frontend: str = "web",
        locale: str | None = None,
        timezone: str | None = None,
    ) -> Conversation:
        """The conversation with this id, which is created when it is first used."""
        user_id = None if user_id is None else checked_id("user_id", user_id)
        identity = Identity(user_id=user_id, frontend=frontend, locale=locale, timezone=timezone)
        if id is not None:
            identity = replace(identity, id=checked_id("a conversation's id", id))
        return Conversation(ConversationService(self), identity)

    def close(self) -> None:
        """Stop whatever it has started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
