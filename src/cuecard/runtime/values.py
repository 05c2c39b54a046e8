"""A script's values: JSON data, atoms, and maps that are more than data.

No list or map is ever changed in place, which is how two variables never share a change. A keyword list is a map.
"""

from __future__ import annotations

from typing import Any, ClassVar, TypeAlias

import msgspec

from cuecard.errors import Fault

Value: TypeAlias = Any

MAX_SIZE = 10_000_000


class Atom(str):
    """`:name`. It equals the string of its name, but an option can tell the two apart."""

    __slots__ = ()


class Special(dict[str, Value]):
    """A map of a kind that scripts can read like any other, but that no data from outside can pass for."""

    __slots__ = ()
    kind: ClassVar[str]


class Utterance(Special):
    """What the user sent. As text it is its `text`, and its `captures` read as fields."""

    kind = "message"


class Capture(Special):
    """An entity found in a message. As text it is its `value`."""

    kind = "capture"


class Intent(Special):
    kind = "intent"


class Entity(Special):
    kind = "entity"


class Prompt(Special):
    kind = "prompt"


class Widget(Special):
    """What `input_method` builds."""

    kind = "widget"


class Content(Special):
    """What `show` takes: an action's `type` and `payload`."""

    kind = "content"


_KINDS = {special.kind: special for special in Special.__subclasses__()}


def bounded(size: int) -> None:
    """Refuse to build a value of this many characters or items, if that is too many."""
    if size > MAX_SIZE:
        raise Fault(f"this value would have {size:,} characters or items, and the limit is {MAX_SIZE:,}")


def truthy(value: Value) -> bool:
    return value is not None and value is not False


def plain(value: Value) -> Value:
    """The value as JSON data, for whatever is outside the script."""
    match value:
        case Atom():
            return str.__str__(value)
        case Utterance():
            return plain(value.get("text"))
        case Capture():
            return plain(value.get("value"))
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list():
            return [plain(item) for item in value]
    return value


def text(value: Value) -> str:
    """The value as `say` and interpolation show it."""
    if type(value) is str:
        return value
    value = plain(value)
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def pack(value: Value) -> Value:
    """The stored form: JSON in which `{"$": [kind, data]}` marks what JSON lacks, or a map with a `$` of its own."""
    if isinstance(value, dict):
        fields = {key: pack(item) for key, item in value.items()}
        if isinstance(value, Special):
            return {"$": [value.kind, fields]}
        return {"$": ["map", fields]} if "$" in fields else fields
    if isinstance(value, list):
        return [pack(item) for item in value]
    return {"$": ["atom", plain(value)]} if isinstance(value, Atom) else value


def unpack(stored: Value) -> Value:
    if isinstance(stored, dict):
        kind, data = stored.get("$", ("map", stored))
        if kind == "atom":
            return Atom(data)
        fields = {key: unpack(item) for key, item in data.items()}
        return fields if kind == "map" else _KINDS[kind](fields)
    return [unpack(item) for item in stored] if isinstance(stored, list) else stored
