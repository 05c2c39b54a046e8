"""What users think of a bot's messages: one rating for each action, with the time at which it was given."""

from typing import Any, Literal, TypeAlias

from cuecard.storage.conversations import ConversationRow
from cuecard.storage.database import Connection

Rating: TypeAlias = Literal["up", "down"]


def put(connection: Connection, row: ConversationRow, action: int, rating: Rating | None, time: float) -> None:
    """`None` takes the rating back. The same rating again keeps its time."""
    if rating is None:
        connection.execute("DELETE FROM ratings WHERE conversation = ? AND action = ?", (row.key, action))
        return
    connection.execute(
        "INSERT INTO ratings VALUES (?, ?, ?, ?) ON CONFLICT (conversation, action)"
        " DO UPDATE SET rating = excluded.rating, rated_at = excluded.rated_at WHERE ratings.rating <> excluded.rating",
        (row.key, action, rating, time),
    )


def listed(connection: Connection, row: ConversationRow) -> list[dict[str, Any]]:
    query = "SELECT action, rating, rated_at FROM ratings WHERE conversation = ? ORDER BY action"
    found = connection.execute(query, (row.key,))
    return [{"action": action, "rating": rating, "rated_at": time} for action, rating, time in found]
