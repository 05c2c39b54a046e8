"""The engine of a Python agent, whether a program calls it or a server does."""

import asyncio

from cuecard.agent.loop import Answer, Loop
from cuecard.agent.session import AgentSession
from cuecard.agent.state import AgentState, Turn
from cuecard.agent.tool_calls import Prepared, abandon_calls
from cuecard.errors import UsageError
from cuecard.messages import Message
from cuecard.runner import Engine, Recovery

INTERRUPTED = Message("assistant", "[This turn was interrupted before it was finished.]")


class AgentEngine(Engine):
    """Steps the loop until it has an `outcome`: an answer, or a call that needs approval."""

    def __init__(self, session: AgentSession, loop: Loop) -> None:
        self.session, self.loop = session, loop
        self.outcome: Answer | Prepared | None = None
        self._message: Message | None = None

    def begin(self, message: Message, max_rounds: int) -> None:
        state, history, system = self.session.state, self.loop.history, self.loop.request.messages
        if state.progress.awaiting:
            raise UsageError("calls wait in `agent.pending`: `approve` or `deny` each, then `resume` the turn")
        state.progress.turn = state.progress.turn or Turn(0)  # an edit can leave open calls outside any turn
        abandon_calls(self.loop)
        if not history.messages or (state.prompted and history.messages[:1] != system):
            history.replace([*system, *history.messages[1:]])
            state.prompted = bool(system)
        history.append(message)
        state.progress.begin(max_rounds)
        self._message, self.outcome = message, None

    async def step(self) -> bool:
        self.outcome = await self.loop.step()
        return self.outcome is None

    async def recover(self, error: BaseException) -> Recovery:
        """A message that led to nothing is taken back, and a cancelled turn ends. Any other can be resumed."""
        messages = self.loop.history.messages
        if messages and messages[-1] is self._message:
            self.take_back()
        elif isinstance(error, asyncio.CancelledError) and self.loop.progress.turn:
            self.break_off()
        return Recovery.END

    def checkpoint(self) -> AgentState:
        return self.session.checkpoint()

    def take_back(self) -> None:
        """Forget a turn that holds only the user's message."""
        self.loop.history.replace(self.loop.history.messages[:-1])
        self.loop.progress.turn = None

    def break_off(self) -> None:
        """End a turn where it stands, keeping the rounds that it finished."""
        abandon_calls(self.loop)
        self.loop.history.append(INTERRUPTED)
        self.loop.progress.turn = None
