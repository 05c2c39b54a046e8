"""Choosing the readers for a type annotation.

msgspec does the work. Each part of a type that it would refuse or leave unchecked is replaced by a placeholder class,
which its hooks pass to another reader. pydantic is imported only for a type that comes from it.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from cuecard.agent.typed.constraints import Constraints, flattened, is_field, library_of
from cuecard.agent.typed.fields import Field, fields_of
from cuecard.agent.typed.readers import (
    ConstrainedReader,
    MsgspecReader,
    ObjectReader,
    PydanticReader,
    Reader,
    TextReader,
    placeholder_for,
)
from cuecard.agent.typed.unions import UnionReader

_SCALARS = (str, int, float, bool, NoneType, Any)


def reader_of(annotation: Any) -> Reader:
    return MsgspecReader(_Rewriter().rewrite(annotation))


def reader_of_arguments(fields: Iterable[Field]) -> Reader:
    """Reads an object with just these fields, as a dict."""
    reader = ObjectReader(dict, "Arguments")
    reader.define(list(fields), _Rewriter().rewrite, forbid_unknown_fields=True)
    return reader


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
            return placeholder_for(UnionReader([MsgspecReader(self.rewrite(member)) for member in arguments]))
        if _needs_pydantic(annotation):
            return placeholder_for(PydanticReader(annotation))
        if _is_written_as_text(annotation):
            return placeholder_for(TextReader(annotation))
        if (aliased := _aliased(annotation)) is not None:
            return self.rewrite(aliased)
        if (fields := fields_of(annotation)) is not None:
            return self._class(annotation, fields)
        return origin[tuple(map(self.rewrite, arguments))]

    def _annotated(self, annotation: Any, metadata: list[Any]) -> Any:
        inner: Reader
        if any(map(_needs_pydantic, metadata)):
            checks = [item for item in metadata if _needs_pydantic(item) or library_of(item) == "annotated_types"]
            inner = PydanticReader(Annotated[annotation, *checks])
            metadata = [item for item in metadata if item not in checks]
        else:
            inner = MsgspecReader(self.rewrite(annotation))
        return placeholder_for(ConstrainedReader(inner, Constraints(metadata)))

    def _class(self, annotation: Any, fields: list[Field]) -> Any:
        if annotation not in self._classes:
            cls = get_origin(annotation) or annotation
            doc = vars(cls).get("__doc__") or ""
            is_generated = doc.startswith(f"{cls.__name__}(")
            reader = ObjectReader(cls, cls.__name__, "" if is_generated else inspect.cleandoc(doc))
            self._classes[annotation] = placeholder_for(reader)  # before its fields, which may lead back to it
            config = getattr(cls, "__struct_config__", None)
            names = ("tag", "tag_field", "array_like", "forbid_unknown_fields") if config else ()
            reader.define(fields, self.rewrite, **{name: getattr(config, name) for name in names})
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
