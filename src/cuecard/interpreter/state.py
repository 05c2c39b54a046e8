"""All that a bot's conversation is, as data.

The stack holds three kinds of entry, and the one on top says what happens next: a `Frame` runs, a `Stage` is the
interpreter's own next move, and a `Wait` stops everything until the engine or the user ends it. Dropping entries is all
it takes to cancel a question, its timer, a handoff or an agent.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, Self, TypeAlias, TypeVar, get_args

from msgspec import Struct, field, structs

from cuecard.agent.state import Progress
from cuecard.interpreter.requests import Request
from cuecard.interpreter.values.types import Value
from cuecard.messages import Message

S = TypeVar("S", bound=Struct)
Variables: TypeAlias = dict[str, Value]


class Entry(Struct, tag_field="is", omit_defaults=True):
    """Tags and field names are stored, so they stay as they are when a class or an attribute is renamed."""


class Frame(Entry, tag="frame"):
    routine: str
    at: str = ""
    """The slot of the call that it has reached; empty until it starts."""
    locals: Variables = {}
    temporaries: Variables = field(name="held", default_factory=dict)


class Stage(Entry):
    """What the interpreter does once all above it has ended."""


class Accept(Stage, tag="accept"):
    """Offer `message` to whatever waits for one."""


class Resolve(Stage, tag="resolve"):
    """Look for a dialog that `message` triggers, or with `fallback` else for `__unknown__`."""

    fallback: bool = True


class Notify(Stage, tag="notify"):
    """Offer `event` to an `await`, or else to the dialogs."""


class Interrupted(Stage, tag="interrupted"):
    """Tell the dialog below that control has come back to it."""


class Repeat(Stage, tag="repeat"):
    """Put the waiting question again."""


class ToolRun(Stage):
    call_id: str
    name: str
    since: float


class Handoff(ToolRun, tag="handoff"):
    """Give the agent below what was said while its dialog tool ran."""

    lines: list[str] = []


class TaskTool(ToolRun, tag="tasktool"):
    """Give the agent below the result of its task tool."""


class Handled(Stage, tag="handled"):
    """An `__error__` dialog has ended, and so does the dialog that owns it, if it has one."""

    owned: bool
    in_root: bool = False
    """The error came from `__root__`, which would only meet it again."""


class Raise(Stage, tag="raise"):
    message: str


class Closing(Stage, tag="closing"):
    """`__closed__` has ended."""


class Wait(Entry):
    pass


class Question(Wait, kw_only=True):
    asked: int = 0
    """The number of the action that first put it."""


class Asking(Question, tag="asking"):
    actions: Value
    expecting: Value = None
    default: Value = None
    timeout: float | None = None
    deadline: float | None = None


class Prompting(Question, tag="prompting"):
    texts: Value
    options: Value
    dialog: str | None = None
    count: int = 0


class Awaiting(Wait, tag="awaiting"):
    event: str
    timeout: float | None = None
    deadline: float | None = None
    arrived: Value = None
    """The event, if it came while another dialog was running."""


class AgentWait(Wait, tag="consulting"):
    """An `agentloop`, or with the purpose `complete` an `LLM.complete`."""

    purpose: Literal["loop", "legacy", "complete"]
    prompt: Value
    bindings: Value = None
    progress: Progress | None = None
    inbound: list[Message] = []
    """For the engine to add to the history."""
    filed: bool = False
    """The prompt is one from a file, and follows that file's changes."""
    lead: int = 0
    """How many of the history's first messages the prompt wrote."""
    outdated: bool = False
    announced: str = ""
    """The last round for which `pre_perform_tool_calls` has run."""


class Requesting(Wait, tag="requesting"):
    """Something for the engine to do. Once `sent`, only what is safe to repeat is tried again."""

    service: str
    request: Value
    """The request's fields. They are script values, and so are stored without their secrets."""
    sent: bool = False

    @classmethod
    def of(cls, request: Request) -> Self:
        return cls(str(request.__struct_config__.tag), structs.asdict(request))

    @property
    def typed(self) -> Request:
        request: Request = _REQUESTS[self.service](**self.request or {})
        return request


_REQUESTS = {kind.__struct_config__.tag: kind for kind in get_args(Request)}


AnyEntry: TypeAlias = (
    Frame
    | (Accept | Resolve | Notify | Interrupted | Repeat | Handoff | TaskTool | Handled | Raise | Closing)
    | (Asking | Prompting | Awaiting | AgentWait | Requesting)
)


class Scheduled(Struct):
    at: float
    to: Value
    event: Value
    span: float = 0
    """How far ahead it was scheduled."""
    id: str = ""


class State(Struct, omit_defaults=True):
    seed: str
    """All randomness follows from this and `draws`."""
    user_id: str
    conversation_id: str
    frontend: str
    locale: str | None = None
    timezone: str | None = None
    program: str = ""
    """The digest of the version that it runs."""
    stack: list[AnyEntry] = []
    variables: Variables = {}
    running: bool = False
    """False before the start, and after a close, a stop or an error that nothing handled."""
    failure: str = ""
    """That error."""
    draws: int = 0
    steps: int = 0
    """Spent since the last input."""
    actions: int = 0
    visits: dict[str, int] = {}
    """For each `once`."""
    remembered: dict[str, str] = {}
    """What the user's record held when it was last seen, as JSON by path."""
    early: list[dict[str, Any]] = []
    """Messages typed before a handoff's question, which wait for the agent."""
    opening: str = ""
    """The kind of input that started the conversation, until `main` has had its turn."""
    scheduled: list[Scheduled] = []
    expires_at: float | None = None
    transcript_start: int = 0
    """The action at which the transcript begins. `summary` stands for what came before."""
    summary: str = ""

    @property
    def idle(self) -> bool:
        """Whether a message would start the conversation afresh."""
        return not (self.running or self.stack)


def with_values(state: State, change: Callable[[Value], Value]) -> State:
    """A copy in which each script value has been through `change`: the way to and from the stored form."""

    def changed(struct: S) -> S:
        values, maps = _value_fields(type(struct))
        fields = {name: change(getattr(struct, name)) for name in values}
        fields |= {name: {key: change(value) for key, value in getattr(struct, name).items()} for name in maps}
        return structs.replace(struct, **fields)

    copy = changed(state)
    copy.stack, copy.scheduled = list(map(changed, state.stack)), list(map(changed, state.scheduled))
    return copy


def values_in(entry: Entry) -> list[Value]:
    return [getattr(entry, name) for name in _value_fields(type(entry))[0]]


@cache
def _value_fields(kind: type[Struct]) -> tuple[list[str], list[str]]:
    fields = structs.fields(kind)
    return [f.name for f in fields if f.type is Any], [f.name for f in fields if f.type == Variables]
