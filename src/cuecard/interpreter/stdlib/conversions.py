"""Encodings, identifiers and tests of type."""

import base64
from uuid import UUID

import msgspec

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.environment import Environment
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.values.coerce import finite
from cuecard.interpreter.values.numbers import NUMBERS, resolved
from cuecard.interpreter.values.texts import ENCODINGS, as_text, decoded_from, encoded, made_from, parts_of, with_links
from cuecard.interpreter.values.types import MAX_DEPTH, Atom, Value, plain, sized, text
from cuecard.language.origins import LINK, is_trusted
from cuecard.text import strip_bom


@builtin()
def string(value: Value) -> str:
    return sized(as_text(value))


@builtin(borrows=True)
def inspect(value: Value) -> str:
    if value is None:
        return "nil"
    return f":{text(value)}" if isinstance(value, Atom) else made_from(value, sized(ENCODINGS["json"](value)))


@builtin()
def json_encode(value: Value) -> str:
    return encoded("json", value)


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
            is_known = all(part.origin == LINK or is_trusted(part.origin) for part in parts_of(as_text(source)))
            return decoded_from(source, with_links(value) if is_known else value)
        level = [inner for one in nested for inner in one]
    raise ScriptRuntimeError(f"this JSON nests {MAX_DEPTH} or more levels deep")


@builtin()
def base64_encode(value: Value) -> str:
    return encoded("base64", value)


@builtin()
def base64_decode(value: Value) -> Value:
    """Either alphabet, with or without padding and line breaks."""
    digits = "".join(text(value).split()).rstrip("=").replace("-", "+").replace("_", "/")
    try:
        return decoded_from(value, base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True).decode())
    except ValueError as error:
        raise ScriptRuntimeError("`base64_decode` needs the Base64 form of a UTF-8 text") from error


@builtin()
def url_encode(value: Value) -> str:
    return encoded("url", value)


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
