"""Whether a store can be relied on: it takes a write, and is not damaged."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable

from cuecard.errors import StorageError
from cuecard.storage.database import Connection, Database

ROOM_BYTES = 256_000
"""A full disk may still take a small write. So after a write has failed, the store must show room for this much."""
DAMAGE_SECONDS = 60
"""How long a store counts as damaged after a query has found it so."""
REST = 100
"""A check's result stands for so many times as long as the check took, since anyone may ask for one."""
WAIT_SECONDS = 1
WRITE_SECONDS = 10
"""A pooler keeps queries waiting while its database is down, and a frozen one does so for ever."""

_UPSERT = "INSERT INTO probes VALUES (1, ?) ON CONFLICT (number) DO UPDATE SET filler = excluded.filler"


class Health:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._writing = _Check(self._write, longest_rest=1)
        self._reading = _Check(database.verify, longest_rest=86_400)

    async def check(self) -> None:
        """Raise `StorageError` unless all is well. While a large store is being read, the last result stands."""
        if (found := self._database.damage) and time.monotonic() < found[0] + DAMAGE_SECONDS:
            raise self._database.damaged(found[1])
        try:
            await asyncio.wait_for(self.check_writing(), WRITE_SECONDS)
        except TimeoutError:
            raise StorageError(f"the store {self._database.name} has taken no write for {WRITE_SECONDS} s") from None
        await self._reading.result(WAIT_SECONDS)

    async def check_writing(self) -> None:
        await self._writing.result(None, doubt_success=self._database.write_failed)

    async def _write(self) -> None:
        def write(connection: Connection) -> None:
            connection.execute("SELECT 1 FROM conversations LIMIT 1").fetchall()
            connection.execute(_UPSERT, (os.urandom(8),))

        if self._database.write_failed:
            await self._database.run(lambda connection: connection.execute(_UPSERT, (os.urandom(ROOM_BYTES),)).rowcount)
            self._database.write_failed = False
        await self._database.run(write)


class _Check:
    """One run at a time, whose result all callers share."""

    def __init__(self, check: Callable[[], Awaitable[None]], longest_rest: float) -> None:
        self._check, self._longest_rest = check, longest_rest
        self._task: asyncio.Task[None] | None = None
        self._failure, self._valid_until = "", 0.0

    async def result(self, timeout: float | None, *, doubt_success: bool = False) -> None:
        is_stale = time.monotonic() >= self._valid_until or (doubt_success and not self._failure)
        if is_stale and not self._task:
            self._task = asyncio.create_task(self._run())
        if self._task:
            await asyncio.wait([self._task], timeout=timeout)
        if self._failure:
            raise StorageError(self._failure)

    async def _run(self) -> None:
        began = time.monotonic()
        try:
            await self._check()
            self._failure = ""
        except StorageError as error:
            self._failure = str(error)
        finally:
            self._task = None
        ended = time.monotonic()
        self._valid_until = ended + min((ended - began) * REST, self._longest_rest)
