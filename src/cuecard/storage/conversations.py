"""Stored conversations: a small state row each, beside append-only messages, actions and inbox."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import lru_cache, partial
from itertools import count
from typing import Any, NamedTuple, TypeAlias, TypeVar

import msgspec
from msgspec import Struct

from cuecard.errors import ConflictError, StorageError, UsageError
from cuecard.ids import new_stamp
from cuecard.locks import exclusive
from cuecard.messages import Message
from cuecard.storage.database import Connection, Database, marks

T = TypeVar("T")
Spans: TypeAlias = list[list[int]]
"""Ranges of sequence numbers, each as `[start, stop]`."""

CACHED_CONVERSATIONS = 512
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
    if user_id is not None and row.user_id != user_id:
        raise UsageError(f"conversation `{id}` belongs to another user; choose another id")
    return row


def due(connection: Connection, owner: Owner, now: float, limit: int) -> list[str]:
    """The ids of conversations with an unfinished turn, unhandled input or a timer that has run out."""
    query = f"SELECT id FROM conversations WHERE wake_at <= ? AND {OWNED} ORDER BY wake_at LIMIT ?"
    return [id for (id,) in connection.execute(query, (now, *owner, limit))]


def changed(connection: Connection, stamps: Mapping[str, int]) -> list[tuple[str, int]]:
    """Which of these conversations have another stamp by now, and no turn under way. One that is gone has -1."""
    ids, found = list(stamps), dict[str, int]()
    for batch in (ids[start : start + 500] for start in range(0, len(ids), 500)):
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


def _has_stamp(connection: Connection, key: int, stamp: int) -> bool:
    return bool(connection.execute("SELECT 1 FROM conversations WHERE key = ? AND stamp = ?", (key, stamp)).fetchall())


@lru_cache(CACHED_CONVERSATIONS)
def _known_messages(database: Database, id: str) -> dict[int, dict[int, Message]]:
    """What one turn has read or written serves the next, with its encodings.

    The messages are kept under the stamp of the one commit for which they are known to be true.
    """
    return {}


class _NewInput(NamedTuple):
    position: int
    id: str
    body: bytes


class UnitOfWork:
    """A conversation as its writer sees it. Whatever is added is kept here until `commit` stores it all at once.

    After a commit has failed for good, this is ahead of the store, and refuses every further one.
    """

    def __init__(self, database: Database, row: ConversationRow) -> None:
        self.database, self.row = database, row
        self.failure: str | None = None
        """The script's error that has ended the conversation, for the next commit to record."""
        self.last_input = ""
        """The id of the latest input that has been taken since the last commit."""
        self.before_retry: Callable[[StorageError, int], Awaitable[None]] | None = None
        """Told of a commit that the store has failed, with the number of attempts. If it returns, there is another."""
        self._stored_seldom = _seldom_changed(row)
        self._stored = row.state, row.wake_at, row.inputs_handled, self._stored_seldom
        self._messages: dict[int, Message] = {}
        self._actions: dict[int, bytes] = {}
        self._input: _NewInput | None = None
        self._writes: list[Callable[[Connection], object]] = []
        self._committing = asyncio.Lock()
        self._error: BaseException | None = None

    def decode(self, body: bytes, type: Any) -> Any:
        try:
            return msgspec.json.decode(body, type=type)
        except (msgspec.DecodeError, TypeError, UnicodeError) as error:
            raise self.database.damaged(f"in conversation #{self.row.key}: {error}") from error

    def add_message(self, message: Message) -> int:
        self._messages[self.row.message_count] = message
        self.row.message_count += 1
        return self.row.message_count - 1

    def add_action(self, action: object) -> None:
        self._actions[self.row.action_count] = msgspec.json.encode(action)
        self.row.action_count += 1

    def add_input(self, id: str, input: object) -> None:
        """The commit is refused if another input has taken its position meanwhile, or its id is known."""
        self._input = _NewInput(self.row.input_count, id, msgspec.json.encode(input))
        self.row.input_count, self.row.wake_at = self.row.input_count + 1, 0

    def add_write(self, write: Callable[[Connection], object]) -> None:
        self._writes.append(write)

    async def messages(self, spans: Spans) -> list[Message]:
        row, cache = self.row, _known_messages(self.database, self.row.id)
        stamp, stored = row.stamp, row.message_count - len(self._messages)

        def picked(known: dict[int, Message]) -> list[Message]:
            known = known | self._messages if self._messages else known
            return [known[seq] for start, stop in spans for seq in range(start, stop)]

        def read(connection: Connection) -> dict[int, Message]:
            known = {
                seq: self.decode(body, Message)
                for start, stop in spans
                for seq, body in enumerate(self.read(connection, "messages", start, min(stop, stored)), start)
            }
            if _has_stamp(connection, row.key, stamp):
                earlier = cache.get(stamp, {})
                cache.clear()
                cache[stamp] = earlier | known
            return known

        with suppress(KeyError):
            return picked(cache.get(stamp, {}))
        return picked(await self.database.run(read, write=False))

    def forget_messages(self, seqs: Iterable[int]) -> None:
        """Free the memory of messages that the model no longer sees."""
        known = _known_messages(self.database, self.row.id).get(self.row.stamp, {})
        for seq in seqs:
            known.pop(seq, None)

    async def actions(self, start: int) -> list[bytes]:
        """The encoded actions past number `start`, those that are not yet committed included."""
        stored = self.row.action_count - len(self._actions)
        read = partial(self.read, log="actions", start=start, stop=stored)
        bodies = await self.database.run(read, write=False) if start < stored else []
        return bodies + [body for seq, body in self._actions.items() if seq >= start]

    async def commit(self, state: object) -> None:
        """Store the state and all that was added. A cancellation waits for this to finish."""
        async with self._committing:
            if self._error:
                raise self._error
            try:
                await self._commit(msgspec.json.encode(state))
            except Exception as error:
                self._error = error
                raise

    def roll_back(self, row: ConversationRow) -> None:
        """After one of the added writes has refused a commit, go on from this copy of the row as it is stored."""
        self.row, self._error = row, None

    async def _commit(self, state: bytes) -> None:
        seldom = _seldom_changed(self.row)
        progress = state, self.row.wake_at, self.row.inputs_handled, seldom
        # Trying a failed turn again is not yet a recovery.
        recovered = self.row.failure != self.failure and self.row.wake_at != 0
        added = self._messages or self._actions or self._input or self._writes
        if progress == self._stored and not (added or recovered):
            return
        row = msgspec.structs.replace(self.row, state=state, failure=self.failure)
        messages, actions, writes, stamp = self._messages, self._actions, self._writes, new_stamp()
        self._messages, self._actions, self._writes = {}, {}, []
        last_input, new_input, self.last_input, self._input = self.last_input, self._input, "", None
        logs = {"messages": {seq: msgspec.json.encode(m) for seq, m in messages.items()}, "actions": actions}

        def write(connection: Connection, *, again: bool) -> None:
            if again and _has_stamp(connection, row.key, stamp):  # only the news of its success was lost
                return
            changes = {column: value for column, value in seldom.items() if value != self._stored_seldom[column]}
            if new_input:
                _update(connection, row, stamp, changes, inputs=row.input_count)
                _insert_input(connection, row, new_input)
            else:
                _update(connection, row, stamp, changes, last_input=last_input)
            for log, bodies in logs.items():
                if rows := [(row.key, seq, body) for seq, body in bodies.items()]:
                    connection.executemany(f"INSERT INTO {log} VALUES (?, ?, ?)", rows)
            for other in writes:
                other(connection)

        def committed() -> None:
            self.row.version, self.row.stamp, self._stored_seldom = row.version + 1, stamp, seldom
            self.row.state, self.row.failure, self._stored = state, row.failure, progress
            self._remember(row.stamp, messages)

        for attempt in count(1):
            try:
                await _to_its_end(self.database.run(partial(write, again=attempt > 1)), committed)
                return
            except StorageError as error:
                task = asyncio.current_task()
                if isinstance(error, ConflictError) or not self.before_retry or (task and task.cancelling()):
                    raise
                self._error = error  # it stays if the wait is cancelled
                await self.before_retry(error, attempt)
                self._error = None

    def _remember(self, earlier_stamp: int, added: dict[int, Message]) -> None:
        cache = _known_messages(self.database, self.row.id)
        known = cache.get(earlier_stamp, {})
        known.update(added)
        cache.clear()
        cache[self.row.stamp] = known

    def read(self, connection: Connection, log: str, start: int, stop: int) -> list[bytes]:
        bodies = read_log(connection, log, self.row, start, stop) if start < stop else []
        if len(bodies) >= stop - start:
            return bodies
        if not _has_stamp(connection, self.row.key, self.row.stamp):
            raise _conflict(self.row)
        raise self.database.damaged(f"conversation #{self.row.key} has lost {log}")


async def _to_its_end(writing: asyncio.Future[None], succeeded: Callable[[], None]) -> None:
    try:
        await asyncio.shield(writing)
    finally:
        while not writing.done():
            with suppress(asyncio.CancelledError):  # one is on its way out already
                await asyncio.wait([writing])
        writing.result()
        succeeded()


def _seldom_changed(row: ConversationRow) -> dict[str, object]:
    """A commit sets these only if they have changed, since SQLite rewrites the index of each column that is set."""
    return {"bot": row.bot, "closed": row.closed, "pause": row.pause}


def _update(
    connection: Connection,
    row: ConversationRow,
    stamp: int,
    more: dict[str, object],
    last_input: str = "",
    inputs: int = 0,
) -> None:
    """Store the row under a new stamp, provided that it is as it was read, and no restore has changed its inbox.

    The inbox is to hold at least so many `inputs`.
    """
    others = "".join(f"{column} = ?, " for column in more)
    query = (
        f"UPDATE conversations SET {others}version = version + 1, stamp = ?, failure = ?, state = ?, tally = ?,"
        " updated_at = ?, message_count = ?, action_count = ?, inputs_handled = ?,"
        " input_count = CASE WHEN input_count > ? THEN input_count ELSE ? END,"
        " wake_at = CASE WHEN input_count > ? THEN 0 ELSE ? END WHERE key = ? AND version = ? AND stamp = ?"
    )
    values = [*more.values(), stamp, row.failure, row.state, row.tally, time.time()]
    values += [row.message_count, row.action_count, row.inputs_handled, inputs, inputs, row.inputs_handled]
    values += [0 if inputs > row.inputs_handled else row.wake_at, row.key, row.version, row.stamp]
    if last_input:
        query += " AND EXISTS (SELECT 1 FROM inbox WHERE conversation = ? AND seq = ? AND id = ?)"
        values += [row.key, row.inputs_handled - 1, last_input]
    if not connection.execute(query, values).rowcount:
        raise _conflict(row)


def _insert_input(connection: Connection, row: ConversationRow, input: _NewInput) -> None:
    """A later input's commit may have stored this one already, ahead of itself."""
    insert = "INSERT INTO inbox VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    if not connection.execute(insert, (row.key, *input)).rowcount:
        query = "SELECT 1 FROM inbox WHERE conversation = ? AND seq = ? AND id = ?"
        if not connection.execute(query, (row.key, input.position, input.id)).fetchall():
            raise _conflict(row)


def _conflict(row: ConversationRow) -> ConflictError:
    return ConflictError(f"conversation `{row.id}` was advanced or deleted elsewhere during this turn")


@asynccontextmanager
async def writing(
    database: Database,
    id: str,
    find_row: Callable[..., ConversationRow],
    read: Callable[[Connection, ConversationRow], T],
    *,
    wait: bool = True,
) -> AsyncIterator[T]:
    """Become a conversation's one writer, and get what `read` makes of its row.

    `find_row` checks the row that was `found`, or creates one.
    """

    def read_existing(connection: Connection) -> T | None:
        row = find(connection, id)
        return read(connection, find_row(connection, found=row)) if row else None

    async with exclusive((database, id), wait=wait), database.lock(id, wait=wait):
        found = await database.run(read_existing, write=False)
        yield found or await database.run(lambda connection: read(connection, find_row(connection)))
