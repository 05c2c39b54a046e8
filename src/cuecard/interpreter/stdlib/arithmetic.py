"""Functions of numbers. Text that spells a number counts as one, and `nil` as 0."""

import math
from fractions import Fraction
from functools import cmp_to_key

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.environment import Environment
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.values.coerce import as_integer, as_list, as_number, finite, to_number
from cuecard.interpreter.values.operators import compare
from cuecard.interpreter.values.types import Utterance, Value, text
from cuecard.understanding.entities import read_number


@builtin()
def number(context: Environment, value: Value) -> float | None:
    """What a user typed follows their locale. Data does not, so that `"1.250"` from a file is the same for all."""
    typed = read_number(text(value).strip(), context.locale) if isinstance(value, Utterance) else None
    return to_number(value) if typed is None else typed


@builtin()
def round_(value: Value, digits: Value = 0) -> float:
    """Halves go away from zero, by the digits as written: 2.675 becomes 2.68."""
    exact, places = Fraction(str(as_number("round", value))), as_integer("round", digits)
    scale = Fraction(10) ** max(-400, min(places, 400))
    rounded = math.floor(abs(exact) * scale + Fraction(1, 2)) / scale * (-1 if exact < 0 else 1)
    return float(rounded) if places > 0 else finite(int(rounded))


@builtin()
def floor(value: Value) -> int:
    return math.floor(as_number("floor", value))


@builtin()
def ceil(value: Value) -> int:
    return math.ceil(as_number("ceil", value))


@builtin()
def abs_(value: Value) -> float:
    return abs(as_number("abs", value))


@builtin()
def rem(dividend: Value, divisor: Value) -> float:
    left, right = as_number("rem", dividend), as_number("rem", divisor)
    if not right:
        raise ScriptRuntimeError("`rem` cannot divide by zero")
    return abs(left) % abs(right) * (-1 if left < 0 else 1)


@builtin()
def sum_(items: Value) -> float:
    numbers = [as_number("sum", item) for item in as_list("sum", items)]
    if all(isinstance(item, int) for item in numbers):
        return finite(sum(numbers))
    try:
        return math.fsum(numbers)
    except OverflowError:
        return finite(math.inf)


@builtin()
def min_(first: Value, second: Value = None) -> Value:
    return min(_candidates(first, second), key=cmp_to_key(compare), default=None)


@builtin()
def max_(first: Value, second: Value = None) -> Value:
    return max(_candidates(first, second), key=cmp_to_key(compare), default=None)


def _candidates(first: Value, second: Value) -> list[Value]:
    items = first if isinstance(first, list) and second is None else [first, second]
    return [item for item in items if item is not None]
