"""What is stored of the agent loop, beside its messages."""

from __future__ import annotations

import os

from msgspec import Struct, field

from cuecard.events import StopReason
from cuecard.messages import Message, ToolCall, Usage
from cuecard.models.protocol import Reply
from cuecard.storage.unit_of_work import Spans

KIND = "agent"


class Rejection(Struct, omit_defaults=True):
    """An answer that was not accepted. The model sees it for the rest of the turn, but it is no part of the history."""

    answer: str
    reason: str
    before_call: str = ""
    """The id of the first call that the model made afterwards."""


class InnerRun(Struct, omit_defaults=True):
    """The conversation of an agent that a call has started."""

    state: AgentState
    pending: list[ToolCall] = []
    """Its calls that need approval, under the ids by which the outer conversation knows them."""


class Spent(Struct, omit_defaults=True):
    """What counts against a turn's limits."""

    requests: int = 0
    tokens: int = 0
    calls: list[str] = []
    """The idempotency keys of its tool calls, so that one that is taken up again counts once."""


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
    inner: dict[str, InnerRun] = {}
    """By the id of the call."""
    denied: dict[str, str] = {}
    """The reasons for the denied calls of inner agents, which have yet to hear of them."""
    rejections: list[Rejection] = []
    handoffs: int = 0
    spent: Spent | None = None

    def next_round(self, first_call: str) -> Turn:
        for rejection in self.rejections:
            rejection.before_call = rejection.before_call or first_call
        turn = Turn(self.max_rounds, self.rounds + 1, self.retries, self.may_summarise, os.urandom(12).hex())
        turn.rejections, turn.handoffs, turn.spent = self.rejections, self.handoffs, self.spent
        return turn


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
        usage = reply.usage_or_estimate(estimate)
        self.add_usage(usage)
        return usage

    def add_usage(self, usage: Usage) -> None:
        self.turn_usage += usage
        self.usage += usage

    @property
    def awaiting(self) -> list[str]:
        """The ids of the calls that need approval."""
        return self.turn.awaiting if self.turn else []


class Attachment(Struct):
    """A file that a server's user has sent. An upload stays in the store until the model is to see it."""

    type: str
    url: str
    caption: str


class AgentState(Struct, omit_defaults=True):
    """A Python agent's conversation."""

    progress: Progress = field(default_factory=Progress)
    prompted: bool = False
    """The history's system message is the agent's own, and so follows its `system_prompt`."""
    queued: list[str | Attachment] = []
    """Messages that a server has taken, and that wait for the turn before them to end."""
    locale: str | None = None
    """The language of what a server itself says to the user."""
    archive: Spans | None = None
    """The messages for which the history's summary stands. Storage format 1 did not keep track of them."""
    stop_reason: StopReason = "done"
    """How the latest turn ended."""
    route: list[str] = []
    """The names of the handoffs that lead from the first agent to the one that has the conversation."""
    handoff: str = ""
    """The handoff that takes effect once the open calls are answered."""
    transfer: str = ""
    """The id of the call of `transfer_to_operator` that waits for an operator."""
    exchange: list[Message] = []
    """What was said during a takeover, until the open calls allow it into the history."""
