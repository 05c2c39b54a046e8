"""Changing a value: in a copy, or in place where that cannot be noticed, which keeps loops linear."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from sys import getrefcount

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.values.operators import BINARY, is_query, read, simple
from cuecard.interpreter.values.queries import verdicts
from cuecard.interpreter.values.types import Value, bounded, listed, text

_GROWS_BY: dict[type, set[str]] = {str: {"+", "<>"}, list: {"+", "++"}, dict: {"+"}}


def sole(holder: Value, key: Value) -> bool:
    """Whether nothing but its holder refers to this part, so that changing it in place cannot be noticed."""
    present = key in holder if isinstance(holder, dict) else -len(holder) <= key < len(holder)
    return present and getrefcount(holder[key]) == 2  # the holder's reference, and this call's


def grown(terms: list[Value], symbols: list[str], release: Callable[[], None]) -> Value:
    """The terms with these operators between them. The first grows in place, if after `release` only `terms` has it."""
    kind = type(terms[0])
    fits = kind in _GROWS_BY and _GROWS_BY[kind].issuperset(symbols)
    if fits and kind is str:
        endings = [text(term) for term in terms[1:]]
        bounded(len(terms[0]) + sum(map(len, endings)))
        release()
        whole = terms.pop(0)
        whole += "".join(endings)  # Python extends a string that only this local holds
    elif fits and all(type(term) is kind for term in terms):
        bounded(sum(map(len, terms)))
        release()
        whole = terms[0] if sole(terms, 0) else terms[0].copy()
        for term in terms[1:]:
            (whole.extend if kind is list else whole.update)(term)
    else:
        whole = terms[0]
        for at, symbol in enumerate(symbols, 1):
            whole = BINARY[symbol](whole, terms[at])
    return whole


def written(container: Value, keys: Sequence[Value], value: Value, *, owned: bool = False) -> Value:
    """The container with a value at the path, which is made where it is missing: a copy, unless it is `owned`."""
    if not keys:
        return value
    key, rest = simple(keys[0]), keys[1:]
    if is_query(key):
        items = listed(container)
        judged = zip(items, verdicts(items, key), strict=True)
        return [written(item, rest, value) if chosen else item for item, chosen in judged]
    if type(key) is int and not isinstance(container, dict):
        container = container if isinstance(container, list) else []
        if key < -len(container):
            raise ScriptRuntimeError(f"index {key} is before the start of a list of {len(container)}")
        bounded(key + 1)
    else:
        container, key = container if isinstance(container, dict) else {}, text(key)
    if not owned:
        container = type(container)(container)
    if rest:
        owned = sole(container, key)
        value = written(read(container, key), rest, value, owned=owned)
    if isinstance(container, list):
        container += [None] * (key + 1 - len(container))
    container[key] = value
    return container


def removed(container: Value, keys: Sequence[Value]) -> Value:
    """A copy of the container without the path, nor the parents that this leaves empty; `None` if nothing is left."""
    if not keys:
        return None
    key, rest = simple(keys[0]), keys[1:]
    if isinstance(container, dict):
        copy = type(container)(container)
        name = text(key)
        copy[name] = removed(copy.get(name), rest)
        if copy[name] is None:
            del copy[name]
        return copy or None
    if not isinstance(container, list):
        return container
    kept, size = [], len(container)
    choices = verdicts(container, key) if is_query(key) else (key in (at, at - size) for at in range(size))
    for item, chosen in zip(container, choices, strict=True):
        if not chosen or (item := removed(item, rest)) is not None:
            kept.append(item)
    return kept or None
