"""Keeping a SQLite file and its write-ahead log together.

SQLite writes to a file that has been deleted, and replays whatever log lies beside a file, even that of another. So
each time that the log starts over, the file gets a random mark, and a note beside it pairs that mark with the log's
salt. The mark is the schema cookie, which is in the file's header, and which any kind of backup leaves different.
The offsets are those of https://www.sqlite.org/fileformat.html.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from cuecard.errors import StorageError
from cuecard.storage.locks import try_lock

SIDE_FILES = ("-wal", "-shm", "-owner")

_HEADER_BYTES, _PAGE_SIZE, _SALT = 32, slice(8, 12), slice(16, 24)
_FRAME_HEADER_BYTES, _FRAME_PAGE, _FRAME_SALT = 24, slice(0, 4), slice(8, 16)
_COOKIE = slice(40, 44)


class LogGuard:
    """Looks after the files of one connection. Outside SQLite the main file is never opened: that would unlock it."""

    def __init__(self, path: Path) -> None:
        self._path, self._log = path, open(f"{path}-wal", "rb", buffering=0)  # noqa: PTH123, SIM115
        self._name, self._paired = str(path), b""
        self._file_inode, self._log_inode = path.stat().st_ino, os.fstat(self._log.fileno()).st_ino
        self._modified, self._modified_when_paired = 0, -1
        """The log starts over only after a checkpoint, which changes the file's time."""

    def close(self) -> None:
        self._log.close()

    def check_present(self) -> None:
        self._modified = _stat(self._name, self._file_inode).st_mtime_ns
        _stat(self._log.name, self._log_inode)

    def after_commit(self, connection: sqlite3.Connection) -> None:
        """The commit stands whether or not this succeeds."""
        if self._modified == self._modified_when_paired or (salt := self._salt()) == self._paired:
            return
        self._paired = salt
        with suppress(OSError, sqlite3.Error), open(f"{self._path}-owner", "a+", opener=_private) as note:
            if try_lock(note.fileno(), 2**20):  # or else another process is at it
                note.seek(0)
                if not note.read().startswith(salt.hex()):
                    mark = self._mark_file(connection)
                    note.truncate(0)
                    note.write(f"{self._paired.hex()} {mark}\n")
                    note.flush()
                    self._modified_when_paired = self._path.stat().st_mtime_ns

    def _mark_file(self, connection: sqlite3.Connection) -> int | None:
        """A new cookie over the same schema only makes each connection prepare its statements again."""
        connection.execute(f"PRAGMA schema_version = {int.from_bytes(os.urandom(4)) >> 2}")
        connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        [(version,)] = connection.execute("PRAGMA user_version")
        connection.execute(f"PRAGMA user_version = {version}")  # any write starts the log over
        self._paired = self._salt()
        return _mark_of(self._path)

    def _salt(self) -> bytes:
        self._log.seek(0)
        return self._log.read(_HEADER_BYTES)[_SALT]


def _stat(name: str, inode: int) -> os.stat_result:
    try:
        if (found := os.stat(name)).st_ino == inode:  # noqa: PTH116 - this precedes every write
            return found
    except FileNotFoundError:
        pass
    except OSError as error:
        raise StorageError(f"cannot use {name}: {error.strerror}") from error
    raise StorageError(f"{name} was deleted, moved or replaced while in use; put it back, or restart")


def check_log(path: Path) -> None:
    """Refuse a file that has been replaced under its log. This comes before SQLite may see the two together."""
    try:
        salt, paired_mark = Path(f"{path}-owner").read_text("ascii").removesuffix("\n").split(" ")
        mark = _mark_of(path) if path.stat().st_size else None  # SQLite drops the log of an empty file
        if mark in (None, int(paired_mark)) or not _is_foreign(Path(f"{path}-wal"), bytes.fromhex(salt), mark):
            return
    except (OSError, ValueError):  # there is no log, or no note about it
        return
    raise StorageError(
        f"{path}-wal does not belong to {path}, which has been replaced. To keep the file as it is now, delete"
        f" {path.name}-wal and {path.name}-shm; to keep what is in the log, put the earlier file back"
    )


def _is_foreign(log: Path, salt: bytes, mark: int | None) -> bool:
    """Whether this is the log with that salt, and no checkpoint of it can have given the file its mark."""
    with log.open("rb", buffering=0) as file:
        header = file.read(_HEADER_BYTES)
        if header[_SALT] != salt:
            return False
        size = _FRAME_HEADER_BYTES + int.from_bytes(header[_PAGE_SIZE])
        while (frame := file.read(size))[_FRAME_SALT] == salt:
            cookie = int.from_bytes(frame[_FRAME_HEADER_BYTES:][_COOKIE], signed=True)
            if int.from_bytes(frame[_FRAME_PAGE]) == 1 and cookie == mark:
                return False
        file.seek(0)
        return file.read(_HEADER_BYTES) == header  # a live process may have started it over meanwhile


def _mark_of(path: Path) -> int | None:
    """The mark in the file itself, whatever its log says. A checkpoint that is half done can leave none to read."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as alone:
        return int(alone.execute("PRAGMA schema_version").fetchone()[0])
    return None


def _private(name: str, flags: int) -> int:
    """With the permissions of the store."""
    return os.open(name, flags, Path(name.removesuffix("-owner")).stat().st_mode & 0o666)
