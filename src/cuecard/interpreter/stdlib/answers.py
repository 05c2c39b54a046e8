"""What counts as the answer to an `ask`. Each is read by rule from the customer's own words."""

from collections.abc import Sequence

from cuecard.interpreter import matching, notes, privacy, rewind
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.state import Answered, Asking
from cuecard.interpreter.stdlib.widgets import answer_to, item_titles, matchers_of, names_widget
from cuecard.interpreter.values.numbers import with_number
from cuecard.interpreter.values.types import Utterance, Value, plain, text

MAX_VALUE = 300
"""Characters in a value that a model passes."""


def read_answer(machine: Machine, question: Asking, message: Utterance) -> Utterance | None:
    """The message as a clear answer to the question, or `None`."""
    if question.expecting is None:
        return None if names_widget(message) else message
    return answer_to(machine, question.expecting, message, question.text)


def read_value(machine: Machine, question: Asking, value: Value) -> Utterance | None:
    """A value that a model has passed, read as if it had been typed."""
    typed = " ".join(text(value).split())
    if not 0 < len(typed) <= MAX_VALUE or (isinstance(value, bool | list | dict) and not isinstance(value, Utterance)):
        return None
    return read_answer(machine, question, matching.utterance(typed))


def accept(machine: Machine, answer: Utterance) -> None:
    """End the question on top of the stack with this answer."""
    question = machine.stack[-1]
    assert isinstance(question, Asking)
    answer = privacy.with_origins(with_number(answer, question.expecting, machine.locale))
    rewind.record(machine, answer)
    notes.at_question(machine, "answered")
    machine.state.variables["answer"] = answer
    machine.finish(answer)


def accept_in_place_of_reply(machine: Machine, answer: Utterance) -> None:
    """The same for an answer that is not the latest message, which a script may read in its place."""
    machine.state.variables["message"] = answer
    accept(machine, answer)


def choices(question: Asking) -> list[str]:
    return matching.labels(matchers_of(question.expecting)) + item_titles(question.expecting)


def is_yes_no(machine: Machine, question: Asking) -> bool:
    """Whether its choices or quick replies are a yes and a no, or its patterns take a bare yes."""
    from cuecard.understanding.phrases import phrase
    from cuecard.understanding.yes_no import yes_no_pair

    if any(yes_no_pair(offered, machine.locale) for offered in (choices(question), question.quick_replies)):
        return True
    matchers = matchers_of(question.expecting)
    yeses = (matching.utterance(phrase("yes", locale)) for locale in (machine.locale, "en"))
    return any(matching.expected(machine, matchers, yes) is not None for yes in yeses)


def in_own_words(machine: Machine, question: Asking, value: Value, said: Sequence[str]) -> Utterance | None:
    """The answer that a model's value stands for, if the value fits and the customer has said it."""
    from cuecard.understanding.mentions import mentions, takes_back

    if (meant := read_value(machine, question, value)) is None:
        return None
    patterns = matching.patterns(matching.matchers(matchers_of(question.expecting)))
    kinds = {kind for pattern in patterns for kind in pattern.kinds}
    if question.expecting is not None and not kinds:  # choices and widgets can be given by their value
        kinds = {"number", "time", "date"}
    for message in reversed(said):
        for words in mentions(text(value).strip(), kinds, message, machine.locale, machine.now):
            answer = read_answer(machine, question, matching.utterance(words))
            if answer is not None and _meaning(answer) == _meaning(meant):
                return answer
        other = None if question.expecting is None else read_answer(machine, question, matching.utterance(message))
        if other is not None or takes_back(text(value).strip(), message, machine.locale):
            break  # what they said before that no longer holds
    return None


def _meaning(answer: Utterance) -> Value:
    return plain(answer.get("data") or answer.get("captures")) or text(answer).casefold()


def known_answer(machine: Machine, question: Asking) -> Utterance | None:
    """An answer that spares a new question: one from before a correction, or else its `prefill:`."""
    if earlier := rewind.take_kept(machine, question):
        return _still_fitting(machine, question, earlier)
    if question.prefill is not None:
        return in_own_words(machine, question, question.prefill, machine.state.heard)
    return None


def _still_fitting(machine: Machine, question: Asking, earlier: Answered) -> Utterance | None:
    answer: Utterance | None = earlier.answer
    if answer is None or is_yes_no(machine, question):
        return None
    if question.expecting == earlier.question.expecting:
        return answer
    anew = read_answer(machine, question, answer)
    return anew if anew is not None and _meaning(anew) == _meaning(answer) else None
