"""The shape of a report, which is also its JSON. docs/insights.md says what each figure counts."""

from typing import Literal

from msgspec import Struct, field


class Spending(Struct, kw_only=True):
    model_requests: int = 0
    tokens: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    """The part of `prompt_tokens` that the provider had cached."""
    completion_tokens: int = 0
    cost: float | None = None
    """In US dollars, of the requests whose price is known. It is `None` if there are none."""
    unpriced_requests: int = 0
    estimated_requests: int = 0
    """Those whose provider reported no tokens."""


class ModelSpending(Spending):
    model: str


class ConversationSpending(Spending):
    conversation: str


class Ratings(Struct):
    up: int = 0
    down: int = 0


class Waits(Struct):
    """In seconds."""

    count: int = 0
    median: float | None = None
    p90: float | None = None
    longest: float | None = None


class FunnelQuestion(Struct):
    question: str
    reached: int = 0
    answered: int = 0
    asked_again: int = 0
    corrected: int = 0
    cancelled: int = 0
    left: int = 0


class Funnel(Struct):
    dialog: str
    questions: list[FunnelQuestion]


class Example(Struct):
    conversation: str
    action: int


class FrequentText(Struct):
    text: str
    """As it was last written."""
    count: int
    conversations: int
    dialog: str | None
    question: str | None
    examples: list[Example]
    """The latest few, newest first."""


class Figures(Spending, kw_only=True):
    conversations: int = 0
    finished: int = 0
    with_operator: int = 0
    abandoned: int = 0
    failed: int = 0
    greeting_only: int = 0
    ongoing: int = 0
    transferred: int = 0
    transfers_timed_out: int = 0
    ratings: Ratings = field(default_factory=Ratings)
    first_reply_seconds: Waits = field(default_factory=Waits)
    operator_wait_seconds: Waits = field(default_factory=Waits)
    funnels: list[Funnel] = []
    not_understood_count: int = 0
    not_understood: list[FrequentText] = []
    no_article_count: int = 0
    no_article: list[FrequentText] = []
    models: list[ModelSpending] = []
    usage_by_conversation: list[ConversationSpending] = []


class Group(Figures, kw_only=True):
    key: str
    """A date, or the digest of a version."""
    since: str
    """When the day began, or when the version was first used within the period."""


class Report(Figures, kw_only=True):
    bot: str
    since: str
    until: str
    timezone: str
    by: Literal["day", "version"] | None = None
    groups: list[Group] = []
    """Oldest first."""


OUTCOMES = ("finished", "with_operator", "abandoned", "failed", "greeting_only", "ongoing")
"""Each conversation has exactly one."""
