"""What operators do to values, and paths into them. Both are loose about types on purpose."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from sys import getrefcount

from cuecard.errors import Fault
from cuecard.runtime.values import Capture, Intent, Special, Utterance, Value, bounded, plain, text

_NUMBERS = (int, float)
_SPOKEN = (Utterance, Capture)


def _simple(value: Value) -> Value:
    return plain(value) if type(value) in _SPOKEN else value


def equal(left: Value, right: Value) -> bool:
    if isinstance(left, Intent) and isinstance(right, Utterance):
        left, right = right, left
    if isinstance(left, Utterance) and isinstance(right, Intent):
        left = left.get("intent")
    left, right = _simple(left), _simple(right)
    return _outline(left) == _outline(right) and bool(plain(left) == plain(right))


def _outline(value: Value) -> int:
    """Tells `true` from 1, and spares walking a long list to compare it with `nil` or `[]`."""
    return len(value) if isinstance(value, (list, dict)) else -1 - (type(value) is bool)


def compare(left: Value, right: Value) -> int:
    """Negative, zero or positive. Text is compared as a number when the other side is one."""
    left, right = _simple(left), _simple(right)
    if (left is None or isinstance(left, str)) and (right is None or isinstance(right, str)):
        left, right = left or "", right or ""
    else:
        left, right = _number("<", left), _number("<", right)
    return int(left > right) - int(left < right)


def _number(symbol: str, value: Value) -> float:
    if type(value) in _NUMBERS:
        return value  # type: ignore[no-any-return]
    from cuecard.runtime.builtins.arguments import as_number

    return as_number(symbol, value)


def _arithmetic(symbol: str, apply: Callable[[float, float], float]) -> Callable[[Value, Value], float]:
    def calculate(left: Value, right: Value) -> float:
        try:
            result = apply(_number(symbol, left), _number(symbol, right))
        except ZeroDivisionError:
            raise Fault("cannot divide by zero") from None
        except OverflowError:
            result = math.inf
        if not abs(result) < 1e308:
            raise Fault("the result is too large to be a number")
        return result

    return calculate


_sum = _arithmetic("+", operator.add)


def _add(left: Value, right: Value) -> Value:
    if type(left) in _NUMBERS and type(right) in _NUMBERS:
        return _sum(left, right)
    left, right = _simple(left), _simple(right)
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


def _items(value: Value) -> list[Value]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _append(left: Value, right: Value) -> list[Value]:
    bounded(len(left := _items(left)) + len(right := _items(right)))
    return [*left, *right]


def _subtract_items(left: Value, right: Value) -> list[Value]:
    """As in Elixir, each item on the right removes one on the left."""
    remaining = list(_items(left))
    for unwanted in _items(right):
        at = next((at for at, item in enumerate(remaining) if equal(item, unwanted)), len(remaining))
        del remaining[at : at + 1]
    return remaining


def _range(left: Value, right: Value) -> list[int]:
    first, last = int(_number("..", left)), int(_number("..", right))
    bounded(abs(last - first) + 1)
    return list(range(first, last + 1) if first <= last else range(first, last - 1, -1))


def _within(part: Value, whole: Value) -> bool:
    whole = _simple(whole)
    if isinstance(whole, str | dict):
        return text(part) in whole
    return any(equal(part, item) for item in _items(whole))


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
    "not in": lambda part, whole: not _within(part, whole),
    "=~": lambda whole, part: text(part) in text(whole),
    "<": lambda left, right: compare(left, right) < 0,
    ">": lambda left, right: compare(left, right) > 0,
    "<=": lambda left, right: compare(left, right) <= 0,
    ">=": lambda left, right: compare(left, right) >= 0,
}


def read(container: Value, key: Value) -> Value:
    """`container[key]`, or `None` if there is nothing there."""
    if isinstance(container, dict):
        name = text(key)
        if isinstance(container, Utterance) and name not in container:
            return read(container.get("captures"), name)
        return container.get(name)
    if isinstance(container, list) and type(key := _simple(key)) is int and -len(container) <= key < len(container):
        return container[key]
    return None


def is_query(key: Value) -> bool:
    return isinstance(key, dict) and not isinstance(key, Special)


def sole(holder: Value, key: Value) -> bool:
    """Whether nothing but its holder refers to this part, so that changing it in place cannot be noticed."""
    return key in (holder if isinstance(holder, dict) else range(-len(holder), len(holder))) and (
        getrefcount(holder[key]) == 2  # the holder's reference, and this call's
    )


def grown(symbol: str, sides: list[Value], release: Callable[[], None]) -> Value:
    """A list or a map `+` or `++` the other side: in place, if after `release` only `sides` holds it."""
    kind, right = type(sides[0]), sides[1]
    if kind is type(right) and (kind is list or symbol == "+"):
        bounded(len(sides[0]) + len(right))
        release()
        if sole(sides, 0):
            (sides[0].extend if kind is list else sides[0].update)(right)
            return sides[0]
    return BINARY[symbol](*sides)


def written(
    container: Value,
    keys: Sequence[Value],
    value: Value,
    matches: Callable[[Value, Value], bool],
    *,
    owned: bool = False,
) -> Value:
    """The container with a value at the path, which is made where it is missing: a copy, unless it is `owned`."""
    if not keys:
        return value
    key, rest = _simple(keys[0]), keys[1:]
    if is_query(key):
        return [written(item, rest, value, matches) if matches(item, key) else item for item in _items(container)]
    if type(key) is int and not isinstance(container, dict):
        container = [] if not isinstance(container, list) else container if owned else list(container)
        if key < -len(container):
            raise Fault(f"index {key} is before the start of a list of {len(container)}")
        bounded(key + 1)
    else:
        container = {} if not isinstance(container, dict) else container if owned else type(container)(container)
        key = text(key)
    if rest:
        owned = sole(container, key)
        value = written(read(container, key), rest, value, matches, owned=owned)
    if isinstance(container, list):
        container += [None] * (key + 1 - len(container))
    container[key] = value
    return container


def removed(container: Value, keys: Sequence[Value], matches: Callable[[Value, Value], bool]) -> Value:
    """A copy of the container without the path, nor the parents that this leaves empty; `None` if nothing is left."""
    if not keys:
        return None
    key, rest = _simple(keys[0]), keys[1:]
    if isinstance(container, dict):
        copy = type(container)(container)
        name = text(key)
        copy[name] = removed(copy.get(name), rest, matches)
        if copy[name] is None:
            del copy[name]
        return copy or None
    if not isinstance(container, list):
        return container
    kept = []
    for at, item in enumerate(container):
        chosen = matches(item, key) if is_query(key) else key in (at, at - len(container))
        if not chosen or (item := removed(item, rest, matches)) is not None:
            kept.append(item)
    return kept or None
