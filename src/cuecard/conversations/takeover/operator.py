"""An operator, as a Python program or a test plays one."""

from collections.abc import Awaitable

from cuecard import blocking
from cuecard.actions import Action
from cuecard.conversations.arrivals import Posted
from cuecard.conversations.rights import TRUSTED
from cuecard.conversations.service import ConversationService
from cuecard.conversations.takeover.service import LEASE_SECONDS, OperatorService, checked_name
from cuecard.events import Emit


class Operator:
    """Each call gives the actions that it led to, the bot's among them. `on_event` gets them as they happen."""

    def __init__(self, service: ConversationService, id: str, name: str, on_event: Emit | None = None) -> None:
        self._service, self._operators, self._id = service, OperatorService(service), id
        self.name, self._on_event = checked_name(name), on_event

    def take_over(self, lease: float = LEASE_SECONDS) -> list[Action]:
        """Hold the conversation until `lease` seconds after the last reply. `TakeoverError` names another holder."""
        return blocking.run(self.take_over_async(lease))

    def reply(self, text: str, *, id: str | None = None) -> list[Action]:
        return blocking.run(self.reply_async(text, id=id))

    def note(self, text: str, *, id: str | None = None) -> list[Action]:
        return blocking.run(self.note_async(text, id=id))

    def release(self) -> list[Action]:
        return blocking.run(self.release_async())

    def close(self) -> list[Action]:
        return blocking.run(self.close_async())

    async def take_over_async(self, lease: float = LEASE_SECONDS) -> list[Action]:
        return await self._run(self._operators.take(TRUSTED, self._id, self.name, lease))

    async def reply_async(self, text: str, *, id: str | None = None) -> list[Action]:
        return await self._run(self._operators.reply(TRUSTED, self._id, self.name, text, id))

    async def note_async(self, text: str, *, id: str | None = None) -> list[Action]:
        return await self._run(self._operators.note(TRUSTED, self._id, self.name, text, id))

    async def release_async(self) -> list[Action]:
        return await self._run(self._operators.end(TRUSTED, self._id, self.name, "released"))

    async def close_async(self) -> list[Action]:
        return await self._run(self._operators.end(TRUSTED, self._id, self.name, "closed"))

    async def _run(self, posting: Awaitable[Posted]) -> list[Action]:
        posted = await posting
        async with self._service.writing(TRUSTED, posted.row.id, self._on_event) as engine:
            await self._service.run(engine)
            actions = await engine.actions(posted.row.action_count)  # another writer may have recorded it
            return [action for action in actions if action.sender != "user"]
