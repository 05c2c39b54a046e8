"""What operators do to values. They are loose about types on purpose."""

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import product

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.values.coerce import as_number, to_number
from cuecard.interpreter.values.numbers import (
    DECIMALS,
    NUMBERS,
    as_written,
    asked_number,
    number_capture,
    number_of,
    resolved,
)
from cuecard.interpreter.values.texts import as_text, joined
from cuecard.interpreter.values.types import Capture, Intent, Special, Utterance, Value, bounded, listed, plain, text
from cuecard.language.written_dates import is_written_date, readings
from cuecard.text import as_typed

_SPOKEN = (Utterance, Capture)
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]{5,18}(?:Z|[-+][\d:]{2,8})")
_HAS_YEAR = re.compile(r".{0,16}\d\d").match
"""A quick test that every date passes."""


def simple(value: Value) -> Value:
    """A message or a capture as what it says; anything else as it is."""
    return plain(value) if type(value) in _SPOKEN else value


def equal(left: Value, right: Value) -> bool:
    if isinstance(left, Intent) and isinstance(right, Utterance):
        left, right = right, left
    if isinstance(left, Utterance) and isinstance(right, Intent):
        left = left.get("intent")
    if type(left) in _SPOKEN or type(right) in _SPOKEN:
        if numbers := _as_numbers(left, right):
            return numbers[0] == numbers[1]
        if _is_written_as(left, right) or _is_written_as(right, left):
            return True
        left, right = simple(left), simple(right)
    if (type(left) is bool) != (type(right) is bool):  # to Python, `true` equals 1
        return False
    if isinstance(left, str) and isinstance(right, str):
        return as_typed(left) == as_typed(right)  # a no-break space looks like a plain one
    # Lengths come first, so that comparing a long list with `nil` or `[]` does not walk it.
    return _length(left) == _length(right) and bool(plain(left) == plain(right))


def _as_numbers(left: Value, right: Value) -> tuple[float, float] | None:
    """Both as numbers, if one is a number or was asked for as one, and the other can be one."""
    if any(type(side) in NUMBERS or asked_number(side) is not None for side in (left, right)):
        first, second = number_of(left), number_of(right)
        if first is not None and second is not None:
            return first, second
    return None


def _is_written_as(answer: Value, digits: Value) -> bool:
    """Whether a number that was asked for, such as "two", shows as this text, such as "2"."""
    capture = number_capture(answer)
    return capture is not None and text(capture) == digits


def _length(value: Value) -> int | None:
    return len(value) if isinstance(value, (list, dict)) else None


def identity(data: Value) -> Hashable:
    """Plain data as a key, by which equal data is found without a search."""
    if isinstance(data, dict):
        return frozenset((key, identity(one)) for key, one in data.items())
    return (list, *map(identity, data)) if isinstance(data, list) else (type(data) is bool, data)


def compare(left: Value, right: Value) -> int:
    """-1, 0 or 1. Text is compared as a number when the other side is one, or a message that holds one."""
    if type(left) in _SPOKEN or type(right) in _SPOKEN:
        left, right = _comparable_messages(left, right)
    if (left is None or isinstance(left, str)) and (right is None or isinstance(right, str)):
        left, right = left or "", right or ""
        if _HAS_YEAR(left) and _HAS_YEAR(right) and (order := _order_of_dates(left, right)) is not None:
            return order
    else:
        left, right = as_number("<", left), as_number("<", right)
    return _sign(left, right)


def _sign(left: Value, right: Value) -> int:
    return int(left > right) - int(left < right)


def _comparable_messages(left: Value, right: Value) -> tuple[Value, Value]:
    first, second = to_number(left), to_number(right)
    if (first is None and left is not None) or (second is None and right is not None):
        return simple(left), simple(right)
    return first, second


def _order_of_dates(left: str, right: str) -> int | None:
    """The order of two dates whose texts need not be in that order: those with offsets, and those not in ISO 8601."""
    if _INSTANT.fullmatch(left) and _INSTANT.fullmatch(right):
        with suppress(ValueError):
            return _sign(datetime.fromisoformat(left), datetime.fromisoformat(right))
    if not (is_written_date(left) or is_written_date(right)):
        return None
    first, second = readings(left), readings(right)
    pairs = [(first[order], second[order]) for order in first.keys() & second.keys()]
    orders = {_sign(*pair) for pair in pairs or product(first.values(), second.values())}
    if len(orders) > 1:
        raise ScriptRuntimeError(
            f"the order of `{left}` and `{right}` depends on whether the day or the month comes first; "
            "write dates like 2031-04-30"
        )
    return orders.pop() if orders else None


def _arithmetic(
    symbol: str, apply: Callable[[float, float], float], in_decimals: Callable[[Decimal, Decimal], Decimal]
) -> Callable[[Value, Value], float]:
    def calculate(left: Value, right: Value) -> float:
        left, right = as_number(symbol, left), as_number(symbol, right)
        try:
            result = apply(left, right)
            if type(result) is float:
                result = as_written(result, in_decimals, left, right)
        except ZeroDivisionError:
            raise ScriptRuntimeError("cannot divide by zero") from None
        except OverflowError:
            result = math.inf
        if not abs(result) < 1e308:
            raise ScriptRuntimeError("the result is too large to be a number")
        return result

    return calculate


_sum = _arithmetic("+", operator.add, DECIMALS.add)


def _add(left: Value, right: Value) -> Value:
    if type(left) in NUMBERS and type(right) in NUMBERS:
        return _sum(left, right)
    if type(left) in _SPOKEN or type(right) in _SPOKEN:
        return _add_messages(left, right)
    if isinstance(left, str) or isinstance(right, str):
        return _join(left, right)
    if isinstance(left, dict) and (isinstance(right, dict | None) or right == []):
        return left | (right or {})
    if isinstance(right, dict) and left is None:
        return right
    if isinstance(left, list) or isinstance(right, list):
        return _append(left, right)
    return _sum(left, right)


def _add_messages(left: Value, right: Value) -> Value:
    if numbers := _as_numbers(left, right):
        return _sum(*numbers)
    if isinstance(left, list | None) or isinstance(right, list | None):
        left, right = resolved(left), resolved(right)
    if isinstance(simple(left), str) or isinstance(simple(right), str):
        return _join(left, right)
    return _add(simple(left), simple(right))


def _join(left: Value, right: Value) -> str:
    first = left if type(left) is str else as_text(left)
    second = right if type(right) is str else as_text(right)
    if type(first) is not str or type(second) is not str:
        return joined((first, second))
    bounded(len(first) + len(second))
    return first + second


def _append(left: Value, right: Value) -> list[Value]:
    left, right = listed(left), listed(right)
    bounded(len(left) + len(right))
    return [*left, *right]


def _subtract_items(left: Value, right: Value) -> list[Value]:
    """As in Elixir, each item on the right removes one on the left."""
    unwanted = Counter(identity(plain(one)) for one in listed(right) if not isinstance(one, Intent | Utterance))
    remaining = []
    for item in listed(left):
        if unwanted[key := identity(plain(item))]:
            unwanted[key] -= 1
        else:
            remaining.append(item)
    for one in listed(right):
        if isinstance(one, Intent | Utterance):  # a message equals both its text and its intent, so it has no one key
            at = next((at for at, item in enumerate(remaining) if equal(item, one)), len(remaining))
            del remaining[at : at + 1]
    return remaining


def _range(left: Value, right: Value) -> list[int]:
    first, last = int(as_number("..", left)), int(as_number("..", right))
    bounded(abs(last - first) + 1)
    return list(range(first, last + 1) if first <= last else range(first, last - 1, -1))


def _within(part: Value, whole: Value) -> bool:
    whole = simple(whole)
    if isinstance(whole, str | dict):
        return (key_in(whole, part) if isinstance(whole, dict) else text(part)) in whole
    return any(equal(part, item) for item in listed(whole))


BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "+": _add,
    "-": _arithmetic("-", operator.sub, DECIMALS.subtract),
    "*": _arithmetic("*", operator.mul, DECIMALS.multiply),
    "/": _arithmetic("/", operator.truediv, DECIMALS.divide),
    "++": _append,
    "--": _subtract_items,
    "<>": _join,
    "..": _range,
    "in": _within,
    "=~": lambda whole, part: text(part) in text(whole),
    "<": lambda left, right: compare(left, right) < 0,
    ">": lambda left, right: compare(left, right) > 0,
    "<=": lambda left, right: compare(left, right) <= 0,
    ">=": lambda left, right: compare(left, right) >= 0,
}


def read(container: Value, key: Value) -> Value:
    """`container[key]`, or `None` if there is nothing there."""
    if isinstance(container, dict):
        name = key if type(key) is str else key_in(container, key)
        if name in container:
            return container[name]
        if isinstance(container, Utterance):
            return read(container.get("captures"), name)
        return None if name.isascii() else container.get(as_typed(name))
    if (
        isinstance(container, list)
        and type(key := key_in(container, key)) is int
        and -len(container) <= key < len(container)
    ):
        return container[key]
    return None


def key_in(container: Value, key: Value) -> Value:
    """A key as the container takes it. An answer that holds a number is an index, or the name that is its digits."""
    if isinstance(container, list):
        number = number_of(key) if type(key) in _SPOKEN else None
        return simple(key) if number is None else number
    name, capture = text(key), number_capture(key)
    return name if capture is None or (isinstance(container, dict) and name in container) else text(capture)


def is_query(key: Value) -> bool:
    return isinstance(key, dict) and not isinstance(key, Special)
