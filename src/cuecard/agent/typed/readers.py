"""Reading JSON data as a value of a Python type, and the JSON Schema that describes such data."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from cuecard.agent.typed.constraints import Constraints
from cuecard.agent.typed.fields import Field

Schema = dict[str, Any]


class Reader(Protocol):
    def read(self, data: Any) -> Any:
        """The value, or a `ValueError` that says what is wrong where."""

    def schema(self, definitions: Schema) -> Schema:
        """Many providers misread `$ref`, so only a type that contains itself keeps one, and adds to `definitions`."""


class _Placeholder(type):
    reader: Reader

    def __instancecheck__(cls, instance: object) -> bool:
        return True  # msgspec checks what its hook returns


def placeholder_for(reader: Reader) -> Any:
    return _Placeholder("Placeholder", (), {"reader": reader})


class MsgspecReader:
    def __init__(self, annotation: Any) -> None:
        self._annotation = annotation

    def read(self, data: Any) -> Any:
        try:
            return msgspec.convert(data, self._annotation, strict=False, dec_hook=self._read_placeholder)
        except msgspec.ValidationError as error:
            # A placeholder's reader names a place within its own value, and msgspec then adds the place of that value.
            raise ValueError(re.sub(r" - at `\$([^`]*)` - at `([^`]*)`$", r" - at `\2\1`", str(error))) from None

    @staticmethod
    def _read_placeholder(placeholder: Any, data: Any) -> Any:
        return placeholder.reader.read(data)

    def schema(self, definitions: Schema) -> Schema:
        def of_placeholder(cls: Any) -> Schema:
            if not isinstance(cls, _Placeholder):
                raise TypeError(f"`{cls.__qualname__}` has no JSON form")
            return cls.reader.schema(definitions) or {"description": "Any JSON value."}  # msgspec refuses `{}`

        return _inlined(msgspec.json.schema(self._annotation, schema_hook=of_placeholder), definitions)


class PydanticReader:
    def __init__(self, annotation: Any) -> None:
        from pydantic import TypeAdapter

        self._adapter = TypeAdapter[Any](annotation)

    def read(self, data: Any) -> Any:
        from pydantic import ValidationError

        try:
            return self._adapter.validate_json(msgspec.json.encode(data))  # a strict model takes a date only from JSON
        except ValidationError as error:
            faults = [(fault["msg"], "".join(map(_step, fault["loc"]))) for fault in error.errors()]
        if len(faults) == 1 and faults[0][1]:
            raise ValueError("{} - at `${}`".format(*faults[0]))
        raise ValueError("; ".join(f"{text} (`{place.lstrip('.')}`)" if place else text for text, place in faults))

    def schema(self, definitions: Schema) -> Schema:
        return _inlined(self._adapter.json_schema(), definitions)


def _step(key: str | int) -> str:
    return f"[{key}]" if isinstance(key, int) else f".{key}"


class TextReader:
    """A class that is made from its text, such as a path."""

    def __init__(self, cls: type) -> None:
        self._cls = cls

    def read(self, data: Any) -> Any:
        return self._cls(MsgspecReader(str).read(data))

    def schema(self, definitions: Schema) -> Schema:
        return {"type": "string"}


class ConstrainedReader:
    def __init__(self, inner: Reader, constraints: Constraints) -> None:
        self._inner, self._constraints = inner, constraints

    def read(self, data: Any) -> Any:
        value = self._inner.read(data)
        self._constraints.check(value)
        return value

    def schema(self, definitions: Schema) -> Schema:
        return self._constraints.added_to(self._inner.schema(definitions))


class ObjectReader:
    """Reads fields into a struct of their rewritten types, and passes them to `build`."""

    def __init__(self, build: Callable[..., Any], name: str, description: str = "") -> None:
        self._build, self._name, self._description = build, name, description
        self._describing: set[int] = set()

    def define(self, fields: list[Field], rewrite: Callable[[Any], Any], **config: Any) -> None:
        members: list[Any] = []
        for field in fields:
            default = msgspec.NODEFAULT if field.required else msgspec.UNSET
            declared = msgspec.field(default=default, name=field.json_name)
            members.append((field.name, rewrite(field.annotation), declared))
        self._struct = MsgspecReader(msgspec.defstruct("_Fields", members, kw_only=True, **config))
        self._defaults = {field.name: field.make_default for field in fields if field.make_default}

    def read(self, data: Any) -> Any:
        values = msgspec.structs.asdict(self._struct.read(data))
        given = {name: value for name, value in values.items() if value is not msgspec.UNSET}
        for name in self._defaults.keys() - given.keys():
            given[name] = self._defaults[name]()
        return self._build(**given)

    def schema(self, definitions: Schema) -> Schema:
        if id(definitions) in self._describing or self._name in definitions:  # it contains itself
            definitions.setdefault(self._name, {})
            return {"$ref": f"#/$defs/{self._name}"}
        self._describing.add(id(definitions))
        try:
            schema = self._struct.schema(definitions) | {"title": self._name}
        finally:
            self._describing.remove(id(definitions))
        if self._description:
            schema["description"] = self._description
        if self._name in definitions:
            definitions[self._name] = schema
        return schema


def _inlined(schema: Schema, recursive: Schema) -> Schema:
    """The schema with its own `$defs` written out. Those that it cannot do without are added to `recursive`."""
    definitions = schema.pop("$defs", {})

    def inline(node: Any, within: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [inline(item, within) for item in node]
        if not isinstance(node, dict):
            return node
        rest = {key: inline(item, within) for key, item in node.items()}
        if isinstance(rest.get("discriminator"), dict) and "propertyName" in rest["discriminator"]:
            del rest["discriminator"]  # it maps tags to `$defs`
        name = str(node.get("$ref")).rpartition("/")[2]
        if name in within:
            recursive.update(definitions)
        elif name in definitions:
            del rest["$ref"]
            return inline(definitions[name], (*within, name)) | rest
        return rest

    whole: Schema = inline(schema, ())
    return whole
