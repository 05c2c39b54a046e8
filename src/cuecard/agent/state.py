"""What is stored of the agent loop, beside its messages."""

from msgspec import Struct, field

from cuecard.messages import Message, Usage
from cuecard.models.protocol import Reply
from cuecard.storage.conversations import Spans

KIND = "agent"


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
    refused: bool = False
    """Whether the provider has ever refused a request for what it held."""

    def begin(self, max_rounds: int) -> None:
        self.turn, self.turn_usage = Turn(max_rounds), Usage()

    def spend(self, reply: Reply, estimate: int) -> Usage:
        """Count a request, by our own estimate if the provider gave no count."""
        usage = reply.usage or Usage(estimate, reply.message.tokens)
        self.turn_usage += usage
        self.usage += usage
        return usage

    @property
    def awaiting(self) -> list[str]:
        """The ids of the calls that need approval."""
        return self.turn.awaiting if self.turn else []


class AgentState(Struct, omit_defaults=True):
    """A Python agent's conversation."""

    progress: Progress = field(default_factory=Progress)
    prompted: bool = False
    """The history's system message is the agent's own, and so follows its `system_prompt`."""
    queued: list[str] = []
    """Messages that a server has taken, and that wait for the turn before them to end."""
    locale: str | None = None
    """The language of what a server itself says to the user."""
