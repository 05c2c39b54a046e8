"""One conversation with a bot, as a Python program sees it."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from itertools import dropwhile, takewhile
from typing import TYPE_CHECKING, Any

import msgspec

from cuecard import blocking, tracing
from cuecard.conversations.payloads import checked
from cuecard.conversations.runner import Status, Writer
from cuecard.events import Acted, Emit
from cuecard.records import Record, recorded
from cuecard.storage import inbox
from cuecard.storage.conversations import ConversationRow, UnitOfWork, checked_id, find, find_or_create, writing
from cuecard.storage.database import Connection
from cuecard.storage.inbox import Input

if TYPE_CHECKING:
    from cuecard.conversations.host import Host

QUESTION_ACTIONS = 200


class Conversation:
    """Each call gives the bot's actions up to its next wait. With `on_event`, they also arrive as they happen."""

    def __init__(self, host: Host, id: str, user_id: str | None, frontend: str, locale: str | None) -> None:
        self.host, self.id, self.user_id, self.frontend, self.locale = host, id, user_id, frontend, locale

    def start(self, *, on_event: Emit | None = None) -> list[Record]:
        """Start at `main`. A conversation that is under way goes on instead, or else repeats its open question."""
        return _blocking(self.start_async, on_event)

    def send(self, text: str, *, id: str | None = None, on_event: Emit | None = None) -> list[Record]:
        """Handle a message. One whose `id` was seen before is not handled again, and gives the same actions."""
        return _blocking(partial(self.send_async, text, id=id), on_event)

    def deliver(
        self, type: str, payload: Mapping[str, Any], *, id: str | None = None, on_event: Emit | None = None
    ) -> list[Record]:
        """Like `send`, for any input: a `user_message`, `user_event`, `user_attachment` or `user_location`."""
        return _blocking(partial(self.deliver_async, type, payload, id=id), on_event)

    def wake(self, *, on_event: Emit | None = None) -> list[Record]:
        """Do whatever is due: timers, input that was only posted, and a turn that was cut off."""
        return _blocking(self.wake_async, on_event)

    async def start_async(self, *, on_event: Emit | None = None) -> list[Record]:
        async with self._writing(on_event) as writer:
            await writer.settle(writer.work.row.input_count, start=True)
            if not _of_bot(writer.committed) and not writer.status().closed:
                for action in await _open_question(writer):
                    writer.report(Acted(action))
            return _of_bot(writer.committed)

    async def send_async(self, text: str, *, id: str | None = None, on_event: Emit | None = None) -> list[Record]:
        return await self.deliver_async("user_message", {"text": text}, id=id, on_event=on_event)

    async def deliver_async(
        self, type: str, payload: Mapping[str, Any], *, id: str | None = None, on_event: Emit | None = None
    ) -> list[Record]:
        position, input = await self.post_async(type, payload, id=id)
        async with self._writing(on_event) as writer:
            handled = position < writer.work.row.inputs_handled
            await writer.settle(position + 1)
            if not handled:
                return _of_bot(writer.committed)
            since = dropwhile(lambda action: action.get("input") != input.id, await writer.work.actions(input.seen))
            return _of_bot(recorded(list(takewhile(lambda action: action.get("input") in (None, input.id), since))))

    async def wake_async(self, *, on_event: Emit | None = None) -> list[Record]:
        async with self._writing(on_event) as writer:
            await writer.settle(writer.work.row.input_count)
            return _of_bot(writer.committed)

    async def post_async(self, type: str, payload: Mapping[str, Any], *, id: str | None = None) -> tuple[int, Input]:
        """Store an input without handling it. Gives its position in the inbox, and the input as it is stored."""
        input = Input(type, checked(type, payload), self.host.clock())
        input.id = input.id if id is None else checked_id("a message's id", id)
        return await self.host.database.run(lambda connection: inbox.post(connection, self.row(connection), input))

    @property
    def closed(self) -> bool:
        """Whether the conversation has ended. A further message starts it afresh."""
        return self.status.closed

    @property
    def status(self) -> Status:
        return blocking.run(self.status_async())

    async def status_async(self) -> Status:
        row = await self.host.database.run(partial(find, id=self.id), write=False)
        if not row or row.kind != self.host.kind:
            return Status()
        return (await self.host.loaded(UnitOfWork(self.host.database, row))).status()

    def row(self, connection: Connection) -> ConversationRow:
        """Its row in the store, which this creates if need be."""
        state = msgspec.json.encode(self.host.first_state(self))
        return find_or_create(connection, self.id, self.host.kind, self.user_id, state)

    @asynccontextmanager
    async def _writing(self, on_event: Emit | None) -> AsyncIterator[Writer]:
        async with writing(self.host.database, self.id, self.row) as work:
            writer = await self.host.loaded(work, on_event)
            with tracing.turn(self.id, self.host.title):
                yield writer


async def _open_question(writer: Writer) -> list[Record]:
    """The bot's last text and what it showed after that."""
    actions = _of_bot(recorded(await writer.work.actions(max(0, writer.work.row.action_count - QUESTION_ACTIONS))))
    last = max((at for at, action in enumerate(actions) if action.type == "text"), default=len(actions))
    return [action for action in actions[last:] if action.type in ("text", "template")]


def _blocking(call: Callable[..., Any], on_event: Emit | None) -> list[Record]:
    actions: list[Record] = (
        blocking.listen(lambda emit: call(on_event=emit), on_event) if on_event else blocking.run(call())
    )
    return actions


def _of_bot(actions: list[Record]) -> list[Record]:
    return [action for action in actions if action.sender == "bot"]
