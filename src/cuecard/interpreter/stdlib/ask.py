"""Statements that wait for the user, an event or an operator."""

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter import matching, notes, privacy, rewind
from cuecard.interpreter.machine import Machine, stage
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.state import AnyEntry, Asking, Awaiting, Closing, Prompting, Question, Repeat, Transferring
from cuecard.interpreter.stdlib import answers
from cuecard.interpreter.stdlib.flow import invoke
from cuecard.interpreter.stdlib.output import send, speech
from cuecard.interpreter.stdlib.widgets import errors_in, hint_for, offers
from cuecard.interpreter.values.coerce import duration
from cuecard.interpreter.values.operators import read
from cuecard.interpreter.values.texts import as_text
from cuecard.interpreter.values.types import Utterance, Value, listed, text, truthy
from cuecard.language.signatures import PREFILLED_CONSENT

TRANSFER_SECONDS = 600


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
    prefill: Value = None,
    private: Value = None,
    class_: Value = None,
    as_: Value = None,
    delay: Value = None,
    typing_indicator: Value = None,
) -> None:
    expecting = matching.with_labels(expecting, lambda option: option in machine.version.literals)
    replies, widgets = offers(machine, expecting)
    delivery = {"as_": as_, "delay": delay, "typing_indicator": typing_indicator}
    said = speech(machine, question, replies if quick_replies is None else quick_replies, class_, **delivery)
    actions = [said, *(["template", widget, {}] for widget in widgets)]
    seconds = duration(machine.constant("ask_timeout") if timeout is None else timeout)
    asking = Asking(actions, None if expecting == [] else expecting, default, seconds, private=truthy(private))
    if asking.private and any(reply["content_type"] != "text" for reply in replies if isinstance(reply, dict)):
        raise ScriptRuntimeError('an upload cannot be `private:`; for a place, ask with `input_method("location")`')
    for widget in widgets if asking.private else ():
        widget["input_method"]["private"] = True  # so that a client stores nothing of what is entered
    known = machine.state.password_fields
    known += [path for path in privacy.password_fields(asking.expecting) if path not in known]
    if prefill is not None:
        if answers.is_yes_no(machine, asking):
            raise ScriptRuntimeError(PREFILLED_CONSENT)
        if privacy.is_private(asking):
            raise ScriptRuntimeError("a private question takes no `prefill:`, since no model may know its answer")
        asking.prefill = prefill
    wait_for_user(machine, asking)


@builtin(converses=True)
def prompt(
    machine: Machine, texts: Value = None, *, dialog: Value = None, quick_replies: Value = None, class_: Value = None
) -> None:
    wordings = [as_text(one) for one in listed(texts) if one is not None]
    wait_for_user(machine, Prompting(wordings, [quick_replies, class_], dialog and text(dialog)))


@builtin("await", converses=True)
def await_(machine: Machine, event: Value, *, timeout: Value = None) -> None:
    name = event if isinstance(event, str) else read(event, "event")
    if not name:
        raise ScriptRuntimeError('`await` needs an event, as in `await event("paid")`')
    seconds = duration(timeout)
    rewind.no_way_back(machine, "waited for an event")
    wait_for_user(machine, Awaiting(text(name), seconds, machine.time_after(seconds)))


@builtin(converses=True)
def transfer_to_operator(machine: Machine, reason: Value = None, *, timeout: Value = None) -> None:
    if (seconds := duration(TRANSFER_SECONDS if timeout is None else timeout)) is None:
        raise ScriptRuntimeError('a user cannot wait for an operator for ever; give a `timeout:` such as "1h"')
    rewind.no_way_back(machine, "asked for an operator")
    wait_for_user(machine, Transferring(text(machine.masked(reason)), seconds))


def ask_again(machine: Machine) -> None:
    """After a message that nothing took, say what is wanted, and put the waiting question again."""
    match machine.stack[-1:]:
        case [Asking(expecting=expecting)] if expecting is not None and (hint := hint_for(machine, expecting)):
            send(machine, *speech(machine, hint))
    machine.push(Repeat())


def refuse_widget_data(machine: Machine, message: Utterance, *, early: bool) -> None:
    """After a widget's value that no question took, say so, and put the waiting question again with the reasons."""
    from cuecard.understanding.phrases import hint

    question = machine.stack[-1] if machine.stack else None
    actions = [*question.actions] if isinstance(question, Asking) else []
    has_errors = False
    for at, (type, payload, delivery) in enumerate(actions[1:], 1):
        widget = payload["input_method"]
        errors = [] if early else errors_in(machine, widget, message)
        actions[at] = [type, payload | {"input_method": widget | {"errors": errors}}, delivery]
        has_errors = has_errors or bool(errors)
    # An early one is mostly a second tap, and one without words is a timer's.
    is_unnoticed = early or not text(message).strip()
    if (has_errors or not is_unnoticed) and (said := hint("unfit" if has_errors else "unasked", machine.locale)):
        send(machine, *speech(machine, said))
    if isinstance(question, Asking):
        notes.at_question(machine, "repeated")
        _put(machine, question, actions)
    else:
        machine.push(Repeat())


@stage(Repeat)
def _put_question(machine: Machine, _: Repeat) -> None:
    if machine.stack and isinstance(put := machine.stack[-1], Question):
        notes.at_question(machine, "repeated" if put.asked else "asked")
    if machine.stack and isinstance(new := machine.stack[-1], Question) and not new.asked:
        rewind.note_changes(machine.state)
        if isinstance(new, Asking) and (known := answers.known_answer(machine, new)) is not None:
            return answers.accept_in_place_of_reply(machine, known)
    match machine.stack[-1:]:
        case [Asking() as question]:
            _put(machine, question, question.actions)
        case [Awaiting(arrived=event)] if event:
            machine.finish(event)
        case [Prompting(dialog=str(name))]:
            invoke(machine, name)
        case [Prompting() as question] if question.texts:
            question.count += 1
            _, class_ = question.options
            _show(machine, question, [speech(machine, question.text, prompt_choices(machine, question), class_)])
    return None


def _put(machine: Machine, question: Asking, actions: list[Value]) -> None:
    seconds = question.timeout if question.remaining is None else question.remaining
    question.deadline, question.remaining = machine.time_after(seconds), None
    _show(machine, question, actions)
    if question.private:
        machine.state.private_span = question.asked, machine.state.actions


def _show(machine: Machine, question: Question, actions: list[Value]) -> None:
    """Send a question's text, and then any widgets."""
    send(machine, *actions[0])
    if not question.asked or question.displaced:
        question.asked, question.displaced = machine.state.actions, False
    for entry in machine.stack[:-1]:
        if isinstance(entry, Question):
            entry.displaced = True
    for action in actions[1:]:
        machine.state.has_shown_widget = True
        send(machine, *action)


def prompt_choices(machine: Machine, question: Prompting) -> Value:
    """Its own quick replies, or else the choices that the prompting dialog's inner dialogs offer."""
    if (replies := question.options[0]) is not None:
        return replies
    labels = []
    for dialog in filter(machine.applies, next(machine.active()).inner):
        if "label" in dialog.heads:
            labels.append(text(machine.evaluate(dialog.heads["label"])))
        elif "trigger" in dialog.heads:
            trigger = machine.evaluate(dialog.heads["trigger"])
            labels += matching.labels([one for one in listed(trigger) if not isinstance(one, str)])
    return list(dict.fromkeys(labels))
