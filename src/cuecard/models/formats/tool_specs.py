"""Tools' names and schemas in the forms that every provider accepts."""

import re
from functools import lru_cache
from typing import Any
from zlib import crc32

import msgspec

from cuecard.messages import ToolSpec
from cuecard.text import replace_surrogates

_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_MAPS_OF_SCHEMAS = {"properties", "patternProperties", "$defs", "definitions"}
_SCHEMAS = {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"}


@lru_cache(maxsize=1024)
def wire_name(name: str) -> str:
    """A name that needs changing ends in a checksum, so that it differs from all others without any table."""
    if re.fullmatch("[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        return name
    plain = re.sub("^(?=[0-9-])|[^A-Za-z0-9_-]", "_", name)
    return f"{plain[:55]}_{crc32(replace_surrogates(name).encode()):08x}"


def wire_spec(tool: ToolSpec, *, object_root: bool) -> ToolSpec:
    """With `object_root`, a union at the top of the schema moves to the description."""
    schema, description = dict(tool.parameters), tool.description
    schema.setdefault("type", "object")
    schema.setdefault("properties", {})
    if object_root and (refused := {key: schema.pop(key) for key in ("oneOf", "anyOf", "allOf") if key in schema}):
        description += f"\nThe input must also fit this schema: {msgspec.json.encode(refused).decode()}"
    return ToolSpec(wire_name(tool.name), description, completed(schema))


def completed(schema: Any) -> Any:
    """A schema that allows the same data, with the keywords that JSON Schema leaves optional and providers do not."""
    if isinstance(schema, list):
        return list(map(completed, schema))
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    for key, inner in schema.items():
        if key in _SCHEMAS:
            schema[key] = completed(inner)
        elif key in _MAPS_OF_SCHEMAS and isinstance(inner, dict):
            schema[key] = {name: completed(member) for name, member in inner.items()}
    if "type" not in schema and isinstance(values := schema.get("enum"), list):
        names = list(dict.fromkeys(_TYPE_NAMES.get(type(value)) for value in values))
        if names and all(names):
            schema["type"] = names if len(names) > 1 else names[0]
    types = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    if "array" in types and not isinstance(schema.get("items"), dict | list):
        if schema.get("items") is False:
            schema.setdefault("maxItems", len(schema.get("prefixItems", ())))
        schema["items"] = {}
    if "object" in types and "properties" not in schema:
        schema["properties"] = {}
        schema.setdefault("additionalProperties", True)  # else a server that makes a grammar allows only `{}`
    return schema
