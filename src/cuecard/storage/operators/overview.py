"""Finding conversations by their state, their tags and their time, each through an index."""

from collections.abc import Collection
from typing import Any, Literal, TypeAlias

from cuecard.storage.conversations import OWNED, Owner
from cuecard.storage.database import Connection, marks
from cuecard.storage.operators import tags

StateName: TypeAlias = Literal["open", "waiting", "with_operator", "closed", "failed"]
View: TypeAlias = Literal["waiting", "mine", "all"]

RECENT_ACTIONS = 12
"""How far back the last message is looked for."""

_NOT_TAKEN = "key NOT IN (SELECT conversation FROM takeovers)"
IN_STATE: dict[StateName, str] = {
    "open": f"closed = 0 AND failure IS NULL AND {_NOT_TAKEN}",
    "waiting": "key IN (SELECT conversation FROM takeovers WHERE operator IS NULL)",
    "with_operator": "key IN (SELECT conversation FROM takeovers WHERE operator IS NOT NULL)",
    "closed": f"closed = 1 AND failure IS NULL AND {_NOT_TAKEN}",
    "failed": f"failure IS NOT NULL AND {_NOT_TAKEN}",
}
TAGGED = "key IN (SELECT conversation FROM tags WHERE tag = ?)"

_TAKEN = "takeovers CROSS JOIN conversations WHERE key = conversation"  # so SQLite begins with the small table
_STATE = (
    "CASE WHEN operator IS NOT NULL THEN 'with_operator' WHEN since IS NOT NULL THEN 'waiting'"
    " WHEN failure IS NOT NULL THEN 'failed' WHEN closed = 1 THEN 'closed' ELSE 'open' END"
)
_DESCRIBED = ("key", "id", "user_id", "updated_at", "action_count", "operator", "reason", "since", "until")


def keys_in_view(
    connection: Connection, owner: Owner, view: View, operator: str | None, before: float | None, limit: int
) -> list[int]:
    """Those that wait come longest first, and the others latest first."""
    parameters: list[Any]
    if view == "waiting":
        query, parameters = f"SELECT key FROM {_TAKEN} AND operator IS NULL AND {OWNED} ORDER BY since, key", []
    elif view == "mine":
        query, parameters = (
            f"SELECT key FROM {_TAKEN} AND operator = ? AND {OWNED} ORDER BY updated_at DESC",
            [operator],
        )
    else:
        query = f"SELECT key FROM conversations WHERE updated_at < ? AND {OWNED} ORDER BY updated_at DESC"
        parameters = [1e18 if before is None else before]
    return [key for (key,) in connection.execute(f"{query} LIMIT ?", (*parameters, *owner, limit))]


def counts(connection: Connection, owner: Owner, operator: str | None) -> dict[str, int]:
    query = f"SELECT operator, count(*) FROM {_TAKEN} AND {OWNED} GROUP BY operator"
    found = dict(connection.execute(query, owner).fetchall())
    return {"waiting": found.get(None, 0), "mine": found.get(operator, 0) if operator else 0}


def described(connection: Connection, keys: Collection[int]) -> list[dict[str, Any]]:
    """Where each of these conversations stands, in the order of their keys."""
    query = (
        f"SELECT {', '.join(_DESCRIBED)}, {_STATE} FROM conversations LEFT JOIN takeovers ON conversation = key"
        f" WHERE key IN ({marks(len(keys))})"
    )
    rows = connection.execute(query, list(keys)) if keys else ()
    found = {row[0]: dict(zip((*_DESCRIBED, "state"), row, strict=True)) for row in rows}
    return [found[key] | {"tags": names} for key, names in tags.of(connection, keys).items() if key in found]


def recent_actions(connection: Connection, keys: Collection[int]) -> dict[int, list[bytes]]:
    """The last few of each conversation, latest first."""
    query = (
        "SELECT key, body FROM conversations CROSS JOIN actions WHERE conversation = key"
        f" AND seq >= action_count - {RECENT_ACTIONS} AND key IN ({marks(len(keys))}) ORDER BY key, seq DESC"
    )
    found: dict[int, list[bytes]] = {key: [] for key in keys}
    for key, body in connection.execute(query, list(keys)) if keys else ():
        found[key].append(body)
    return found


def id_of(connection: Connection, key: int) -> str | None:
    found = connection.execute("SELECT id FROM conversations WHERE key = ?", (key,)).fetchone()
    return found[0] if found else None
