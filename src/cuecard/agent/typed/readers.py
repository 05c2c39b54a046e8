"""Reading JSON data as a value of a Python type, and the JSON Schema that describes such data.

msgspec does the work. Each part of a type that it would refuse or leave unchecked is replaced by a placeholder class,
which its hooks pass to one of the readers here. pydantic is imported only for a type that comes from it.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cached_property
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Protocol, Union, get_args, get_origin

import msgspec

from cuecard.agent.typed.constraints import Constraints, flattened, is_field, library_of
from cuecard.agent.typed.fields import Field, fields_of

Schema = dict[str, Any]

TAG = "_type"
"""The property by which an object says which class of a union it is."""
_JSON_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "number": int | float, "boolean": bool}
_SCALARS = (str, int, float, bool, NoneType, Any)
_outcomes: ContextVar[dict[tuple[int, int], tuple[Any, Any]] | None] = ContextVar("outcomes", default=None)
"""What each union has made of each piece of the data. Without it, nested unions would take exponential time."""


class Reader(Protocol):
    def read(self, data: Any) -> Any:
        """The value, or a `ValueError` that says what is wrong where."""

    def schema(self, definitions: Schema) -> Schema:
        """Many providers misread `$ref`, so only a type that contains itself keeps one, and adds to `definitions`."""


def reader_of(annotation: Any) -> Reader:
    return _Msgspec(_Rewriter().rewrite(annotation))


def reader_of_arguments(fields: Iterable[Field]) -> Reader:
    """Reads an object with just these fields, as a dict."""
    reader = _Object(dict, "Arguments")
    reader.define(list(fields), _Rewriter(), forbid_unknown_fields=True)
    return reader


class _Placeholder(type):
    reader: Reader

    def __instancecheck__(cls, instance: object) -> bool:
        return True  # msgspec checks what its hook returns


def _placeholder(reader: Reader) -> Any:
    return _Placeholder("Placeholder", (), {"reader": reader})


class _Rewriter:
    def __init__(self) -> None:
        self._classes: dict[Any, Any] = {}

    def rewrite(self, annotation: Any) -> Any:
        """The type as msgspec can read it."""
        if _suits_msgspec(annotation, []):
            return annotation
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            return self._annotated(arguments[0], list(flattened(arguments[1:])))
        if origin in (Union, UnionType):
            return _placeholder(_Union([_Msgspec(self.rewrite(member)) for member in arguments]))
        if _needs_pydantic(annotation):
            return _placeholder(_Pydantic(annotation))
        if _is_written_as_text(annotation):
            return _placeholder(_Text(annotation))
        if (aliased := _aliased(annotation)) is not None:
            return self.rewrite(aliased)
        if (fields := fields_of(annotation)) is not None:
            return self._class(annotation, fields)
        return origin[tuple(map(self.rewrite, arguments))]

    def _annotated(self, annotation: Any, metadata: list[Any]) -> Any:
        inner: Reader
        if any(map(_needs_pydantic, metadata)):
            checks = [item for item in metadata if _needs_pydantic(item) or library_of(item) == "annotated_types"]
            inner = _Pydantic(Annotated[annotation, *checks])
            metadata = [item for item in metadata if item not in checks]
        else:
            inner = _Msgspec(self.rewrite(annotation))
        return _placeholder(_Constrained(inner, Constraints(metadata)))

    def _class(self, annotation: Any, fields: list[Field]) -> Any:
        if annotation not in self._classes:
            cls = get_origin(annotation) or annotation
            doc = vars(cls).get("__doc__") or ""
            is_generated = doc.startswith(f"{cls.__name__}(")
            reader = _Object(cls, cls.__name__, "" if is_generated else inspect.cleandoc(doc))
            self._classes[annotation] = _placeholder(reader)  # before its fields, which may lead back to it
            config = getattr(cls, "__struct_config__", None)
            names = ("tag", "tag_field", "array_like", "forbid_unknown_fields") if config else ()
            reader.define(fields, self, **{name: getattr(config, name) for name in names})
        return self._classes[annotation]


def _suits_msgspec(annotation: Any, seen: list[Any]) -> bool:
    """Whether msgspec alone checks all that the type says, or else no reader here knows better."""
    if annotation in _SCALARS or annotation in seen:
        return True
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return True
    if _needs_pydantic(annotation) or _is_written_as_text(annotation):
        return False
    if origin is Annotated:
        foreign = [item for item in flattened(inner[1:]) if not isinstance(item, msgspec.Meta)]
        if Constraints(foreign) or any(_needs_pydantic(item) or is_field(item) for item in foreign):
            return False
        inner = inner[:1]
    elif (aliased := _aliased(annotation)) is not None:
        seen.append(annotation)
        inner = (aliased,)
    elif (fields := fields_of(annotation)) is not None:
        seen.append(annotation)
        inner = tuple(field.annotation for field in fields)
    if not all(_suits_msgspec(each, seen) for each in inner):
        return False
    if origin in (Annotated, Union, UnionType):
        try:
            msgspec.json.Decoder(annotation)
        except TypeError:
            return False
    return True


def _needs_pydantic(item: Any) -> bool:
    """Whether only pydantic knows what this type, or this item of an `Annotated`, means."""
    if get_origin(item) is Annotated:
        return False
    if hasattr(item, "__get_pydantic_core_schema__") or hasattr(item, "__pydantic_validator__"):
        return True
    return str(getattr(item, "__module__", "")).startswith("pydantic.") and not is_field(item)


def _is_written_as_text(annotation: Any) -> bool:
    return isinstance(annotation, type) and (issubclass(annotation, PurePath) or annotation.__module__ == "ipaddress")


def _aliased(annotation: Any) -> Any:
    """What a `NewType` or a `type` statement stands for."""
    return getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None)


class _Msgspec:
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


class _Pydantic:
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


class _Text:
    """A class that is made from its text, such as a path."""

    def __init__(self, cls: type) -> None:
        self._cls = cls

    def read(self, data: Any) -> Any:
        return self._cls(_Msgspec(str).read(data))

    def schema(self, definitions: Schema) -> Schema:
        return {"type": "string"}


class _Constrained:
    def __init__(self, inner: Reader, constraints: Constraints) -> None:
        self._inner, self._constraints = inner, constraints

    def read(self, data: Any) -> Any:
        value = self._inner.read(data)
        self._constraints.check(value)
        return value

    def schema(self, definitions: Schema) -> Schema:
        return self._constraints.added_to(self._inner.schema(definitions))


class _Object:
    """Reads fields into a struct of their rewritten types, and passes them to `build`."""

    def __init__(self, build: Callable[..., Any], name: str, description: str = "") -> None:
        self._build, self._name, self._description = build, name, description
        self._describing: set[int] = set()

    def define(self, fields: list[Field], rewriter: _Rewriter, **config: Any) -> None:
        members: list[Any] = []
        for field in fields:
            default = msgspec.NODEFAULT if field.required else msgspec.UNSET
            declared = msgspec.field(default=default, name=field.json_name)
            members.append((field.name, rewriter.rewrite(field.annotation), declared))
        self._struct = _Msgspec(msgspec.defstruct("_Fields", members, kw_only=True, **config))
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


class _Union:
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
