"""Private answers, such as a PIN. They are masked wherever they are shown, and erased when their dialog ends."""

import re
from collections.abc import Iterator

from cuecard.interpreter.state import AgentWait, Asking, Frame, PrivateAnswer, State, with_entry_values
from cuecard.interpreter.values.operators import read
from cuecard.interpreter.values.types import Utterance, Value, Widget, listed, text
from cuecard.redaction import map_strings

MASK = "••••"
SHORTEST = 3
"""A shorter answer is not looked for in other texts, where masking it would only garble them."""


def masked(state: State, data: Value) -> Value:
    """Plain data without the private answers."""
    if not state.private:
        return data
    pattern = _pattern(state.private)
    return map_strings(data, lambda string: pattern.sub(MASK, string))


def _pattern(answers: list[PrivateAnswer]) -> re.Pattern[str]:
    texts = sorted({one for answer in answers for one in answer.texts}, key=len, reverse=True)
    return re.compile("|".join(rf"(?<!\w){re.escape(one)}(?!\w)" for one in texts) or "(?!)")


def password_fields(expecting: Value) -> list[list[str]]:
    """The path to each password in the data of a question's form."""
    forms = [one.get("payload") for one in listed(expecting) if isinstance(one, Widget) and one.get("type") == "form"]
    return [path for form in forms for path in _passwords(read(form, "schema"), read(form, "ui_schema"), [])]


def _passwords(schema: Value, ui_schema: Value, path: list[str]) -> Iterator[list[str]]:
    if "password" in (read(ui_schema, "ui:widget"), read(schema, "format")):
        yield path
    elif isinstance(properties := read(schema, "properties"), dict):
        for name, field in properties.items():
            yield from _passwords(field, read(ui_schema, name), [*path, name])


def is_private(question: Asking) -> bool:
    return question.private or bool(password_fields(question.expecting))


def keep_private(state: State, values: list[Value]) -> None:
    """Mask these values from now on, and erase them when the innermost dialog has ended."""
    height, frame = next((at, one) for at, one in reversed(list(enumerate(state.stack))) if isinstance(one, Frame))
    texts = list(dict.fromkeys(one for value in values if len(one := text(value).strip()) >= SHORTEST))
    answer = PrivateAnswer(texts, height, frame.routine)
    pattern = _pattern([answer])
    answer.unrelated = [
        name for name, value in state.variables.items() if name != "message" and _erased(value, pattern) != value
    ]
    state.private.append(answer)


def erase_ended(state: State) -> None:
    """Take the answers whose dialogs have ended out of every variable."""
    ended = [answer for answer in state.private if not _is_running(state, answer)]
    if not ended:
        return
    state.private = [answer for answer in state.private if answer not in ended]
    pattern, unrelated = _pattern(ended), set.intersection(*(set(answer.unrelated) for answer in ended))
    for name in state.variables.keys() - unrelated:
        state.variables[name] = _erased(state.variables[name], pattern, flagged=not state.private)
    for at, entry in enumerate(state.stack):
        if not isinstance(entry, AgentWait):  # what it holds was there before the answer
            state.stack[at] = with_entry_values(entry, lambda value: _erased(value, pattern, flagged=not state.private))


def _is_running(state: State, answer: PrivateAnswer) -> bool:
    match state.stack[answer.height : answer.height + 1]:
        case [Frame(routine=routine)]:
            return routine == answer.routine
    return False


def _erased(value: Value, pattern: re.Pattern[str], *, flagged: bool = False) -> Value:
    """With `flagged`, also without the messages that are marked as private, however short."""
    if flagged and isinstance(value, Utterance) and value.get("private"):
        return None
    if isinstance(value, dict):
        return type(value)({key: _erased(item, pattern, flagged=flagged) for key, item in value.items()})
    if isinstance(value, list):
        return [_erased(item, pattern, flagged=flagged) for item in value]
    if isinstance(value, str):
        return pattern.sub(MASK, value) if pattern.search(value) else value
    return None if type(value) in (int, float) and pattern.fullmatch(text(value)) else value
