"""Encodings, identifiers and tests of type."""

from __future__ import annotations

import base64
from urllib.parse import quote
from uuid import UUID

import msgspec

from cuecard.errors import Fault
from cuecard.runtime.arguments import finite
from cuecard.runtime.values import MAX_DEPTH, Atom, Value, plain, sized, text
from cuecard.runtime.vocabulary import Context, word


@word()
def string(value: Value) -> str:
    return sized(text(value))


@word()
def inspect(value: Value) -> str:
    return "nil" if value is None else f":{text(value)}" if isinstance(value, Atom) else json_encode(value)


@word()
def json_encode(value: Value) -> str:
    return sized(text([value])[1:-1])


@word()
def json_decode(source: Value) -> Value:
    try:
        value = msgspec.json.decode(text(source).removeprefix("\ufeff"))
    except (msgspec.MsgspecError, RecursionError) as error:
        raise Fault(f"`json_decode` cannot read this text: {error}") from error
    level = [value]
    for _ in range(MAX_DEPTH):
        finite(max((abs(one) for one in level if type(one) is int), default=0))
        nested = [one.values() if type(one) is dict else one for one in level if type(one) in (dict, list)]
        if not nested:
            return value
        level = [inner for one in nested for inner in one]
    raise Fault(f"this JSON nests {MAX_DEPTH} or more levels deep")


@word()
def base64_encode(value: Value) -> str:
    return sized(base64.b64encode(text(value).encode()).decode())


@word()
def base64_decode(value: Value) -> str:
    """Either alphabet, with or without padding and line breaks."""
    digits = "".join(text(value).split()).rstrip("=").replace("-", "+").replace("_", "/")
    try:
        return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True).decode()
    except ValueError as error:
        raise Fault("`base64_decode` needs the Base64 form of a UTF-8 text") from error


@word()
def url_encode(value: Value) -> str:
    return sized(quote(text(value), safe=""))


@word()
def uuid(context: Context) -> str:
    return str(UUID(int=context.random().getrandbits(128), version=4))


@word()
def is_string(value: Value) -> bool:
    return isinstance(plain(value), str)


@word()
def is_number(value: Value) -> bool:
    return type(plain(value)) in (int, float)


@word()
def is_list(value: Value) -> bool:
    return isinstance(value, list)


@word()
def is_map(value: Value) -> bool:
    return isinstance(value, dict)


@word()
def is_nil(value: Value) -> bool:
    return value is None
