"""Statements that wait for the user or for an event."""

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter import matching
from cuecard.interpreter.machine import Machine, stage
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.state import AnyEntry, Asking, Awaiting, Closing, Prompting, Repeat
from cuecard.interpreter.stdlib.flow import invoke
from cuecard.interpreter.stdlib.output import send, speech
from cuecard.interpreter.stdlib.widgets import answer_to, hint_for, offers
from cuecard.interpreter.values.coerce import duration
from cuecard.interpreter.values.operators import read
from cuecard.interpreter.values.types import Utterance, Value, listed, text


def wait_for_user(machine: Machine, wait: AnyEntry) -> None:
    if any(isinstance(entry, Closing) for entry in machine.stack):
        raise ScriptRuntimeError("the conversation is ending, so `__closed__` and `__timeout__` cannot wait for input")
    machine.wait(wait)
    machine.push(Repeat())


@builtin(converses=True)
def ask(
    machine: Machine,
    question: Value,
    *,
    expecting: Value = None,
    quick_replies: Value = None,
    timeout: Value = None,
    default: Value = None,
    class_: Value = None,
    as_: Value = None,
    delay: Value = None,
    typing_indicator: Value = None,
) -> None:
    expecting = matching.with_labels(expecting, lambda option: option in machine.version.literals)
    replies, widgets = offers(expecting)
    delivery = {"as_": as_, "delay": delay, "typing_indicator": typing_indicator}
    said = speech(machine, question, replies if quick_replies is None else quick_replies, class_, **delivery)
    actions = [said, *(["template", widget, {}] for widget in widgets)]
    seconds = duration(machine.constant("ask_timeout") if timeout is None else timeout)
    wait_for_user(machine, Asking(actions, None if expecting == [] else expecting, default, seconds))


@builtin(converses=True)
def prompt(
    machine: Machine, texts: Value = None, *, dialog: Value = None, quick_replies: Value = None, class_: Value = None
) -> None:
    wordings = [text(one) for one in listed(texts) if one is not None]
    wait_for_user(machine, Prompting(wordings, [quick_replies, class_], dialog and text(dialog)))


@builtin("await", converses=True)
def await_(machine: Machine, event: Value, *, timeout: Value = None) -> None:
    name = event if isinstance(event, str) else read(event, "event")
    if not name:
        raise ScriptRuntimeError('`await` needs an event, as in `await event("paid")`')
    seconds = duration(timeout)
    wait_for_user(machine, Awaiting(text(name), seconds, machine.time_after(seconds)))


def read_answer(machine: Machine, question: Asking, message: Utterance) -> Utterance | None:
    """The message as a clear answer to the question, or `None`."""
    _type, payload, _delivery = question.actions[0]
    return answer_to(machine, question.expecting, message, payload["message"])


def ask_again(machine: Machine) -> None:
    """After a message that nothing took, say what is wanted, and put the waiting question again."""
    match machine.stack[-1:]:
        case [Asking(expecting=expecting)] if expecting is not None and (hint := hint_for(machine, expecting)):
            send(machine, *speech(machine, hint))
    machine.push(Repeat())


@stage(Repeat)
def _put_question(machine: Machine, _: Repeat) -> None:
    match machine.stack[-1:]:
        case [Asking() as question]:
            question.asked = question.asked or machine.state.actions + 1
            question.deadline = machine.time_after(question.timeout)
            for action in question.actions:
                send(machine, *action)
        case [Awaiting(arrived=event)] if event:
            machine.finish(event)
        case [Prompting(dialog=str(name))]:
            invoke(machine, name)
        case [Prompting() as question] if question.texts:
            question.asked = question.asked or machine.state.actions + 1
            replies, class_ = question.options
            said = question.texts[min(question.count, len(question.texts) - 1)]
            question.count += 1
            send(machine, *speech(machine, said, _labels(machine) if replies is None else replies, class_))


def _labels(machine: Machine) -> list[str]:
    """The choices that the prompting dialog's inner dialogs offer."""
    labels = []
    for dialog in filter(machine.applies, next(machine.active()).inner):
        if "label" in dialog.heads:
            labels.append(text(machine.evaluate(dialog.heads["label"])))
        elif "trigger" in dialog.heads:
            trigger = machine.evaluate(dialog.heads["trigger"])
            labels += matching.labels([one for one in listed(trigger) if not isinstance(one, str)])
    return list(dict.fromkeys(labels))
