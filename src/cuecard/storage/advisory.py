"""Locks on PostgreSQL: advisory locks, all held by one session for each process.

The server frees them at once when the process dies, and after `SILENCE_SECONDS` when it is frozen or cut off. A holder
that comes back may thus have lost a lock without knowing it. The version check then refuses its next commit.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress

import psycopg

from cuecard.errors import StorageError
from cuecard.storage.locks import Locks

SILENCE_SECONDS = 8
HEARTBEAT_SECONDS = 1


class AdvisoryLocks(Locks):
    def __init__(
        self, connect: Callable[[], psycopg.Connection], explaining: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._connect, self._explaining = connect, explaining
        self._connection: psycopg.Connection | None = None
        self._held: dict[int, str] = {}
        """Each lock's number, and the ending of the names of the functions that take and free it."""
        self._lock = threading.RLock()
        self._thread = ThreadPoolExecutor(1, "cuecard-locks")

    async def share(self, number: int) -> None:
        await asyncio.wrap_future(self._thread.submit(self._acquire, number, "_shared"))

    async def _take(self, number: int) -> bool:
        try:
            return await asyncio.wrap_future(self._thread.submit(self._acquire, number, ""))
        except asyncio.CancelledError:
            self._release(number)
            raise

    def _release(self, number: int) -> None:
        self._thread.submit(self._free, number)

    def _acquire(self, number: int, kind: str) -> bool:
        with self._lock:
            if taken := self._query(f"SELECT pg_try_advisory_lock{kind}({number})"):
                self._held[number] = kind
            return taken

    def _free(self, number: int) -> None:
        with self._lock, suppress(StorageError):  # a lost session holds nothing
            if self._held.pop(number, None) is not None:
                self._query(f"SELECT pg_advisory_unlock({number})")

    def _query(self, query: str) -> bool:
        """After losing its session, this takes back the locks that are still free."""
        with self._lock, self._explaining():
            if self._connection:
                with suppress(psycopg.OperationalError):
                    return self._connection.execute(query).fetchone() == (True,)
            self.close()
            connection = self._connect()
            if not self._connection:
                threading.Thread(target=self._heartbeat, name="cuecard-heartbeat", daemon=True).start()
            self._connection = connection
            retaken = "".join(f"; SELECT pg_try_advisory_lock{kind}({number})" for number, kind in self._held.items())
            connection.execute(f"SET idle_session_timeout = '{SILENCE_SECONDS}s'{retaken}")
            return connection.execute(query).fetchone() == (True,)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _heartbeat(self) -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            with suppress(StorageError):
                if self._held:
                    self._query("SELECT true")
