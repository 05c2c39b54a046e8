"""What the steps of the agent loop work on."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from cuecard.agent.history import History
from cuecard.agent.schemas import Output
from cuecard.agent.state import Progress, Turn
from cuecard.agent.tools import Tool
from cuecard.events import Emit
from cuecard.messages import Message
from cuecard.models.protocol import Model, Request


@dataclass
class LoopContext:
    model: Model
    request: Request
    """The settings of each request. Its `messages` are the `preamble`."""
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

    @property
    def preamble(self) -> Sequence[Message]:
        """What goes in front of the history: the agent's system message, unless the history has one."""
        messages = self.history.messages
        return () if messages and messages[0].role == "system" else self.request.messages

    def deliver(self, result: Message) -> None:
        """Take the result of one of the open calls."""
        self.turn.results[result.call_id] = result
        for call in self.history.unanswered():
            if call.id not in self.turn.results:
                break
            self.history.append(self.turn.results.pop(call.id))
