"""What every route does to a conversation: open it, post to it and follow it. No turn runs here."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any, TypeAlias

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request

from cuecard.conversations.conversation import Conversation
from cuecard.conversations.host import Host
from cuecard.conversations.payloads import checked
from cuecard.errors import UsageError
from cuecard.events import Acted, Reset, Text
from cuecard.server.access import UNGUESSABLE, Limits, Rate, is_public, offers, too_many
from cuecard.storage import admin, feed, inbox
from cuecard.storage.conversations import ConversationRow, checked_id, find, read_log
from cuecard.storage.database import Connection
from cuecard.storage.inbox import Input
from cuecard.workers.local import Dispatcher, Signal, Standing, standing

Action: TypeAlias = dict[str, Any]
News: TypeAlias = Action | Text | Reset | Standing | None
"""`None` when nothing has happened for a while."""

RETRYING = "the bot cannot answer just now; what you sent is stored, and will be answered"
QUIET_SECONDS = 15
START_SECONDS = 2
"""How long a new conversation's greeting waits for someone to watch it."""
OFFERING_ACTIONS = 500
PAGE_ACTIONS = 500
MAX_UNSENT = 50_000

_decode = msgspec.json.Decoder(Action).decode


class Desk:
    def __init__(self, host: Host, dispatcher: Dispatcher, limits: Limits) -> None:
        self.host, self.dispatcher, self.limits = host, dispatcher, limits
        self._messages = Rate("messages", limits.messages_per_minute)
        self._conversations = Rate("new conversations", limits.conversations_per_minute)
        self._followers: set[asyncio.Queue[Signal | None]] = set()
        self.closed = False

    def close(self) -> None:
        """End all following, once it has passed on what has happened."""
        self.closed = True
        for queue in self._followers:
            queue.put_nowait(None)

    def find(self, connection: Connection, request: Request, id: str) -> ConversationRow:
        named = id.isprintable() and (request.scope["trusted"] or UNGUESSABLE.fullmatch(id))
        if not (named and (row := find(connection, id)) and row.kind == self.host.kind):
            raise HTTPException(404, "there is no such conversation")
        return row

    async def row(self, request: Request, id: str) -> ConversationRow:
        return await self.host.database.run(lambda connection: self.find(connection, request, id), write=False)

    async def open(self, request: Request, chat: Conversation) -> ConversationRow:
        """Store a new conversation, which starts when it is nudged, or else soon."""
        if not request.scope["trusted"]:
            self._conversations.spend(request.client.host if request.client else "")

        def create(connection: Connection) -> ConversationRow:
            row = chat.row(connection)
            if not (row.version or row.input_count):
                feed.wake_at(connection, row.key, self.host.clock() + START_SECONDS)
            return row

        return await self.host.database.run(create)

    async def named(self, request: Request, id: str) -> ConversationRow:
        """The conversation with an id of the caller's choice, which is opened if need be."""
        if not (request.scope["trusted"] or UNGUESSABLE.fullmatch(id)):
            raise UsageError("a visitor's threadId is the password to their conversation, so it must be a random UUID")
        try:
            return await self.row(request, id)
        except HTTPException:
            return await self.open(request, self.host.conversation(id))

    async def post(
        self, request: Request, id: str, type: str, payload: Mapping[str, Any], input_id: str | None
    ) -> tuple[ConversationRow, int, Input]:
        """Store an input durably, once. Gives its position, and the input that is stored there."""
        visitor, input = not request.scope["trusted"], Input(type, checked(type, payload), self.host.clock())
        input.id = input.id if input_id is None else checked_id("a message's id", input_id)
        if visitor:
            self._messages.spend(request.client.host if request.client else "")

        def admit(connection: Connection) -> tuple[ConversationRow, int, Input]:
            row = self.find(connection, request, id)
            if visitor and type == "user_event" and not _was_offered(connection, row, input.payload):
                raise HTTPException(403, "a visitor can send only the event of a button that the bot has shown")
            full = row.input_count - row.inputs_handled >= self.limits.inbox_depth
            if full and not feed.is_posted(connection, row.key, input.id):
                raise too_many(f"messages are waiting in this conversation ({self.limits.inbox_depth})", 5)
            return row, *inbox.post(connection, row, input)

        return await self.host.database.run(admit)

    async def delete(self, request: Request, id: str) -> None:
        await self.host.database.run(lambda c: admin.delete(c, self.find(c, request, id).id))
        await self.dispatcher.nudge(id)

    async def stored(self, row: ConversationRow, start: int, stop: int) -> list[Action]:
        bodies = await self.host.database.run(lambda c: read_log(c, "actions", row.key, start, stop), write=False)
        return list(map(_decode, bodies))

    async def follow(
        self, request: Request, row: ConversationRow, after: int, *, live: bool = True, nudge: bool = False
    ) -> AsyncGenerator[News]:
        """All actions past number `after`, each once and in order, amid provisional text and standings."""
        queue, drafting = asyncio.Queue[Signal | None](), False

        def listen(signal: Signal) -> None:
            if queue.qsize() <= MAX_UNSENT:  # a client that has stopped reading is let go, and can resume
                queue.put_nowait(signal if queue.qsize() < MAX_UNSENT else None)

        self._followers.add(queue)
        try:
            with self.dispatcher.watch(row.id, listen, live=live):
                signal: Signal | None = None
                if not nudge:
                    signal = await standing(self.host, row := await self.row(request, row.id))
                if nudge or not row.version:
                    await self.dispatcher.nudge(row.id)
                while signal := signal or await self._next(queue):
                    if signal is _QUIET:
                        yield None
                    elif isinstance(signal, Text | Reset):
                        drafting = isinstance(signal, Text)
                        yield signal
                    elif isinstance(signal, Acted | Standing):
                        count = signal.actions if isinstance(signal, Standing) else signal.action["id"] - 1
                        while after < count:
                            start, after = after, min(count, after + PAGE_ACTIONS)
                            for action in await self.stored(row, start, after):
                                yield action
                        if isinstance(signal, Standing):
                            yield signal
                        elif after == count:
                            after += 1
                            yield signal.action
                        elif drafting and signal.streamed:  # its action was read from the store before its text came
                            yield Reset()
                    signal = None
        finally:
            self._followers.discard(queue)

    async def _next(self, queue: asyncio.Queue[Signal | None]) -> Signal | None:
        if not queue.empty() or self.closed:
            return None if queue.empty() else queue.get_nowait()
        try:
            async with asyncio.timeout(QUIET_SECONDS):
                return await queue.get()
        except TimeoutError:
            return _QUIET

    async def answer(
        self, request: Request, row: ConversationRow, position: int = -1, input: Input | None = None, *, live: bool
    ) -> AsyncGenerator[News]:
        """What the bot does for one input, or for none its greeting, ending with a standing unless that is cut off."""
        ours, tried = input is None, False
        async with aclosing(self.follow(request, row, input.seen if input else 0, live=live, nudge=True)) as followed:
            async for news in followed:
                if news is None:
                    await self.dispatcher.nudge(row.id)  # in case a signal was lost between machines
                    yield None
                elif isinstance(news, Standing):
                    if news.answered > position or news.state == "deleted" or (news.state == "error" and tried):
                        yield news
                        return
                    tried = True
                elif isinstance(news, dict) and "input" in news:
                    if ours:
                        yield Standing("busy")
                        return
                    ours = input is not None and news["input"] == input.id
                elif ours and is_shown(request, news):
                    yield news


_QUIET = Standing("busy")


def is_shown(request: Request, news: News) -> bool:
    return request.scope["trusted"] or not isinstance(news, dict) or is_public(news)


def _was_offered(connection: Connection, row: ConversationRow, event: dict[str, Any]) -> bool:
    bodies = read_log(connection, "actions", row.key, row.action_count - OFFERING_ACTIONS, row.action_count)
    shown = [one["payload"] for one in map(_decode, bodies) if one["sender"] == "bot" and is_public(one)]
    return "sender" not in event and offers(shown, event["name"], event.get("payload"))
