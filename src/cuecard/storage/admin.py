"""Looking after stored conversations: listing, exporting and erasing them."""

from typing import Any

import msgspec

from cuecard.storage import scopes
from cuecard.storage.conversations import ConversationRow, find, read_log
from cuecard.storage.database import Connection
from cuecard.storage.memories import MemoryIndex

_LISTED = ("key", "id", "kind", "user_id", "updated_at", "action_count", "message_count")


def listed(
    connection: Connection,
    *,
    limit: int,
    below: int = 2**62,
    user_id: str | None = None,
    idle_since: float | None = None,
) -> list[dict[str, Any]]:
    """Conversations, newest first. To read on, give the last one's `key` as `below`."""
    given = {"key < ?": below, "user_id = ?": user_id, "wake_at IS NULL AND updated_at < ?": idle_since}
    conditions = {condition: value for condition, value in given.items() if value is not None}
    query = f"SELECT {', '.join(_LISTED)} FROM conversations WHERE {' AND '.join(conditions)} ORDER BY key DESC LIMIT ?"
    return [dict(zip(_LISTED, row, strict=True)) for row in connection.execute(query, (*conditions.values(), limit))]


def exported(connection: Connection, row: ConversationRow) -> dict[str, Any]:
    """All that was said: the actions, every message that a model has seen, and input that is not handled yet."""
    spans = {
        "actions": (0, row.action_count),
        "messages": (0, row.message_count),
        "inbox": (row.inputs_handled, row.input_count),
    }
    logs = {
        log: list(map(msgspec.json.decode, read_log(connection, log, row.key, *span))) for log, span in spans.items()
    }
    return {"id": row.id, "kind": row.kind, "user_id": row.user_id, **logs}


def delete(connection: Connection, id: str) -> bool:
    """Erase a conversation, with all that was kept of its user if they were known only by it."""
    if not find(connection, id):
        return False
    connection.execute("DELETE FROM conversations WHERE id = ?", (id,))
    _erase_scopes(connection, scopes.owner(None, id))
    return True


def erase_user(connection: Connection, user_id: str) -> int:
    """Erase a user's remembered data, memories and conversations, and say how many of those there were."""
    _erase_scopes(connection, scopes.owner(user_id, ""))
    MemoryIndex(connection, user_id).erase()  # the scope that a Python agent would give them
    return len(connection.execute("DELETE FROM conversations WHERE user_id = ? RETURNING key", (user_id,)).fetchall())


def _erase_scopes(connection: Connection, prefix: str) -> None:
    bounds = prefix, prefix + "\U0010ffff"
    connection.execute("DELETE FROM entries WHERE scope >= ? AND scope < ?", bounds)
    for (name,) in connection.execute("SELECT name FROM memory_scopes WHERE name >= ? AND name < ?", bounds).fetchall():
        MemoryIndex(connection, name).erase()


def states(connection: Connection, kind: str, after: int, limit: int) -> list[tuple[int, bytes]]:
    """The keys and states of the conversations whose keys follow `after`."""
    query = "SELECT key, state FROM conversations WHERE kind = ? AND key > ? ORDER BY key LIMIT ?"
    return connection.execute(query, (kind, after, limit)).fetchall()
