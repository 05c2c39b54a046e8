"""Validating data against a struct, with errors in the words of whoever wrote the data."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar, cast, get_args, get_origin

import msgspec
from msgspec import Struct

from cuecard.errors import ScriptRuntimeError, did_you_mean

T = TypeVar("T")
_TYPES = {"object": "a map", "array": "a list", "str": "text", "bool": "true or false", "null": "nothing"}
_TYPES |= {"int": "a whole number", "float": "a number"}


class ValidationError(ScriptRuntimeError):
    """Data of the wrong shape. `keys` lead to the value at fault."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


def validate(value: Any, kind: type[T], *keys: str | int) -> T:
    """Data as a `kind`, or a `ValidationError` that shows no value. An empty field of a struct takes its default."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is dict and isinstance(value, Mapping):
        return cast(T, {key: validate(item, inner[1], *keys, key) for key, item in value.items()})
    if origin is tuple and isinstance(value, list | tuple):
        return cast(T, tuple(validate(item, inner[0], *keys, index) for index, item in enumerate(value)))
    if isinstance(kind, type) and issubclass(kind, Struct) and isinstance(value, Mapping):
        fields = _fields(kind)
        for key in value:
            if key not in fields:
                hint = did_you_mean(key, fields) or f"; the keys are {', '.join(fields)}"
                raise ValidationError(f"unknown key `{dotted(*keys, key)}`{hint}", *keys, key)
        given = {key: item for key, item in value.items() if item is not None}
        if missing := [name for name, field in fields.items() if field.required and name not in given]:
            raise ValidationError(f"`{dotted(*keys, missing[0])}` is missing", *keys)
        return cast(T, kind(**{key: validate(item, fields[key].type, *keys, key) for key, item in given.items()}))
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as reason:
        problem = re.sub(r"`(\w+)[^`]*`", lambda name: _TYPES.get(name[1], name[0]), str(reason))
        where = f"`{dotted(*keys)}`: " if keys else ""
        raise ValidationError(where + problem[0].lower() + problem[1:], *keys) from None


@cache
def _fields(kind: type[Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(kind)}


def dotted(*keys: str | int) -> str:
    # Without the space after its colon, a key has swallowed its value, which may be a secret.
    return ".".join(re.sub(r"(?s)([:= ]).+", r"\1…", str(key)) for key in keys)
