"""An input's way into a conversation's inbox: by a commit of its own, or with the first step that it causes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from cuecard.actions import Action
from cuecard.conversations import taps
from cuecard.conversations.engine import InboxEngine, decode_actions
from cuecard.conversations.rights import Caller, was_offered
from cuecard.conversations.takeover import watcher
from cuecard.errors import ForbiddenError, LimitError, StaleTapError, UsageError
from cuecard.inputs import EventInput, Input, MessageInput
from cuecard.interpreter.values.texts import holds_link
from cuecard.storage import inbox, uploads
from cuecard.storage.conversations import ConversationRow, read_log, renew_claims, set_visitor
from cuecard.storage.database import Connection, Database
from cuecard.storage.operators import takeovers

OFFERING_ACTIONS = 500
"""How far back a button can be that a visitor presses."""

_unstored: dict[tuple[Database, str], "Arrival"] = {}
"""The messages that wait for their turn's first commit. One that comes later stores them first, to keep the order."""


class Posted(NamedTuple):
    """An input as it is stored, with its position in its conversation's inbox."""

    row: ConversationRow
    position: int
    input: Input


@dataclass
class Arrival:
    database: Database
    caller: Caller
    conversation_id: str
    find_row: Callable[[Connection], ConversationRow]
    input: Input
    seen: int | None
    reply_to: int | None
    """The action on whose control it is a tap."""
    upload: uploads.Upload | None
    inbox_depth: int | None
    upload_bytes: int
    stored: bool = field(default=False, init=False)

    # By a commit of its own

    async def post(self) -> Posted:
        """Store it durably, unless its id is known. No turn runs here."""
        earlier = _unstored.get((self.database, self.conversation_id))

        def store(connection: Connection) -> Posted:
            if earlier and earlier is not self:
                with suppress(UsageError):  # its own sender will be told
                    earlier._admit(connection)
            return self._admit(connection)

        posted = await self.database.run(store)
        self._note_stored()
        if posted.row.pause:
            watcher.alert(self.database, posted.row.id)
        return posted

    def _admit(self, connection: Connection) -> Posted:
        row, caller, input = self.find_row(connection), self.caller, self.input
        if isinstance(input, EventInput) and (not caller.trusted or holds_link(input.payload.payload)):
            self._check_event(connection, row, input)
        if self.reply_to is not None:
            self._check_tap(connection, row, self.reply_to)
        full = self.inbox_depth is not None and row.input_count - row.inputs_handled >= self.inbox_depth
        if full and not inbox.is_posted(connection, row.key, input.id):
            waiting = f"too many messages are waiting in this conversation ({self.inbox_depth})"
            raise LimitError(f"{waiting}; try again later", retry_after=5)
        if self.upload and not inbox.is_posted(connection, row.key, input.id):
            uploads.put(connection, row, self.upload, self.upload_bytes)
        if caller.visitor or isinstance(input, MessageInput):
            set_visitor(connection, row, caller.visitor)
        if claims := self._claims():
            renew_claims(connection, row, claims)
        return Posted(row, *inbox.post(connection, row, input, self.seen))

    def _check_event(self, connection: Connection, row: ConversationRow, event: EventInput) -> None:
        recent = self._actions_after(connection, row, row.action_count - OFFERING_ACTIONS)
        event.from_button = was_offered(event.payload, recent)
        if not (self.caller.trusted or event.from_button):
            raise ForbiddenError("a visitor can send only the event of a button that the bot has shown")
        is_refused = not self.caller.trusted and takeovers.get(connection, row.key)
        if is_refused and not inbox.is_posted(connection, row.key, event.id):
            raise StaleTapError("the bot's buttons do nothing while a person has the conversation")

    def _check_tap(self, connection: Connection, row: ConversationRow, reply_to: int) -> None:
        row, tap = inbox.locked(connection, row), self.input
        if inbox.is_posted(connection, row.key, tap.id):
            return
        if reply_to > row.action_count:
            raise UsageError(f"`reply_to` is {reply_to}, but the last action is number {row.action_count}")
        oldest = row.action_count - OFFERING_ACTIONS
        start = reply_to if self.seen is None else self.seen
        later = self._actions_after(connection, row, max(min(start, row.action_count), oldest))
        waiting = inbox.unhandled(connection, row)
        if taps.is_button(tap):
            taps.check_button(tap, later, waiting, busy=row.wake_at == 0)
        elif reply_to < oldest:
            raise StaleTapError(f"action {reply_to} is too far back to be answered")
        else:
            taps.check_answer(reply_to, later, waiting)

    def _actions_after(self, connection: Connection, row: ConversationRow, start: int) -> list[Action]:
        return decode_actions(self.database, row, read_log(connection, "actions", row, start, row.action_count))

    def _claims(self) -> bytes | None:
        return msgspec.json.encode(self.caller.customer.claims) if self.caller.customer else None

    # With the first step that it causes

    @contextmanager
    def trying_directly(self) -> Iterator[bool]:
        """Whether it may be given straight to an engine. If it is not `stored` afterwards, it has to be posted.

        That is only for a typed message whose sender waits for the answer, since nobody is told that it has arrived.
        """
        key = self.database, self.conversation_id
        is_typed = isinstance(self.input, MessageInput) and self.reply_to is None
        try:
            yield is_typed and _unstored.setdefault(key, self) is self
        finally:
            self._withdraw()

    def give_to(self, engine: InboxEngine) -> bool:
        """Let the engine's first commit store it, provided that the conversation only waits for its user."""
        row, input = engine.work.row, self.input
        has_work = row.inputs_handled < row.input_count or (row.wake_at is not None and row.wake_at <= input.time)
        if has_work or row.pause or row.visitor != self.caller.visitor or self._claims() not in (None, row.claims):
            return False
        inbox.place(input, row.action_count, self.seen)
        self.seen = input.seen  # if it has to be posted after all, it answers no question that was put meanwhile
        engine.work.add_input(input.id, input)
        engine.inbox.append(input)
        engine.runner.after_commit(self._note_stored)
        return True

    def _note_stored(self) -> None:
        self.stored = True
        self._withdraw()

    def _withdraw(self) -> None:
        if _unstored.get(key := (self.database, self.conversation_id)) is self:
            del _unstored[key]
