"""One conversation with a bot, as a Python program sees it."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from itertools import dropwhile, takewhile
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from cuecard import blocking
from cuecard.events import Acted, Emit
from cuecard.records import Record, recorded
from cuecard.runtime.driver import Driver
from cuecard.runtime.payloads import checked
from cuecard.runtime.state import State
from cuecard.runtime.values import Value
from cuecard.storage import inbox
from cuecard.storage.conversations import Journal, Row, checked_id, find, find_or_create, writing
from cuecard.storage.inbox import Input

if TYPE_CHECKING:
    from cuecard.runtime.bot import Bot

KIND = "bot"
QUESTION_ACTIONS = 200


class Status(Struct):
    exists: bool = False
    closed: bool = False
    failure: str = ""
    wake_at: float | None = None
    variables: dict[str, Value] = {}


class Conversation:
    """Each call gives the bot's actions up to its next wait. With `on_event`, they also arrive as they happen."""

    def __init__(self, bot: Bot, id: str, user_id: str | None, frontend: str, locale: str | None) -> None:
        self.bot, self.id, self.user_id, self._frontend, self._locale = bot, id, user_id, frontend, locale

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
        async with self._driving(on_event) as driver:
            await driver.settle(driver.journal.row.input_count, start=True)
            return _of_bot(driver.committed) or await self._repeat_question(driver)

    async def send_async(self, text: str, *, id: str | None = None, on_event: Emit | None = None) -> list[Record]:
        return await self.deliver_async("user_message", {"text": text}, id=id, on_event=on_event)

    async def deliver_async(
        self, type: str, payload: Mapping[str, Any], *, id: str | None = None, on_event: Emit | None = None
    ) -> list[Record]:
        position, input = await self.post_async(type, payload, id=id)
        async with self._driving(on_event) as driver:
            handled = position < driver.journal.row.inputs_handled
            await driver.settle(position + 1)
            if not handled:
                return _of_bot(driver.committed)
            since = dropwhile(lambda action: action.get("input") != input.id, await driver.actions(input.seen))
            return _of_bot(recorded(list(takewhile(lambda action: action.get("input") in (None, input.id), since))))

    async def wake_async(self, *, on_event: Emit | None = None) -> list[Record]:
        async with self._driving(on_event) as driver:
            await driver.settle(driver.journal.row.input_count)
            return _of_bot(driver.committed)

    async def post_async(self, type: str, payload: Mapping[str, Any], *, id: str | None = None) -> tuple[int, Input]:
        """Store an input without handling it. Gives its position in the inbox, and the input as it is stored."""
        input = Input(type, checked(type, payload), self.bot.clock())
        input.id = input.id if id is None else checked_id("a message's id", id)
        return await self.bot.database.run(lambda connection: inbox.post(connection, self._row(connection), input))

    @property
    def closed(self) -> bool:
        """Whether the conversation has ended. A further message starts it afresh."""
        return self.status.closed

    @property
    def status(self) -> Status:
        return blocking.run(self.status_async())

    async def status_async(self) -> Status:
        row = await self.bot.database.run(partial(find, id=self.id), write=False)
        if not row or row.kind != KIND:
            return Status()
        driver = Driver(self.bot, Journal(self.bot.database, row))
        await driver.load()
        state = driver.machine.state
        closed = bool(state.variables) and state.idle
        return Status(True, closed, state.failure, row.wake_at, state.variables)

    def _row(self, connection: Connection) -> Row:
        seed = self.bot.seed or os.urandom(16).hex()
        state = State(seed, self.user_id or self.id, self.id, self._frontend, self._locale)
        return find_or_create(connection, self.id, KIND, self.user_id, msgspec.json.encode(state))

    @asynccontextmanager
    async def _driving(self, on_event: Emit | None) -> AsyncIterator[Driver]:
        async with writing(self.bot.database, self.id, self._row) as journal:
            driver = Driver(self.bot, journal, on_event, streaming=on_event is not None)
            await driver.load()
            yield driver

    async def _repeat_question(self, driver: Driver) -> list[Record]:
        """The bot's last text and what it showed after that. They are not added to the conversation again."""
        state = driver.machine.state
        actions = _of_bot(recorded(await driver.actions(max(state.transcript_start, state.actions - QUESTION_ACTIONS))))
        last = max((at for at, action in enumerate(actions) if action.type == "text"), default=len(actions))
        question = [action for action in actions[last:] if action.type in ("text", "template")] if state.stack else []
        for action in question:
            driver.report(Acted(action))
        return question


def _blocking(call: Callable[..., Any], on_event: Emit | None) -> list[Record]:
    actions: list[Record] = (
        blocking.listen(lambda emit: call(on_event=emit), on_event) if on_event else blocking.run(call())
    )
    return actions


def _of_bot(actions: list[Record]) -> list[Record]:
    return [action for action in actions if action.sender == "bot"]
