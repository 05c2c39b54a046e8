"""The vectors of texts, under the digest of the text and the model that made them. Memories keep their own."""

from collections.abc import Collection, Mapping, Sequence

from cuecard.storage.database import Connection, batches, marks

_BATCH = 1000


def find(connection: Connection, collection: str, model: str, digests: Sequence[bytes]) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for batch in batches(digests, _BATCH):
        query = "SELECT digest, vector FROM vectors WHERE collection = ? AND model = ?"
        found.update(connection.execute(f"{query} AND digest IN ({marks(len(batch))})", (collection, model, *batch)))
    return found


def put(connection: Connection, collection: str, model: str, vectors: Mapping[bytes, bytes]) -> None:
    connection.executemany(
        "INSERT INTO vectors VALUES (?, ?, ?, ?)"
        " ON CONFLICT (collection, model, digest) DO UPDATE SET vector = excluded.vector",
        [(collection, model, digest, vectors[digest]) for digest in sorted(vectors)],  # writers lock in one order
    )


def keep_only(connection: Connection, collection: str, digests: Collection[bytes]) -> None:
    """Remove a collection's vectors of all other texts, whichever model made them."""
    stored = connection.execute("SELECT model, digest FROM vectors WHERE collection = ?", (collection,)).fetchall()
    connection.executemany(
        "DELETE FROM vectors WHERE collection = ? AND model = ? AND digest = ?",
        [(collection, model, digest) for model, digest in sorted(stored) if digest not in digests],
    )
