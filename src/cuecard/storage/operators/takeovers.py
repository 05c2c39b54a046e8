"""Who holds a conversation. Each change is made with its row locked, and is posted to its inbox in that transaction.

So the store decides between operators, and between an operator and a timeout. The writer only follows.
"""

from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from cuecard.inputs import OperatorInput
from cuecard.payloads import OperatorPayload
from cuecard.storage import inbox
from cuecard.storage.conversations import ConversationRow
from cuecard.storage.database import Connection


class Takeover(Struct):
    operator: str | None
    """`None` while it waits in the queue."""
    reason: str | None
    since: float
    until: float
    timeout: float | None = None
    """How long it may wait in the queue, if the bot has asked for an operator."""
    lease: float = 0


_COLUMNS = ", ".join(Takeover.__struct_fields__)


def get(connection: Connection, key: int) -> Takeover | None:
    found = connection.execute(f"SELECT {_COLUMNS} FROM takeovers WHERE conversation = ?", (key,)).fetchone()
    return Takeover(*found) if found else None


def put(connection: Connection, key: int, takeover: Takeover | None) -> None:
    connection.execute("DELETE FROM takeovers WHERE conversation = ?", (key,))
    if takeover:
        connection.execute("INSERT INTO takeovers VALUES (?, ?, ?, ?, ?, ?, ?)", (key, *astuple(takeover)))


def current(connection: Connection, row: ConversationRow, now: float) -> Takeover | None:
    """Lock the conversation, and end a wait or a lease that has run out. Gives the takeover that stands then."""
    inbox.locked(connection, row)
    takeover = get(connection, row.key)
    if not takeover or takeover.until > now:
        return takeover
    put(connection, row.key, None)
    _post(connection, row, now, kind="abandoned" if takeover.operator else "timed_out", name=takeover.operator)
    if takeover.operator and takeover.timeout is not None:
        return _queue(connection, row, now, takeover.reason or "", takeover.timeout)
    return None


def request(connection: Connection, row: ConversationRow, now: float, reason: str, timeout: float) -> None:
    """The bot asks for an operator, unless one has just stepped in."""
    if takeover := current(connection, row, now):
        takeover.reason, takeover.timeout = reason, timeout
        put(connection, row.key, takeover)
    else:
        _queue(connection, row, now, reason, timeout)


def _queue(connection: Connection, row: ConversationRow, now: float, reason: str, timeout: float) -> Takeover:
    put(connection, row.key, takeover := Takeover(None, reason, now, now + timeout, timeout))
    _post(connection, row, now, kind="queued", text=reason, until=takeover.until)
    return takeover


def _post(connection: Connection, row: ConversationRow, now: float, **payload: Any) -> None:
    inbox.post(connection, row, OperatorInput(OperatorPayload(**payload), time=now))
