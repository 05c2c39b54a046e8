"""Vectors that are kept in a store, so that each text is embedded once."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b
from typing import TypeAlias

from cuecard.errors import ProviderError
from cuecard.search.embedders import Embedder
from cuecard.search.vectors import Quantized, quantized, stacked
from cuecard.storage.database import Database
from cuecard.storage.search import vectors

Progress: TypeAlias = Callable[[int, int], None]
"""Is told how many texts have been embedded, and how many had no vector: first with 0, then after each request."""


class VectorCache:
    """The vectors of one `collection` of texts, such as a folder of articles, by their content and their model.

    It is for texts that belong to nobody in particular: erasing a user does not look here.
    """

    def __init__(self, database: Database, embedder: Embedder, collection: str = "") -> None:
        self.embedder = embedder
        self._database, self._collection = database, collection

    def vectors(self, texts: Sequence[str], progress: Progress | None = None) -> Quantized:
        """A row for each of one or more texts. Only those that have no stored vector are embedded.

        Each request's vectors are committed before `progress` hears of them, so an interruption, or an exception from
        `progress`, loses one request at most. If the service is down, this raises a `CuecardError`.
        """
        digests = list(map(_digest, texts))
        with self._database.transaction(write=False) as connection:
            found = vectors.find(connection, self._collection, self.embedder.id, digests)
        if len(set(map(len, found.values()))) > 1:  # a replacement was cut short, and a fresh vector tells the size
            found.popitem()
        by_digest = dict(zip(digests, texts, strict=True))
        found |= self._embed({digest: text for digest, text in by_digest.items() if digest not in found}, progress)
        if size := self.embedder.size:
            stale = {digest: text for digest, text in by_digest.items() if len(found[digest]) != size}
            found |= self._embed(stale, progress)
        rows = [found[digest] for digest in digests]
        if len(set(map(len, rows))) > 1:
            raise ProviderError(f"{self.embedder.id} has given vectors of different sizes")
        return stacked(rows, len(rows[0]))

    def keep_only(self, texts: Iterable[str]) -> None:
        """Remove the collection's vectors of all other texts."""
        digests = set(map(_digest, texts))
        with self._database.transaction() as connection:
            vectors.keep_only(connection, self._collection, digests)

    def _embed(self, texts: dict[bytes, str], progress: Progress | None) -> dict[bytes, bytes]:
        digests = list(texts)
        made: dict[bytes, bytes] = {}
        if progress and texts:
            progress(0, len(texts))
        for matrix in self.embedder.passages(list(texts.values())):
            rows = [row.tobytes() for row in quantized(matrix)]
            batch = dict(zip(digests[len(made) : len(made) + len(rows)], rows, strict=True))
            with self._database.transaction() as connection:
                vectors.put(connection, self._collection, self.embedder.id, batch)
            made |= batch
            if progress:
                progress(len(made), len(texts))
        return made


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
