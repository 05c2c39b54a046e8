"""The fields of a class or the parameters of a function, in one form."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple, NotRequired, Required, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from cuecard.agent.typed.constraints import is_field


class Field(NamedTuple):
    name: str
    annotation: Any
    required: bool
    json_name: str | None = None
    make_default: Callable[[], Any] | None = None
    """Gives the default, if the class or function would not supply it itself."""

    @classmethod
    def of(cls, name: str, annotation: Any, default: Any, *, required: bool, json_name: str | None = None) -> "Field":
        """pydantic's `Field(...)` may stand in the annotation or in place of the default."""
        if is_field(default):
            annotation, required = Annotated[annotation, default], True
        for info in filter(is_field, getattr(annotation, "__metadata__", ())):
            if required and not info.is_required():
                return cls(name, annotation, False, json_name, partial(info.get_default, call_default_factory=True))
        return cls(name, annotation, required, json_name)


def fields_of(annotation: Any) -> list[Field] | None:
    """The fields of a dataclass, struct, `TypedDict`, `NamedTuple` or attrs class, and `None` for any other type."""
    cls = get_origin(annotation) or annotation
    if not isinstance(cls, type) or (declared := _declared(cls)) is None:
        return None
    hints = get_type_hints(cls, include_extras=True)
    given = dict(zip(getattr(cls, "__parameters__", ()), get_args(annotation), strict=False))
    fields = []
    for name, default, required, json_name in declared:
        hint = hints.get(name, Any)
        inner, *metadata = get_args(hint) if get_origin(hint) is Annotated else [hint]
        if get_origin(inner) in (Required, NotRequired):
            required, [inner] = get_origin(inner) is Required, get_args(inner)
            hint = Annotated[inner, *metadata] if metadata else inner
        fields.append(Field.of(name, _substituted(hint, given), default, required=required, json_name=json_name))
    return fields


def _declared(cls: Any) -> list[tuple[str, Any, bool, str | None]] | None:
    """The name and default of each field, whether it is required, and its name in JSON if that may differ."""
    if issubclass(cls, msgspec.Struct):
        return [(each.name, each.default, each.required, each.encode_name) for each in msgspec.structs.fields(cls)]
    if dataclasses.is_dataclass(cls):
        return [
            (each.name, each.default, each.default is each.default_factory is dataclasses.MISSING, None)
            for each in dataclasses.fields(cls)
            if each.init
        ]
    if hasattr(cls, "__required_keys__"):
        return [(name, None, name in cls.__required_keys__, None) for name in cls.__annotations__]
    if hasattr(cls, "_field_defaults"):
        return [(name, cls._field_defaults.get(name), name not in cls._field_defaults, None) for name in cls._fields]
    if hasattr(cls, "__attrs_attrs__"):
        import attrs

        return [(each.name, None, each.default is attrs.NOTHING, None) for each in attrs.fields(cls) if each.init]
    return None


def _substituted(hint: Any, given: dict[Any, Any]) -> Any:
    """A field's type in a generic class, with the class's type arguments filled in."""
    if isinstance(hint, TypeVar):
        return given.get(hint, hint)
    if given and get_origin(hint) and (variables := getattr(hint, "__parameters__", ())):
        return hint[tuple(given.get(variable, variable) for variable in variables)]
    return hint
