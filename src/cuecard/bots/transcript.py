"""The part of a conversation's actions that is speech, as a model reads it."""

from collections.abc import Iterable, Sequence

from cuecard.actions import Action, UserMessage, spoken
from cuecard.agent import compaction
from cuecard.agent.loop import DEFAULT_BUDGET
from cuecard.agent.state import Progress
from cuecard.bots.context import ScriptContext
from cuecard.interpreter.state import State
from cuecard.messages import Message, attributed
from cuecard.models.protocol import Request

RECENT_TURNS = 10
RECENT_ACTIONS = 500
KEPT_TURNS = 2


async def read(context: ScriptContext, *, whole: bool) -> list[Message]:
    """The conversation so far, or its last turns."""
    state = context.machine.state
    start = state.transcript_start if whole else max(state.transcript_start, state.actions - RECENT_ACTIONS)
    messages = _messages(state, await context.actions(start))
    turns = [at for at, message in enumerate(messages) if message.role == "user"]
    return messages if whole or len(turns) <= RECENT_TURNS else messages[turns[-RECENT_TURNS] :]


async def compact(context: ScriptContext) -> None:
    """`LLM.compact`: let a summary stand for all but the last turns."""
    state = context.machine.state
    actions = await context.actions(state.transcript_start)
    turns = [at for at, action in enumerate(actions) if isinstance(action, UserMessage)]
    if len(turns) > KEPT_TURNS:
        old = _messages(state, actions[: turns[-KEPT_TURNS]])
        model, name = await context.resources.models.choose(None, None)
        state.summary = await compaction.summarise(model, Request(name, ()), old, DEFAULT_BUDGET, Progress())
        state.transcript_start += turns[-KEPT_TURNS]


async def leave_out(context: ScriptContext, refused: Sequence[Message]) -> None:
    """Keep from every later prompt what the user said in these messages, or in the handoffs that they tell of."""
    lines = "\n".join(f"\n{one.text if one.transcript else attributed('User', one.text)}\n" for one in refused)
    for action in await recently_said(context):
        if f"\n{attributed('User', action.payload.text)}\n" in lines:
            _mark(context.machine.state, action)


async def leave_out_latest(context: ScriptContext, refused: Sequence[Message]) -> None:
    """The same for the user's latest message, if it is anywhere in a refused prompt."""
    for action in (await recently_said(context))[-1:]:
        if any(action.payload.text in message.text for message in refused):
            _mark(context.machine.state, action)


async def recently_said(context: ScriptContext) -> list[UserMessage]:
    state = context.machine.state
    actions = await context.actions(max(state.transcript_start, state.actions - RECENT_ACTIONS))
    return [action for action in actions if isinstance(action, UserMessage)]


def _mark(state: State, action: Action) -> None:
    if action.id not in state.set_aside:
        state.set_aside = [*state.set_aside, action.id][-RECENT_ACTIONS:]


def _messages(state: State, actions: Iterable[Action]) -> list[Message]:
    left_out = set(state.set_aside)
    messages = [said for action in actions if action.id not in left_out and (said := spoken(action))]
    return [compaction.summary_message(state.summary), *messages] if state.summary else messages
