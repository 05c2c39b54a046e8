"""Key-value stores. A write is on disk when it returns."""

import json
import os
import threading
import time
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from cuecard.blocking import async_form, call
from cuecard.errors import StorageError, UsageError
from cuecard.records import Record
from cuecard.storage import is_url, kv, open_database
from cuecard.storage.database import Connection, Database

_SCOPE = "scriptling.kv"


class Store:
    """JSON-like values under string keys, copied in and out. Safe to share between threads and processes."""

    def __init__(self, database: Database) -> None:
        self._database, self._closed = database, False

    def set(self, key: str, value: Any, ttl: float = 0) -> None:
        """Store a value, for `ttl` seconds if that is above 0."""
        encoded, now = json.dumps(_storable(value)).encode(), time.time()
        with self.transaction() as connection:
            kv.put(connection, _SCOPE, _key(key), encoded, now + ttl if 0 < (ttl or 0) < 1e18 else None, now)

    def get(self, key: str, default: Any = None) -> Any:
        entry = self._find(key, time.time())
        return self._decode(key, entry[0]) if entry else default

    def exists(self, key: str) -> bool:
        return bool(self._find(key, time.time()))

    def ttl(self, key: str) -> int:
        """The whole seconds that a key has left: -1 if it never expires, and -2 if it is absent."""
        entry = self._find(key, now := time.time())
        if not entry:
            return -2
        _, expires_at = entry
        return -1 if expires_at is None else int(expires_at - now)

    def keys(self, pattern: str = "*") -> list[str]:
        """The keys that match a pattern with `*`, `?` and `[...]`, in order."""
        with self.transaction(write=False) as connection:
            return kv.keys(connection, _SCOPE, time.time(), pattern)

    def incr(self, key: str, delta: int = 1) -> int:
        """Add to a whole number, or to 0, in one step. The key keeps its expiry."""
        with self.transaction() as connection:
            kv.lock(connection, _SCOPE, _key(key))
            encoded, expires_at = kv.find(connection, _SCOPE, key, now := time.time()) or (b"0", None)
            value = self._decode(key, encoded)
            if type(value) is not int or type(delta) is not int:
                raise TypeError(f"incr needs whole numbers, but `{key}` holds {value!r:.80} and delta is {delta!r:.80}")
            kv.put(connection, _SCOPE, key, b"%d" % (value + delta), expires_at, now)
        return value + delta

    def delete(self, key: str) -> None:
        with self.transaction() as connection:
            kv.delete(connection, _SCOPE, _key(key))

    def clear(self) -> None:
        """Remove every key. Memories are not keys, and stay."""
        with self.transaction() as connection:
            kv.clear(connection, _SCOPE)

    def close(self) -> None:
        """Close the store for all who hold it. One that lives in memory loses its data."""
        with _opening:
            if self is not default and not self._closed:
                self._closed = True
                del _stores[self._database]
                self._database.close()

    set_async = async_form(set)
    get_async = async_form(get)
    exists_async = async_form(exists)
    ttl_async = async_form(ttl)
    keys_async = async_form(keys)
    incr_async = async_form(incr)
    delete_async = async_form(delete)
    clear_async = async_form(clear)
    close_async = async_form(close)

    def transaction(self, *, write: bool = True) -> AbstractContextManager[Connection]:
        if self._closed:
            raise UsageError("this kv store is closed; get a new one from kv.open")
        return self._database.transaction(write=write)

    def _find(self, key: str, now: float) -> tuple[bytes, float | None] | None:
        with self.transaction(write=False) as connection:
            return kv.find(connection, _SCOPE, _key(key), now)

    def _decode(self, key: str, encoded: bytes) -> Any:
        try:
            return json.loads(encoded, object_hook=Record)
        except ValueError as error:
            raise self._database.damaged(f"the value of `{key}` is not JSON") from error


def open(name: str | os.PathLike[str]) -> Store:
    """The store in a folder (created if need be), at a `postgresql://` URL, or for `:memory:NAME` in memory."""
    database = _database(os.fspath(name))
    with _opening:
        return _stores.setdefault(database, Store(database))


async def open_async(name: str | os.PathLike[str]) -> Store:
    return await call(lambda: open(name))


def _database(name: str) -> Database:
    if not name.strip():
        raise UsageError('kv.open needs a folder, such as "./data", or a name that starts with ":memory:"')
    if is_url(name):
        return open_database(name)
    if name.startswith(":memory:"):
        with _opening:
            return _in_memory(name)
    if (folder := Path(name).expanduser().resolve()).is_file():
        raise StorageError(f"a kv store is a folder, but {folder} is a file; name a folder")
    return open_database(folder / "cuecard.db")


@cache
def _in_memory(name: str) -> Database:
    return open_database(":memory:")


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a key is a string, not {key!r:.80}")
    return key


def _storable(value: Any) -> Any:
    """JSON would quietly turn the key 1 into "1"."""
    if isinstance(value, dict):
        return {_key(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_storable, value))
    if not isinstance(value, str | int | float | None):
        raise TypeError(f"a kv store holds None, booleans, numbers, strings, lists and dicts, not {value!r:.80}")
    return value


_opening = threading.Lock()
_stores = WeakValueDictionary[Database, Store]()
default = Store(_database(folder) if (folder := os.environ.get("SCRIPTLING_KV_STORAGE")) else open_database(":memory:"))
