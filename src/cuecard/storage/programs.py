"""The files of each version of a bot that a conversation has run, by their digest."""

from collections.abc import Mapping
from sqlite3 import Connection

import msgspec


def put(connection: Connection, digest: str, files: Mapping[str, str]) -> None:
    if not connection.execute("SELECT 1 FROM programs WHERE digest = ?", (digest,)).fetchone():
        body = msgspec.json.encode(files)
        connection.execute("INSERT INTO programs VALUES (?, ?) ON CONFLICT DO NOTHING", (digest, body))


def get(connection: Connection, digest: str) -> dict[str, str] | None:
    found = connection.execute("SELECT files FROM programs WHERE digest = ?", (digest,)).fetchone()
    return msgspec.json.decode(found[0], type=dict[str, str]) if found else None
