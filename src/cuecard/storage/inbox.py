"""Input that is stored the moment it arrives, and handled in that order."""

import msgspec

from cuecard.errors import ConflictError
from cuecard.inputs import Input, OperatorInput
from cuecard.storage.conversations import OWNED, ConversationRow, Owner, find, lock_row, read_log
from cuecard.storage.database import Connection


def post(connection: Connection, row: ConversationRow, input: Input, seen: int | None = None) -> tuple[int, Input]:
    """Add an input unless its id is known. Gives its position, and the input that is stored there."""
    counts = "SELECT input_count, action_count FROM conversations WHERE key = ? /*pg FOR NO KEY UPDATE*/"
    if not (found := connection.execute(counts, (row.key,)).fetchone()):
        raise ConflictError(f"conversation `{row.id}` was deleted just now")
    known = connection.execute("SELECT seq, body FROM inbox WHERE conversation = ? AND id = ?", (row.key, input.id))
    for position, body in known.fetchall():
        return position, msgspec.json.decode(body, type=Input)
    position, action_count = found
    place(input, action_count, seen)
    urgent = ", urgent_inputs = input_count + 1" if row.pause or isinstance(input, OperatorInput) else ""
    update = f"UPDATE conversations SET input_count = input_count + 1, wake_at = 0{urgent} WHERE key = ?"
    connection.execute(update, (row.key,))
    connection.execute(
        "INSERT INTO inbox VALUES (?, ?, ?, ?)", (row.key, position, input.id, msgspec.json.encode(input))
    )
    return position, input


def place(input: Input, action_count: int, seen: int | None) -> None:
    """Note where among the conversation's actions an input has come, and how many of them its sender had seen."""
    input.after = action_count
    input.seen = action_count if seen is None else min(seen, action_count)


def post_to_user(connection: Connection, user_id: str, owner: Owner, input: Input) -> None:
    """Post to the user's latest conversation with this bot, if any. A visitor's id is their conversation's."""
    for match in ("user_id = ?", "id = ? AND user_id IS NULL"):
        latest = f"SELECT id FROM conversations WHERE {match} AND {OWNED} ORDER BY updated_at DESC LIMIT 1"
        found = connection.execute(latest, (user_id, *owner)).fetchone()
        if row := found and find(connection, found[0]):
            post(connection, row, input)
            return


def locked(connection: Connection, row: ConversationRow) -> ConversationRow:
    """The row as it is now. No other input or turn is stored for it until this transaction ends."""
    lock_row(connection, row.key)
    return find(connection, row.id) or row


def unhandled(connection: Connection, row: ConversationRow) -> list[Input]:
    bodies = read_log(connection, "inbox", row, row.inputs_handled, row.input_count)
    return [msgspec.json.decode(body, type=Input) for body in bodies]


def urgent(connection: Connection) -> list[str]:
    """The ids of the conversations with input that does not wait for a turn to end."""
    return [id for (id,) in connection.execute("SELECT id FROM conversations WHERE urgent_inputs > inputs_handled")]


def is_posted(connection: Connection, key: int, input_id: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM inbox WHERE conversation = ? AND id = ?", (key, input_id)).fetchall())


def overwrite(connection: Connection, key: int, input: Input) -> None:
    query = "UPDATE inbox SET body = ? WHERE conversation = ? AND id = ?"
    connection.execute(query, (msgspec.json.encode(input), key, input.id))
