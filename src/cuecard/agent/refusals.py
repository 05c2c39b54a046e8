"""Taking out of a history what a provider refuses, since every later request would hold it too."""

from msgspec.structs import replace

from cuecard.agent.compaction import is_summary
from cuecard.agent.context import LoopContext
from cuecard.agent.history import round_start
from cuecard.agent.tool_calls import INTERRUPTED
from cuecard.messages import Message

WITHHELD = "[This call was made, but its result cannot be shown.]"


def set_aside(loop: LoopContext, lead: int = 0) -> list[Message]:
    """Remove what is new since the model last spoke, and give it. The first `lead` messages are the prompt's.

    Of several messages from the user only the first goes, and the turn goes on with the rest. Otherwise it ends.
    """
    messages, progress = loop.history.messages, loop.progress
    new = _unanswered_start(messages, lead)
    never_accepted = progress.refused and not progress.usage.prompt_tokens
    if messages[-1].role == "tool":  # the calls stay, so that the model does not make them again
        start = round_start(messages, len(messages)) + 1
        removed = messages[start:]
        kept = [*messages[:start], *(replace(one, content=WITHHELD, transcript=False) for one in removed), INTERRUPTED]
    elif never_accepted and lead < new:  # then the cause may be anywhere in the transcript that it began with
        kept, removed = messages[:lead], messages[lead:]
    else:
        kept, removed = messages[:new] + messages[new + 1 :], messages[new : new + 1]
    loop.history.replace(kept)
    progress.refused = True
    if _unanswered_start(kept, lead) == len(kept):
        progress.turn = None
    return removed


def set_aside_with_reply(loop: LoopContext, reply: Message, lead: int = 0) -> list[Message]:
    """The same for a turn that ended in a refusal or a filter, whose piece of a reply goes too."""
    if reply.content:
        loop.history.replace(loop.history.messages[:-1])
    removed = set_aside(loop, lead)
    while _unanswered_start(loop.history.messages, lead) < len(loop.history.messages):
        removed += set_aside(loop, lead)
    return removed


def give_up(loop: LoopContext, lead: int = 0) -> None:
    """End a turn that may make no more requests. The rounds that it finished stay."""
    messages = loop.history.messages
    if messages[-1].role == "tool":
        loop.history.append(INTERRUPTED)
    else:
        loop.history.replace(messages[: _unanswered_start(messages, lead)])
    loop.progress.turn = None


def _unanswered_start(messages: list[Message], lead: int) -> int:
    """Where the user's messages that end the history begin."""
    start = len(messages)
    if any(map(is_summary, messages[:2])):  # the prompt's own turns are in the summary
        lead = 0
    while start > lead and messages[start - 1].role == "user":
        start -= 1
    return start
