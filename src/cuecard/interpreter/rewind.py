"""Taking a handoff back to one of its earlier questions.

With each answer, the handoff keeps a copy of its frames, and the old values of the globals that changed afterwards.
Going back restores both. The dialog then runs on, without asking or saying again what still stands.
"""

import zlib

import msgspec

from cuecard.interpreter.state import (
    Answered,
    Asking,
    Frame,
    Handoff,
    Question,
    State,
    Variables,
    with_entry_values,
)
from cuecard.interpreter.values.types import Utterance, Value, plain

MAX_CHANGEABLE = 20
"""Each answer that can still be changed makes the stored state larger."""
REMEMBERED = "%"
"""Among the globals that are put back, the paths of the user's record start with this."""
_NOT_PUT_BACK = ("answer", "message", "event", "conversation")


def own_handoff(state: State, height: int | None = None) -> tuple[int, Handoff] | None:
    """The repairable handoff whose own dialog runs at this height, with its position. An interruption has none."""
    for at in reversed(range(len(state.stack[:height]))):
        entry = state.stack[at]
        if isinstance(entry, Handoff):
            return (at, entry) if entry.repairable else None
        if isinstance(entry, Question):
            return None
    return None


def record(state: State, answer: Utterance | None) -> None:
    """Note the end of the wait on top of the stack, with its answer if it has one."""
    if not (found := own_handoff(state, -1)):
        return
    at, handoff = found
    if answer is not None and isinstance(question := state.stack[-1], Asking):
        frames = [with_entry_values(entry, lambda value: value) for entry in state.stack[at + 1 : -1]]
        kept = None if answer.get("private") else answer
        handoff.answers.append(Answered(question, kept, site(state), frames))
        seal(handoff.answers[:-MAX_CHANGEABLE], f"only the last {MAX_CHANGEABLE} answers can be changed")
    handoff.before = _globals(state) if handoff.answers and not handoff.answers[-1].sealed else None


def site(state: State) -> str:
    """Where in the program the question on top of the stack is asked."""
    frame = state.stack[-2]
    assert isinstance(frame, Frame)
    return f"{frame.routine} {frame.at}"


def note_changes(state: State) -> None:
    """At a new question, keep the old values of the globals that have changed since the last answer."""
    if (found := own_handoff(state, -1)) and (before := found[1].before) is not None:
        handoff, now = found[1], _globals(state)
        for name in before.keys() | now.keys():
            if before.get(name) is not now.get(name) and before.get(name) != now.get(name):
                handoff.answers[-1].undo.setdefault(name, before.get(name))
        handoff.before = None


def _globals(state: State) -> Variables:
    variables = {name: value for name, value in state.variables.items() if name not in _NOT_PUT_BACK}
    return variables | {REMEMBERED + path: value for path, value in state.remembered.items()}


def no_way_back(state: State, effect: str) -> None:
    """The dialog is about to do something that must not be done twice, so its answers so far are final."""
    top = -1 if state.stack and not isinstance(state.stack[-1], Frame) else None
    if found := own_handoff(state, top):
        seal(found[1].answers, f"since that answer, the dialog has {effect}, which cannot be undone")
        found[1].before = None


def seal(answers: list[Answered], reason: str) -> None:
    for answered in answers:
        if not answered.sealed:
            answered.sealed, answered.frames, answered.undo, answered.said = reason, [], {}, []


def was_said(state: State, type: str, payload: Value) -> bool:
    """Note something that the dialog shows, and tell whether it had already shown this before it went back."""
    found = own_handoff(state) if state.stack and isinstance(state.stack[-1], Frame) else None
    if not found or not found[1].answers:
        return False
    handoff, digest = found[1], zlib.crc32(msgspec.json.encode([type, plain(payload)]))
    if not handoff.answers[-1].sealed:
        handoff.answers[-1].said.append(digest)
    if repeated := digest in handoff.said_before:
        handoff.said_before.remove(digest)
    return repeated


def go_back(state: State, at: int, index: int) -> dict[str, str | None]:
    """Make an answered question of the handoff at `at` the open one. Gives what to put back in the user's record."""
    handoff = state.stack[at]
    assert isinstance(handoff, Handoff)
    undone, handoff.answers = handoff.answers[index:], handoff.answers[:index]
    handoff.kept = undone[1:] + handoff.kept
    handoff.said_before += [digest for answered in undone for digest in answered.said]
    state.stack[at + 1 :] = [*undone[0].frames, undone[0].question]
    old: Variables = {}
    for answered in reversed(undone):
        old |= answered.undo
    seal(undone, "it is being answered anew")
    state.variables |= {name: value for name, value in old.items() if not name.startswith(REMEMBERED)}
    return {name.removeprefix(REMEMBERED): value for name, value in old.items() if name.startswith(REMEMBERED)}


def take_kept(state: State) -> Answered | None:
    """What the question on top of the stack was answered before the dialog went back."""
    if found := own_handoff(state, -1):
        kept, here = found[1].kept, site(state)
        return next((kept.pop(at) for at, answered in enumerate(kept) if answered.site == here), None)
    return None
