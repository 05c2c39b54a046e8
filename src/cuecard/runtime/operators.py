"""What operators do to values, and paths into them. Both are loose about types on purpose."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from cuecard.errors import Fault
from cuecard.runtime.values import Capture, Intent, Special, Utterance, Value, bounded, plain, text


def _simple(value: Value) -> Value:
    return plain(value) if isinstance(value, Utterance | Capture) else value


def _is_number(value: Value) -> bool:
    return type(value) in (int, float)


def equal(left: Value, right: Value) -> bool:
    if isinstance(left, Intent) and isinstance(right, Utterance):
        left, right = right, left
    if isinstance(left, Utterance) and isinstance(right, Intent):
        left = left.get("intent")
    return isinstance(left, bool) == isinstance(right, bool) and bool(plain(left) == plain(right))


def compare(left: Value, right: Value) -> int:
    """Negative, zero or positive. Text is compared as a number when the other side is one."""
    left, right = _simple(left), _simple(right)
    if isinstance(left, str | None) and isinstance(right, str | None):
        left, right = left or "", right or ""
    else:
        left, right = _number("<", left), _number("<", right)
    return int(left > right) - int(left < right)


def _number(symbol: str, value: Value) -> float:
    if _is_number(value):
        return value  # type: ignore[no-any-return]
    from cuecard.runtime.builtins.arguments import as_number

    return as_number(symbol, value)


def _arithmetic(symbol: str, apply: Callable[[float, float], float]) -> Callable[[Value, Value], float]:
    def calculate(left: Value, right: Value) -> float:
        try:
            result = apply(_number(symbol, left), _number(symbol, right))
        except ZeroDivisionError:
            raise Fault("cannot divide by zero") from None
        if not abs(result) < 1e308:
            raise Fault("the result is too large to be a number")
        return result

    return calculate


_sum = _arithmetic("+", operator.add)


def _add(left: Value, right: Value) -> Value:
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


def written(container: Value, keys: Sequence[Value], value: Value, matches: Callable[[Value, Value], bool]) -> Value:
    """A copy of the container with a value at the path, which is made where it is missing."""
    if not keys:
        return value
    key, rest = _simple(keys[0]), keys[1:]
    if is_query(key):
        return [written(item, rest, value, matches) if matches(item, key) else item for item in _items(container)]
    copy: Value
    if type(key) is int and not isinstance(container, dict):
        copy = list(container) if isinstance(container, list) else []
        if key < -len(copy):
            raise Fault(f"index {key} is before the start of a list of {len(copy)}")
        bounded(key + 1)
        copy += [None] * (key + 1 - len(copy))
    else:
        copy, key = type(container)(container) if isinstance(container, dict) else {}, text(key)
    copy[key] = written(read(copy, key), rest, value, matches)
    return copy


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
