"""Stored conversations: a small state row each, beside append-only messages, actions and inbox."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from cuecard.errors import UsageError
from cuecard.ids import new_stamp
from cuecard.storage.database import Connection, batches, marks

MAX_ID_BYTES = 500

OWNED = "kind = ? AND coalesce(bot = ?, true)"
"""The condition for the conversations of an `Owner`, which also gives its parameters.

Written with `OR`, it would make SQLite read all of a bot's conversations through their index, and sort them.
"""


class Owner(NamedTuple):
    """A bot or a served agent. Its conversations are those that bear its name, and those that bear none yet."""

    kind: str
    name: str


class ConversationRow(Struct):
    key: int
    id: str
    kind: str
    """Which front door it belongs to, and so how `state` reads."""
    bot: str | None
    user_id: str | None
    version: int
    stamp: int
    """Random, and new with each commit. Unlike `key` and `version`, a restored backup does not give it out again."""
    failure: str | None
    restored: int
    """1 if the work that it has is from a backup, and so may have been done already."""
    wake_at: float | None
    """When it next has work without further input: 0 while a turn or its inbox is unfinished, else its first timer."""
    message_count: int
    action_count: int
    input_count: int
    inputs_handled: int
    state: bytes
    visitor: str
    """The pseudonym of the address against which its tokens count, if there is one."""
    tally: bytes | None
    """What insights have counted of its current visit."""
    claims: bytes | None
    """If a signed-in customer opened it, the claims of their latest token, as a JSON object."""
    closed: int
    pause: bytes | None
    """What its writer keeps during a takeover."""
    urgent_inputs: int
    """The inputs up to this count do not wait for a turn to end."""

    def belongs_to(self, owner: Owner) -> bool:
        return self.kind == owner.kind and self.bot in (None, owner.name)


_COLUMNS = ", ".join(ConversationRow.__struct_fields__)


def find(connection: Connection, id: str) -> ConversationRow | None:
    found = connection.execute(f"SELECT {_COLUMNS} FROM conversations WHERE id = ?", (id,)).fetchone()
    return ConversationRow(*found) if found else None


def lock_row(connection: Connection, key: int) -> None:
    """Keep other writers from a conversation's row until the transaction ends."""
    connection.execute("SELECT 1 FROM conversations WHERE key = ? /*pg FOR NO KEY UPDATE*/", (key,)).fetchall()


def checked_id(subject: str, id: object) -> str:
    text = str(id) if type(id) in (str, int) else ""
    if not (text.isprintable() and 0 < len(text.encode()) <= MAX_ID_BYTES):
        raise UsageError(f"{subject} is printable text of 1 to {MAX_ID_BYTES} bytes, not {id!r:.60}")
    return text


def find_or_create(
    connection: Connection,
    id: str,
    kind: str,
    user_id: str | None = None,
    state: bytes = b"{}",
    bot: str | None = None,
    claims: bytes | None = None,
    found: ConversationRow | None = None,
) -> ConversationRow:
    """`found` is its row, if the caller has read that already."""
    while not (row := found or find(connection, id)):
        connection.execute(
            "INSERT INTO conversations (id, kind, bot, user_id, stamp, updated_at, state, claims)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            (id, kind, bot, user_id, new_stamp(), time.time(), state, claims),
        )
    if row.kind != kind:
        raise UsageError(f"conversation `{id}` is not one that this {kind} can go on with; choose another id")
    if bot is not None and row.bot not in (None, bot):
        raise UsageError(f"conversation `{id}` belongs to the {kind} `{row.bot}`, not to `{bot}`; choose another id")
    check_user(row, user_id)
    return row


def check_user(row: ConversationRow, user_id: str | None) -> None:
    """Refuse another user's conversation, if a user is given."""
    if user_id is not None and row.user_id != user_id:
        raise UsageError(f"conversation `{row.id}` belongs to another user; choose another id")


def due(connection: Connection, owner: Owner, now: float, limit: int) -> list[str]:
    """The ids of conversations with an unfinished turn, unhandled input or a timer that has run out."""
    query = f"SELECT id FROM conversations WHERE wake_at <= ? AND {OWNED} ORDER BY wake_at LIMIT ?"
    return [id for (id,) in connection.execute(query, (now, *owner, limit))]


def changed(connection: Connection, stamps: Mapping[str, int]) -> list[tuple[str, int]]:
    """Which of these conversations have another stamp by now, and no turn under way. One that is gone has -1."""
    ids, found = list(stamps), dict[str, int]()
    for batch in batches(ids):
        query = f"SELECT id, stamp, wake_at FROM conversations WHERE id IN ({marks(len(batch))})"
        found |= {id: stamps[id] if wake_at == 0 else stamp for id, stamp, wake_at in connection.execute(query, batch)}
    return [(id, found.get(id, -1)) for id in ids if found.get(id, -1) != stamps[id]]


def set_wake_at(connection: Connection, key: int, time: float) -> None:
    connection.execute("UPDATE conversations SET wake_at = ? WHERE key = ?", (time, key))


def set_failure(connection: Connection, row: ConversationRow, failure: str) -> bool:
    query = "UPDATE conversations SET failure = ? WHERE key = ? AND stamp = ?"
    return bool(connection.execute(query, (failure, row.key, row.stamp)).rowcount)


def set_visitor(connection: Connection, row: ConversationRow, visitor: str) -> None:
    if row.visitor != visitor:
        connection.execute("UPDATE conversations SET visitor = ? WHERE key = ?", (visitor, row.key))


def renew_claims(connection: Connection, row: ConversationRow, claims: bytes) -> None:
    """One that was opened without a token gets none, since whoever has its id can read it."""
    if row.claims not in (None, claims):
        connection.execute("UPDATE conversations SET claims = ? WHERE key = ?", (claims, row.key))


def read_claims(row: ConversationRow) -> dict[str, Any]:
    return msgspec.json.decode(row.claims, type=dict[str, Any]) if row.claims else {}


def read_log(connection: Connection, log: str, row: ConversationRow, start: int, stop: int) -> list[bytes]:
    """Part of a conversation's `messages`, `actions` or `inbox`. After a restore, its key may be another's."""
    key = "SELECT key FROM conversations WHERE key = ? AND id = ?"
    query = f"SELECT body FROM {log} WHERE conversation = ({key}) AND seq >= ? AND seq < ? ORDER BY seq"
    return [body for (body,) in connection.execute(query, (row.key, row.id, start, stop))]
