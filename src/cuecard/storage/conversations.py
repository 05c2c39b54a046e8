"""Stored conversations: a small state row each, beside append-only messages, actions and inbox."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from cuecard.errors import ConflictError, UsageError
from cuecard.locks import exclusive
from cuecard.messages import Message
from cuecard.storage.database import Connection, Database

Spans: TypeAlias = list[list[int]]
"""Ranges of sequence numbers, each as `[start, stop]`."""

CACHED_CONVERSATIONS = 512
MAX_ID_BYTES = 500

_COLUMNS = "key, id, kind, user_id, version, wake_at, message_count, action_count, input_count, inputs_handled, state"


class ConversationRow(Struct):
    key: int
    id: str
    kind: str
    """Which front door it belongs to, and so how `state` reads."""
    user_id: str | None
    version: int
    wake_at: float | None
    """When it next has work without further input: 0 while a turn or its inbox is unfinished, else its first timer."""
    message_count: int
    action_count: int
    input_count: int
    inputs_handled: int
    state: bytes


def find(connection: Connection, id: str) -> ConversationRow | None:
    found = connection.execute(f"SELECT {_COLUMNS} FROM conversations WHERE id = ?", (id,)).fetchone()
    return ConversationRow(*found) if found else None


def checked_id(subject: str, id: object) -> str:
    text = str(id) if type(id) in (str, int) else ""
    if not (text.isprintable() and 0 < len(text.encode()) <= MAX_ID_BYTES):
        raise UsageError(f"{subject} is printable text of 1 to {MAX_ID_BYTES} bytes, not {id!r:.60}")
    return text


def find_or_create(
    connection: Connection, id: str, kind: str, user_id: str | None = None, state: bytes = b"{}"
) -> ConversationRow:
    while not (row := find(connection, id)):
        connection.execute(
            "INSERT INTO conversations (id, kind, user_id, updated_at, state) VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            (id, kind, user_id, time.time(), state),
        )
    if row.kind != kind:
        raise UsageError(f"conversation `{id}` is not one that this {kind} can go on with; choose another id")
    if user_id is not None and row.user_id != user_id:
        raise UsageError(f"conversation `{id}` belongs to another user; choose another id")
    return row


def due(connection: Connection, kind: str, now: float, limit: int) -> list[str]:
    """The ids of conversations with an unfinished turn, unhandled input or a timer that has run out."""
    query = "SELECT id FROM conversations WHERE wake_at <= ? AND kind = ? ORDER BY wake_at LIMIT ?"
    return [id for (id,) in connection.execute(query, (now, kind, limit))]


def set_wake_at(connection: Connection, key: int, time: float) -> None:
    connection.execute("UPDATE conversations SET wake_at = ? WHERE key = ?", (time, key))


def read_log(connection: Connection, log: str, key: int, start: int, stop: int) -> list[bytes]:
    """Part of a conversation's `messages`, `actions` or `inbox`."""
    query = f"SELECT body FROM {log} WHERE conversation = ? AND seq >= ? AND seq < ? ORDER BY seq"
    return [body for (body,) in connection.execute(query, (key, start, stop))]


@lru_cache(CACHED_CONVERSATIONS)
def _known_messages(database: Database, key: int) -> dict[int, Message]:
    """Committed rows never change, so what one turn has read or written serves the next, with its encodings."""
    return {}


class UnitOfWork:
    """A conversation as its writer sees it. Whatever is added is kept here until `commit` stores it all at once.

    After a commit fails, this is ahead of the store, and refuses every further one.
    """

    def __init__(self, database: Database, row: ConversationRow) -> None:
        self.database, self.row = database, row
        self._stored = row.state, row.wake_at, row.inputs_handled
        self._messages: dict[int, Message] = {}
        self._actions: dict[int, bytes] = {}
        self._writes: list[Callable[[Connection], object]] = []
        self._committing = asyncio.Lock()
        self._failure: BaseException | None = None

    def decode(self, body: bytes, type: Any) -> Any:
        try:
            return msgspec.json.decode(body, type=type)
        except (msgspec.DecodeError, TypeError, UnicodeError) as error:
            raise self.database.damaged(f"in conversation `{self.row.id}`: {error}") from error

    def add_message(self, message: Message) -> int:
        self._messages[self.row.message_count] = message
        self.row.message_count += 1
        return self.row.message_count - 1

    def add_action(self, action: object) -> None:
        self._actions[self.row.action_count] = msgspec.json.encode(action)
        self.row.action_count += 1

    def add_write(self, write: Callable[[Connection], object]) -> None:
        self._writes.append(write)

    async def messages(self, spans: Spans) -> list[Message]:
        known = _known_messages(self.database, self.row.key)
        known = known | self._messages if self._messages else known
        try:
            return [known[seq] for start, stop in spans for seq in range(start, stop)]
        except KeyError:
            pass

        def read(connection: Connection) -> dict[int, Message]:
            stored = self.row.message_count - len(self._messages)
            return {
                seq: self.decode(body, Message)
                for start, stop in spans
                for seq, body in enumerate(self.read(connection, "messages", start, min(stop, stored)), start)
            }

        _known_messages(self.database, self.row.key).update(await self.database.run(read, write=False))
        return await self.messages(spans)

    def forget_messages(self, seqs: Iterable[int]) -> None:
        """Free the memory of messages that the model no longer sees."""
        known = _known_messages(self.database, self.row.key)
        for seq in seqs:
            known.pop(seq, None)

    async def actions(self, start: int) -> list[bytes]:
        """The encoded actions past number `start`, those that are not yet committed included."""
        stored = self.row.action_count - len(self._actions)
        bodies = await self.database.run(lambda c: self.read(c, "actions", start, stored), write=False)
        return bodies + [body for seq, body in self._actions.items() if seq >= start]

    async def commit(self, state: object) -> None:
        """Store the state and all that was added. A cancellation waits for this to finish."""
        async with self._committing:
            if self._failure:
                raise self._failure
            try:
                await self._commit(msgspec.json.encode(state))
            except Exception as error:
                self._failure = error
                raise

    async def _commit(self, state: bytes) -> None:
        progress = state, self.row.wake_at, self.row.inputs_handled
        if progress == self._stored and not (self._messages or self._actions or self._writes):
            return
        row, messages, actions, writes = msgspec.structs.replace(self.row), self._messages, self._actions, self._writes
        self._messages, self._actions, self._writes = {}, {}, []
        logs = {"messages": {seq: msgspec.json.encode(m) for seq, m in messages.items()}, "actions": actions}

        def write(connection: Connection) -> None:
            counts = row.message_count, row.action_count, row.inputs_handled
            if not connection.execute(
                "UPDATE conversations SET version = version + 1, state = ?, updated_at = ?,"
                " message_count = ?, action_count = ?, inputs_handled = ?,"
                " wake_at = CASE WHEN input_count > ? THEN 0 ELSE ? END WHERE key = ? AND version = ?",
                (state, time.time(), *counts, row.inputs_handled, row.wake_at, row.key, row.version),
            ).rowcount:
                raise ConflictError(f"conversation `{row.id}` was advanced or deleted elsewhere during this turn")
            for log, bodies in logs.items():
                for seq, body in bodies.items():
                    connection.execute(f"INSERT INTO {log} VALUES (?, ?, ?)", (row.key, seq, body))
            for other in writes:
                other(connection)

        writing = self.database.run(write)
        try:
            await asyncio.shield(writing)
        finally:
            while not writing.done():
                with suppress(asyncio.CancelledError):  # one is on its way out already
                    await asyncio.wait([writing])
            writing.result()
            self.row.version, self.row.state, self._stored = row.version + 1, state, progress
            _known_messages(self.database, row.key).update(messages)

    def read(self, connection: Connection, log: str, start: int, stop: int) -> list[bytes]:
        bodies = read_log(connection, log, self.row.key, start, stop)
        if len(bodies) < stop - start:
            raise self.database.damaged(f"conversation `{self.row.id}` has lost {log}")
        return bodies


@asynccontextmanager
async def writing(
    database: Database, id: str, row: Callable[[Connection], ConversationRow]
) -> AsyncIterator[UnitOfWork]:
    """Become a conversation's one writer. `row` then finds or creates it."""
    async with exclusive((database, id)), database.lock(id):
        found = await database.run(lambda connection: find(connection, id) and row(connection), write=False)
        yield UnitOfWork(database, found or await database.run(row))
