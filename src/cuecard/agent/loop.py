"""The agent loop. Every front door drives this one.

Its next step follows from the history: an unanswered call is run, anything else goes to the model, and an answer ends
the turn. It commits before each request and each tool, so it can start again from any commit in another process.
"""

import os
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cuecard.agent.compaction import compact
from cuecard.agent.context import LoopContext
from cuecard.agent.state import Turn
from cuecard.agent.tool_calls import Prepared, run_calls
from cuecard.agent.tools import failure
from cuecard.errors import ContextOverflowError, EmptyReplyError, OutputError, UsageError
from cuecard.events import Reset
from cuecard.messages import Message, ToolCall, ToolSpec, with_unique_ids
from cuecard.middleware import request_model
from cuecard.models.protocol import Reply

OUTPUT_RETRIES = 2
MAX_TOKENS, COMPACTION_THRESHOLD = 32000, 80
DEFAULT_BUDGET = MAX_TOKENS * COMPACTION_THRESHOLD // 100
MAX_ROUNDS = 25
"""The rounds of tool calls that one message may take when a person is waiting, and no program sets a limit."""


class Answer(Struct):
    """The turn is over."""

    message: Message
    stop_reason: str
    model: str = ""
    output: Any = None


class Loop(LoopContext):
    async def step(self) -> Answer | Prepared | None:
        """Run the open calls, or else ask the model. Gives the answer, or a call that must wait, once there is one."""
        outcome = await (run_calls(self) if self.history.unanswered() else self._ask_model())
        if isinstance(outcome, Answer):
            self.progress.turn = None
        return outcome

    def decide(self, call_id: str, *, approved: bool, reason: str = "") -> None:
        if call_id not in (awaiting := self.progress.awaiting):
            raise UsageError(f"call {call_id!r} is not pending; the pending ids are: {', '.join(awaiting) or 'none'}")
        awaiting.remove(call_id)
        if approved:
            self.turn.approved.append(call_id)
        else:
            self.deliver(failure(ToolCall(call_id, ""), f"the call was denied, and did not run. {reason}".strip()))

    async def _ask_model(self) -> Answer | None:
        turn = self.turn
        closing = turn.rounds >= turn.max_rounds or turn.retries  # only an answer is wanted now
        offered = [] if closing else [tool.spec for tool in self.tools.values()]
        await self.commit()
        if self.budget > 0:
            await compact(self, self.budget, offered)
        try:
            reply = await self._request(offered)
        except ContextOverflowError:
            if self.budget <= 0 or not await compact(self, min(self.budget, self.history.tokens // 2), ()):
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
        preamble = self.preamble
        messages = [*preamble, *self.history.messages] if preamble else self.history.messages
        request = replace(self.request, messages=messages, tools=offered)
        if self.output:
            system = [message.text for message in messages[:1] if message.role == "system"]
            instructed = Message("system", "\n\n".join([*system, self.output.instruction]))
            request.messages = [instructed, *messages[len(system) :]]
            # Many servers enforce a schema on the whole reply, which leaves no way to call a tool.
            if not offered and self.output.schema.get("type", "object") == "object":
                request.output_schema = self.output.schema
        estimate = self.history.tokens + sum([spec.tokens for spec in offered]) + 4
        estimate += sum([message.tokens for message in preamble])
        try:
            reply = await request_model(self.model, request, self.emit if self.streaming else None)
        except EmptyReplyError:
            reply = Reply(Message("assistant"))
        usage = self.progress.spend(reply, estimate)
        self.progress.underestimate = max(0, usage.prompt_tokens - estimate)
        return reply

    def _conclude(self, reply: Reply, message: Message) -> Answer | None:
        """End the turn with this message, unless it is not the output that was asked for."""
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
