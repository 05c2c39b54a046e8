"""The agent loop. Every front door drives this one.

Its next step follows from the history: an unanswered call is run, anything else goes to the model, and an answer ends
the turn. It commits before each request and each tool, so it can start again from any commit in another process.
"""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from cuecard import tracing
from cuecard.agent import compaction, tools
from cuecard.agent.history import History
from cuecard.agent.tools import UNKNOWN_OUTCOME, Tool
from cuecard.agent.typed import Output
from cuecard.errors import ContextOverflowError, OutputError, UsageError
from cuecard.events import Called, Compacting, Emit, Reset, Returned
from cuecard.messages import Message, ToolCall, ToolSpec, Usage, with_unique_ids
from cuecard.models.protocol import EmptyReplyError, Model, Reply, Request
from cuecard.records import Record
from cuecard.storage.conversations import Spans

log = logging.getLogger(__name__)

OUTPUT_RETRIES = 2
DEFAULT_BUDGET = 32000 * 80 // 100


class Turn(Struct, omit_defaults=True):
    """How far the loop has come with the user's latest message."""

    max_rounds: int
    rounds: int = 0
    retries: int = 0
    may_summarise: bool = True
    key: str = ""
    """Unique to the current round, for its idempotency keys."""
    running: list[str] = []
    awaiting: list[str] = []
    approved: list[str] = []
    results: dict[str, Message] = {}
    """Results that wait for those of earlier calls, to enter the history in order."""


class Progress(Struct, omit_defaults=True):
    """All of the loop's state but the messages themselves."""

    spans: Spans = []
    turn: Turn | None = None
    underestimate: int = 0
    """By how many tokens the provider's count of the last request exceeded our estimate."""
    turn_usage: Usage = field(default_factory=Usage)
    usage: Usage = field(default_factory=Usage)

    def begin(self, max_rounds: int) -> None:
        self.turn, self.turn_usage = Turn(max_rounds), Usage()

    @property
    def awaiting(self) -> list[str]:
        """The ids of the calls that need approval."""
        return self.turn.awaiting if self.turn else []


class Answer(Struct):
    """The turn is over."""

    message: Message
    stop_reason: str
    model: str = ""
    output: Any = None


class Prepared(Struct):
    """A call with its tool and its checked arguments."""

    call: ToolCall
    tool: Tool
    arguments: Record


@dataclass(slots=True)
class Loop:
    model: Model
    request: Request
    """The settings of each request. Its `messages` go in front of a history that has no system message."""
    tools: Mapping[str, Tool]
    history: History
    progress: Progress
    commit: Callable[[], Awaitable[None]]
    emit: Emit | None = None
    streaming: bool = True
    """Whether `emit` also gets the model's text as it arrives."""
    budget: int = 0
    """The number of tokens at which the history is compacted; 0 for never."""
    output: Output | None = None

    @property
    def turn(self) -> Turn:
        assert self.progress.turn
        return self.progress.turn

    async def run(self) -> Answer | Prepared:
        """Go on until the turn ends, or a call needs approval or a later result. The caller commits that outcome."""
        while (outcome := await self.step()) is None:
            pass
        return outcome

    async def step(self) -> Answer | Prepared | None:
        """Run the open calls, or else ask the model."""
        outcome = await (self._run_calls() if self.history.unanswered() else self._ask_model())
        if isinstance(outcome, Answer):
            self.progress.turn = None
        return outcome

    def deliver(self, result: Message) -> None:
        """Take the result of one of the open calls."""
        self.turn.results[result.call_id] = result
        for call in self.history.unanswered():
            if call.id not in self.turn.results:
                break
            self.history.append(self.turn.results.pop(call.id))

    def decide(self, call_id: str, *, approved: bool, reason: str = "") -> None:
        if call_id not in (awaiting := self.progress.awaiting):
            raise UsageError(f"call {call_id!r} is not pending; the pending ids are: {', '.join(awaiting) or 'none'}")
        awaiting.remove(call_id)
        if approved:
            self.turn.approved.append(call_id)
        else:
            self.deliver(
                tools.failure(ToolCall(call_id, ""), f"the call was denied, and did not run. {reason}".strip())
            )

    def abandon_calls(self) -> None:
        """Answer the open calls without running them, so that the history can go on."""
        self.progress.turn = self.progress.turn or Turn(0)
        for call in self._open_calls():
            ran = call.id in self.turn.running
            reason = UNKNOWN_OUTCOME.format("the tool was interrupted") if ran else "not run: the turn was interrupted"
            self.deliver(tools.failure(call, reason))

    # The model's half of a round

    async def _ask_model(self) -> Answer | None:
        turn = self.turn
        offered = [] if turn.rounds >= turn.max_rounds or turn.retries else [t.spec for t in self.tools.values()]
        await self.commit()
        if self.budget > 0:
            await self._compact(self.budget, offered)
        try:
            reply = await self._request(offered)
        except ContextOverflowError:
            if self.budget <= 0 or not await self._compact(min(self.budget, self.history.tokens // 2), ()):
                raise
            reply = await self._request(offered)
        message = reply.message
        if message.calls and turn.rounds < turn.max_rounds:
            self.history.append(with_unique_ids(message, self.history.call_ids))
            self.progress.turn = Turn(turn.max_rounds, turn.rounds + 1, turn.retries, turn.may_summarise)
            self.turn.key = os.urandom(12).hex()
            return None
        return self._conclude(reply, replace(message, calls=(), reasoning=None) if message.calls else message)

    async def _request(self, offered: Sequence[ToolSpec]) -> Reply:
        messages = self.history.messages
        if self.request.messages and not (messages and messages[0].role == "system"):
            messages = [*self.request.messages, *messages]
        request = replace(self.request, messages=messages, tools=offered)
        if self.output:
            system = [message.text for message in messages[:1] if message.role == "system"]
            instructed = Message("system", "\n\n".join([*system, self.output.instruction]))
            request.messages = [instructed, *messages[len(system) :]]
            # Many servers enforce a schema on the whole reply, which leaves no way to call a tool.
            if not offered and self.output.schema.get("type", "object") == "object":
                request.output_schema = self.output.schema
        estimate = self.history.tokens + sum([spec.tokens for spec in offered]) + 4
        try:
            reply = await tracing.reply(self.model, request, self.emit if self.streaming else None)
        except EmptyReplyError:
            reply = Reply(Message("assistant"))
        usage = self._spend(reply, estimate)
        self.progress.underestimate = max(0, usage.prompt_tokens - estimate)
        return reply

    def _spend(self, reply: Reply, estimate: int) -> Usage:
        usage = reply.usage or Usage(estimate, reply.message.tokens)
        self.progress.turn_usage += usage
        self.progress.usage += usage
        return usage

    def _conclude(self, reply: Reply, message: Message) -> Answer | None:
        turn = self.turn
        reason = "max_iterations" if turn.rounds and turn.rounds >= turn.max_rounds else "done"
        if message.content:
            self.history.append(message)
        elif reason == "done":
            reason = "no_response"
        answer = Answer(message, reason if reply.finish in ("stop", "tool_calls") else reply.finish, reply.model)
        try:
            answer.output = self.output and self.output.parse(message.text)
        except ValueError as error:
            if turn.retries == OUTPUT_RETRIES:
                self.progress.turn = None
                raise OutputError(f"the model's answer was not valid after {turn.retries + 1} tries: {error}") from None
            turn.retries += 1
            self.history.append(Message("user", f"That answer is not valid: {error}\nGive the corrected JSON only."))
            if self.emit and self.streaming:
                self.emit(Reset())
            return None
        return answer

    async def _compact(self, budget: int, offered: Sequence[ToolSpec]) -> bool:
        """Shorten a history that has reached the budget, and say whether it became shorter."""
        history, before = self.history, self.history.tokens
        overhead = min(sum([spec.tokens for spec in offered]), budget // 2) + 4
        if before + overhead + self.progress.underestimate < budget:
            return False
        history.replace(compaction.trim_results(history.messages, budget))
        size = history.tokens + overhead + self.progress.underestimate
        if size >= budget and self.turn.may_summarise:
            fixed = overhead + (history.messages[0].tokens if history.messages[0].role == "system" else 0)
            room = budget * (history.tokens + overhead) // size - fixed  # in our estimate's tokens
            if (plan := compaction.Compaction(history.messages, room // 2)).worthwhile:
                await self._summarise(plan, budget, size)
        await self.commit()
        return history.tokens < before

    async def _summarise(self, plan: compaction.Compaction, budget: int, size: int) -> None:
        if self.emit:
            self.emit(Compacting(size))
        question = compaction.question(plan.old, budget)
        try:
            reply = await tracing.reply(self.model, replace(self.request, messages=[*plan.head, question]))
            self._spend(reply, question.tokens)
            summary = compaction.summary_in(reply)
        except Exception as error:
            log.warning("the history could not be compacted, and is sent whole: %s", error)
            self.turn.may_summarise = False
        else:
            self.history.replace(plan.rebuilt(summary))
            self.progress.underestimate = 0

    # The tools' half of a round

    def _open_calls(self) -> list[ToolCall]:
        return [call for call in self.history.unanswered() if call.id not in self.turn.results]

    async def _run_calls(self) -> Prepared | None:
        """Run the calls up to the first that must wait: `async` tools side by side, and the others in order."""
        turn, parked = self.turn, None
        in_order: list[Prepared] = []
        lanes = [in_order]
        turn.awaiting = []
        for call in self._open_calls():
            try:
                ready = Prepared(call, *tools.prepare(self.tools, call))
            except ValueError as error:
                self._refuse(call, error)
                continue
            if call.id in turn.running and not ready.tool.idempotent:
                turn.running.remove(call.id)
                self._refuse(call, UNKNOWN_OUTCOME.format("the process stopped while the tool was running"))
            elif ready.tool.approval and call.id not in turn.approved:
                turn.awaiting.append(call.id)
                parked = parked or ready
            elif parked or ready.tool.handler is None:
                parked = parked or ready
            elif ready.tool.is_async:
                lanes.append([ready])
            else:
                in_order.append(ready)
        await _together([self._run_lane(lane) for lane in lanes if lane])
        return parked

    async def _run_lane(self, lane: list[Prepared]) -> None:
        turn = self.turn
        for ready in lane:
            call = ready.call
            turn.running = [*(other for other in turn.running if other != call.id), call.id]
            await self.commit()
            if self.emit:
                self.emit(Called(call.id, call.name, ready.arguments))
            result = await tools.answer(ready.tool, call, ready.arguments, f"{turn.key}-{call.id}")
            turn.running.remove(call.id)
            self._finish(call, result)
        if turn.running:  # otherwise the next step's commit is at hand
            await self.commit()

    def _refuse(self, call: ToolCall, reason: object) -> None:
        if self.emit:
            self.emit(Called(call.id, call.name, call.parsed()))
        self._finish(call, tools.failure(call, reason))

    def _finish(self, call: ToolCall, result: Message) -> None:
        self.deliver(result)
        if self.emit:
            self.emit(Returned(call.id, call.name, result.text, result.failed))


async def _together(work: Sequence[Awaitable[None]]) -> None:
    """Like `gather`, but nothing is left running when this ends."""
    if len(work) == 1:
        return await work[0]
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        if unfinished := [task for task in tasks if task.cancel()]:
            await asyncio.wait(unfinished)
    return None
