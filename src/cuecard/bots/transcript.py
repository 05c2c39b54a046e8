"""The part of a conversation's actions that is speech, as a model reads it."""

from collections.abc import Iterable

from cuecard.actions import Action, UserMessage, spoken
from cuecard.agent import compaction
from cuecard.agent.loop import DEFAULT_BUDGET
from cuecard.agent.state import Progress
from cuecard.bots.context import ScriptContext
from cuecard.messages import Message
from cuecard.models.protocol import Request

RECENT_TURNS = 10
RECENT_ACTIONS = 500
KEPT_TURNS = 2


async def read(context: ScriptContext, *, whole: bool) -> list[Message]:
    """The conversation so far, or its last turns."""
    state = context.machine.state
    start = state.transcript_start if whole else max(state.transcript_start, state.actions - RECENT_ACTIONS)
    messages = _messages(state.summary, await context.actions(start))
    turns = [at for at, message in enumerate(messages) if message.role == "user"]
    return messages if whole or len(turns) <= RECENT_TURNS else messages[turns[-RECENT_TURNS] :]


async def compact(context: ScriptContext) -> None:
    """`LLM.compact`: let a summary stand for all but the last turns."""
    state = context.machine.state
    actions = await context.actions(state.transcript_start)
    turns = [at for at, action in enumerate(actions) if isinstance(action, UserMessage)]
    if len(turns) > KEPT_TURNS:
        old = _messages(state.summary, actions[: turns[-KEPT_TURNS]])
        model, name = await context.resources.models.choose(None, None)
        state.summary = await compaction.summarise(model, Request(name, ()), old, DEFAULT_BUDGET, Progress())
        state.transcript_start += turns[-KEPT_TURNS]


def _messages(summary: str, actions: Iterable[Action]) -> list[Message]:
    messages = list(filter(None, map(spoken, actions)))
    return [compaction.summary_message(summary), *messages] if summary else messages
