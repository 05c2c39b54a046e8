"""Python types as a model sees them: as JSON Schema going out, and as checked values coming back.

msgspec does the work. A pydantic model is recognised by its methods, so that pydantic need not be installed.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from cuecard.errors import UsageError
from cuecard.messages import as_text
from cuecard.text import extract_json


def schema_of(annotation: Any) -> dict[str, Any]:
    """The JSON Schema of a type. Many providers misread `$ref`, so only a type that contains itself keeps one."""
    definitions: dict[str, Any] = {}

    def foreign(cls: Any) -> dict[str, Any]:
        if not hasattr(cls, "model_json_schema"):
            raise NotImplementedError
        schema: dict[str, Any] = cls.model_json_schema()
        definitions.update(schema.pop("$defs", {}))
        return schema

    try:
        schema = msgspec.json.schema(annotation, schema_hook=foreign)
    except TypeError as error:
        raise UsageError(
            f"a model cannot be given this type; use JSON types, dataclasses or pydantic models ({error})"
        ) from error
    definitions.update(schema.pop("$defs", {}))
    recursive: dict[str, Any] = {}

    def inline(node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [inline(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        rest = {key: inline(item, within) for key, item in node.items()}
        name = str(node.get("$ref")).rpartition("/")[2]
        if name in within:
            recursive.update(definitions)
        elif name in definitions:
            del rest["$ref"]
            return inline(definitions[name], (*within, name)) | rest
        return rest

    whole: dict[str, Any] = inline(schema, ())
    return whole | {"$defs": recursive} if recursive else whole


def convert(data: Any, annotation: Any) -> Any:
    """JSON data as a value of the type, or a `ValueError` that says what is wrong where."""
    try:
        return msgspec.convert(data, annotation, strict=False, dec_hook=lambda cls, item: cls.model_validate(item))
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error


def to_text(result: Any) -> str:
    """A tool's result as the model reads it: text as it is, nothing as nothing, and structured data as JSON."""
    if isinstance(result, str | None):
        return result or ""
    with suppress(TypeError, RecursionError):
        data = msgspec.to_builtins(result, enc_hook=_dump)
        if isinstance(data, dict | list | tuple):
            return as_text(data)
    return str(result)


def to_data(result: Any) -> Any:
    """A function's result as JSON data."""
    return msgspec.json.decode(msgspec.json.encode(result, enc_hook=_dump))


def _dump(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


class Output:
    """What a turn's answer must be: JSON that follows `schema`, and that `check` turns into the result."""

    def __init__(self, schema: dict[str, Any], check: Callable[[Any], Any]) -> None:
        self.schema, self._check = schema, check
        shape = f"follows this JSON Schema: {as_text(schema)}" if schema else "is an object."
        self.instruction = f"Give your final answer as JSON and nothing else. The JSON {shape}"

    @classmethod
    def of(cls, annotation: Any) -> "Output":
        return cls(schema_of(annotation), lambda data: convert(data, annotation))

    def parse(self, answer: str) -> Any:
        """The answer's value, or a `ValueError` for the model to act on."""
        try:
            return self._check(msgspec.json.decode(extract_json(answer)))
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(str(error)) from error
