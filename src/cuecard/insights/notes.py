"""What an engine tells the recorder, beyond what its actions show."""

from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct

NoteKind: TypeAlias = Literal[
    "started",
    "ended",
    "error",
    "timed_out",
    "asked",
    "repeated",
    "answered",
    "corrected",
    "cancelled",
    "not_understood",
]


class ScriptedQuestion(Struct):
    """An `ask` or a `prompt` as its author wrote it."""

    id: str
    """The same in every version that has this wording in this dialog."""
    dialog: str
    wording: str
    line: int
    """Counted from the start of its dialog."""
    is_menu: bool
    """A `prompt`, which is put again after every dialog that it starts."""
    needs_answer: bool
    """Whether something is left unfinished without one."""
    stored_in: object = None
    """The store that is known to have it."""


class Note(Struct):
    kind: NoteKind
    question: ScriptedQuestion | None = None
    said: str = ""
    """What was not understood, without private answers and tokens."""


class Position(NamedTuple):
    """Where a conversation is at a commit."""

    version: str
    time: float
    question: ScriptedQuestion | None = None
    midway: bool = False
    """It waits in the middle of something: for an answer that it needs, an event or an approval."""
