"""AG-UI. A thread is a conversation, and a run is the bot's answer to the user's newest messages.

The store is the only history that the bot believes: the client's earlier messages, tools and state are not read.
"""

import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from itertools import takewhile
from typing import Any

from ag_ui import core
from ag_ui.encoder import EventEncoder
from pydantic import ValidationError
from starlette.requests import Request

from cuecard.actions import Envelope, TextAction
from cuecard.conversations.arrivals import Posted
from cuecard.conversations.engine import Status
from cuecard.conversations.rights import Caller
from cuecard.conversations.service import Identity
from cuecard.errors import NotFoundError, UsageError
from cuecard.events import Reset, Text
from cuecard.server.context import RETRYING, ServerContext, caller_of
from cuecard.storage.conversations import ConversationRow
from cuecard.workers.feed import FeedItem

MAX_NEW_MESSAGES = 100
EXPIRED = "the token has expired; what you sent is stored, so repeat the run with a new token"

_INSTRUCTING_ROLES = ("system", "developer")
"""A client may put these anywhere in its list. They are not read, and are no reply to the user."""
_encode = EventEncoder().encode


async def run(server: ServerContext, request: Request, body: dict[str, Any]) -> AsyncGenerator[bytes]:
    """Store the run's input, and give its events."""
    try:
        given = core.RunAgentInput.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"this is no RunAgentInput: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    said = [one for one in given.messages if one.role not in _INSTRUCTING_ROLES]
    new = [(one.id, _text(one)) for one in takewhile(lambda one: one.role == "user", reversed(said))][::-1]
    if len(new) > MAX_NEW_MESSAGES:
        raise UsageError(f"a run takes at most {MAX_NEW_MESSAGES} new messages")
    row = await _thread(server, request, given.thread_id)
    posted: list[Posted] = []
    for id, text in new:
        # No reply stands between these messages, so each has seen only what the first had.
        seen = posted[0].input.seen if posted else None
        arrival = await server.receive(request, row.id, "user_message", {"text": text}, id, seen)
        posted.append(await arrival.post())
    to_answer = posted if said else [row]
    caller = caller_of(request)
    return _events(caller, given, [server.feed.answer(caller, one, live=True) for one in to_answer])


async def _thread(server: ServerContext, request: Request, id: str) -> ConversationRow:
    """The conversation with an id of the caller's choice, which is opened if need be."""
    caller = caller_of(request)
    if not (caller.trusted or caller.may_name(id)):
        raise UsageError("a visitor's threadId is the password to their conversation, so it must be a random UUID")
    try:
        return await server.service.find(caller, id)
    except NotFoundError:
        return await server.open(request, Identity(id))


def _text(message: Any) -> str:
    if isinstance(message.content, str):
        return message.content
    if any(part.type != "text" for part in message.content):
        raise UsageError("a message can hold only text; send attachments to /conversations/{id}/inputs")
    return "\n".join(part.text for part in message.content)


async def _events(
    caller: Caller, given: core.RunAgentInput, answers: list[AsyncGenerator[FeedItem]]
) -> AsyncGenerator[bytes]:
    yield _encode(core.RunStartedEvent(thread_id=given.thread_id, run_id=given.run_id)).encode()
    transcript, last = _Transcript(given.messages), None
    for answer in answers:
        async with aclosing(answer):
            async for last in answer:
                yield "".join(map(_encode, transcript.add(last))).encode() or b":\n\n"
        if not isinstance(last, Status) or last.state in ("error", "deleted"):
            ending = [*transcript.add(Reset()), core.RunErrorEvent(message=EXPIRED if caller.has_expired else RETRYING)]
            yield "".join(map(_encode, ending)).encode()
            return
    yield _encode(core.RunFinishedEvent(thread_id=given.thread_id, run_id=given.run_id)).encode()


class _Transcript:
    """The client's messages. Provisional text that comes to nothing is taken back by sending them all again."""

    def __init__(self, messages: list[Any]) -> None:
        self._messages, self._id, self._draft = list(messages), "", ""

    def add(self, item: FeedItem) -> Iterator[core.BaseEvent]:
        match item:
            case Text(text):
                yield from self._write(text)
            case TextAction():
                text = item.payload.message
                if not text.startswith(self._draft):
                    yield from self._end(kept=False)
                yield from self._write(text.removeprefix(self._draft))
                yield from self._end(kept=True, sources=item.payload.get("sources"))
            case Reset() | Status():
                yield from self._end(kept=False)
        if isinstance(item, Envelope):
            yield core.CustomEvent(name="cuecard.action", value=item.to_dict())

    def _write(self, text: str) -> Iterator[core.BaseEvent]:
        if text and not self._draft:
            self._id = str(uuid.uuid4())
            yield core.TextMessageStartEvent(message_id=self._id, role="assistant")
        if text:
            self._draft += text
            yield core.TextMessageContentEvent(message_id=self._id, delta=text)

    def _end(self, *, kept: bool, sources: object = None) -> Iterator[core.BaseEvent]:
        if self._draft:
            metadata = {"sources": sources} if sources else None
            yield core.TextMessageEndEvent(message_id=self._id, metadata=metadata)
            if kept:
                self._messages.append(core.AssistantMessage(id=self._id, content=self._draft, metadata=metadata))
            else:
                yield core.MessagesSnapshotEvent(messages=self._messages)
            self._draft = ""
