"""A Python agent behind an inbox, so that it can be served like a bot."""

from __future__ import annotations

import inspect
import logging
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from cuecard import blocking
from cuecard.agent.agent import Agent
from cuecard.agent.history import History
from cuecard.agent.loop import MAX_ROUNDS, Loop, Prepared
from cuecard.agent.state import KIND, State, pending
from cuecard.errors import ContextOverflowError, UsageError
from cuecard.events import Acted, Emit
from cuecard.messages import Message
from cuecard.runtime.actions import action
from cuecard.runtime.conversation import Conversation
from cuecard.runtime.host import Host
from cuecard.runtime.operators import read
from cuecard.runtime.writer import Status, Writer
from cuecard.storage.conversations import Journal, Row
from cuecard.storage.database import Database, open_database
from cuecard.storage.inbox import Input

log = logging.getLogger(__name__)


class AgentHost(Host):
    """`factory` makes an `Agent` for each turn. It gets `conversation_id` and `user_id` if it has such parameters."""

    kind = KIND

    def __init__(self, factory: Callable[..., Any], store: str | os.PathLike[str] | Database) -> None:
        if not callable(factory):
            raise UsageError(f"to serve an agent, name a function that returns a new Agent, not {factory!r:.60}")
        super().__init__(open_database(store))
        signature = inspect.signature(factory)
        self._factory, self._wanted = factory, signature.parameters.keys() & {"conversation_id", "user_id"}
        try:
            signature.bind(**dict.fromkeys(self._wanted))
        except TypeError as error:
            raise UsageError(f"an agent's factory is given only `conversation_id` and `user_id` ({error})") from None

    def first_state(self, conversation: Conversation) -> State:
        return State()

    def writer(self, journal: Journal, emit: Emit | None = None) -> Writer:
        return _AgentWriter(self, journal, emit)

    async def agent(self, row: Row) -> Agent:
        known = {"conversation_id": row.id, "user_id": row.user_id}
        made = await blocking.call(partial(self._factory, **{name: known[name] for name in self._wanted}))
        if not isinstance(agent := await made if inspect.isawaitable(made) else made, Agent):
            raise UsageError(f"the factory must return an Agent, not {agent!r:.60}")
        if agent.store and open_database(agent.store).name != self.database.name:
            raise UsageError(f"the factory's agent has another store than the server's, {self.database.name}; see --db")
        return agent


class _AgentWriter(Writer):
    def __init__(self, host: AgentHost, journal: Journal, emit: Emit | None) -> None:
        super().__init__(journal, emit)
        self._host = host
        self._unreported: list[Acted] = []

    async def load(self) -> None:
        self._state = self.journal.decode(self.journal.row.state, State)

    def status(self) -> Status:
        return Status(True, wake_at=self.journal.row.wake_at)

    async def settle(self, until: int, *, start: bool = False) -> None:
        journal, state = self.journal, self._state
        span = journal.row.inputs_handled, min(until, journal.row.input_count)
        bodies = await journal.database.run(lambda connection: journal.read(connection, "inbox", *span), write=False)
        agent = await self._host.agent(journal.row)
        history = await History.load(journal, state.progress.spans)
        if not history.messages:
            history.replace(map(Message.from_record, agent.messages))
        loop = agent.loop(history, state.progress, self._commit)
        loop.emit, loop.streaming = self.report, self.streaming
        await self._go_on(loop)
        for body in bodies:
            self._receive(loop, journal.decode(body, Input))
            await self._go_on(loop)
        await self._commit()

    def _receive(self, loop: Loop, input: Input) -> None:
        self.journal.row.inputs_handled += 1
        self._act(input.type, input.payload, sender="user", input=input.id)
        name, details = input.payload.get("name"), input.payload.get("payload")
        if input.type == "user_message" and input.payload["text"].strip():
            self._state.queued.append(input.payload["text"])
        elif name in ("approve", "deny"):
            if (id := str(read(details, "id"))) in loop.progress.awaiting:
                loop.decide(id, approved=name == "approve", reason=str(read(details, "reason") or ""))
            else:
                self._list_pending(loop, error=f"call {id} is not pending")

    def _list_pending(self, loop: Loop, **more: str) -> None:
        self._act("approval", {"calls": pending(loop.history, loop.progress), **more}, visibility="internal")

    async def _go_on(self, loop: Loop) -> None:
        """Finish the turn and those that are queued, as far as approvals allow."""
        state, history = self._state, loop.history
        while (state.progress.turn or state.queued) and not state.progress.awaiting:
            if not state.progress.turn:
                state.begin(loop, Message("user", state.queued.pop(0)), MAX_ROUNDS)
            before = history.messages[-1]
            try:
                outcome = await loop.step()
            except ContextOverflowError as error:  # trying again would only block the messages behind this one
                log.error("a turn was dropped: %s", error)
                (state.take_back if history.messages[-1].role == "user" else state.break_off)(loop)
                self._act("text", {"message": "Sorry, that was too long for me to read."})
                continue
            if (said := history.messages[-1]) is not before and said.role == "assistant" and said.text.strip():
                self._act("text", {"message": said.text}, streamed=self.streaming)
            if isinstance(outcome, Prepared):
                self._list_pending(loop)

    def _act(self, type: str, payload: Any, *, streamed: bool = False, **fields: Any) -> None:
        record = action(self.journal.row.action_count + 1, type, payload, self._host.clock(), **fields)
        self.journal.add_action(record)
        self._unreported.append(Acted(record, streamed))

    async def _commit(self) -> None:
        turn = self._state.progress.turn
        self.journal.row.wake_at = 0 if turn and not turn.awaiting else None
        events, self._unreported = self._unreported, []
        await self.journal.commit(self._state)
        for event in events:
            self.report(event)
