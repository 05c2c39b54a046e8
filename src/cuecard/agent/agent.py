"""The Python front door."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, NoReturn

from cuecard import blocking
from cuecard.agent.engine import AgentEngine
from cuecard.agent.history import round_start
from cuecard.agent.loop import COMPACTION_THRESHOLD, MAX_TOKENS, Answer, Loop
from cuecard.agent.registry import ToolRegistry
from cuecard.agent.schemas import Output
from cuecard.agent.session import AgentSession
from cuecard.agent.tools import Tool
from cuecard.errors import UsageError
from cuecard.events import Done, Emit, Event
from cuecard.messages import Image, Message
from cuecard.models.protocol import Request
from cuecard.models.standin import as_model
from cuecard.records import Record, Response, T
from cuecard.runner import TurnRunner
from cuecard.storage import open_database
from cuecard.storage.conversations import checked_id
from cuecard.storage.database import Database

REQUEST_TIMEOUT = 300

Input = str | Image | list[str | Image] | Mapping[str, Any]


class _TurnArguments(NamedTuple):
    """A turn's arguments, checked. Without a message, it resumes the last one."""

    message: Message | None
    max_rounds: int
    output: Output | None

    @classmethod
    def of(cls, message: Input | None, max_iterations: int, output: Any) -> _TurnArguments:
        if not isinstance(max_iterations, int) or max_iterations < 0:
            raise UsageError(f"max_iterations counts rounds of tool calls, so it is 0 or more, not {max_iterations!r}")
        record = {"role": "user", "content": message} if isinstance(message, str | Image | list) else message
        parsed = None if record is None else Message.from_record(record)
        return cls(parsed, max_iterations, None if output is None else Output.of(output))


class Agent:
    """A conversation with a model that can call tools.

    `max_tokens` is the history's budget, which is compacted at `compaction_threshold` percent of it. With `store`, the
    conversation is kept there under `conversation_id`, and any process can go on with it.
    """

    stall_timeout: float | None = None
    """Seconds of silence after which a streamed answer that has begun is given up."""

    def __init__(
        self,
        client: Any,
        tools: ToolRegistry | None = None,
        system_prompt: str = "",
        model: str = "",
        memory: Any = None,
        mcp_servers: Sequence[Any] | None = None,
        max_tokens: int = MAX_TOKENS,
        compaction_threshold: int = COMPACTION_THRESHOLD,
        request_timeout: float = REQUEST_TIMEOUT,
        extra_body: Mapping[str, Any] | None = None,
        *,
        store: str | os.PathLike[str] | Database | None = None,
        conversation_id: str | None = None,
    ) -> None:
        if not isinstance(tools, ToolRegistry | None):
            raise UsageError("`tools` takes a ToolRegistry: make one, and add each function with its `tool` method")
        if conversation_id is not None and not store:
            raise UsageError('`conversation_id` needs a place to keep the conversation: add store="chats.db"')
        self.client, self.model, self.memory, self.mcp_servers = client, model, memory, list(mcp_servers or ())
        self.max_tokens, self.compaction_threshold = max_tokens, compaction_threshold
        self.request_timeout, self.extra_body = request_timeout, extra_body
        self.store, self.conversation_id = store, os.urandom(16).hex() if store else None
        if conversation_id is not None:
            self.conversation_id = checked_id("conversation_id", conversation_id)
        self.stop_reason = ""
        self._session = AgentSession(open_database(store) if store else None, self.conversation_id or "")
        self._added, blocks = _additions(tools, memory, self.mcp_servers)
        self.system_prompt = "\n\n".join(filter(None, [system_prompt, *blocks]))
        self.tools = tools or (ToolRegistry() if self._added else None)
        if self.tools:
            self.tools.lend(self._added)

    # Turns

    def trigger(self, message: Input, max_iterations: int = 1, *, output: type[T] | None = None) -> Response[T]:
        """Give the model a message, and return its answer after at most `max_iterations` rounds of tool calls.

        With a type as `output`, the answer's `.output` is a value of that type.
        """
        return blocking.run(self.trigger_async(message, max_iterations, output=output))

    async def trigger_async(
        self, message: Input, max_iterations: int = 1, *, output: type[T] | None = None
    ) -> Response[T]:
        return await self._turn(_TurnArguments.of(message, max_iterations, output))

    def stream(self, message: Input | None, max_iterations: int = 1, *, output: Any = None) -> Generator[Event]:
        """Like `trigger`, or with `None` like `resume`, but yield events. Closing the stream cancels the turn."""
        return blocking.stream(partial(self._report, _TurnArguments.of(message, max_iterations, output)))

    def stream_async(
        self, message: Input | None, max_iterations: int = 1, *, output: Any = None
    ) -> AsyncGenerator[Event]:
        return blocking.stream_async(partial(self._report, _TurnArguments.of(message, max_iterations, output)))

    def resume(self, *, output: type[T] | None = None) -> Response[T]:
        """Go on with a turn that waited for approval, or that a failure or crash cut off."""
        return blocking.run(self.resume_async(output=output))

    async def resume_async(self, *, output: type[T] | None = None) -> Response[T]:
        return await self._turn(_TurnArguments.of(None, 0, output))

    # Approvals

    @property
    def pending(self) -> list[Record]:
        """The calls that wait for `approve` or `deny`, each as `{id, name, arguments}`."""
        self._session.refresh()
        return self._session.pending()

    def approve(self, call_id: str) -> None:
        """Let a pending call run at the next `resume`."""
        blocking.run(self.approve_async(call_id))

    def deny(self, call_id: str, reason: str = "") -> None:
        """Refuse a pending call. The model is told, with the reason, at the next `resume`."""
        blocking.run(self.deny_async(call_id, reason))

    async def approve_async(self, call_id: str) -> None:
        await self._decide(call_id, approved=True)

    async def deny_async(self, call_id: str, reason: str = "") -> None:
        await self._decide(call_id, approved=False, reason=reason)

    async def _decide(self, call_id: str, *, approved: bool, reason: str = "") -> None:
        async with self._session.writing() as work:
            loop = self.engine(self._session, TurnRunner(work)).loop
            loop.decide(call_id, approved=approved, reason=reason)
            if work and work.row.input_count and not loop.progress.awaiting:
                work.row.wake_at = 0  # a turn that came through a server's inbox goes on there

    # The conversation so far

    @property
    def messages(self) -> list[Record]:
        """The history, live: it grows with each turn, and the next turn takes up any edit."""
        return self._session.view().records

    @messages.setter
    def messages(self, messages: Iterable[Mapping[str, Any]]) -> None:
        self.set_messages(messages)

    def get_messages(self) -> list[Record]:
        return self.messages

    def set_messages(self, messages: Iterable[Mapping[str, Any]]) -> None:
        """Replace the history with a copy of these messages."""
        self._session.replace([Message.from_record(message).to_record() for message in messages])

    @cached_property
    def tool_schemas(self) -> list[Record]:
        """The tools that the model is offered, as of the latest turn."""
        return [tool.spec.to_record() for tool in self._tools().values()]

    @property
    def usage(self) -> Record:
        """The tokens that the whole conversation has used."""
        return self._session.refresh().progress.usage.to_record()

    @property
    def turn_usage(self) -> Record:
        """The tokens that the latest turn used."""
        return self._session.refresh().progress.turn_usage.to_record()

    @property
    def unfinished(self) -> bool:
        """Whether there is a turn to `resume`."""
        return self._session.refresh().progress.turn is not None

    # Driving the loop

    async def _report(self, arguments: _TurnArguments, emit: Emit) -> None:
        emit(Done(await self._turn(arguments, emit)))

    async def _turn(self, arguments: _TurnArguments, emit: Emit | None = None) -> Response[Any]:
        message, max_rounds, output = arguments
        vars(self).pop("tool_schemas", None)  # so that it is made anew when it is next read
        async with self._session.writing() as work:
            runner = TurnRunner(work, emit)
            engine = self.engine(self._session, runner)
            engine.loop.output = output
            if message:
                engine.begin(message, max_rounds)
            elif not engine.loop.progress.turn:
                raise UsageError("there is no unfinished turn to resume; send a message with `trigger`")
            await runner.run_until_idle(engine)
        outcome, messages = engine.outcome, engine.loop.history.messages
        self.stop_reason = outcome.stop_reason if isinstance(outcome, Answer) else "approval"
        if not isinstance(outcome, Answer):
            return Response(messages[round_start(messages, len(messages))].to_record())
        answer: Response[Any] = Response(role="assistant", content=outcome.message.text)
        if not answer.content and outcome.stop_reason == "max_iterations":
            answer.content = " ".join(result.text for result in messages[round_start(messages, len(messages)) + 1 :])
        return answer if output is None else Response(answer, output=outcome.output)

    def engine(self, session: AgentSession, runner: TurnRunner) -> AgentEngine:
        """An engine with this agent's model, tools and settings, for any conversation."""
        system = [Message("system", self.system_prompt)] if self.system_prompt else []
        timeout = self.request_timeout if self.request_timeout and self.request_timeout > 0 else None
        request = Request(self.model, system, extra_body=self.extra_body, timeout=timeout, stall=self.stall_timeout)
        budget = int(max(self.max_tokens, 0) * self.compaction_threshold / 100)
        model = as_model(self.client) if self.client is not None else _NoModel()
        loop = Loop(model, request, self._tools(), session.history, session.state.progress, runner.commit, runner.emit)
        loop.budget = budget
        return AgentEngine(session, loop)

    def _tools(self) -> dict[str, Tool]:
        return self.tools.beside(self._added) if self.tools else self._added


class _NoModel:
    """An agent needs no client to read or edit a conversation, or to decide on its calls."""

    async def reply(self, request: Request, emit: Emit | None = None) -> NoReturn:
        raise UsageError("this agent has no client: give it one, such as `Client(base_url)`")


def _additions(tools: ToolRegistry | None, memory: Any, servers: Sequence[Any]) -> tuple[dict[str, Tool], list[str]]:
    """The tools and the blocks of the system prompt that MCP servers and a memory bring."""
    added: list[Tool] = []
    blocks = []
    if servers:
        from cuecard.agent.mcp_tools import server_tools

        added, skills = server_tools(servers, own_get_skill=bool(tools and "get_skill" in tools.own))
        blocks.append(skills)
    if memory is not None:
        from cuecard.agent.memory_tools import memory_prompt, memory_tools

        added = [*added, *memory_tools(memory)]
        blocks.append(memory_prompt(memory))
    return {tool.spec.name: tool for tool in added}, blocks
