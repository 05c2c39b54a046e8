"""Encodings, identifiers and tests of type."""

import base64
from urllib.parse import quote
from uuid import UUID

import msgspec

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.environment import Environment
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.values.coerce import finite
from cuecard.interpreter.values.numbers import NUMBERS, resolved
from cuecard.interpreter.values.types import MAX_DEPTH, Atom, Value, plain, sized, text
from cuecard.text import strip_bom


@builtin()
def string(value: Value) -> str:
    return sized(text(value))


@builtin(borrows=True)
def inspect(value: Value) -> str:
    return "nil" if value is None else f":{text(value)}" if isinstance(value, Atom) else json_encode(value)


@builtin()
def json_encode(value: Value) -> str:
    return sized(text([value])[1:-1])


@builtin()
def json_decode(source: Value) -> Value:
    try:
        value = msgspec.json.decode(strip_bom(text(source)))
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ScriptRuntimeError(f"`json_decode` cannot read this text: {error}") from error
    level = [value]
    for _ in range(MAX_DEPTH):
        finite(max((abs(one) for one in level if type(one) is int), default=0))
        nested = [one.values() if type(one) is dict else one for one in level if type(one) in (dict, list)]
        if not nested:
            return value
        level = [inner for one in nested for inner in one]
    raise ScriptRuntimeError(f"this JSON nests {MAX_DEPTH} or more levels deep")


@builtin()
def base64_encode(value: Value) -> str:
    return sized(base64.b64encode(text(value).encode()).decode())


@builtin()
def base64_decode(value: Value) -> str:
    """Either alphabet, with or without padding and line breaks."""
    digits = "".join(text(value).split()).rstrip("=").replace("-", "+").replace("_", "/")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True).decode()
    except ValueError as error:
        raise ScriptRuntimeError("`base64_decode` needs the Base64 form of a UTF-8 text") from error


@builtin()
def url_encode(value: Value) -> str:
    return sized(quote(text(value), safe=""))


@builtin()
def uuid(context: Environment) -> str:
    return str(UUID(int=context.random().getrandbits(128), version=4))


@builtin()
def is_string(value: Value) -> bool:
    return isinstance(plain(value), str)


@builtin()
def is_number(value: Value) -> bool:
    return type(resolved(value)) in NUMBERS


@builtin(borrows=True)
def is_list(value: Value) -> bool:
    return isinstance(value, list)


@builtin(borrows=True)
def is_map(value: Value) -> bool:
    return isinstance(value, dict)


@builtin(borrows=True)
def is_nil(value: Value) -> bool:
    return value is None
