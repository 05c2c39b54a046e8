"""Reading an argument as the type that a function needs, as loosely as the operators do."""

from __future__ import annotations

import re
import sys

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.values.types import Value, plain, text
from cuecard.understanding.entities import read_number

_DECIMAL = re.compile(r"[-+]?(?:\d{1,400}(?:\.\d{0,400})?|\.\d{1,400})(?:[eE][-+]?\d{1,4})?")


def shown(value: Value) -> str:
    """A value in an error message."""
    if isinstance(value, list) or type(value) is dict:
        return "a list" if isinstance(value, list) else "a map"
    return repr(text(value)[:60]) if isinstance(plain(value), str) else text(value)[:60] or "nil"


def finite(number: float) -> float:
    if not abs(number) <= sys.float_info.max:
        raise ScriptRuntimeError("the result is too large to be a number")
    return number


def to_number(value: Value) -> float | None:
    value = plain(value)
    if isinstance(value, str):
        digits = value.strip()
        if not _DECIMAL.fullmatch(digits):
            return read_number(digits, "en")
        value = int(digits) if digits.lstrip("+-").isdecimal() else float(digits)
    return value if type(value) in (int, float) and abs(value) <= sys.float_info.max else None


def as_number(function: str, value: Value) -> float:
    if (type(value) is int or type(value) is float) and abs(value) <= sys.float_info.max:
        return value  # at once, as every operator comes here
    if (number := 0 if value is None else to_number(value)) is None:
        raise ScriptRuntimeError(f"`{function}` needs a number, not {shown(value)}")
    return number


def as_integer(function: str, value: Value) -> int:
    if (number := as_number(function, value)) % 1:
        raise ScriptRuntimeError(f"`{function}` needs a whole number, not {shown(value)}")
    return int(number)


def as_list(function: str, value: Value) -> list[Value]:
    if not isinstance(value, list | None):
        raise ScriptRuntimeError(f"`{function}` needs a list, not {shown(value)}")
    return value or []


def as_map(function: str, value: Value) -> dict[str, Value]:
    if not isinstance(value, dict | None) and value != []:  # `[]` is also the empty keyword list
        raise ScriptRuntimeError(f"`{function}` needs a map, not {shown(value)}")
    return value or {}
