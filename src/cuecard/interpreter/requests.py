"""What a script can ask its engine to do. Tags and field names are stored."""

from typing import TypeAlias

from msgspec import Struct

from cuecard.interpreter.values.types import Value


class HttpCall(Struct, tag="http"):
    """Stored as it was written, and encoded only to be sent, so that its secrets can be left out."""

    method: str
    url: str
    options: Value


class PythonCall(Struct, tag="python"):
    name: str
    arguments: Value
    key: str
    """For `idempotency_key`."""


class KvRead(Struct, tag="kv"):
    """The value under `key`, or without one the keys that are `like` a pattern, perhaps with their `values`."""

    personal: bool
    prefix: str
    key: str | None = None
    default: Value = None
    like: str = "%"
    values: bool = False


class Compact(Struct, tag="compact"):
    """Let a summary stand for the older part of the transcript."""


class KnowledgeSearch(Struct, tag="knowledge"):
    folder: str
    query: str
    limit: int


Request: TypeAlias = HttpCall | PythonCall | KvRead | Compact | KnowledgeSearch
