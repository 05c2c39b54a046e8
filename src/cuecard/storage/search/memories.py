"""The memories of one scope, with an inverted index of their terms, and their vectors.

A memory's key is its slot, `length * SERIALS - serial`, where the length is its number of terms and the serial counts
the texts of its scope. A term's postings are in slot order, so a search reads the short and the new memories first, and
knows each one's length without fetching it.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from cuecard.storage.database import Connection, batches, marks

SERIALS = 1 << 40
DAY = 86400
_COLUMNS = "id, content, type, importance, created_at, accessed_at, stated_at, slot"
_READ = _COLUMNS.replace("stated_at", "coalesce(stated_at, created_at)")
_BATCH = 1000


class MemoryRow(NamedTuple):
    id: str
    content: str
    type: str
    importance: float
    created_at: float
    accessed_at: float
    stated_at: float
    """When its text was last given to `remember`."""
    slot: int = 0

    @property
    def serial(self) -> int:
        """Larger for a text that was remembered later."""
        return serial_of(self.slot)

    @property
    def sort_key(self) -> float:
        """The `standing` column. It orders the last month's memories as recall does: importance 1 is worth 20 days."""
        return self.accessed_at + self.importance * 20 * DAY


def serial_of(slot: int) -> int:
    return -slot % SERIALS


def length_of(slot: int) -> int:
    """The number of terms in the memory."""
    return slot // SERIALS + 1


class MemoryIndex:
    """One scope within one transaction. A `type` argument is a name, `!name` for all the others, or empty for all."""

    def __init__(self, connection: Connection, name: str, *, write: bool = True) -> None:
        self._connection, self._name = connection, name
        lock = " /*pg FOR UPDATE*/" if write else ""  # the writers of a scope take turns
        found = connection.execute(f"SELECT key FROM memory_scopes WHERE name = ?{lock}", (name,)).fetchone()
        self._scope = found and found[0]

    def next_serial(self) -> int:
        [(self._scope, serial)] = self._connection.execute(
            "INSERT INTO memory_scopes (name, serial) VALUES (?, 1)"
            " ON CONFLICT (name) DO UPDATE SET serial = memory_scopes.serial + 1 RETURNING key, serial",
            (self._name,),
        )
        return int(serial)

    def add(self, row: MemoryRow, serial: int, terms: Sequence[str], fingerprint: bytes) -> MemoryRow:
        row = row._replace(slot=len(terms) * SERIALS - serial)
        repeats = Counter(terms)
        query = f"INSERT INTO memories (scope, {_COLUMNS}, standing, fingerprint, terms) VALUES ({marks(12)})"
        self._execute(query, *row, row.sort_key, fingerprint, " ".join(repeats))
        self._connection.executemany(
            "INSERT INTO memory_postings VALUES (?, ?, ?, ?, ?)",
            [(self._scope, term, row.slot, count, row.type) for term, count in repeats.items()],
        )
        self._update_counts(row, repeats, 1)
        return row

    def remove(self, row: MemoryRow) -> None:
        [(text,)] = self._execute("DELETE FROM memories WHERE scope = ? AND slot = ? RETURNING terms", row.slot)
        terms = text.split()  # as they were indexed, which a newer stemmer might not repeat
        self._execute_in("DELETE FROM memory_postings WHERE scope = ? AND slot = ? AND term", terms, row.slot)
        self._execute("DELETE FROM memory_vectors WHERE scope = ? AND slot = ?", row.slot)
        self._update_counts(row, terms, -1)
        self._execute_in("DELETE FROM memory_terms WHERE scope = ? AND memories = 0 AND term", terms)
        self._execute("DELETE FROM memory_types WHERE scope = ? AND memories = 0")

    def erase(self) -> None:
        for table in ("memories", "memory_types", "memory_terms", "memory_postings", "memory_vectors"):
            self._execute(f"DELETE FROM {table} WHERE scope = ?")
        self._execute("DELETE FROM memory_scopes WHERE key = ?")

    def touch(self, rows: Sequence[MemoryRow], now: float) -> list[MemoryRow]:
        """Mark memories as accessed."""
        rows = [row._replace(accessed_at=now) for row in rows]
        self._connection.executemany(
            "UPDATE memories SET accessed_at = ?, standing = ? WHERE scope = ? AND slot = ?",
            [(now, row.sort_key, self._scope, row.slot) for row in rows],
        )
        return rows

    def find(self, column: Literal["id", "fingerprint"], *values: object) -> list[MemoryRow]:
        # Slots first: asked for whole rows, SQLite would rather read the entire scope than use the index.
        query = f"SELECT slot FROM memories WHERE scope = ? AND {column} = ?"
        return self.at([slot for value in values for (slot,) in self._execute(query, value)])

    def at(self, slots: Collection[int]) -> list[MemoryRow]:
        rows = self._execute_in(f"SELECT {_READ} FROM memories WHERE scope = ? AND slot", slots)
        return list(map(MemoryRow._make, rows))

    def following(self, rows: Collection[MemoryRow], type: str) -> list[MemoryRow]:
        """The memories that were stored directly after these."""
        condition, name = _type_filter(type)
        query = f"SELECT slot FROM memories WHERE scope = ? AND (slot & {SERIALS - 1}) = ? AND {condition}"
        return self.at([slot for row in rows for (slot,) in self._execute(query, SERIALS - row.serial - 1, name)])

    def ids(self) -> list[str]:
        """Every id, that of the oldest text first."""
        rows = self._execute("SELECT id, slot FROM memories WHERE scope = ?")
        return [id for id, _ in sorted(rows, key=lambda row: serial_of(row[1]))]

    def recent_or_important(self, type: str, limit: int) -> Iterator[MemoryRow]:
        """The first of each type by `sort_key`, and by importance alone for those whose recency has run out."""
        condition, name = _type_filter(type)
        for (found,) in self._execute(f"SELECT type FROM memory_types WHERE scope = ? AND {condition}", name):
            for order in ("importance", "standing"):
                query = f"SELECT {_READ} FROM memories WHERE scope = ? AND type = ? ORDER BY {order} DESC LIMIT ?"
                yield from map(MemoryRow._make, self._execute(query, found, limit))

    def totals(self) -> tuple[int, int]:
        """The number of memories, and of the terms in them."""
        [(memories, length)] = self._execute("SELECT sum(memories), sum(length) FROM memory_types WHERE scope = ?")
        return int(memories or 0), int(length or 0)

    def frequencies(self, terms: Collection[str]) -> dict[str, int]:
        """How many memories have each term. Terms that none has are left out."""
        return dict(self._execute_in("SELECT term, memories FROM memory_terms WHERE scope = ? AND term", terms))

    def postings(self, term: str, type: str, limit: int, also: Sequence[str] = ()) -> dict[int, int]:
        """The first slots that have a term, and `also` some others, each with the term's count."""
        condition, name = _type_filter(type)
        query = f"SELECT slot, repeats FROM memory_postings p WHERE scope = ? AND term = ? AND {condition}"
        for _ in also:
            query += " AND EXISTS (SELECT 1 FROM memory_postings WHERE scope = p.scope AND term = ? AND slot = p.slot)"
        return dict(self._execute(f"{query} ORDER BY slot LIMIT ?", term, name, *also, limit))

    def most_repeating(self, term: str, type: str, limit: int) -> list[int]:
        """The slots that repeat a term most, for their length."""
        condition, name = _type_filter(type)
        query = f"SELECT slot FROM memory_postings WHERE scope = ? AND term = ? AND {condition} AND repeats > 1"
        return [slot for (slot,) in self._execute(f"{query} ORDER BY slot / repeats LIMIT ?", term, name, limit)]

    def postings_at(self, term: str, slots: Collection[int]) -> dict[int, int]:
        query = "SELECT slot, repeats FROM memory_postings WHERE scope = ? AND term = ? AND slot"
        return dict(self._execute_in(query, slots, term))

    def vectors(self, model: str, type: str) -> list[tuple[int, bytes]]:
        """The slots that have a vector from a model, each with that vector."""
        query = "SELECT slot, vector FROM memory_vectors v WHERE scope = ? AND model = ?"
        if not type:
            return self._execute(query, model)
        condition, name = _type_filter(type)
        query += f" AND EXISTS (SELECT 1 FROM memories WHERE scope = v.scope AND slot = v.slot AND {condition})"
        return self._execute(query, model, name)

    def vectors_of(self, row: MemoryRow) -> dict[str, bytes]:
        """A memory's vector from each model."""
        return dict(self._execute("SELECT model, vector FROM memory_vectors WHERE scope = ? AND slot = ?", row.slot))

    def without_vector(self, model: str, size: int) -> list[int]:
        """The slots that have no vector of this size from a model, that of the newest text first."""
        having = "FROM memory_vectors WHERE scope = ? AND model = ? AND length(vector) = ?"
        [(count,)] = self._execute(f"SELECT count(*) {having}", model, size)
        if count == self.totals()[0]:
            return []
        slots = {slot for (slot,) in self._execute("SELECT slot FROM memories WHERE scope = ?")}
        slots -= {slot for (slot,) in self._execute(f"SELECT slot {having}", model, size)}
        return sorted(slots, key=serial_of, reverse=True)

    def add_vectors(self, model: str, vectors: Mapping[MemoryRow, bytes]) -> None:
        """Vectors are made outside any transaction, so those of memories that have gone since are left out."""
        current = {(row.slot, row.content) for row in self.at([row.slot for row in vectors])}
        self._connection.executemany(
            "INSERT INTO memory_vectors VALUES (?, ?, ?, ?)"
            " ON CONFLICT (scope, slot, model) DO UPDATE SET vector = excluded.vector",
            [(self._scope, row.slot, model, vectors[row]) for row in vectors if (row.slot, row.content) in current],
        )

    def _update_counts(self, row: MemoryRow, terms: Collection[str], change: int) -> None:
        self._execute(
            "INSERT INTO memory_types AS t VALUES (?, ?, ?, ?) ON CONFLICT (scope, type)"
            " DO UPDATE SET memories = t.memories + excluded.memories, length = t.length + excluded.length",
            *(row.type, change, change * length_of(row.slot)),
        )
        self._connection.executemany(
            "INSERT INTO memory_terms AS t VALUES (?, ?, ?)"
            " ON CONFLICT (scope, term) DO UPDATE SET memories = t.memories + excluded.memories",
            [(self._scope, term, change) for term in terms],
        )

    def _execute(self, query: str, *parameters: object) -> list[Any]:
        """Run a query whose first parameter is the scope."""
        cursor = self._connection.execute(query, (self._scope, *parameters))
        return cursor.fetchall() if cursor.description else []

    def _execute_in(self, query: str, values: Collection[object], *parameters: object) -> list[Any]:
        """Run a query that ends with a column, for the rows where that is among the values."""
        rows = []
        for batch in batches(list(values), _BATCH):
            rows += self._execute(f"{query} IN ({marks(len(batch))})", *parameters, *batch)
        return rows


def _type_filter(type: str) -> tuple[str, str]:
    """A condition on the `type` column, and its parameter."""
    operator = "=" if type and not type.startswith("!") else "<>"
    return f"type {operator} ?", type.removeprefix("!")
