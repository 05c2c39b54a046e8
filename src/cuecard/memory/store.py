"""What an agent remembers between conversations."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import isnan
from typing import TYPE_CHECKING, Any
from uuid import UUID

from cuecard.blocking import async_form
from cuecard.errors import UsageError
from cuecard.memory import duplicates
from cuecard.memory.kv import Store
from cuecard.memory.ranking import best_matches, most_prominent
from cuecard.records import Record
from cuecard.search.terms import terms
from cuecard.storage.database import Database
from cuecard.storage.search.memories import DAY, MemoryIndex, MemoryRow

if TYPE_CHECKING:
    from cuecard.search.embedders import Embedder, Embedding

MAX_CHARACTERS = 100_000
NO_LIMIT = 1 << 40
HALF_LIFE_DAYS = {"preference": None, "fact": 90, "event": 30, "note": 7}


class Memory:
    """The memories of one scope, such as a user. Threads and processes can share it. `depth` bounds each search."""

    def __init__(
        self,
        database: Database | Store,
        ai_client: Any = None,
        model: str = "",
        scope: str = "",
        depth: int = 500,
        *,
        embedding: Embedding = None,
    ) -> None:
        self._database, self._client, self._model, self.scope = database, ai_client, model, _text("scope", scope)
        self._depth = depth
        self._embedder: Embedder | None = None
        if embedding is not None:
            from cuecard.search.embedders import embedder_for

            self._embedder = embedder_for(embedding)

    def remember(self, content: str, type: str = "note", importance: float = 0.5) -> Record:
        """Store a memory, and return it or the one that it was merged into."""
        if not _text("content", content).strip():
            raise UsageError("there is nothing to remember: `content` is empty")
        if not isinstance(importance, int | float) or isnan(importance):
            raise UsageError(f"`importance` is a number from 0 to 1, not {importance!r:.80}")
        now = time.time()
        row = MemoryRow(_uuid7(now), content, _type(type) or "note", _clamped(importance), now, now, now)
        with self._index() as index:
            row = _add(index, row, index.next_serial())
            old = duplicates.find_duplicate(index, row)
            merged = old and _merge(index, old, row, content)
        row = merged or self._merge_by_model(row) or row
        self._embed(row)
        return _record(row)

    def recall(self, query: str = "", limit: int = 10, type: str = "") -> list[Record]:
        """The best memories for a query; `limit=-1` gives all, and `type="!event"` leaves a type out.

        With no query and no type: every preference, then the most recent and important of the others.
        """
        if not isinstance(limit, int | float) or limit % 1:
            raise UsageError(f"`limit` is a whole number, or -1 for no limit, not {limit!r:.80}")
        limit = int(limit or 10) if 0 <= limit < NO_LIMIT else NO_LIMIT
        type, now = _type(type), time.time()
        query = _text("query", query or "").strip()
        by_meaning = self._by_meaning(query, type, limit, now) if query else None
        with self._index() as index:
            if by_meaning is not None:
                rows = by_meaning
            elif query:
                rows = best_matches(index, query, type, limit, now, self._depth)
            else:
                rows = [] if type else most_prominent(index, "preference", NO_LIMIT, now)
                rows += most_prominent(index, type or "!preference", limit, now)
            return list(map(_record, index.touch(rows, now)))

    def stated_at(self, *ids: str) -> dict[str, str]:
        """When each of these memories was last given to `remember`, which is later than `created_at` after a merge."""
        with self._index(write=False) as index:
            return {row.id: _timestamp(row.stated_at) for row in index.find("id", *(_text("id", id) for id in ids))}

    def forget(self, id: str) -> bool:
        """Remove a memory, and tell whether this scope had it."""
        with self._index() as index:
            rows = index.find("id", _text("id", id))
            for row in rows:
                index.remove(row)
        return bool(rows)

    def erase(self) -> None:
        """Remove every memory of this scope."""
        with self._index() as index:
            index.erase()

    def count(self) -> int:
        with self._index(write=False) as index:
            return index.totals()[0]

    def compact(self) -> Record:
        """Remove the memories that have faded, merge duplicates, and give the counts `removed` and `remaining`."""
        with self._index(write=False) as index:
            ids = index.ids()
        return Record(removed=sum(map(self._compact, ids)), remaining=self.count())

    remember_async = async_form(remember)
    recall_async = async_form(recall)
    stated_at_async = async_form(stated_at)
    forget_async = async_form(forget)
    erase_async = async_form(erase)
    count_async = async_form(count)
    compact_async = async_form(compact)

    def _embed(self, row: MemoryRow) -> None:
        """The memory is stored already. If it gets no vector now, it gets one at a later recall."""
        if not self._embedder:
            return
        from cuecard.memory import meaning

        with self._index(write=False) as index:
            has_vector = self._embedder.id in index.vectors_of(row)
        if not has_vector:
            meaning.embed(self._embedder, self._index, [row])

    def _by_meaning(self, query: str, type: str, limit: int, now: float) -> list[MemoryRow] | None:
        """The best memories by meaning and words together, or `None` if the query cannot be embedded."""
        if not (self._embedder and self.count()) or (vector := self._embedder.query(query)) is None:
            return None
        from cuecard.memory import meaning

        meaning.catch_up(self._embedder, self._index, len(vector))
        with self._index(write=False) as index:
            return meaning.Search(index, self._embedder, vector, type).best_matches(query, limit, now, self._depth)

    def _compact(self, id: str) -> bool:
        """Prune one memory, or merge it into an older one. Other writers get their turn in between."""
        with self._index() as index:
            if not (rows := index.find("id", id)):
                return False
            if _faded(row := rows[0]):
                index.remove(row)
                return True
            if old := duplicates.find_duplicate(index, row):
                _merge(index, old, row, row.content)
                return True
        return bool(self._merge_by_model(row))

    def _merge_by_model(self, new: MemoryRow) -> MemoryRow | None:
        """The model is asked outside any transaction, so its merge holds only if both texts are still there."""
        if self._client is None:
            return None
        with self._index(write=False) as index:
            old = duplicates.find_similar(index, new)
        merge = old and duplicates.ask_model(self._client, self._model, old, new)
        if not (old and merge and 0 < len(merge.new_content.strip()) <= MAX_CHARACTERS):
            return None
        with self._index() as index:
            current = {(row.id, row.content): row for row in index.find("id", old.id, new.id)}
            if (old := current.get((old.id, old.content))) and (same := current.get((new.id, new.content))):
                return _merge(index, old, same, merge.new_content.strip(), merge.importance or 0)
        return None

    @contextmanager
    def _index(self, *, write: bool = True) -> Iterator[MemoryIndex]:
        with self._database.transaction(write=write) as connection:
            yield MemoryIndex(connection, self.scope, write=write)


def new(
    kv_store: Store, ai_client: Any = None, model: str = "", scope: str = "", *, embedding: Embedding = None
) -> Memory:
    """The memories that a kv store holds for a scope. With `ai_client`, a model judges those that look alike.

    With `embedding`, which is `"local"` or `"provider:name"`, they are recalled by meaning as well as by words.
    """
    if not isinstance(kv_store, Store):
        raise UsageError(f'memory.new needs a kv store, such as kv.open("./memories"), not {kv_store!r:.80}')
    return Memory(kv_store, ai_client, model, scope, embedding=embedding)


def _add(index: MemoryIndex, row: MemoryRow, serial: int) -> MemoryRow:
    return index.add(row, serial, terms(row.content), duplicates.fingerprint(row.content))


def _merge(index: MemoryIndex, old: MemoryRow, new: MemoryRow, content: str, importance: float = 0) -> MemoryRow:
    vectors = index.vectors_of(old) if content == old.content else {}
    index.remove(old)
    index.remove(new)
    importance = _clamped(max(old.importance, new.importance, importance))
    accessed_at = max(old.accessed_at, new.accessed_at)
    row = old._replace(content=content, importance=importance, accessed_at=accessed_at, stated_at=new.stated_at)
    row = _add(index, row, new.serial)
    for model, vector in vectors.items():
        index.add_vectors(model, {row: vector})
    return row


def _faded(row: MemoryRow) -> bool:
    days = max(0, time.time() - row.accessed_at) / DAY
    half_life = HALF_LIFE_DAYS.get(row.type, HALF_LIFE_DAYS["note"])
    return half_life is not None and (days > 180 or row.importance * 0.5 ** (days / half_life) < 0.1)


def _record(row: MemoryRow) -> Record:
    return Record(
        id=row.id,
        content=row.content,
        type=row.type,
        importance=row.importance,
        created_at=_timestamp(row.created_at),
        accessed_at=_timestamp(row.accessed_at),
    )


def _timestamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _uuid7(now: float) -> str:
    random = int.from_bytes(os.urandom(10)) & ~(0xF << 76 | 0b11 << 62)
    return str(UUID(int=int(now * 1000) << 80 | 7 << 76 | 0b10 << 62 | random))


def _clamped(importance: float) -> float:
    return float(min(1, max(0, importance)))


def _type(name: str) -> str:
    """A "Preference" must not fade as a note would."""
    name = _text("type", name or "").strip()
    return name.lower() if name.lower().removeprefix("!") in HALF_LIFE_DAYS else name


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise UsageError(f"`{name}` is a string, not {value!r:.80}")
    if len(value) > MAX_CHARACTERS:
        raise UsageError(f"`{name}` has {len(value):,} characters; shorten it to {MAX_CHARACTERS:,} or fewer")
    return value
