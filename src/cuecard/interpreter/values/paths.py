"""Writing and removing a part of a value, at a path of keys."""

from collections.abc import Sequence

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.limits import Limits
from cuecard.interpreter.values.operators import is_query, key_in, read, simple
from cuecard.interpreter.values.ownership import Ownership
from cuecard.interpreter.values.queries import verdicts
from cuecard.interpreter.values.texts import as_key
from cuecard.interpreter.values.types import Capture, Utterance, Value, bounded, listed, text


def _key(container: Value, key: Value) -> Value:
    """Only a number itself, and not an answer that holds one, makes a list where there is none."""
    if type(key) is Utterance or (type(key) is Capture and container is not None):
        return key_in(container, key)
    return simple(key)


def written(container: Value, keys: Sequence[Value], value: Value, ownership: Ownership, limits: Limits) -> Value:
    """The container with a value at the path, which is made where it is missing. What is not owned is copied."""
    if not keys:
        return value
    key, rest = keys[0], keys[1:]
    if type(key) is not str and is_query(key := _key(container, key)):
        items = listed(ownership.disown(container))
        judged = zip(items, verdicts(items, key, limits), strict=True)
        return [written(item, rest, value, Ownership(), limits) if chosen else item for item, chosen in judged]
    if type(key) is int and not isinstance(container, dict):
        container = ownership.writable(container if isinstance(container, list) else [])
        if key < -len(container):
            raise ScriptRuntimeError(f"index {key} is before the start of a list of {len(container)}")
        bounded(key + 1)
        old = read(container, key)
        new = written(old, rest, value, ownership, limits) if rest else value
        container += [None] * (key + 1 - len(container))
    else:
        container, key = ownership.writable(container if isinstance(container, dict) else {}), as_key(key)
        # `read` also finds a message's captures, which stay where they are.
        old = container[key] if key in container else ownership.disown(read(container, key))
        new = written(old, rest, value, ownership, limits) if rest else value
    container[key] = new
    if new is not old:
        ownership.replace_part(container, old, new)
    return container


def removed(container: Value, keys: Sequence[Value], limits: Limits) -> Value:
    """A copy of the container without the path, nor the parents that this leaves empty; `None` if nothing is left."""
    if not keys:
        return None
    key, rest = _key(container, keys[0]), keys[1:]
    if isinstance(container, dict):
        copy = type(container)(container)
        name = text(key)
        copy[name] = removed(copy.get(name), rest, limits)
        if copy[name] is None:
            del copy[name]
        return copy or None
    if not isinstance(container, list):
        return container
    kept, size = [], len(container)
    choices = verdicts(container, key, limits) if is_query(key) else (key in (at, at - size) for at in range(size))
    for item, chosen in zip(container, choices, strict=True):
        if not chosen or (item := removed(item, rest, limits)) is not None:
            kept.append(item)
    return kept or None
