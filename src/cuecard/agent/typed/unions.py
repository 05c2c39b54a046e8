"""Reading a union: choosing the member that the data fits best, and tagging classes that look alike."""

from __future__ import annotations

from contextvars import ContextVar
from functools import cached_property
from types import NoneType
from typing import Any

from cuecard.agent.typed.readers import Reader, Schema

TAG = "_type"
"""The property by which an object says which class of a union it is."""
_JSON_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "number": int | float, "boolean": bool}
_outcomes: ContextVar[dict[tuple[int, int], tuple[Any, Any]] | None] = ContextVar("outcomes", default=None)
"""What each union has made of each piece of the data. Without it, nested unions would take exponential time."""


class UnionReader:
    """Takes the member that accounts for most of the data. Classes that could be mistaken for each other get a tag."""

    def __init__(self, members: list[Reader]) -> None:
        self._members = members

    @cached_property
    def _schemas(self) -> list[Schema]:
        return [member.schema({}) for member in self._members]

    def read(self, data: Any) -> Any:
        if not isinstance(data, dict | list):
            return self._choose(data)
        if (outcomes := _outcomes.get()) is None:
            outcomes = {}
        key, token = (id(self), id(data)), _outcomes.set(outcomes)
        try:
            if key not in outcomes:
                outcomes[key] = data, self._choose(data)  # the data is kept, so that nothing else gets its id
        except ValueError as error:
            outcomes[key] = data, error
        finally:
            _outcomes.reset(token)
        if isinstance(outcome := outcomes[key][1], ValueError):
            raise outcome
        return outcome

    def _choose(self, data: Any) -> Any:
        choices = list(zip(self._members, self._schemas, strict=True))
        if isinstance(data, dict) and (named := [pair for pair in choices if _title(pair[1]) == data.get(TAG, False)]):
            choices, data = named, {key: value for key, value in data.items() if key != TAG}
        fitting, faults = [], []
        for member, schema in choices:
            try:
                fitting.append((_fit(data, schema), _title(schema), member.read(data)))
            except ValueError as error:
                if schema.get("type") != "null":
                    faults.append((_title(schema) or schema.get("type", "another type"), error))
        if not fitting and len(faults) == 1:
            raise faults[0][1]
        if not fitting:
            reasons = " ".join(f"(as {name}: {error!s:.300})" for name, error in faults)
            raise ValueError(f"Fits none of its types {reasons}")
        score, title, value = max(fitting, key=lambda fit: fit[0])
        if rivals := [other for same, other, _ in fitting if same == score and title and other not in (None, title)]:
            raise ValueError(f'Fits both {title} and {rivals[0]}; say which, as in "{TAG}": "{title}"')
        return value

    def schema(self, definitions: Schema) -> Schema:
        schemas = [member.schema(definitions) for member in self._members]
        classes = list(filter(_title, schemas))
        written_out = [schema for schema in classes if "properties" in schema]
        if len(classes) > 1 and not (written_out and all(map(_has_constant, written_out))):
            schemas = [_tagged(schema) if _title(schema) else schema for schema in schemas]
        return {"anyOf": schemas}


def _title(schema: Schema) -> str | None:
    """The name of the class that this is the schema of, if it is one."""
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    return schema.get("title") if "properties" in schema else None


def _has_constant(schema: Schema) -> bool:
    return any("const" in field or len(field.get("enum", ())) == 1 for field in schema["properties"].values())


def _tagged(schema: Schema) -> Schema:
    properties = {TAG: {"type": "string", "enum": [_title(schema)]}, **schema.get("properties", {})}
    return schema | {"properties": properties, "required": [TAG, *schema.get("required", ())]}


def _fit(data: Any, schema: Any) -> int:
    """How much of the data the schema expects: a point for each value of the right type, and for each known key."""
    if not isinstance(schema, dict):
        return 0
    if "anyOf" in schema:
        return max(_fit(data, member) for member in schema["anyOf"])
    score = int(isinstance(data, _JSON_TYPES.get(str(schema.get("type")), NoneType)) or data in schema.get("enum", ()))
    if isinstance(data, list):
        return score + sum(_fit(item, schema.get("items")) for item in data)
    if isinstance(data, dict):
        known = schema.get("properties", {})
        inner = (_fit(item, known.get(key, schema.get("additionalProperties"))) for key, item in data.items())
        is_map = schema.get("type") == "object" and "properties" not in schema
        return score + len(data if is_map else data.keys() & known) + sum(inner)
    return score
