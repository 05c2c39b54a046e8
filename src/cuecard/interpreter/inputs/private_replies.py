"""Telling which messages hold a private answer, and what may be stored of them."""

from functools import reduce
from typing import NamedTuple

from msgspec.structs import replace

from cuecard.inputs import MessageInput, is_postback
from cuecard.interpreter import matching, privacy, repair
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.state import Asking, Question
from cuecard.interpreter.stdlib import answers
from cuecard.interpreter.values.operators import read
from cuecard.interpreter.values.ownership import Ownership
from cuecard.interpreter.values.paths import written
from cuecard.interpreter.values.types import Value, text
from cuecard.payloads import MessagePayload


class Protected(NamedTuple):
    shown: MessagePayload
    is_stray: bool
    """No private question is waiting for it, so nothing may take it."""


def protect(machine: Machine, input: MessageInput) -> Protected | None:
    """If the message may hold a private answer, keep that private, and give what may be stored in its place."""
    if is_postback(input) and input.payload.data is None:  # its words are the script's own
        return None
    state, sent = machine.state, input.payload
    asking = private_question(machine)
    if not (asking and asking.private) and (shown := _without_passwords(machine, sent)):
        if not asking:  # no script will get it, so nothing of it is kept
            state.private.pop()
        return Protected(shown, is_stray=not asking)
    if asking and input.seen >= asking.asked:
        if _is_way_out(machine, asking, sent) or (sent.data is not None and not asking.private):
            return None
        _keep_private(machine, asking, sent)
        state.private_span = asking.asked, state.actions + 1
        return Protected(MessagePayload(privacy.MASK), is_stray=False)
    if asking and asking.outlasted_takeover and sent.data is None:  # its sender had seen it put the time before
        return Protected(MessagePayload(privacy.MASK), is_stray=True)
    # It may have been typed ahead of a private question, or sent twice, or too late.
    was_for_one = state.private_span and state.private_span[0] <= input.seen <= state.private_span[1]
    if (asking or was_for_one) and _may_be_secret(machine, sent):
        return Protected(MessagePayload(privacy.MASK), is_stray=True)
    return None


def protect_from_operator(machine: Machine, input: MessageInput) -> MessagePayload | None:
    """What may be stored of a message during a takeover, if that is not all of it. No script will get it.

    It is taken for the answer to an open private question until its sender has been told that this is set aside.
    After that the two must be able to talk, so only what looks like such an answer is masked.
    """
    state, sent = machine.state, input.payload
    private, span = list(state.private), state.private_span
    protected = protect(machine, input)
    state.private, state.private_span = private, span
    if not protected:
        return None
    question = private_question(machine)
    was_told = question and question.asked < question.set_aside <= input.seen
    if question and was_told and sent.data is None and not _looks_like_answer(machine, question, sent.text):
        return None
    return protected.shown


def private_question(machine: Machine) -> Asking | None:
    """The innermost open question, if it is private."""
    question = next((one for one in reversed(machine.stack) if isinstance(one, Question)), None)
    return question if isinstance(question, Asking) and privacy.is_private(question) else None


def _looks_like_answer(machine: Machine, question: Asking, typed: str) -> bool:
    from cuecard.understanding.bare import is_pleasantry

    if any(map(str.isdigit, typed)):
        return True
    if question.expecting is not None and answers.read_answer(machine, question, matching.utterance(typed)) is not None:
        return True
    is_harmless = typed.strip(" .!?").isalpha() and is_pleasantry(typed, machine.locale)
    return " " not in typed.strip() and not is_harmless


def _without_passwords(machine: Machine, sent: MessagePayload) -> MessagePayload | None:
    data, secrets = sent.data, []
    for path in machine.state.password_fields if data is not None else ():
        if (secret := reduce(read, path, data)) is not None:
            data = written(data, path, privacy.MASK, Ownership(), machine.limits)
            secrets.append(secret)
    if not secrets:
        return None
    privacy.keep_private(machine.state, secrets)
    return replace(sent, text=privacy.masked(machine.state, sent.text), data=data)


def _keep_private(machine: Machine, question: Asking, sent: MessagePayload) -> None:
    """The reply, and each value that is read from it. The question's own choices are no secret."""
    answer: Value = answers.read_answer(machine, question, matching.utterance(**sent.to_dict())) or {}
    values = [sent.text, answer.get("text"), sent.data, answer.get("data"), *answer.get("captures", {}).values()]
    values += [field for one in values if type(one) is dict for field in one.values()]
    privacy.keep_private(machine.state, [one for one in values if text(one) not in answers.choices(question)])


def _is_way_out(machine: Machine, question: Asking, sent: MessagePayload) -> bool:
    """Whether a reply to a private question plainly cancels, or asks about it, and so can go to the model."""
    from cuecard.understanding.bare import is_only
    from cuecard.understanding.interruptions import interruption

    if not repair.open_question(machine) or sent.data is not None or any(map(str.isdigit, sent.text)):
        return False
    kind = interruption(sent.text, machine.locale)
    if question.expecting is None:  # a password can look like almost anything
        return kind == "cancellation" and is_only("cancellation", sent.text, machine.locale)
    is_unclear = answers.read_answer(machine, question, matching.utterance(sent.text)) is None
    return is_unclear and (kind == "cancellation" or (kind == "question" and " " in sent.text.strip()))


def _may_be_secret(machine: Machine, sent: MessagePayload) -> bool:
    """A single word, or words with a figure, unless they ask, cancel or correct."""
    from cuecard.understanding.interruptions import interruption

    if sent.data is not None or " " not in sent.text.strip():
        return True
    return any(map(str.isdigit, sent.text)) and not interruption(sent.text, machine.locale)
