"""When what a user typed acts as a number, and arithmetic on numbers as they are written.

An answer to a question that asked for a number is that number, except beside a text. Any other message is text, except
beside a number. So the replies 0042 and 42 are equal as amounts, but not as passwords.
"""

from collections.abc import Callable
from decimal import Context, Decimal

from cuecard.interpreter.values.types import Capture, Utterance, Value, listed, text
from cuecard.understanding.digits import read_number

NUMBERS = (int, float)
DECIMALS = Context(prec=400)
"""Wide enough for any number of a script, and apart from the thread's own context, which a program may have changed."""


def with_number(answer: Utterance, expecting: Value, locale: str) -> Utterance:
    """The answer with the number that was asked for as its `value`, if there is one."""
    typed = text(answer)
    if expecting is None:
        number = read_number(typed.strip(), locale)
        # Operators have no locale, so the reading is kept where it is not the English one.
        return answer if number == _spelled_number(answer) else Utterance(answer, numeral=number)
    captures = answer.get("captures")
    if isinstance(captures, dict) and len(captures) == 1:
        (capture,) = captures.values()
        return answer if asked_number(capture) is None else Utterance(answer, value=capture)
    for choice in (choice for options in listed(expecting) for choice in listed(options)):
        if type(choice) in NUMBERS and text(choice) == typed:
            return Utterance(
                answer, value=Capture(kind="number", value=choice, raw=typed, provider="cuecard", extra={})
            )
    return answer


def number_capture(value: Value) -> Capture | None:
    """The capture of a number, given that capture or the answer which it is the value of."""
    capture = value.get("value") if type(value) is Utterance else value
    return capture if type(capture) is Capture and type(capture.get("value")) in NUMBERS else None


def asked_number(value: Value) -> float | None:
    capture = number_capture(value)
    return None if capture is None else capture["value"]


def resolved(value: Value) -> Value:
    """A number that was asked for as that number; anything else as it is."""
    number = asked_number(value)
    return value if number is None else number


def number_of(value: Value) -> float | None:
    """The number that a value is, holds as an answer, or spells as a message. Other text is no number."""
    value = resolved(value)
    if type(value) is Utterance:
        return _spelled_number(value)
    return value if type(value) in NUMBERS else None


def _spelled_number(message: Utterance) -> float | None:
    numeral: float | None = message.get("numeral")
    return numeral if type(numeral) in NUMBERS else read_number(text(message).strip(), "en")


def is_short(number: float) -> bool:
    """Whether it has at most 15 digits. A longer one, such as a third, is rounded already, and is best left binary."""
    return float(f"{number:.15g}") == number


def as_written(result: float, apply: Callable[[Decimal, Decimal], Decimal], left: float, right: float) -> float:
    """A binary result, worked out again in decimals if both operands are short."""
    if not (is_short(left) and is_short(right)):
        return result
    return float(apply(Decimal(str(left)), Decimal(str(right))))
