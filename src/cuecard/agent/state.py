"""What is stored of a Python agent's conversation, beside its messages."""

from msgspec import Struct, field

from cuecard.agent.history import History
from cuecard.agent.loop import Loop, Progress, Turn
from cuecard.agent.tool_calls import abandon_calls
from cuecard.errors import UsageError
from cuecard.messages import Message
from cuecard.records import Record, recorded

KIND = "agent"
INTERRUPTED = Message("assistant", "[This turn was interrupted before it was finished.]")


class AgentState(Struct, omit_defaults=True):
    progress: Progress = field(default_factory=Progress)
    prompted: bool = False
    """The history's system message is the agent's own, and so follows its `system_prompt`."""
    queued: list[str] = []
    """Messages that a server has taken, and that wait for the turn before them to end."""

    def begin(self, loop: Loop, message: Message, max_rounds: int) -> None:
        if self.progress.awaiting:
            raise UsageError("calls wait in `agent.pending`: `approve` or `deny` each, then `resume` the turn")
        history, system = loop.history, loop.request.messages
        self.progress.turn = self.progress.turn or Turn(0)  # an edit can leave open calls outside any turn
        abandon_calls(loop)
        if not history.messages or (self.prompted and history.messages[:1] != system):
            history.replace([*system, *history.messages[1:]])
            self.prompted = bool(system)
        history.append(message)
        self.progress.begin(max_rounds)

    def take_back(self, loop: Loop) -> None:
        """Forget a turn that holds only the user's message."""
        loop.history.replace(loop.history.messages[:-1])
        self.progress.turn = None

    def break_off(self, loop: Loop) -> None:
        """End a turn where it stands, keeping the rounds that it finished."""
        abandon_calls(loop)
        loop.history.append(INTERRUPTED)
        self.progress.turn = None


def pending(history: History, progress: Progress) -> list[Record]:
    """The calls that wait for approval."""
    calls = (call for call in history.unanswered() if call.id in progress.awaiting)
    return [Record(id=call.id, name=call.name, arguments=recorded(call.parsed())) for call in calls]
