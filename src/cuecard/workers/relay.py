"""Signals from the machine that runs a turn to the machines that watch it, through PostgreSQL's NOTIFY."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from psycopg import AsyncConnection

from cuecard.errors import StorageError
from cuecard.events import Acted, Reset, Text
from cuecard.records import recorded
from cuecard.storage.database import Connection
from cuecard.storage.postgres import Postgres
from cuecard.workers.local import Signal, Standing

BATCH_SECONDS = 0.05
PART_CHARACTERS = 1990
"""A notification holds under 8,000 bytes."""

_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Text, Reset, Acted, Standing)}


class Relay:
    """Sends all that this process's turns report in batches, so that the number of tokens adds no load."""

    def __init__(self, database: Postgres) -> None:
        self._database = database
        self._unsent: dict[str, list[Signal]] = {}
        self._sending = asyncio.Lock()

    def add(self, id: str, signal: Signal) -> None:
        if type(signal).__name__ in _KINDS:
            signals = self._unsent.setdefault(id, [])
            if isinstance(signal, Text) and signals and isinstance(last := signals[-1], Text):
                signals[-1] = Text(last.text + signal.text)
            else:
                signals.append(signal)

    async def flush(self) -> None:
        """A batch that cannot be sent is dropped: its watchers catch up from the store."""
        async with self._sending:
            if self._unsent:
                batch, self._unsent = self._unsent, {}
                fields = [(id, type(s).__name__, msgspec.structs.astuple(s)) for id in batch for s in batch[id]]
                with suppress(StorageError):
                    await self._database.run(partial(_notify, text=msgspec.json.encode(fields).decode()))

    async def keep_sending(self) -> None:
        while True:
            await asyncio.sleep(BATCH_SECONDS)
            await self.flush()

    async def listen(self, listening: Callable[[], Any], tell: Callable[[str, Signal], None]) -> None:
        """Await `listening`, then pass on each signal until the connection is lost."""
        async with await AsyncConnection.connect(self._database.url, autocommit=True) as connection:
            await connection.execute("LISTEN cuecard")
            await listening()
            parts = []
            async for notice in connection.notifies():
                left, _, part = notice.payload.partition(" ")
                parts.append(part)
                if left == "1":
                    batch, parts = msgspec.json.decode("".join(parts)), []
                    for id, kind, fields in batch:
                        tell(id, _KINDS[kind](*recorded(fields)))


def _notify(connection: Connection, text: str) -> None:
    """One transaction's notifications arrive together and in order. Each says how many are left, itself included."""
    starts = range(0, len(text), PART_CHARACTERS)
    parts = [f"{len(starts) - n} {text[start : start + PART_CHARACTERS]}" for n, start in enumerate(starts)]
    query = "SELECT set_config('synchronous_commit', 'off', true), pg_notify('cuecard', unnest(?::text[]))"
    connection.execute(query, (parts,))
