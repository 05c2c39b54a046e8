"""A Python agent behind an inbox, so that it can be served like a bot."""

from __future__ import annotations

import inspect
import logging
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from cuecard import blocking
from cuecard.actions import action
from cuecard.agent.agent import Agent
from cuecard.agent.history import History
from cuecard.agent.loop import MAX_ROUNDS, Loop, Prepared
from cuecard.agent.state import KIND, AgentState, pending
from cuecard.conversations.conversation import Conversation
from cuecard.conversations.host import Host
from cuecard.conversations.runner import Status, Writer
from cuecard.errors import ContextOverflowError, UsageError
from cuecard.events import Acted, Emit
from cuecard.interpreter.values.operators import read
from cuecard.messages import Message
from cuecard.storage.conversations import ConversationRow, UnitOfWork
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

    def first_state(self, conversation: Conversation) -> AgentState:
        return AgentState()

    def writer(self, work: UnitOfWork, emit: Emit | None = None) -> Writer:
        return _AgentWriter(self, work, emit)

    async def agent(self, row: ConversationRow) -> Agent:
        known = {"conversation_id": row.id, "user_id": row.user_id}
        made = await blocking.call(partial(self._factory, **{name: known[name] for name in self._wanted}))
        if not isinstance(agent := await made if inspect.isawaitable(made) else made, Agent):
            raise UsageError(f"the factory must return an Agent, not {agent!r:.60}")
        if agent.store and open_database(agent.store).name != self.database.name:
            raise UsageError(f"the factory's agent has another store than the server's, {self.database.name}; see --db")
        return agent


class _AgentWriter(Writer):
    def __init__(self, host: AgentHost, work: UnitOfWork, emit: Emit | None) -> None:
        super().__init__(work, emit)
        self._host = host
        self._unreported: list[Acted] = []

    async def load(self) -> None:
        self._state = self.work.decode(self.work.row.state, AgentState)

    def status(self) -> Status:
        return Status(True, wake_at=self.work.row.wake_at)

    async def settle(self, until: int, *, start: bool = False) -> None:
        work, state = self.work, self._state
        span = work.row.inputs_handled, min(until, work.row.input_count)
        bodies = await work.database.run(lambda connection: work.read(connection, "inbox", *span), write=False)
        agent = await self._host.agent(work.row)
        history = await History.load(work, state.progress.spans)
        if not history.messages:
            history.replace(map(Message.from_record, agent.messages))
        loop = agent.loop(history, state.progress, self._commit)
        loop.emit, loop.streaming = self.report, self.streaming
        await self._go_on(loop)
        for body in bodies:
            self._receive(loop, work.decode(body, Input))
            await self._go_on(loop)
        await self._commit()

    def _receive(self, loop: Loop, input: Input) -> None:
        self.work.row.inputs_handled += 1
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
        record = action(self.work.row.action_count + 1, type, payload, self._host.clock(), **fields)
        self.work.add_action(record)
        self._unreported.append(Acted(record, streamed))

    async def _commit(self) -> None:
        turn = self._state.progress.turn
        self.work.row.wake_at = 0 if turn and not turn.awaiting else None
        events, self._unreported = self._unreported, []
        await self.work.commit(self._state)
        for event in events:
            self.report(event)
