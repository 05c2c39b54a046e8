"""Adding what was said during a takeover to the history of a model."""

from cuecard.agent.loop import Loop
from cuecard.agent.tool_calls import abandon_calls
from cuecard.messages import Message


def add_said(loop: Loop, message: Message, max_rounds: int) -> None:
    """A user's message wants an answer, and an operator's is one. Calls that have not begun are overtaken."""
    if loop.history.unanswered():
        abandon_calls(loop)
    loop.history.append(message)
    if message.role == "user":
        loop.progress.begin(max_rounds)
    else:
        loop.progress.turn = None
