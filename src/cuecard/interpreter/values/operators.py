"""What operators do to values. They are loose about types on purpose."""

import math
import operator
import re
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from datetime import datetime

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.values.coerce import as_number
from cuecard.interpreter.values.types import Capture, Intent, Special, Utterance, Value, bounded, listed, plain, text

_NUMBERS = (int, float)
_SPOKEN = (Utterance, Capture)
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]{5,18}(?:Z|[-+][\d:]{2,8})")


def simple(value: Value) -> Value:
    """A message or a capture as what it says; anything else as it is."""
    return plain(value) if type(value) in _SPOKEN else value


def equal(left: Value, right: Value) -> bool:
    if isinstance(left, Intent) and isinstance(right, Utterance):
        left, right = right, left
    if isinstance(left, Utterance) and isinstance(right, Intent):
        left = left.get("intent")
    left, right = simple(left), simple(right)
    if (type(left) is bool) != (type(right) is bool):  # to Python, `true` equals 1
        return False
    # Lengths come first, so that comparing a long list with `nil` or `[]` does not walk it.
    return _length(left) == _length(right) and bool(plain(left) == plain(right))


def _length(value: Value) -> int | None:
    return len(value) if isinstance(value, (list, dict)) else None


def identity(data: Value) -> Hashable:
    """Plain data as a key, by which equal data is found without a search."""
    if isinstance(data, dict):
        return frozenset((key, identity(one)) for key, one in data.items())
    return (list, *map(identity, data)) if isinstance(data, list) else (type(data) is bool, data)


def compare(left: Value, right: Value) -> int:
    """-1, 0 or 1. Text is compared as a number when the other side is one."""
    left, right = simple(left), simple(right)
    if (left is None or isinstance(left, str)) and (right is None or isinstance(right, str)):
        left, right = _comparable_texts(left or "", right or "")
    else:
        left, right = as_number("<", left), as_number("<", right)
    return int(left > right) - int(left < right)


def _comparable_texts(left: str, right: str) -> tuple[Value, Value]:
    """Two dates with offsets go by time, since their texts are in order only if the offsets are the same."""
    if _INSTANT.fullmatch(left) and _INSTANT.fullmatch(right):
        with suppress(ValueError):
            return datetime.fromisoformat(left), datetime.fromisoformat(right)
    return left, right


def _arithmetic(symbol: str, apply: Callable[[float, float], float]) -> Callable[[Value, Value], float]:
    def calculate(left: Value, right: Value) -> float:
        try:
            result = apply(as_number(symbol, left), as_number(symbol, right))
        except ZeroDivisionError:
            raise ScriptRuntimeError("cannot divide by zero") from None
        except OverflowError:
            result = math.inf
        if not abs(result) < 1e308:
            raise ScriptRuntimeError("the result is too large to be a number")
        return result

    return calculate


_sum = _arithmetic("+", operator.add)


def _add(left: Value, right: Value) -> Value:
    if type(left) in _NUMBERS and type(right) in _NUMBERS:
        return _sum(left, right)
    left, right = simple(left), simple(right)
    if isinstance(left, str) or isinstance(right, str):
        return _join(left, right)
    if isinstance(left, dict) and (isinstance(right, dict | None) or right == []):
        return left | (right or {})
    if isinstance(right, dict) and left is None:
        return right
    if isinstance(left, list) or isinstance(right, list):
        return _append(left, right)
    return _sum(left, right)


def _join(left: Value, right: Value) -> str:
    left, right = text(left), text(right)
    bounded(len(left) + len(right))
    return str(left + right)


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
        return text(part) in whole
    return any(equal(part, item) for item in listed(whole))


BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "+": _add,
    "-": _arithmetic("-", operator.sub),
    "*": _arithmetic("*", operator.mul),
    "/": _arithmetic("/", operator.truediv),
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
        name = key if type(key) is str else text(key)
        if name not in container and isinstance(container, Utterance):
            return read(container.get("captures"), name)
        return container.get(name)
    if isinstance(container, list) and type(key := simple(key)) is int and -len(container) <= key < len(container):
        return container[key]
    return None


def is_query(key: Value) -> bool:
    return isinstance(key, dict) and not isinstance(key, Special)
