"""Keys and values, kept apart by scope. An entry whose expiry has come is absent."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from glob import escape

from cuecard.storage.database import Connection

_LIVE = "scope = ? AND (expires_at IS NULL OR expires_at > ?)"


def find(connection: Connection, scope: str, key: str, now: float) -> tuple[bytes, float | None] | None:
    """The value and its expiry."""
    query = f"SELECT value, expires_at FROM entries WHERE {_LIVE} AND key = ?"
    entry: tuple[bytes, float | None] | None = connection.execute(query, (scope, now, key)).fetchone()
    return entry


def get(connection: Connection, scope: str, key: str, now: float) -> bytes | None:
    entry = find(connection, scope, key, now)
    return entry[0] if entry else None


def put(
    connection: Connection, scope: str, key: str, value: bytes, expires_at: float | None, now: float | None = None
) -> None:
    """Write an entry. Given `now`, also remove a few expired ones: more than a write can add."""
    connection.execute(
        "INSERT INTO entries VALUES (?, ?, ?, ?)"
        " ON CONFLICT (scope, key) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at",
        (scope, key, value, expires_at),
    )
    if now is not None:
        expired = "SELECT scope, key FROM entries WHERE expires_at <= ? LIMIT 16 /*pg FOR UPDATE SKIP LOCKED*/"
        connection.execute(f"DELETE FROM entries WHERE (scope, key) IN ({expired})", (now,))


def lock(connection: Connection, scope: str, key: str) -> None:
    """Keep other writers from an entry until the transaction ends. An absent one is given an expired row to lock."""
    query = "INSERT INTO entries VALUES (?, ?, '', 0) ON CONFLICT (scope, key) DO UPDATE SET value = entries.value"
    connection.execute(query, (scope, key))


def lock_scope(connection: Connection, scope: str, *, shared: bool) -> None:
    """Hold a scope until the transaction ends, against others who ask for it. SQLite's writers take turns anyway."""
    function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
    query = f"SELECT 1 /*pg , {function}(-1, hashtext(scope))*/ FROM (SELECT CAST(? AS TEXT) AS scope) AS given"
    connection.execute(query, (scope,))


def delete(connection: Connection, scope: str, key: str) -> None:
    connection.execute("DELETE FROM entries WHERE scope = ? AND key = ?", (scope, key))


def clear(connection: Connection, scope: str) -> None:
    connection.execute("DELETE FROM entries WHERE scope = ?", (scope,))


def keys(connection: Connection, scope: str, now: float, glob: str) -> list[str]:
    """The keys that match a shell pattern, in order."""
    return [key for key, _ in _matching(connection, "NULL", scope, now, glob)]


def items(connection: Connection, scope: str, now: float, like: str = "%") -> list[tuple[str, bytes]]:
    """The entries whose keys match, in order, as in a case-sensitive LIKE with a backslash as its escape."""
    return _matching(connection, "value", scope, now, _as_glob(like))


def is_like(key: str, like: str) -> bool:
    return fnmatchcase(key, _as_glob(like))


@lru_cache(64)
def _as_glob(like: str) -> str:
    parts = re.findall(r"\\?.", like, re.DOTALL)
    return "".join({"%": "*", "_": "?"}.get(part) or escape(part[-1]) for part in parts)


def _matching(connection: Connection, column: str, scope: str, now: float, glob: str) -> list[tuple[str, bytes]]:
    """Databases disagree on patterns, so only the literal start of this one goes into the query."""
    start = re.split(r"[*?[]", glob)[0]
    rows = connection.execute(
        f"SELECT key, {column} FROM entries WHERE {_LIVE} AND key >= ? AND key < ? ORDER BY key",
        (scope, now, start, start + "\U0010ffff"),
    )
    return [row for row in rows if fnmatchcase(row[0], glob)]
