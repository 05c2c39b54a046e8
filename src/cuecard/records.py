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


if TYPE_CHECKING:
    ClosedRecord = dict[str, Any]
    """A record whose keys are all declared, so that a type checker refuses a misspelt one."""
else:
    ClosedRecord = Record


class Response(ClosedRecord, Generic[T]):
    """An agent's answer. It has `tool_calls` while they wait for approval."""

    __slots__ = ()
    role: str
    content: str
    output: T
    tool_calls: list[Record] | None

    @property
    def sources(self) -> list[Record]:
        """The articles on which it rests, as `{source, title, url}`. The dict has this key only if there are any."""
        found: list[Record] = self.get("sources", [])
        return found


class PendingCall(ClosedRecord):
    """A call that waits for approval."""

    __slots__ = ()
    id: str
    name: str
    arguments: Record


class TokenCounts(ClosedRecord):
    __slots__ = ()
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    total_tokens: int


def recorded(value: Any) -> Any:
    """A copy of JSON-like data in which every dict is a `Record`."""
    if isinstance(value, dict):
        return Record({key: recorded(item) for key, item in value.items()})
    if isinstance(value, list):
        return [recorded(item) for item in value]
    return value
