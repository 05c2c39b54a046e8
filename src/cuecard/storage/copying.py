"""Copies of a whole SQLite store: to a backup, back from one, and into PostgreSQL."""

import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cuecard.errors import StorageError, UsageError
from cuecard.storage.database import Database
from cuecard.storage.locks import try_lock
from cuecard.storage.sqlite import connect_existing, read_format
from cuecard.storage.wal import SIDE_FILES

_SHARED_BYTE = 2**30 + 2
"""Each process that has a store open holds a lock on this byte of it, by SQLite's own protocol."""

_TABLES = (
    "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name <> 'probes'"
    " ORDER BY rowid"
)


def back_up(store: Path, backup: Path) -> None:
    """Write one file with all that is committed, in the format that it has. The store may be in use."""
    if any(Path(f"{backup}{ending}").exists() for ending in ("", *SIDE_FILES)):
        raise UsageError(f"{backup} or its log already exists; name a new file")
    with _checked_copy(store, backup.parent) as copied:
        copied.replace(backup)


def restore(backup: Path, store: Path) -> Path | None:
    """Put a backup in the store's place. Gives the folder to which the store's earlier files were moved, if any."""
    if store.is_dir() or store == backup:
        raise UsageError(f"cannot restore {backup} to {store}; name the store's file with --db")
    with _checked_copy(backup, store.parent) as copied:
        if store.exists():
            with store.open("r+b") as file:
                if not try_lock(file.fileno(), _SHARED_BYTE):
                    raise UsageError(f"the store {store} is in use; stop its server first")
            copied.chmod(store.stat().st_mode)
        aside = None
        if earlier := [path for ending in ("", *SIDE_FILES) if (path := Path(f"{store}{ending}")).exists()]:
            aside = Path(tempfile.mkdtemp(prefix=f"{store.name}-until-{time.strftime('%Y%m%d')}-", dir=store.parent))
            for path in earlier:
                path.replace(aside / path.name)
        copied.replace(store)
        return aside


@contextmanager
def _checked_copy(source: Path, folder: Path) -> Iterator[Path]:
    """A temporary file in `folder`, for its owner's eyes only. It is whole, and has been flushed to disk."""
    try:
        with closing(connect_existing(source)) as old, tempfile.TemporaryDirectory(dir=folder) as scratch:
            if not read_format(old, str(source)):
                raise StorageError(f"{source} is empty")
            (copied := Path(scratch, "copy")).touch(mode=0o600)
            with closing(connect_existing(copied)) as new:
                old.backup(new)
                new.execute("PRAGMA journal_mode = DELETE").fetchall()
                [(verdict,)] = new.execute("PRAGMA integrity_check(1)")
            if verdict != "ok":
                raise StorageError(f"{source} is damaged ({verdict.splitlines()[-1]})")
            yield copied
            _flush_names(folder)
    except (sqlite3.Error, OSError) as error:
        raise StorageError(f"cannot copy {source} into {folder}: {error}") from error


def _flush_names(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def copy(source: Database, target: Database) -> int:
    """Copy all of a SQLite store into an empty one on PostgreSQL, or nothing. Gives the number of conversations."""
    if source.url or not target.url:
        raise UsageError("a copy goes from a SQLite file to a postgresql:// URL")
    from cuecard.storage.postgres import Postgres

    assert isinstance(target, Postgres)
    with source.transaction(write=False) as old, target.transaction() as new:
        tables = [name for (name,) in old.execute(_TABLES)]
        new.execute(f"LOCK {', '.join(tables)} IN EXCLUSIVE MODE")
        for table in tables:
            if new.execute(f"SELECT 1 FROM {table} LIMIT 1").rowcount:
                raise UsageError(f"the store {target.name} already holds {table}; copy into an empty database")
            with new.raw.cursor().copy(f"COPY {table} FROM STDIN") as rows:
                for row in old.execute(f"SELECT * FROM {table}"):
                    rows.write_row(row)
        for table in ("conversations", "memory_scopes"):
            new.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'key'), max(key)) FROM {table}")
        new.execute(f"ANALYZE {', '.join(tables)}")
        return int(old.execute("SELECT count(*) FROM conversations").fetchone()[0])
