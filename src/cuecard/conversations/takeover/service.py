"""All that an operator can do to a conversation. The routes and `Conversation.operator` call this."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from cuecard.conversations.arrivals import Posted
from cuecard.conversations.rights import Caller
from cuecard.conversations.service import ConversationService
from cuecard.conversations.takeover import handles, watcher
from cuecard.errors import ForbiddenError, NotFoundError, TakeoverError, UsageError
from cuecard.ids import new_id
from cuecard.inputs import OperatorInput
from cuecard.payloads import OperatorPayload
from cuecard.storage import inbox
from cuecard.storage.conversations import ConversationRow, checked_id, find
from cuecard.storage.database import Connection
from cuecard.storage.operators import takeovers
from cuecard.storage.operators.takeovers import Takeover
from cuecard.text import replace_surrogates

LEASE_SECONDS = 900
MAX_LEASE_SECONDS = 86_400
NAME_CHARACTERS = 60
TEXT_CHARACTERS = 16_000


def checked_name(name: object) -> str:
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name.strip()) <= NAME_CHARACTERS):
        raise UsageError(f"an operator's name is one line of 1 to {NAME_CHARACTERS} characters, not {name!r:.80}")
    return name.strip()


def name_of(caller: Caller, given: str | None) -> str | None:
    """That of the caller's token, if they have one. Refuses whoever is neither an operator nor trusted."""
    if not (caller.operator or caller.trusted):
        raise ForbiddenError("this is for operators")
    return caller.operator or (None if given is None else checked_name(given))


class OperatorService:
    """Each change is stored in the conversation's inbox, and takes effect when its writer has recorded it.

    A trusted caller who gives no name acts as the operator who holds the conversation.
    """

    def __init__(self, service: ConversationService) -> None:
        self._host, self._database = service.host, service.host.database

    async def find(self, caller: Caller, id: str) -> ConversationRow:
        """By its handle, or its id."""
        name_of(caller, None)
        return await self._database.run(partial(self._row, id), write=False)

    async def take(self, caller: Caller, id: str, name: str | None, lease: float = LEASE_SECONDS) -> Posted:
        if not (name := name_of(caller, name)):
            raise UsageError("a takeover needs the operator's `name`")
        if not (type(lease) in (int, float) and 1 <= lease <= MAX_LEASE_SECONDS):
            raise UsageError(f"a lease is 1 to {MAX_LEASE_SECONDS:,} seconds, not {lease!r:.60}")

        def decide(connection: Connection, row: ConversationRow, now: float) -> OperatorPayload:
            takeover = takeovers.current(connection, row, now) or Takeover(None, None, now, now)
            if takeover.operator is None:
                takeover.operator, takeover.since = name, now
            _check_holder(takeover, name)
            takeover.lease, takeover.until = lease, now + lease
            takeovers.put(connection, row.key, takeover)
            return OperatorPayload("taken", name, until=takeover.until)

        return await self._post(id, None, decide)

    async def renew(self, caller: Caller, id: str, name: str | None) -> float:
        """Gives the time at which the lease now ends."""
        name = name_of(caller, name)
        renewed = await self._database.run(
            lambda connection: _renewed(connection, self._row(id, connection), self._host.clock(), name)
        )
        return renewed.until

    async def reply(self, caller: Caller, id: str, name: str | None, text: str, reply_id: str | None = None) -> Posted:
        name, text = name_of(caller, name), _checked_text(text)

        def decide(connection: Connection, row: ConversationRow, now: float) -> OperatorPayload:
            takeover = _renewed(connection, row, now, name)
            return OperatorPayload("reply", takeover.operator, text, until=takeover.until)

        return await self._post(id, _inbox_id("reply", name, reply_id), decide)

    async def note(self, caller: Caller, id: str, name: str | None, text: str, note_id: str | None = None) -> Posted:
        """Any operator can add one, whoever has the conversation."""
        name, text = name_of(caller, name), _checked_text(text)

        def decide(connection: Connection, row: ConversationRow, now: float) -> OperatorPayload:
            takeover = takeovers.current(connection, row, now)
            if not (author := name or (takeover and takeover.operator)):
                raise UsageError("a note needs the operator's `name`")
            return OperatorPayload("note", author, text)

        return await self._post(id, _inbox_id("note", name, note_id), decide)

    async def end(self, caller: Caller, id: str, name: str | None, kind: Literal["released", "closed"]) -> Posted:
        name = name_of(caller, name)

        def decide(connection: Connection, row: ConversationRow, now: float) -> OperatorPayload:
            takeover = _check_holder(takeovers.current(connection, row, now), name)
            takeovers.put(connection, row.key, None)
            return OperatorPayload(kind, takeover.operator)

        return await self._post(id, None, decide)

    async def recorded(self, posted: Posted, seconds: float) -> ConversationRow | None:
        """Wait until the writer, wherever it runs, has recorded an input. Gives `None` if it takes longer."""
        clock, pause = asyncio.get_running_loop().time, 0.005
        deadline = clock() + seconds
        while clock() < deadline:
            await asyncio.sleep(pause)
            row = await self._database.run(partial(self._row, posted.row.id), write=False)
            if row.inputs_handled > posted.position:
                return row
            pause = min(1.5 * pause, 0.1)
        return None

    async def _post(
        self, id: str, inbox_id: str | None, decide: Callable[[Connection, ConversationRow, float], OperatorPayload]
    ) -> Posted:
        """Something that is sent again is not decided again, so it succeeds even after the release."""
        inbox_id = inbox_id or f"\t{new_id()}"

        def post(connection: Connection) -> Posted:
            row, now = inbox.locked(connection, self._row(id, connection)), self._host.clock()
            is_known = inbox.is_posted(connection, row.key, inbox_id)
            payload = OperatorPayload("note") if is_known else decide(connection, row, now)  # the first one stays
            payload.id = inbox_id.rpartition("\t")[2]
            return Posted(row, *inbox.post(connection, row, OperatorInput(payload, time=now, id=inbox_id)))

        posted = await self._database.run(post)
        watcher.alert(self._database, posted.row.id)
        return posted

    def _row(self, id: str, connection: Connection) -> ConversationRow:
        row = (handles.find_by_handle(connection, id) or find(connection, id)) if id.isprintable() else None
        if not (row and row.belongs_to(self._host.owner)):
            raise NotFoundError("there is no such conversation")
        return row


def _check_holder(takeover: Takeover | None, name: str | None) -> Takeover:
    if not (takeover and takeover.operator):
        raise TakeoverError("no operator has this conversation; take it over first")
    if name not in (None, takeover.operator):
        raise TakeoverError(f"{takeover.operator} has this conversation", takeover.operator)
    return takeover


def _renewed(connection: Connection, row: ConversationRow, now: float, name: str | None) -> Takeover:
    takeover = _check_holder(takeovers.current(connection, row, now), name)
    takeover.until = now + takeover.lease
    takeovers.put(connection, row.key, takeover)
    return takeover


def _inbox_id(kind: str, name: str | None, given: str | None) -> str | None:
    """A user's ids are printable, so none of them can be taken for one of these."""
    return None if given is None else f"{kind}\t{name or ''}\t{checked_id(f'the id of a {kind}', given)}"


def _checked_text(text: Any) -> str:
    if not (isinstance(text, str) and text.strip()):
        raise UsageError(f"an operator's `text` is a text that is not blank, not {text!r:.60}")
    if len(text) > TEXT_CHARACTERS:
        raise UsageError(f"this text has {len(text):,} characters, and the limit is {TEXT_CHARACTERS:,}")
    return replace_surrogates(text)
