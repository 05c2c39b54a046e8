"""Keeping an agent's conversation in step with its store, if it has one, and with a program's edits."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from cuecard import blocking
from cuecard.agent.editing import Editable
from cuecard.agent.history import History
from cuecard.agent.state import KIND, AgentState
from cuecard.locks import exclusive
from cuecard.records import Record, recorded
from cuecard.storage.conversations import UnitOfWork, find, find_or_create, writing
from cuecard.storage.database import Database


class AgentSession:
    """`state` and `history` are the latest inside `writing`, and after `refresh`."""

    def __init__(self, database: Database | None, id: str) -> None:
        self.state, self.history = AgentState(), History()
        self._database, self._id = database, id
        self._work: UnitOfWork | None = None
        self._editable: Editable | None = None
        self._loaded: tuple[int, int] | None = None
        self._busy = False

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[UnitOfWork | None]:
        """Become the one writer. A block that ends well is committed."""
        stored = self._database and writing(self._database, self._id, partial(find_or_create, id=self._id, kind=KIND))
        async with stored or exclusive(self) as work:
            self._busy = True
            try:
                if work:
                    self._work = work
                    await self.load(work)
                ending = self.history.messages[-1:], self.history.unanswered()
                self._take_edits()
                if ending != (self.history.messages[-1:], self.history.unanswered()):
                    self.state.progress.turn = None  # what was approved, or is to be resumed, is no longer there
                yield work
                self.checkpoint()
                if work:
                    await work.commit(self.state)
            finally:
                self._busy = False

    def checkpoint(self) -> AgentState:
        """The state to store after a step. Edits wait while a round has open calls."""
        if not self.history.unanswered():
            self._take_edits()
        elif self._editable:
            self._editable.show(self.history)
        return self.state

    def pending(self) -> list[Record]:
        """The calls that wait for approval."""
        calls = (call for call in self.history.unanswered() if call.id in self.state.progress.awaiting)
        return [Record(id=call.id, name=call.name, arguments=recorded(call.parsed())) for call in calls]

    def refresh(self) -> AgentState:
        """See what other writers have stored."""
        if self._database and not self._busy:
            with self._database.transaction(write=False) as connection:
                row = find(connection, self._id)
            if row and row.kind == KIND and (row.stamp, row.version) != self._loaded:
                blocking.run(self.load(UnitOfWork(self._database, row)))
        return self.state

    def view(self) -> Editable:
        self.refresh()
        self._editable = self._editable or Editable()
        self._editable.show(self.history)
        return self._editable

    def replace(self, records: list[Record]) -> None:
        """Make these the history: at once, or during a turn with its next step."""

        async def save() -> None:
            async with self.writing():
                pass

        self.view().records = records
        if not self._busy:
            blocking.run(save())

    def _take_edits(self) -> None:
        if self._editable:
            first = self.history.messages[:1]
            self._editable.apply(self.history)
            self.state.prompted &= self.history.messages[:1] == first

    async def load(self, work: UnitOfWork) -> None:
        state = work.decode(work.row.state, AgentState)
        history = await History.load(work, state.progress.spans)
        if work is self._work or not self._busy:  # a turn may have begun on another thread meanwhile
            self.state, self.history = state, history
            self._loaded = None if self._busy else (work.row.stamp, work.row.version)
