"""The dicts that the Python API hands out, whose keys also read as attributes."""

from typing import Any


class Record(dict[str, Any]):
    """A dict in which `record.key` is `record.get("key")`."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def recorded(value: Any) -> Any:
    """A copy of JSON-like data in which every dict is a `Record`."""
    if isinstance(value, dict):
        return Record({key: recorded(item) for key, item in value.items()})
    if isinstance(value, list):
        return [recorded(item) for item in value]
    return value
