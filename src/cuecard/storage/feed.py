"""What a server asks of the store: who has work, and how to make sure that a new conversation gets its first turn."""

from cuecard.storage.database import Connection


def due(connection: Connection, kind: str, now: float, limit: int) -> list[str]:
    """The ids of conversations with an unfinished turn, unhandled input or a timer that has run out."""
    query = "SELECT id FROM conversations WHERE wake_at <= ? AND kind = ? ORDER BY wake_at LIMIT ?"
    return [id for (id,) in connection.execute(query, (now, kind, limit))]


def wake_at(connection: Connection, key: int, time: float) -> None:
    connection.execute("UPDATE conversations SET wake_at = ? WHERE key = ?", (time, key))


def is_posted(connection: Connection, key: int, input_id: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM inbox WHERE conversation = ? AND id = ?", (key, input_id)).fetchall())
