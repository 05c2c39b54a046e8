"""A Python agent behind an inbox, so that it can be served like a bot."""

import hashlib
import inspect
import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from cuecard import blocking
from cuecard.actions import new_action, search_payload, text_payload
from cuecard.agent import refusals
from cuecard.agent.agent import Agent
from cuecard.agent.editing import starts_with_agent_prompt
from cuecard.agent.engine import AgentEngine
from cuecard.agent.loop import MAX_ROUNDS, Answer
from cuecard.agent.session import AgentSession
from cuecard.agent.state import KIND, AgentState, Attachment
from cuecard.agent.tool_calls import Prepared
from cuecard.conversations import notices
from cuecard.conversations.engine import InboxEngine
from cuecard.conversations.host import Host
from cuecard.conversations.service import Identity
from cuecard.errors import OutputError, UsageError, UsageLimitError
from cuecard.events import Acted, Emit
from cuecard.inputs import AttachmentInput, EventInput, Input, LocationInput, MessageInput
from cuecard.insights.notes import Note, Position
from cuecard.messages import IMAGE_TYPES, Message
from cuecard.runner import Recovery
from cuecard.storage import open_database, uploads
from cuecard.storage.conversations import ConversationRow, Owner, UnitOfWork, read_claims
from cuecard.storage.database import Database

log = logging.getLogger(__name__)


class AgentHost(Host):
    """`factory` makes an `Agent` for each turn. It gets `conversation_id`, `user_id` and `claims` if it asks.

    `name` keeps its conversations apart from those of other agents in the store. It defaults to `MODULE:FUNCTION`.
    """

    def __init__(self, factory: Callable[..., Any], store: str | os.PathLike[str] | Database, name: str = "") -> None:
        self.switch_to(factory)
        super().__init__(open_database(store), Owner(KIND, name or _name_of(factory)))

    def switch_to(self, factory: Callable[..., Any]) -> None:
        self._factory, self._wanted = factory, wanted_arguments(factory)
        self._version = _version_of(factory)

    @property
    def version(self) -> str:
        return self._version

    def first_state(self, identity: Identity) -> AgentState:
        return AgentState(locale=identity.locale)

    def engine(self, work: UnitOfWork, emit: Emit | None) -> InboxEngine:
        return ServedAgentEngine(self, work, emit)

    async def agent(self, row: ConversationRow) -> Agent:
        known = {"conversation_id": row.id, "user_id": row.user_id, "claims": read_claims(row)}
        made = await blocking.call(partial(self._factory, **{name: known[name] for name in self._wanted}))
        if not isinstance(agent := await made if inspect.isawaitable(made) else made, Agent):
            raise UsageError(f"the factory must return an Agent, not {agent!r:.60}")
        if agent.store and open_database(agent.store).name != self.database.name:
            problem = f"the factory's agent has another store than the server's, {self.database.name}"
            raise UsageError(f"{problem}; name it with --db, or with `store=` in `create_app`")
        return agent


def wanted_arguments(factory: Callable[..., Any]) -> set[str]:
    """What a factory is to be given. Raises `UsageError` if it cannot be one."""
    if not callable(factory):
        raise UsageError(f"to serve an agent, name a function that returns a new Agent, not {factory!r:.60}")
    signature = inspect.signature(factory)
    wanted = signature.parameters.keys() & {"conversation_id", "user_id", "claims"}
    try:
        signature.bind(**dict.fromkeys(wanted))
    except TypeError as error:
        given = "`conversation_id`, `user_id` and `claims`"
        raise UsageError(f"an agent's factory is given only {given} ({error})") from None
    return wanted


def _name_of(factory: Callable[..., Any]) -> str:
    if isinstance(factory, partial):
        return _name_of(factory.func)
    return f"{factory.__module__}:{getattr(factory, '__qualname__', type(factory).__qualname__)}"


def _version_of(factory: Callable[..., Any]) -> str:
    """A digest of the file that defines it, if there is one."""
    if isinstance(factory, partial):
        return _version_of(factory.func)
    try:
        return hashlib.sha256(Path(inspect.getfile(inspect.unwrap(factory))).read_bytes()).hexdigest()[:32]
    except (TypeError, OSError):
        return ""


class ServedAgentEngine(InboxEngine):
    """Feeds the inbox to an agent's own engine, and turns what the agent says into actions."""

    def __init__(self, host: AgentHost, work: UnitOfWork, emit: Emit | None) -> None:
        super().__init__(work, emit)
        self._host, self._session = host, AgentSession(None, "")

    async def load(self) -> None:
        """Its status needs nothing of the state, so that is read only for a turn."""

    async def prepare(self, *, start: bool) -> None:
        agent, session = await self._host.agent(self.work.row), self._session
        await session.load(self.work)
        if not session.history.messages:
            opening = await agent.get_messages_async()
            session.history.replace(map(Message.from_record, opening))
            session.state.prompted = starts_with_agent_prompt(opening)
        self._agent = AgentEngine(agent, session, self.runner)

    async def step(self) -> bool:
        """Finish the turn and those that are queued, as far as approvals allow, before taking the next input."""
        state = self._session.state
        if state.progress.turn and not state.progress.awaiting:
            await self._step_agent()
        elif state.queued and not state.progress.turn:
            self.count_afresh()
            self._agent.begin(await self._as_message(state.queued[0]), MAX_ROUNDS)
            del state.queued[0]
        elif self.inbox:
            self._receive(self.take_input())
        else:
            return False
        return True

    async def recover(self, error: BaseException) -> Recovery:
        """Nobody is there to send the message again, so a failed turn is kept, unless it could never succeed."""
        if not (notice := "no_answer" if isinstance(error, OutputError) else notices.for_error(error)):
            return Recovery.RETRY_LATER
        log.error("a message was set aside: %s", error)
        if isinstance(error, UsageLimitError | OutputError):
            refusals.give_up(self._agent.loop)
        else:
            refusals.set_aside(self._agent.loop)
        self._apologise(notices.wording(notice, self._locale))
        return Recovery.GO_ON

    @property
    def _locale(self) -> str:
        return self._session.state.locale or "en"

    def position(self) -> Position:
        return Position(self._host.version, self._host.clock(), midway=bool(self._session.state.progress.awaiting))

    def checkpoint(self) -> AgentState:
        turn = self._session.state.progress.turn
        self.work.row.wake_at = 0 if turn and not turn.awaiting else None
        return self._agent.checkpoint()

    async def _step_agent(self) -> None:
        history = self._session.history
        before = history.messages[-1]
        self._agent.loop.on_search = lambda search: self._act("search", search_payload(search), visibility="internal")
        await self._agent.step()
        if (said := history.messages[-1]) is not before and said.role == "assistant" and said.text.strip():
            self._act("text", text_payload(said), streamed=self.runner.emit is not None)
        if isinstance(outcome := self._agent.outcome, Prepared):
            self._list_pending()
        elif isinstance(outcome, Answer) and (notice := notices.for_answer(outcome, said)):
            log.warning("the model gave no whole answer (%s)", outcome.stop_reason)
            if notices.sets_aside(outcome, history.messages):
                refusals.set_aside_with_reply(self._agent.loop, outcome.message)
            self._apologise(notices.wording(notice, self._locale))

    def _receive(self, input: Input) -> None:
        self._act(input.type, input.payload.to_dict(), sender="user", input=input.id)
        if isinstance(input, MessageInput) and input.payload.text.strip():
            self._session.state.queued.append(input.payload.text)
        elif isinstance(input, AttachmentInput):
            self._session.state.queued.append(
                Attachment(input.payload.type, input.payload.url, input.payload.caption or "")
            )
        elif isinstance(input, LocationInput):
            place = f"latitude {input.payload.lat}, longitude {input.payload.lon}"
            self._session.state.queued.append(f"(sends a location: {place})")
        elif isinstance(input, EventInput) and input.payload.name in ("approve", "deny"):
            details = input.payload.payload if isinstance(input.payload.payload, dict) else {}
            id, reason = str(details.get("id")), str(details.get("reason") or "")
            if id in self._session.state.progress.awaiting:
                self._agent.loop.decide(id, approved=input.payload.name == "approve", reason=reason)
            else:
                self._list_pending(error=f"call {id} is not pending")

    async def _as_message(self, queued: str | Attachment) -> Message:
        """The model sees an uploaded image. Of any other attachment it gets the address, for a tool to fetch."""
        if isinstance(queued, str):
            return Message("user", queued)
        url, work = queued.url, self.work
        upload = await work.database.run(
            partial(uploads.get, row=work.row, id=url.removeprefix("uploads/")), write=False
        )
        text = f"(sends an attachment of type {queued.type}, at {url:.2000}) {queued.caption}".strip()
        if not upload or upload.content_type not in IMAGE_TYPES:
            return Message("user", text)
        image = {"type": "image_url", "image_url": {"url": upload.to_data_url()}}
        return Message("user", [{"type": "text", "text": text}, image])

    def _apologise(self, apology: str) -> None:
        self._act("text", {"message": apology})
        self.runner.recorder.add(Note("error"))

    def _list_pending(self, **more: str) -> None:
        self._act("approval", {"calls": self._session.pending(), **more}, visibility="internal")

    def _act(self, type: str, payload: Any, *, streamed: bool = False, **fields: Any) -> None:
        action = new_action(self.work.row.action_count + 1, type, payload, self._host.clock(), **fields)
        self.runner.stage(Acted(action, streamed))
