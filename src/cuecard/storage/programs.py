"""The files of each version of a bot that a conversation has run, by their digest."""

import time
from collections.abc import Mapping

import msgspec

from cuecard.storage.database import Connection


def put(connection: Connection, digest: str, files: Mapping[str, str]) -> None:
    """A new version is stored as later than all others, even if a clock was once ahead."""
    if first_loaded(connection, digest) is None:
        row = digest, max(time.time(), latest(connection) + 0.001), msgspec.json.encode(files)
        connection.execute("INSERT INTO programs VALUES (?, ?, ?) ON CONFLICT DO NOTHING", row)


def latest(connection: Connection) -> float:
    return float(connection.execute("SELECT coalesce(max(loaded_at), 0) FROM programs").fetchone()[0])


def first_loaded(connection: Connection, digest: str) -> float | None:
    found = connection.execute("SELECT loaded_at FROM programs WHERE digest = ?", (digest,)).fetchone()
    return found[0] if found else None


def get(connection: Connection, digest: str) -> dict[str, str] | None:
    found = connection.execute("SELECT files FROM programs WHERE digest = ?", (digest,)).fetchone()
    return msgspec.json.decode(found[0], type=dict[str, str]) if found else None
