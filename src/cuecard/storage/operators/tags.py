"""A copy of each conversation's tags, by which it can be found."""

from collections.abc import Collection, Iterable

from cuecard.storage.database import Connection, marks

MAX_CHARACTERS = 200
MAX_TAGS = 100


def indexed(tags: object) -> set[str]:
    """Those of a script's `conversation.tags` that are kept here. A script can put anything there."""
    latest = tags[-MAX_TAGS:] if isinstance(tags, list) else []
    return {str(tag)[:MAX_CHARACTERS] for tag in latest if isinstance(tag, str)}


def put(connection: Connection, key: int, tags: Iterable[str]) -> None:
    connection.execute("DELETE FROM tags WHERE conversation = ?", (key,))
    connection.executemany("INSERT INTO tags VALUES (?, ?)", [(key, tag) for tag in tags])


def of(connection: Connection, keys: Collection[int]) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {key: [] for key in keys}
    query = f"SELECT conversation, tag FROM tags WHERE conversation IN ({marks(len(keys))}) ORDER BY conversation, tag"
    for key, tag in connection.execute(query, list(keys)) if keys else ():
        found[key].append(tag)
    return found
