"""Bringing a store up to date: each format's SQL, and then what has to be worked out from stored JSON."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from cuecard.errors import StorageError
from cuecard.storage.database import FORMAT, Connection, marks
from cuecard.storage.facts.backfill import count_conversations
from cuecard.storage.operators import tags

BATCH = 1000


def check_format(store: str, version: int) -> None:
    if version > FORMAT:
        raise StorageError(
            f"the store {store} has format {version}, and this Cuecard reads up to {FORMAT}; upgrade Cuecard"
        )


def migrate(connection: Connection, version: int, translate: Callable[[str], str] = str) -> None:
    """Turn format `version` into the current one, within the caller's transaction."""
    for number in range(version + 1, FORMAT + 1):
        script = Path(__file__).parent / "formats" / f"{number}.sql"
        for statement in script.read_text("utf-8").split("\n\n"):
            connection.execute(translate(statement))
        if number == 2:
            _assign_bots(connection)
            count_conversations(connection)


class _Files(Struct):
    settings: str = msgspec.field(name="app.yaml")


class _Settings(Struct):
    id: str


class _State(Struct):
    program: str = ""
    failure: str = ""
    running: bool = False
    stack: list[msgspec.Raw] = []
    variables: dict[str, msgspec.Raw] = {}

    @property
    def closed(self) -> bool:
        return bool(self.variables) and not (self.running or self.stack)

    @property
    def tags(self) -> set[str]:
        conversation = msgspec.json.decode(self.variables.get("conversation", b"null"))
        return tags.indexed(conversation.get("tags") if isinstance(conversation, dict) else None)


def _assign_bots(connection: Connection) -> None:
    """Give each conversation to the bot that its stored program names, and note its tags and whether it has ended.

    One that is damaged holds up no other.
    """
    bots = _bots_by_program(connection)
    ids = set(bots.values())
    connection.executemany("INSERT INTO bots (id) VALUES (?)", [(id,) for id in ids])
    only = next(iter(ids)) if len(ids) == 1 else None  # for those that have not started, and so have no program
    query, after = "SELECT key, state FROM conversations WHERE kind = 'bot' AND key > ? ORDER BY key LIMIT ?", 0
    while rows := connection.execute(query, (after, BATCH)).fetchall():
        after = rows[-1][0]
        groups: dict[tuple[str | None, str | None, int], list[int]] = {}
        tagged: list[tuple[int, str]] = []
        for key, stored in rows:
            with suppress(msgspec.DecodeError, UnicodeError):
                state = msgspec.json.decode(stored, type=_State)
                columns = bots.get(state.program, only), state.failure or None, int(state.closed)
                groups.setdefault(columns, []).append(key)
                tagged += [(key, tag) for tag in state.tags]
        for columns, keys in groups.items():
            update = f"UPDATE conversations SET bot = ?, failure = ?, closed = ? WHERE key IN ({marks(len(keys))})"
            connection.execute(update, (*columns, *keys))
        connection.executemany("INSERT INTO tags VALUES (?, ?)", tagged)


def _bots_by_program(connection: Connection) -> dict[str, str]:
    bots = {}
    for (digest,) in connection.execute("SELECT digest FROM programs").fetchall():
        [(files,)] = connection.execute("SELECT files FROM programs WHERE digest = ?", (digest,))
        with suppress(msgspec.DecodeError, UnicodeError):
            settings = msgspec.json.decode(files, type=_Files).settings
            bots[digest] = msgspec.json.decode(settings, type=_Settings).id.replace("$${", "${")
    return bots
