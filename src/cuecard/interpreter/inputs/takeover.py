"""The interpreter's side of a takeover: standing still during it, and going on afterwards."""

from collections.abc import Sequence

from msgspec.structs import replace

from cuecard.actions import Action, TextAction, UserAttachment, UserLocation, UserMessage, described, spoken
from cuecard.errors import ScriptRuntimeError
from cuecard.inputs import Input, MessageInput
from cuecard.interpreter import privacy
from cuecard.interpreter.effects import Redact
from cuecard.interpreter.inputs.private_replies import private_question, protect_from_operator
from cuecard.interpreter.inputs.timers import postpone_expiry
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.state import (
    AgentWait,
    Asking,
    Awaiting,
    Handoff,
    Question,
    Repairing,
    Repeat,
    Suspended,
    Transferring,
    Wait,
)
from cuecard.interpreter.stdlib.flow import end, give_up
from cuecard.messages import Message, colleague


def suspend(machine: Machine) -> None:
    """In place of running on, keep the result with which the script would have."""
    if machine.stack and not isinstance(machine.stack[-1], Wait):
        if isinstance(machine.result, Exception):
            machine.stack.append(Suspended(error=machine.masked(str(machine.result))))
        else:
            machine.stack.append(Suspended(machine.result))


def record_input(machine: Machine, input: Input) -> None:
    shown = protect_from_operator(machine, input) if isinstance(input, MessageInput) else None
    seen = input.seen if input.seen < machine.state.actions else None
    machine.act(input.type, (shown or input.payload).to_dict(), sender="user", input=input.id, seen=seen)
    if shown and isinstance(input, MessageInput):
        machine.effects.append(Redact(replace(input, payload=shown)))
        _set_private_question_aside(machine)


def _set_private_question_aside(machine: Machine) -> None:
    """The one thing that the bot says during a takeover. Unwarned, the user could send a secret to the operator."""
    from cuecard.understanding.phrases import phrase

    question = private_question(machine)
    if question and question.set_aside <= question.asked:
        machine.act("text", {"message": phrase("set_aside", machine.locale)})
        question.set_aside = machine.state.actions


def resume(machine: Machine, outcome: str, seconds: float, answered: Sequence[Action], rest: Sequence[Action]) -> None:
    """Go on after so many seconds. The operator has replied to what is `answered`, and to none of the `rest`."""
    state = machine.state
    state.renew_limits()
    state.released = state.actions
    _postpone_timers(machine, seconds)
    if state.running and (answered or rest):
        postpone_expiry(machine)
    if outcome == "closed":
        state.early, state.unanswered, state.opening = [], [], ""
        return end(machine, "__closed__")
    _tell_agents(machine, answered, rest)
    if answered:
        state.early, state.unanswered, state.opening = [], [], ""
    state.unanswered += [said for said in map(_said, rest) if said.strip() and said != privacy.MASK]
    state.transferred_from = []
    for question in machine.stack:
        if isinstance(question, Question) and question.asked:
            question.displaced = True
            if isinstance(question, Asking):
                question.outlasted_takeover = True
    return _end_wait(machine, outcome)


def _end_wait(machine: Machine, outcome: str) -> None:
    match machine.stack[-1:]:
        case [Suspended(result=result, error=error)]:
            machine.finish(result if error is None else ScriptRuntimeError(error))
        case [Transferring()] if outcome != "abandoned":  # else it has yet to be in the queue
            machine.state.transferred_from = [routine.name for routine in machine.active()]
            give_up(machine, outcome == "released")
        case [Question()] if not machine.state.unanswered:  # else it is put again after those have had their reply
            machine.push(Repeat())


def _postpone_timers(machine: Machine, seconds: float) -> None:
    state = machine.state
    if state.expires_at is not None:
        state.expires_at += seconds
    for scheduled in state.scheduled:
        scheduled.at += seconds
    for entry in machine.stack:
        if isinstance(entry, Asking | Awaiting) and entry.deadline is not None:
            entry.deadline += seconds
    if machine.stack and isinstance(question := machine.stack[-1], Asking) and question.deadline is not None:
        question.remaining = max(0, question.deadline - machine.time)


def _tell_agents(machine: Machine, answered: Sequence[Action], rest: Sequence[Action]) -> None:
    """An agent that has handed off hears of it from the dialog. One that has not begun reads the transcript."""
    for action in [*answered, *rest]:
        machine.overhear(colleague(action.operator) if action.operator else "User", _said(action))
    messages = [_as_message(action) for action in answered if _said(action).strip()]
    for entry, above in zip(machine.stack, [*machine.stack[1:], None], strict=False):
        if isinstance(entry, AgentWait) and entry.purpose != "complete" and not isinstance(above, Handoff):
            entry.inbound += messages if entry.progress or isinstance(entry, Repairing) else []
        if isinstance(entry, Repairing):
            entry.unprompted = True  # what the user has said since may have taken their answer back


def _as_message(action: Action) -> Message:
    return spoken(action) or Message("user", _said(action))


def _said(action: Action) -> str:
    if isinstance(action, UserAttachment | UserLocation):
        return described(action)
    assert isinstance(action, TextAction | UserMessage)
    return action.payload.message if isinstance(action, TextAction) else action.payload.text
