"""The tools' half of a round: running the calls that the model has made, each at most once."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any

from msgspec import Struct

from cuecard.agent import tools
from cuecard.agent.context import LoopContext
from cuecard.agent.tools import UNKNOWN_OUTCOME, Tool
from cuecard.events import Called, Returned
from cuecard.messages import Message, ToolCall
from cuecard.records import Record


class Prepared(Struct):
    """A call with its tool and its checked arguments."""

    call: ToolCall
    tool: Tool
    arguments: Record


async def run_calls(loop: LoopContext) -> Prepared | None:
    """Run the calls up to the first that must wait: `async` tools side by side, and the others in order."""
    turn, parked = loop.turn, None
    in_order: list[Prepared] = []
    lanes = [in_order]
    turn.awaiting = []
    for call in _open_calls(loop):
        try:
            ready = Prepared(call, *tools.prepare(loop.tools, call))
        except ValueError as error:
            _refuse(loop, call, error)
            continue
        if call.id in turn.running and not ready.tool.idempotent:
            turn.running.remove(call.id)
            _refuse(loop, call, UNKNOWN_OUTCOME.format("the process stopped while the tool was running"))
        elif ready.tool.approval and call.id not in turn.approved:
            turn.awaiting.append(call.id)
            parked = parked or ready
        elif parked or ready.tool.handler is None:
            parked = parked or ready
        elif ready.tool.is_async:
            lanes.append([ready])
        else:
            in_order.append(ready)
    await _together([_run_lane(loop, lane) for lane in lanes if lane])
    return parked


def abandon_calls(loop: LoopContext) -> None:
    """Answer the open calls without running them, so that the history can go on."""
    for call in _open_calls(loop):
        ran = call.id in loop.turn.running
        reason = UNKNOWN_OUTCOME.format("the tool was interrupted") if ran else "not run: the turn was interrupted"
        loop.deliver(tools.failure(call, reason))


def _open_calls(loop: LoopContext) -> list[ToolCall]:
    return [call for call in loop.history.unanswered() if call.id not in loop.turn.results]


async def _run_lane(loop: LoopContext, lane: list[Prepared]) -> None:
    turn = loop.turn
    for ready in lane:
        call = ready.call
        turn.running = [*(other for other in turn.running if other != call.id), call.id]
        await loop.commit()
        if loop.emit:
            loop.emit(Called(call.id, call.name, ready.arguments))
        result = await tools.answer(ready.tool, call, ready.arguments, f"{turn.key}-{call.id}")
        turn.running.remove(call.id)
        _finish(loop, call, result)
    if turn.running:  # otherwise the next step's commit is at hand
        await loop.commit()


def _refuse(loop: LoopContext, call: ToolCall, reason: object) -> None:
    if loop.emit:
        loop.emit(Called(call.id, call.name, call.parsed()))
    _finish(loop, call, tools.failure(call, reason))


def _finish(loop: LoopContext, call: ToolCall, result: Message) -> None:
    loop.deliver(result)
    if loop.emit:
        loop.emit(Returned(call.id, call.name, result.text, result.failed))


async def _together(work: Sequence[Coroutine[Any, Any, None]]) -> None:
    """Nothing is left running when this ends, however often it is cancelled."""
    if len(work) == 1:
        await work[0]
        return
    try:
        async with asyncio.TaskGroup() as group:
            for item in work:
                group.create_task(item)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
