"""Updates from the machine that runs a turn to the machines that watch it, through PostgreSQL's NOTIFY."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import psycopg

from cuecard.actions import read_action
from cuecard.conversations.engine import Status
from cuecard.errors import StorageError
from cuecard.events import Acted, Reset, Text
from cuecard.storage.database import Connection
from cuecard.storage.postgres import AsyncSession, Postgres
from cuecard.workers.pubsub import PubSub, Update

BATCH_SECONDS = 0.05
PART_CHARACTERS = 1990
"""A notification holds under 8,000 bytes."""

# Any role may listen on a channel whose name it knows. The name is in no query's text, which monitoring roles can read.
_LISTEN = "DO $$ BEGIN EXECUTE format('LISTEN %I', (SELECT name FROM channel)); END $$"
_NOTIFY = "SELECT set_config('synchronous_commit', 'off', true), pg_notify(name, unnest(?::text[])) FROM channel"


class PostgresPubSub(PubSub):
    """Sends all that this process's turns report in batches, so that the number of tokens adds no load."""

    def __init__(self, database: Postgres) -> None:
        super().__init__()
        self._database = database
        self._unsent: dict[str, list[Update]] = {}
        self._sending = asyncio.Lock()

    def streams(self, id: str) -> bool:
        """Every turn streams, since its subscribers may be anywhere."""
        return True

    def publish(self, id: str, update: Update) -> None:
        if isinstance(update, Text | Reset | Acted | Status):
            updates = self._unsent.setdefault(id, [])
            if isinstance(update, Text) and updates and isinstance(last := updates[-1], Text):
                updates[-1] = Text(last.text + update.text)
            else:
                updates.append(update)

    async def flush(self) -> None:
        """A batch that cannot be sent is dropped: its subscribers catch up from the store."""
        async with self._sending:
            if self._unsent:
                batch, self._unsent = self._unsent, {}
                fields = [(id, *_encode(update)) for id in batch for update in batch[id]]
                with suppress(StorageError):
                    await self._database.run(partial(_notify, text=msgspec.json.encode(fields).decode()))

    async def keep_sending(self) -> None:
        while True:
            await asyncio.sleep(BATCH_SECONDS)
            await self.flush()

    async def listen(self, schedule: Callable[[list[str]], Awaitable[None]]) -> None:
        """Pass on each update until the connection is lost. A fresh `Status` makes up for those that were missed."""
        try:
            async with await AsyncSession.connect(self._database.url) as connection:
                await connection.execute(_LISTEN)
                await schedule(list({*self._listeners, *self._failing}))
                parts = []
                async for notice in connection.notifies():
                    left, _, part = notice.payload.partition(" ")
                    parts.append(part)
                    if left == "1":
                        batch, parts = msgspec.json.decode("".join(parts)), []
                        for id, kind, fields in batch:
                            self._receive(id, _decode(kind, fields))
        except psycopg.Error:
            for id in {*self._listeners, *self._drafts}:
                self._receive(id, Status("error"))
            raise

    def _receive(self, id: str, update: Update) -> None:
        if isinstance(update, Status) and update.state == "busy" and id in self._drafts:  # taken over in mid-reply
            super().publish(id, Reset())
        super().publish(id, update)


def _encode(update: Update) -> tuple[str, tuple[Any, ...]]:
    if isinstance(update, Status):  # its other fields are for this process alone
        return "status", (update.state, update.actions, update.answered, update.stamp)
    return update.type, msgspec.structs.astuple(update)


def _decode(kind: str, fields: list[Any]) -> Update:
    if kind == "action":
        return Acted(read_action(fields[0]), fields[1])
    if kind == "status":
        return Status(*fields)
    return Text(*fields) if kind == "text" else Reset()


def _notify(connection: Connection, text: str) -> None:
    """One transaction's notifications arrive together and in order. Each says how many are left, itself included."""
    starts = range(0, len(text), PART_CHARACTERS)
    parts = [f"{len(starts) - n} {text[start : start + PART_CHARACTERS]}" for n, start in enumerate(starts)]
    connection.execute(_NOTIFY, (parts,))
