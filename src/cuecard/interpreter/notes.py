"""Telling insights what happens at a script's questions."""

from collections.abc import Sequence

from cuecard.insights.notes import Note, NoteKind, Position, ScriptedQuestion
from cuecard.interpreter import privacy
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.question_names import question_at
from cuecard.interpreter.state import Answered, AnyEntry, Awaiting, Frame, Question, Repairing, Wait


def at_question(machine: Machine, kind: NoteKind) -> None:
    """Note something about the question on top of the stack. A read-back is not one of the script's."""
    if question := _written(machine, machine.stack[-2:]):
        machine.effects.append(Note(kind, question))


def at_open_question(machine: Machine, kind: NoteKind) -> None:
    machine.effects.append(Note(kind, _open_question(machine)))


def corrected(machine: Machine, earlier: Answered) -> None:
    machine.effects.append(Note("corrected", _written(machine, [*earlier.frames[-1:], earlier.question])))


def not_understood(machine: Machine, said: str, *, private: bool = False) -> None:
    shown = privacy.MASK if private else machine.masked(said)
    machine.effects.append(Note("not_understood", _open_question(machine), shown))


def position(machine: Machine, time: float) -> Position:
    question = _open_question(machine)
    waits_for_event = bool(machine.stack) and isinstance(machine.stack[-1], Awaiting)
    return Position(machine.version.digest, time, question, question.needs_answer if question else waits_for_event)


def _open_question(machine: Machine) -> ScriptedQuestion | None:
    """The one that the customer has before them, also during its repair or read-back."""
    stack = machine.stack
    for at in reversed(range(1, len(stack))):
        entry = stack[at]
        if isinstance(entry, Question) and (question := _written(machine, stack[at - 1 : at + 1])):
            return question
        if isinstance(entry, Wait) and not isinstance(entry, Question | Repairing):
            break
    return None


def _written(machine: Machine, entries: Sequence[AnyEntry]) -> ScriptedQuestion | None:
    match entries:
        case [Frame() as frame, Question()]:
            return question_at(machine.version, frame.routine, frame.at)
    return None
