"""One call of `trigger` or `resume`, from its arguments to its result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from cuecard.agent.engine import AgentEngine, AgentSettings
from cuecard.agent.history import round_start
from cuecard.agent.loop import Answer
from cuecard.agent.schemas import Output
from cuecard.agent.session import SEARCHED_MESSAGES, AgentSession
from cuecard.agent.tools import Context, report_undecided
from cuecard.errors import OutputError, UsageError
from cuecard.events import Done, Emit, Text
from cuecard.messages import Image, Message, Usage
from cuecard.records import Record, Response
from cuecard.runner import TurnRunner
from cuecard.storage.conversations import checked_id

Input = str | Image | list[str | Image] | Mapping[str, Any]


class TurnArguments(NamedTuple):
    """A turn's arguments, checked. Without a message, it resumes the last one."""

    message: Message | None
    max_rounds: int
    output: Output | None
    check: Callable[[Any], object] | None

    @classmethod
    def of(
        cls, message: Input | None, max_iterations: int, output: Any, check: Any, id: str | None = None
    ) -> TurnArguments:
        record = {"role": "user", "content": message} if isinstance(message, str | Image | list) else message
        parsed = None if record is None else Message.from_record(record)
        if id is not None:
            if not (parsed and parsed.role == "user" and parsed.content):
                raise UsageError("only a user's message that is not empty can have an `id`")
            parsed = replace(parsed, id=checked_id("a message's id", id))
        if not (check is None or callable(check)):
            raise UsageError(f"`check` takes a function of the answer, not {check!r:.60}")
        return cls(parsed, checked_rounds(max_iterations), None if output is None else Output.of(output), check)


def checked_rounds(max_iterations: int) -> int:
    if not isinstance(max_iterations, int) or max_iterations < 0:
        raise UsageError(f"max_iterations counts rounds of tool calls, so it is 0 or more, not {max_iterations!r}")
    return max_iterations


async def run_turn(
    agent: AgentSettings, session: AgentSession, context: Context[Any], arguments: TurnArguments, emit: Emit | None
) -> Done:
    message, max_rounds, output, check = arguments
    async with session.writing() as work:
        if message and message.id:
            said = await session.transcript(SEARCHED_MESSAGES)
            if (at := next((at for at, one in enumerate(said) if one.id == message.id), None)) is not None:
                later, message = said[at + 1 :], None
                is_latest = all(one.role != "user" for one in later)
                if not (is_latest and session.state.progress.turn):
                    return _repeat(session, later, is_latest, output, emit)
        if work:
            context = replace(context, user_id=work.row.user_id)
        runner = TurnRunner(work, emit)
        engine = AgentEngine(agent, session, runner, context, output, check)
        if message:
            engine.begin(message, max_rounds)
        elif not session.state.progress.turn:
            raise UsageError("there is no unfinished turn to resume; send a message with `trigger`")
        await runner.run_until_idle(engine)
    usage = session.state.progress.turn_usage
    if isinstance(engine.outcome, Answer):
        return _done(engine.outcome, output, usage)
    report_undecided(lambda: [call.name for call in session.pending_calls()])
    messages = session.history.messages
    return Done(Response(messages[round_start(messages, len(messages))].to_record()), "approval", usage.to_record())


def _repeat(
    session: AgentSession, later: list[Message], is_latest: bool, output: Output | None, emit: Emit | None
) -> Done:
    """The answer that a message got the first time, from what was said after it."""
    replies = list(takewhile(lambda one: one.role != "user", later))
    answer = Answer(Message("assistant"), "no_response")
    if replies and not replies[-1].calls:
        answer = Answer(replies[-1], "done")
    if is_latest and session.state.stop_reason != "done":
        answer.stop_reason = session.state.stop_reason
    if output and answer.stop_reason != "limit":
        try:
            answer.output = output.parse(answer.message.text)
        except ValueError as error:
            raise OutputError(
                f"the message with this id was taken before, and has no answer of this type: {error}"
            ) from None
    if emit and answer.message.text:
        emit(Text(answer.message.text))
    return _done(answer, output, session.state.progress.turn_usage if is_latest else Usage())


def _done(answer: Answer, output: Output | None, usage: Usage) -> Done:
    response: Response[Any] = Response(role="assistant", content=answer.message.text)
    if output:
        response.output = answer.output
    if answer.message.sources:
        response["sources"] = [Record(asdict(source)) for source in answer.message.sources]
    return Done(response, answer.stop_reason, usage.to_record())
