"""Following a conversation as it happens, with the store filling in whatever a subscriber has missed."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TypeAlias

from cuecard.actions import Action, Envelope
from cuecard.conversations.arrivals import Posted
from cuecard.conversations.engine import Status
from cuecard.conversations.rights import Caller
from cuecard.errors import NotFoundError
from cuecard.events import Acted, Reset, Text
from cuecard.storage.conversations import ConversationRow
from cuecard.workers.base import Worker
from cuecard.workers.pubsub import Update

PAGE_ACTIONS = 500
MAX_UNSENT = 50_000


class Quiet:
    """Time for a sign of life. It comes at a steady pace, since most updates are not passed on to a client."""


FeedItem: TypeAlias = Action | Text | Reset | Status | Quiet


class Feed:
    def __init__(self, worker: Worker, quiet_seconds: float) -> None:
        self._worker, self._service, self._quiet_seconds = worker, worker.service, quiet_seconds
        self._queues: set[asyncio.Queue[Update | None]] = set()
        self.closed = False

    def close(self) -> None:
        """End all following, once it has passed on what has happened."""
        self.closed = True
        for queue in self._queues:
            queue.put_nowait(None)

    async def follow(
        self,
        caller: Caller,
        row: ConversationRow,
        after: int,
        *,
        live: bool = True,
        schedule: bool = False,
        quiet_seconds: float = math.inf,
    ) -> AsyncGenerator[FeedItem]:
        """All actions past number `after`, each once and in order, amid provisional text and statuses."""
        drafting, pace = False, min(quiet_seconds, self._quiet_seconds)
        async with aclosing(self._updates(caller, row, pace, live=live, schedule=schedule)) as updates:
            async for update in updates:
                if isinstance(update, Status) and update.stamp is not None and update.actions < after:
                    after = min(after, await self._stored(caller, row, after))  # a restored backup has fewer actions
                for start in range(after, stored := _stored_before(update), PAGE_ACTIONS):
                    after = min(stored, start + PAGE_ACTIONS)
                    for action in await self._service.actions(row, start, after):
                        yield action
                if isinstance(update, Acted) and update.action.id > after:
                    after = update.action.id
                    yield update.action
                elif isinstance(update, Acted) and update.streamed and drafting:
                    yield Reset()  # its action was read from the store before its text came
                elif isinstance(update, Text | Reset):
                    drafting = isinstance(update, Text)
                    yield update
                elif isinstance(update, Status | Quiet):
                    yield update

    async def answer(self, caller: Caller, to: Posted | ConversationRow, *, live: bool) -> AsyncGenerator[FeedItem]:
        """What the bot does for one input, or its greeting. This ends with a `Status` unless it is cut off."""
        row, position, input = to if isinstance(to, Posted) else (to, -1, None)
        ours, tried = input is None, False
        async with aclosing(self.follow(caller, row, input.after if input else 0, live=live, schedule=True)) as items:
            async for item in items:
                if isinstance(item, Quiet):
                    await self._worker.schedule(row.id)  # in case an update was lost between machines
                    yield item
                elif isinstance(item, Status):
                    if item.answered > position or item.state == "deleted" or (item.state == "error" and tried):
                        yield item
                        return
                    tried = True
                elif isinstance(item, Envelope) and item.sender == "user":
                    if ours:  # the next input's turn has begun
                        yield Status("busy")
                        return
                    ours = input is not None and item.input == input.id
                elif ours and (isinstance(item, Text | Reset) or caller.may_see(item)):
                    yield item

    async def _stored(self, caller: Caller, row: ConversationRow, default: int) -> int:
        try:
            return (await self._service.find(caller, row.id)).action_count
        except NotFoundError:  # a `Status` will say so
            return default

    async def _updates(
        self, caller: Caller, row: ConversationRow, pace: float, *, live: bool, schedule: bool
    ) -> AsyncGenerator[Update | Quiet]:
        """What is published from now on. It begins with a `Status`, which a scheduled turn will send by itself.

        It ends when the caller's token does.
        """
        queue = asyncio.Queue[Update | None]()

        def listen(update: Update) -> None:
            if queue.qsize() <= MAX_UNSENT:  # a client that has stopped reading is let go, and can resume
                queue.put_nowait(update if queue.qsize() < MAX_UNSENT else None)

        self._queues.add(queue)
        try:
            with self._worker.pubsub.subscribe(row.id, listen, live=live):
                if not schedule:
                    row = await self._service.find(caller, row.id)
                    self._worker.pubsub.stamps.setdefault(row.id, row.stamp)
                    yield await self._service.status(row)
                if schedule or not row.version:
                    await self._worker.schedule(row.id)
                clock = asyncio.get_running_loop().time
                quiet_at = clock() + pace
                expires_at = clock() + caller.expires_at - time.time()
                while (update := await self._next(queue, min(quiet_at, expires_at))) and clock() < expires_at:
                    yield update
                    if isinstance(update, Quiet):
                        quiet_at = clock() + pace
        finally:
            self._queues.discard(queue)

    async def _next(self, queue: asyncio.Queue[Update | None], quiet_at: float) -> Update | Quiet | None:
        if not queue.empty() or self.closed:
            return None if queue.empty() else queue.get_nowait()
        try:
            async with asyncio.timeout_at(quiet_at):
                return await queue.get()
        except TimeoutError:
            return Quiet()


def _stored_before(update: Update | Quiet) -> int:
    """How many actions a subscriber must have been given before this update."""
    if isinstance(update, Acted):
        return update.action.id - 1
    return update.actions if isinstance(update, Status) else 0
