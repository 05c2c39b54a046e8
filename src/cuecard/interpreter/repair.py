"""Conversation repair: what a model may do about a reply that a handoff's question could not use.

A `Repairing` entry above the question gives the loop's model the floor. The model can only propose. A value reaches the
script if the rules find it in the customer's words, or once the customer has confirmed it.
"""

import logging
from copy import deepcopy

import msgspec

from cuecard.events import Acted
from cuecard.interpreter import matching, privacy, rewind
from cuecard.interpreter.machine import Machine, stage
from cuecard.interpreter.state import (
    AgentWait,
    Answered,
    Asking,
    Cancelling,
    Confirming,
    Frame,
    Handoff,
    Prompting,
    Question,
    Repairing,
    Repeat,
)
from cuecard.interpreter.stdlib import answers
from cuecard.interpreter.stdlib.ask import ask_again, wait_for_user
from cuecard.interpreter.stdlib.output import speech
from cuecard.interpreter.stdlib.remember import record_paths
from cuecard.interpreter.stdlib.widgets import matchers_of
from cuecard.interpreter.values.types import Utterance, Value, text
from cuecard.messages import Message
from cuecard.models.repair import INSTRUCTION, AnsweredQuestion, OpenQuestion, PausedDialog


class Refusal(Exception):
    """A call that the model may not make. The message tells it why."""


def open_question(machine: Machine) -> Asking | Prompting | None:
    """The question on top of the stack, if a model can repair replies to it."""
    match machine.stack[-1:]:
        case [Asking() | Prompting() as question] if (handoff := machine.state.handoff) and handoff.repairable:
            return question
    return None


def begin(machine: Machine, message: Utterance, *, early: bool) -> None:
    """Give the message to the loop's model. An `early` one was not written in reply to the open question."""
    agent = next(one for one in reversed(machine.stack) if isinstance(one, AgentWait))
    entry = Repairing(
        "repair", agent.prompt, agent.bindings, filed=agent.filed, lead=agent.lead, reads=agent.reads, early=early
    )
    entry.rendered, entry.outdated, entry.said = agent.rendered, agent.outdated, [text(message)]
    entry.inbound.append(Message("user", machine.masked(text(message))))
    machine.wait(entry)


def describe(machine: Machine) -> str:
    """The paused dialog, as the model reads it."""
    entry, question, handoff = _parts(machine)
    shown = OpenQuestion(question.text)
    if isinstance(question, Asking):
        shown.choices, shown.yes_no = answers.choices(question), answers.is_yes_no(machine, question)
        if question.expecting is not None and not shown.choices:
            shown.expecting = text(matchers_of(question.expecting)) or "what only the user can enter"
        shown.user_said = _leading_answer(machine, entry, question)[0] if shown.yes_no else ""
    answered = [
        AnsweredQuestion(number, one.question.text, _shown(one), answers.choices(one.question))
        for number, one in enumerate(handoff.answers, 1)
    ]
    paused = PausedDialog(INSTRUCTION, handoff.name, handoff.lines, answered, shown)
    return text(machine.masked(msgspec.to_builtins(paused)))


def _shown(answered: Answered) -> str:
    return privacy.MASK if answered.answer is None else text(answered.answer)


def _parts(machine: Machine) -> tuple[Repairing, Asking | Prompting, Handoff]:
    question, entry = machine.stack[-2:]
    handoff = machine.state.handoff
    assert isinstance(entry, Repairing) and isinstance(question, Asking | Prompting) and handoff
    return entry, question, handoff


def note(machine: Machine, kind: str, detail: str = "") -> None:
    """Keep a record of a repair, for the terminal and the inspector."""
    handoff = machine.state.handoff
    machine.act(
        "repair", {"kind": kind, "dialog": handoff.name if handoff else "", "detail": detail}, visibility="internal"
    )


# How a repair ends without one of its tools


def answered_aside(machine: Machine) -> None:
    """The model has spoken. A yes that follows may be meant for its words, until the question is put again."""
    _, question, _ = _parts(machine)
    question.displaced |= isinstance(question, Asking) and answers.is_yes_no(machine, question)
    note(machine, "side_answer")
    machine.finish()
    machine.push(Repeat())


def abandon(machine: Machine, reason: str) -> None:
    machine.log(logging.WARNING, f"the question is put again, as the model gave no help: {reason}")
    note(machine, "failed")
    machine.finish()
    ask_again(machine)


# The three tools


def answer_question(machine: Machine, value: Value) -> None:
    entry, question, _ = _parts(machine)
    if not isinstance(question, Asking) or privacy.is_private(question):
        raise Refusal("only the user can answer this question")
    if answers.is_yes_no(machine, question):
        return _let_through(machine, entry, question, value)
    if question.expecting is None:
        own = matching.utterance("\n".join(entry.said))
        return _read_back(machine, Confirming(0, own)) if entry.early else _answer(machine, own)
    return _read_back(machine, Confirming(0, _fitting(machine, question, value)))


def _let_through(machine: Machine, entry: Repairing, question: Asking, value: Value) -> None:
    choice, rest = _leading_answer(machine, entry, question)
    if not choice or text(answers.read_value(machine, question, value)) != choice:
        raise Refusal("only the user can answer a yes/no question, and the dialog will ask them again")
    if rest:
        machine.state.early.append({"text": rest})
    _answer(machine, Utterance(matching.utterance(choice), raw=entry.said[0]))


def _leading_answer(machine: Machine, entry: Repairing, question: Asking) -> tuple[str, str]:
    """The choice that the rules find ahead of a separate question, and that question. A no may lead anything."""
    from cuecard.understanding.interruptions import leading_answer
    from cuecard.understanding.yes_no import yes_no_pair

    pair = yes_no_pair(answers.choices(question), machine.locale)
    if not pair or entry.early or len(entry.said) > 1:
        return "", ""
    lead = leading_answer(entry.said[0], machine.locale, question.text, pair)
    if not lead or (lead.answer and not lead.is_question):
        return "", ""
    return pair.yes if lead.answer else pair.no, lead.rest if lead.is_question else ""


def _answer(machine: Machine, answer: Utterance) -> None:
    note(machine, "answer", text(answer))
    machine.finish()
    answers.accept_in_place_of_reply(machine, answer)


def _fitting(machine: Machine, question: Asking, value: Value) -> Utterance:
    if (answer := answers.read_value(machine, question, value)) is None:
        wanted = answers.choices(question) or matchers_of(question.expecting) or "a short text"
        raise Refusal(f"that value does not fit the question, which takes {text(wanted)}")
    return answer


def change_answer(machine: Machine, number: Value, value: Value) -> None:
    entry, open, handoff = _parts(machine)
    if text(number) not in map(str, range(1, len(handoff.answers) + 1)):
        raise Refusal(f"the dialog has {len(handoff.answers)} answered questions, and none has the number {number}")
    number = int(text(number))
    earlier = handoff.answers[number - 1]
    if reason := _why_final(machine, earlier):
        raise Refusal(f"that answer can no longer be changed: {reason}")
    if earlier.answer is None or answers.is_yes_no(machine, earlier.question):
        return _change(machine, number, None)
    answer = _fitting(machine, earlier.question, value)
    if isinstance(open, Asking) and answers.is_yes_no(machine, open):
        own = answers.in_own_words(machine, earlier.question, value, entry.said)
        if own is not None or _comes_to_be_confirmed(machine, open, number, answer):
            return _change(machine, number, answer if own is None else own)
    return _read_back(machine, Confirming(number, answer))


def _why_final(machine: Machine, earlier: Answered) -> str:
    if any(isinstance(one, Frame) and one.routine not in machine.program.routines for one in earlier.frames):
        return "that part of the dialog has been replaced since"
    return earlier.sealed


def _comes_to_be_confirmed(machine: Machine, open: Asking, number: int, answer: Utterance) -> bool:
    """Try a change on a copy. It needs no reading back if it only leads to a yes/no question in other words."""
    trial = Machine(machine.version, deepcopy(machine.state), machine.time)
    with trial.catching():
        _change(trial, number, answer)
    for _ in trial.advance():
        pass
    question = trial.stack[-1] if trial.stack else None
    only_speaks = all(isinstance(one, Acted) and one.action.type != "event" for one in trial.effects)
    if not (only_speaks and isinstance(question, Asking) and trial.state.scheduled == machine.state.scheduled):
        return False
    return answers.is_yes_no(trial, question) and question.text != open.text


def _change(machine: Machine, number: int, answer: Utterance | None) -> None:
    """Go back to a question, and answer it or else put it again."""
    state = machine.state
    at = max(at for at, entry in enumerate(state.stack) if isinstance(entry, Handoff))
    record_paths(machine, rewind.go_back(state, at, number - 1))
    question = state.stack[-1]
    assert isinstance(question, Asking)
    note(machine, "change", f"{question.text} {text(answer)}".strip())
    if answer is None:
        question.displaced = True
        machine.push(Repeat())
    else:
        answers.accept_in_place_of_reply(machine, answer)


def cancel_dialog(machine: Machine) -> None:
    note(machine, "cancel")
    machine.push(Cancelling("the user did not want to go on"))


# Reading a value back


def _read_back(machine: Machine, confirming: Confirming) -> None:
    from cuecard.understanding.phrases import phrase

    note(machine, "read_back", text(confirming.answer))
    machine.finish()
    open = machine.stack[-1]
    assert isinstance(open, Question)
    pair = [phrase("yes", machine.locale), phrase("no", machine.locale)]
    said = speech(machine, phrase("did_you_mean", machine.locale, text(confirming.answer).rstrip(".?!")), pair)
    machine.push(confirming)
    wait_for_user(machine, Asking([said], pair, timeout=open.timeout if isinstance(open, Asking) else None))


@stage(Confirming)
def _confirmed(machine: Machine, entry: Confirming) -> None:
    from cuecard.understanding.yes_no import side_of

    handoff = machine.state.handoff
    assert handoff
    if not any(side_of(text(machine.result), locale) for locale in (machine.locale, "en")):
        machine.push(Repeat())
    elif not entry.number:
        note(machine, "answer", text(entry.answer))
        answers.accept_in_place_of_reply(machine, entry.answer)
    elif _why_final(machine, handoff.answers[entry.number - 1]):  # a deploy came in between
        ask_again(machine)
    else:
        _change(machine, entry.number, entry.answer)
