"""What `Annotated` says about a value, in the words of `annotated_types`, pydantic's `Field` or `msgspec.Meta`.

The three use the same attribute names, so neither of the first two is imported.
"""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple


class _Rule(NamedTuple):
    holds: Callable[[Any, Any], object]
    expected: str
    keywords: dict[str, str]
    """The JSON Schema keyword for each type that has one."""


def _is_multiple(value: Any, step: Any) -> bool:
    return Decimal(str(value)) % Decimal(str(step)) == 0


def _has_zone(value: Any, zone: Any) -> bool:
    if zone is None or zone is False:
        return value.tzinfo is None
    return value.tzinfo is not None and (zone in (True, ...) or str(value.tzinfo) == str(zone))


def _for_numbers(keyword: str) -> dict[str, str]:
    return {"integer": keyword, "number": keyword}


def _for_lengths(end: str) -> dict[str, str]:
    return {"string": f"{end}Length", "array": f"{end}Items", "object": f"{end}Properties"}


_RULES = {
    "gt": _Rule(operator.gt, "a value > {}", _for_numbers("exclusiveMinimum")),
    "ge": _Rule(operator.ge, "a value >= {}", _for_numbers("minimum")),
    "lt": _Rule(operator.lt, "a value < {}", _for_numbers("exclusiveMaximum")),
    "le": _Rule(operator.le, "a value <= {}", _for_numbers("maximum")),
    "multiple_of": _Rule(_is_multiple, "a multiple of {}", _for_numbers("multipleOf")),
    "min_length": _Rule(lambda value, least: len(value) >= least, "a length >= {}", _for_lengths("min")),
    "max_length": _Rule(lambda value, most: len(value) <= most, "a length <= {}", _for_lengths("max")),
    "pattern": _Rule(lambda value, pattern: re.search(pattern, str(value)), "a match of {}", {"string": "pattern"}),
    "func": _Rule(lambda value, predicate: predicate(value), "a value that passes {}", {}),
    "tz": _Rule(_has_zone, "a time {}", {}),
}
_NOTES = {"title": "title", "description": "description", "documentation": "description", "examples": "examples"}


def library_of(item: object) -> str:
    return type(item).__module__.partition(".")[0]


def is_field(item: object) -> bool:
    """Whether this came from pydantic's `Field`."""
    return library_of(item) == "pydantic" and hasattr(item, "default_factory")


def flattened(metadata: Iterable[Any]) -> Iterator[Any]:
    """The items, with the members of groups such as `Interval` and `Field`."""
    for item in metadata:
        if getattr(item, "__is_annotated_types_grouped_metadata__", False):
            yield from flattened(item)
        else:
            yield item
            if is_field(item):
                yield from flattened(item.metadata)


class Constraints:
    def __init__(self, metadata: Iterable[Any]) -> None:
        self._limits: list[tuple[str, Any]] = []
        self._notes: dict[str, Any] = {}
        for item in metadata:
            if isinstance(item, str):
                self._notes["description"] = item
            elif library_of(item) in ("annotated_types", "typing_extensions", "msgspec") or is_field(item):
                self._read(item)

    def __bool__(self) -> bool:
        return bool(self._limits or self._notes)

    def _read(self, item: Any) -> None:
        self._limits += [(name, limit) for name in _RULES if (limit := getattr(item, name, None)) is not None]
        if type(item).__name__ == "Timezone" and item.tz is None:
            self._limits.append(("tz", False))
        self._notes |= {keyword: note for name, keyword in _NOTES.items() if (note := getattr(item, name, None))}
        for name in "extra_json_schema", "json_schema_extra":
            if isinstance(extra := getattr(item, name, None), dict):
                self._notes |= extra

    def check(self, value: Any) -> None:
        """Raise `ValueError` unless the value is within the limits, or is the `None` of an optional type."""
        for name, limit in self._limits if value is not None else ():
            try:
                holds = _RULES[name].holds(value, limit)
            except (TypeError, ArithmeticError):  # such as a time without a zone beside one that has it
                holds = False
            if not holds:
                raise ValueError(f"Expected {_expectation(name, limit)}")

    def added_to(self, schema: dict[str, Any]) -> dict[str, Any]:
        """The schema with these limits. One that has no keyword, such as that of a date, goes in the description."""
        schema = schema | self._notes
        if "anyOf" in schema:
            schema["anyOf"] = [dict(member) for member in schema["anyOf"]]
        members = [member for member in schema.get("anyOf", [schema]) if member.get("type") != "null"]
        for name, limit in self._limits:
            keywords = [_RULES[name].keywords.get(str(member.get("type"))) for member in members]
            for member, keyword in zip(members, keywords, strict=True):
                if keyword:
                    member[keyword] = float(limit) if isinstance(limit, Decimal) else limit
            if not all(keywords):
                schema["description"] = f"{schema.get('description', '')} Must be {_expectation(name, limit)}.".strip()
        return schema


def _expectation(name: str, limit: Any) -> str:
    if name == "tz":
        limit = {False: "without a zone", True: "with a zone", ...: "with a zone"}.get(limit, f"in {limit}")
    return _RULES[name].expected.format(getattr(limit, "__name__", limit))
