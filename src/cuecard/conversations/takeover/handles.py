"""The names by which operators know conversations.

A visitor's id is their password: with it, an operator could write as that visitor, or erase the conversation. So an
operator gets a handle in its place, which opens nothing without an operator's rights.
"""

import hashlib
import re

from cuecard.conversations.rights import VISITOR
from cuecard.storage.conversations import ConversationRow, find
from cuecard.storage.database import Connection
from cuecard.storage.operators import overview

_HANDLE = re.compile(r"([0-9]{1,15})-[0-9a-f]{8}")


def handle(key: int, id: str) -> str:
    """The key finds it. The digest tells it from a conversation that has the same key after a restore."""
    return f"{key}-{hashlib.sha256(id.encode()).hexdigest()[:8]}"


def find_by_handle(connection: Connection, given: str) -> ConversationRow | None:
    if not (found := _HANDLE.fullmatch(given)) or not (id := overview.id_of(connection, int(found[1]))):
        return None
    return find(connection, id) if handle(int(found[1]), id) == given else None


def without_id(json: bytes, key: int, id: str) -> bytes:
    """To a script, a visitor's `user.id` is that id, so it can be in any text or call."""
    return json.replace(id.encode(), handle(key, id).encode()) if VISITOR.may_name(id) else json
