"""The files of each version of a bot that a conversation has run, by their digest."""

import time
from collections.abc import Mapping

import msgspec

from cuecard.storage.database import Connection


def put(connection: Connection, digest: str, files: Mapping[str, str], loaded_at: float | None = None) -> None:
    if first_loaded(connection, digest) is None:
        row = digest, loaded_at or time.time(), msgspec.json.encode(files)
        connection.execute("INSERT INTO programs VALUES (?, ?, ?) ON CONFLICT DO NOTHING", row)


def first_loaded(connection: Connection, digest: str) -> float | None:
    found = connection.execute("SELECT loaded_at FROM programs WHERE digest = ?", (digest,)).fetchone()
    return found[0] if found else None


def get(connection: Connection, digest: str) -> dict[str, str] | None:
    found = connection.execute("SELECT files FROM programs WHERE digest = ?", (digest,)).fetchone()
    return msgspec.json.decode(found[0], type=dict[str, str]) if found else None
