"""The dicts that the Python API hands out, whose keys also read as attributes."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    import typing_extensions

    T = typing_extensions.TypeVar("T", default=None)
else:
    T = TypeVar("T")


class Record(dict[str, Any]):
    """A dict in which `record.key` is `record.get("key")`."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


class Response(Record, Generic[T]):
    """An agent's answer. These are keys too, declared for type checkers."""

    __slots__ = ()
    role: str
    content: str
    output: T


def recorded(value: Any) -> Any:
    """A copy of JSON-like data in which every dict is a `Record`."""
    if isinstance(value, dict):
        return Record({key: recorded(item) for key, item in value.items()})
    if isinstance(value, list):
        return [recorded(item) for item in value]
    return value
