"""An agent that people talk to at the console."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress

from cuecard import blocking
from cuecard.agent.agent import Agent
from cuecard.agent.loop import MAX_ROUNDS
from cuecard.terminal import rendering
from cuecard.terminal.console import Command, Console, shared
from cuecard.terminal.text import excerpt

STALL_SECONDS = 60


class InteractiveAgent(Agent):
    def interact(self, max_iterations: int = MAX_ROUNDS) -> None:
        """Hold a conversation at the console until the user leaves. Each line is a turn on this agent's history."""
        with suppress(KeyboardInterrupt):
            blocking.run(AgentChat(self, shared, "scriptling", shared.report, max_iterations).run())


class AgentChat:
    """An agent at a console. `on_failure` gets what a turn raises, and ends the session by raising it."""

    def __init__(
        self,
        agent: Agent,
        console: Console,
        title: str,
        on_failure: Callable[[Exception], None],
        max_rounds: int = MAX_ROUNDS,
    ) -> None:
        self._agent, self._console, self._on_failure, self._max_rounds = agent, console, on_failure, max_rounds
        self._title = console.view.status[0] or title
        agent.stall_timeout = agent.stall_timeout or STALL_SECONDS

    async def run(self) -> None:
        agent, console = self._agent, self._console
        commands = {
            "/clear": Command("Forget the conversation", self._clear),
            "/history": Command("List the messages so far", self._history),
            "/model": Command("Choose a model by name, or with none the default", self._model),
        }
        status = console.view.status
        console.set_status(self._title, status[1] or agent.model or "default")
        try:
            async with console.session(commands):
                await self._converse()
        finally:
            console.view.status = status

    async def _converse(self) -> None:
        """While calls need approval, a line is the decision on the first. If the user leaves, they stay pending."""
        agent, resuming = self._agent, True
        while True:
            if resuming and agent.unfinished and not agent.pending:
                await self._cancellable_turn(None)
            for call in agent.pending[:1]:
                question = f"Allow {call.name} {rendering.as_json(call.arguments)}?"
                self._console.add_message(question, "Answer y, or n, or give a reason to refuse.", role="system")
            if (line := await self._console.read()) is None:
                return
            pending = agent.pending
            resuming = bool(pending)
            if not pending:
                await self._cancellable_turn(line)
            elif line.lower() in ("y", "yes"):
                await agent.approve_async(pending[0].id)
            else:
                await agent.deny_async(pending[0].id, "" if line.lower() in ("n", "no") else line)

    async def _cancellable_turn(self, message: str | None) -> None:
        """Run a turn, which Esc or a new line cancels."""
        view, turn = self._console.view, asyncio.create_task(self._turn(message))

        def cancel() -> bool:
            return not turn.cancelling() and turn.cancel()  # a second time would not wait for its cleaning up

        on_escape = view.on_escape
        view.on_line, view.on_escape = cancel, lambda: (cancel(), on_escape and on_escape())
        try:
            await turn
        except asyncio.CancelledError:
            if (session := asyncio.current_task()) and session.cancelling():
                raise
            await self._agent.abandon_async()  # a stored turn would otherwise go on in the next session
            self._console.add_message("Cancelled.", role="system")
        except Exception as error:
            self._on_failure(error)
        finally:
            view.on_line, view.on_escape = None, on_escape

    async def _turn(self, message: str | None) -> None:
        with rendering.turn(self._console) as show:
            async with aclosing(self._agent.stream_async(message, self._max_rounds)) as events:
                async for event in events:
                    show(event)
        match self._agent.stop_reason:
            case "done" | "approval":
                return
            case "max_iterations":
                notice = f"Reached the limit of {self._max_rounds} tool rounds. Say `continue` to go on."
            case "no_response":
                notice = "The model gave no answer."
            case reason:
                notice = f"The answer ended early ({reason})."
        self._console.add_message(notice, role="system")

    def _clear(self, _: str) -> None:
        self._agent.set_messages([message for message in self._agent.messages[:1] if message.role == "system"])
        self._console.clear()

    def _history(self, _: str) -> None:
        lines = [f"[{one.role}] {excerpt(str(one.content), 120)}" for one in self._agent.messages if one.content]
        self._console.add_message("\n".join(lines) or "There are no messages yet.", role="system")

    def _model(self, name: str) -> None:
        self._agent.model = "" if name == "none" else name
        self._console.set_status(self._title, self._agent.model or "default")
        self._console.add_message("Model:", self._agent.model or "default", role="system")
