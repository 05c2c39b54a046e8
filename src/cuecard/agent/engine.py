"""The engine of a Python agent, whether a program calls it, a server does, or another agent."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

from msgspec.structs import astuple, replace

from cuecard import blocking
from cuecard.agent.limits import Limiter, UsageLimits, strictest
from cuecard.agent.loop import Answer, Loop
from cuecard.agent.schemas import Output
from cuecard.agent.session import AgentSession
from cuecard.agent.state import AgentState, Spent, Turn
from cuecard.agent.tool_calls import INTERRUPTED, Prepared, abandon_calls
from cuecard.agent.tools import Context, Tool, simple_spec, within
from cuecard.errors import PendingApprovalError, ToolError, UsageLimitError
from cuecard.messages import Message, ToolSpec
from cuecard.middleware import Middleware, using
from cuecard.records import Record
from cuecard.runner import Engine, Recovery, TurnRunner

log = logging.getLogger(__name__)

FREE_HANDOFFS = 5
"""So many handoffs in a turn use up none of its rounds. The rest do, so that agents cannot pass it around for ever."""
PENDING = "calls wait in `agent.pending`: `approve` or `deny` each before the next message"


class AgentSettings(Protocol):
    """What the engine needs of an `Agent`."""

    context: Any
    check: Callable[[Any], object] | None
    limits: UsageLimits | None
    middleware: list[Middleware]

    @property
    def handoffs(self) -> Mapping[str, AgentSettings]: ...

    def loop(self, session: AgentSession, runner: TurnRunner) -> Loop: ...


class AgentEngine(Engine):
    """Steps the loop until it has an `outcome`: an answer, or a call that needs approval.

    The loop is that of the agent which has the conversation: `first`, or one that it was handed to.
    """

    def __init__(
        self,
        first: AgentSettings,
        session: AgentSession,
        runner: TurnRunner,
        context: Context[Any] | None = None,
        output: Output | None = None,
        check: Callable[[Any], object] | None = None,
        tools: Sequence[Tool] = (),
    ) -> None:
        self._tools = {tool.spec.name: tool for tool in tools}
        """A server's own, for whichever agent has the conversation."""
        self.session = session
        self.outcome: Answer | Prepared | None = None
        self._first, self._runner, self._output, self._check = first, runner, output, check
        self._context = context or Context(first.context)
        self._message: Message | None = None
        self._next: tuple[Message, int] | None = None
        self._follow_route()

    def begin(self, message: Message, max_rounds: int) -> None:
        """Start a turn. If the last one has calls that were decided, their round is finished first."""
        turn = self.loop.progress.turn
        if turn and turn.awaiting:
            raise PendingApprovalError(PENDING)
        self.outcome = None
        if turn and (turn.approved or turn.denied) and self.loop.history.unanswered():
            self._next = message, max_rounds
        else:
            self._open_turn(message, max_rounds)

    async def step(self) -> bool:
        if not self.loop.progress.turn:
            return False
        if self._next:
            finishing = self._finish_round(*self._next)
            await (blocking.finish(finishing) if self.loop.finishes_calls else finishing)
        else:
            await self._step_loop()
        return self.outcome is None

    async def recover(self, error: BaseException) -> Recovery:
        """A limit ends the turn, and so does a cancellation unless the conversation is stored.

        After a failure, a message that led to nothing is taken back. Any other turn can be resumed.
        """
        messages = self.loop.history.messages
        if isinstance(error, UsageLimitError):
            log.info("%s", error)
            self.abandon()
            self._conclude(Answer(Message("assistant"), "limit"))
            return Recovery.GO_ON
        if isinstance(error, asyncio.CancelledError):
            if not self.loop.finishes_calls:
                self.abandon()
        elif messages and messages[-1] is self._message:
            self.take_back()
        return Recovery.END

    def checkpoint(self) -> AgentState:
        return self.session.checkpoint()

    def abandon(self) -> None:
        """End the turn, if there is one, where it stands."""
        messages = self.loop.history.messages
        if not (self.loop.progress.turn and messages):
            return
        if messages[-1].role == "user":
            self.take_back()
        else:
            self.break_off()

    def take_back(self) -> None:
        """Forget a turn that holds only the user's message."""
        self.loop.history.replace(self.loop.history.messages[:-1])
        self.loop.progress.turn = None

    def break_off(self) -> None:
        """End a turn where it stands, keeping the rounds that it finished."""
        abandon_calls(self.loop)
        self.loop.history.append(INTERRUPTED)
        self.loop.progress.turn = None

    async def _step_loop(self) -> None:
        if self.session.state.handoff and not self.loop.history.unanswered():
            self._hand_over()
        middleware: Sequence[Middleware] = self._middleware
        if limits := strictest(self._first.limits, self._agent.limits):
            turn = self.loop.turn
            turn.spent = turn.spent or Spent()
            middleware = [*middleware, Limiter(limits, turn.spent)]
        if middleware or self._has_context:
            with within(self._agent_context), using(middleware):
                self.outcome = await self.loop.step()
        else:  # the same, at less cost for each round
            self.outcome = await self.loop.step()
        if isinstance(self.outcome, Answer):
            self._conclude(self.outcome)

    def _conclude(self, answer: Answer) -> None:
        self.outcome, self.session.state.stop_reason = answer, answer.stop_reason

    async def _finish_round(self, message: Message, max_rounds: int) -> None:
        self._next = None
        await self._step_loop()
        if self.outcome:
            raise PendingApprovalError(PENDING)
        self._open_turn(message, max_rounds)

    def _open_turn(self, message: Message, max_rounds: int) -> None:
        state, history = self.session.state, self.loop.history
        state.progress.turn = state.progress.turn or Turn(0)  # an edit can leave open calls outside any turn
        abandon_calls(self.loop)
        if gone := state.route[len(self._route) :]:
            log.warning("there is no handoff `%s` any more, so the agent before it has the conversation", gone[0])
            state.route = self._route
        if not history.messages or state.prompted:
            self._use_own_prompt()
        history.append(message)
        state.progress.begin(max_rounds)
        state.stop_reason, self._message = "done", message

    def _use_own_prompt(self) -> None:
        history, system = self.loop.history, self.loop.request.messages
        first = [message for message in history.messages[:1] if message.role == "system"]
        if first != system:
            history.replace([*system, *history.messages[len(first) :]])
        self.session.state.prompted = bool(system)

    # Handoffs

    def _follow_route(self) -> None:
        """Make the loop of the agent that has the conversation."""
        state, first = self.session.state, self._first
        self._agents, self._route = [first], list[str]()
        for name in state.route:
            if name not in self._agents[-1].handoffs:
                break
            self._agents.append(self._agents[-1].handoffs[name])
            self._route.append(name)
        agent = self._agent = self._agents[-1]
        self._agent_context = self._context if agent.context is None else replace(self._context, value=agent.context)
        self._has_context = any(field is not None for field in astuple(self._agent_context))
        self._middleware = first.middleware if agent is first else [*first.middleware, *agent.middleware]
        loop = self.loop = agent.loop(self.session, self._runner)
        checks = [first.check] if agent is first else [first.check, agent.check]
        loop.output, loop.checks = self._output, [self._check] if self._check else list(filter(None, checks))
        if self._tools:
            loop.tools = {**self._tools, **loop.tools}
        if agent.handoffs:
            transfers = [
                Tool(handoff_spec(name), partial(_transfer, state, name), idempotent=True) for name in agent.handoffs
            ]
            loop.tools = {**loop.tools, **{tool.spec.name: tool for tool in transfers}}

    def _hand_over(self) -> None:
        state, turn = self.session.state, self.loop.turn
        name, state.handoff = state.handoff, ""
        if (target := self._agent.handoffs.get(name)) is None:
            return
        back = next((at for at, agent in enumerate(self._agents) if agent is target), None)
        state.route = [*self._route, name] if back is None else self._route[:back]
        self._follow_route()
        self._use_own_prompt()
        if turn.rounds and turn.handoffs < FREE_HANDOFFS:
            turn.handoffs += 1
            turn.max_rounds += 1


def handoff_spec(name: str) -> ToolSpec:
    description = f"Hand the conversation to the agent `{name}`, which answers the user from here on."
    return simple_spec(f"transfer_to_{name}", description, {})


async def _transfer(state: AgentState, name: str, _: Record) -> str:
    if state.handoff not in ("", name):
        raise ToolError(f"the conversation is already being handed to `{state.handoff}`")
    state.handoff = name
    return f"The agent `{name}` has the conversation now."
