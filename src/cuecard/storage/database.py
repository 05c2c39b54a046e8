"""A SQLite file that is safe to share between threads and processes, in a format that we can read."""

from __future__ import annotations

import asyncio
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import TypeVar
from weakref import WeakSet

from cuecard.errors import StorageError
from cuecard.storage.claims import Claims

T = TypeVar("T")

FORMAT = 1
"""The stored format. `formats/N.sql` turns format N - 1 into format N, and never changes once released."""
APPLICATION_ID = int.from_bytes(b"Cuec")
BUSY_SECONDS = 30

_open: WeakSet[Database] = WeakSet()


class Database:
    """One connection to a store, or with no path to one that lives in memory. Each commit is durable."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._claims: Claims | None = None
        self._reset_threads()
        _open.add(self)
        with self.transaction(write=False):
            pass

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[sqlite3.Connection]:
        """The connection, for this thread alone. What the block writes is committed whole or not at all."""
        with self._lock:
            try:
                connection = self._connection = self._connection or self._connect()
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                with connection:
                    yield connection
            except sqlite3.Error as error:
                raise self._explain(error) from error

    def run(self, work: Callable[[sqlite3.Connection], T], *, write: bool = True) -> asyncio.Future[T]:
        """Do `work` in a transaction, without holding up the event loop."""

        def transact() -> T:
            with self.transaction(write=write) as connection:
                return work(connection)

        return asyncio.get_running_loop().run_in_executor(self._thread, transact)

    def claim(self, name: str) -> AbstractAsyncContextManager[None]:
        """Wait until no other process holds `name`, and hold it."""
        if self.path is None:
            return nullcontext()
        with self._claiming:
            self._claims = self._claims or Claims(self.path)
        return self._claims.hold(name)

    def close(self) -> None:
        """Release the file. The next transaction opens it again."""
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    __del__ = close

    def damaged(self, cause: object) -> StorageError:
        return StorageError(f"the store {self.path} is damaged ({cause}); restore it from a backup or use another file")

    def _explain(self, error: sqlite3.Error) -> StorageError:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return self.damaged(error)
        return StorageError(f"cannot use the store {self.path or 'in memory'}: {error}")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self.path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            outdated = self._format(connection) < FORMAT  # first, so that a file we refuse is left as it was
            _use_write_ahead_log(connection)
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = FAST")
            if outdated:
                self._migrate(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _format(self, connection: sqlite3.Connection) -> int:
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != APPLICATION_ID and (application or version or tables):
            raise StorageError(f"{self.path} is another program's database; give Cuecard a file of its own")
        if version > FORMAT:
            raise StorageError(
                f"the store {self.path} has format {version}, and this Cuecard reads up to {FORMAT}; upgrade Cuecard"
            )
        return int(version)

    def _migrate(self, connection: sqlite3.Connection) -> None:
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            for version in range(self._format(connection) + 1, FORMAT + 1):  # another process may have been first
                script = (Path(__file__).parent / "formats" / f"{version}.sql").read_text("utf-8")
                for statement in script.split("\n\n"):
                    connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT}")

    def _reset_threads(self) -> None:
        self._lock, self._claiming = threading.RLock(), threading.Lock()
        self._thread = ThreadPoolExecutor(1, "cuecard-store")


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for its lock here, and processes that create a store together do collide."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def open_database(location: str | os.PathLike[str] | Database) -> Database:
    """The store in a file, which is created if need be, readable by its owner only."""
    if isinstance(location, Database):
        return location
    if location == ":memory:":
        return Database()
    path = Path(location).expanduser().resolve()
    try:
        if not path.exists():  # closing any handle on an open database would drop this process's locks on it
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        if path.is_dir():
            raise StorageError(f"the store {path} is a folder; name a file, such as {path / 'cuecard.db'}")
        return _shared(path, path.stat().st_ino)
    except OSError as error:
        raise StorageError(f"cannot use the store {path}: {error.strerror}") from error


@lru_cache(32)
def _shared(path: Path, inode: int) -> Database:
    return Database(path)


def _before_fork() -> None:
    """A connection that crosses a fork believes it holds locks that it does not, and can corrupt the file."""
    _forking.extend(_open)
    for database in _forking:
        database._lock.acquire()
        if database.path:
            database.close()


def _after_fork(release: Callable[[Database], None]) -> None:
    while _forking:
        release(_forking.pop())


_forking: list[Database] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(lambda database: database._lock.release()),
        after_in_child=lambda: _after_fork(Database._reset_threads),
    )
