"""A folder of articles that can be searched."""

import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from cuecard import blocking
from cuecard.errors import StorageError, UsageError, inert
from cuecard.knowledge.cache import CacheFile, cache_folder
from cuecard.knowledge.catalog import read_catalog
from cuecard.knowledge.files import digest_of, list_files
from cuecard.knowledge.progress import progress_bar
from cuecard.messages import Passage
from cuecard.search.cache import Progress, VectorCache
from cuecard.search.embedders import Embedding, embedder_for
from cuecard.search.index import Document, Hit, Index
from cuecard.storage import open_database
from cuecard.storage.database import Database
from cuecard.understanding.locales import canonical, nearest

log = logging.getLogger(__name__)

MAX_QUERY = 2000
"""In characters. A longer query is searched for by its start."""
RETRY_SECONDS = 60.0
LOGGED_PROBLEMS = 10
OTHER_REGION = 0.8
"""The share of its score that a passage keeps if it is in the right language, but another region's suits better."""
CANDIDATES = 20
LEADING_SECTIONS = 3


class Knowledge:
    """The articles in a folder, as they are when this is made. Threads and agents can share it.

    With an `embedding`, it also searches by meaning, and keeps the vectors under `name` in `store`, or else in the
    user's cache folder. `locale` is that of the articles which name none.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        embedding: Embedding = None,
        *,
        store: str | os.PathLike[str] | Database | None = None,
        name: str = "",
        locale: str | None = None,
    ) -> None:
        self.folder = Path(folder).expanduser().resolve()
        if not self.folder.is_dir():
            raise UsageError(f"there is no folder {os.fspath(folder)} to read articles from")
        self._embedder, self._store, self._name = embedder_for(embedding), store, name or str(self.folder)
        default_locale = _checked_locale(locale)
        catalog = read_catalog(str(self.folder))
        self.passages: Sequence[Passage] = catalog.passages
        self.problems = catalog.problems
        """What is wrong with its files, as `cuecard check` lists it."""
        self._log_problems()
        self._locales = [own or default_locale for own in catalog.locales]
        self._distinct_locales = tuple(sorted(set(self._locales)))
        self._cache = CacheFile(str(self.folder), "index") if catalog.is_large else None
        self._digest, self._cache_key = catalog.digest, catalog.digest + default_locale.encode()
        self._embedding, self._retry_at = threading.Lock(), 0.0
        self._index = self._cached_index() or self._new_index()
        if self._lacks_vectors:
            with progress_bar("Embedding passages") as progress:
                self._embed(progress)

    def search(self, query: str, limit: int = 5, *, locale: str | None = None) -> list[Passage]:
        """The passages that fit a query, best first, or none if nothing fits. Those in `locale` are preferred."""
        if not isinstance(query, str):
            raise UsageError(f"a query is text, not {query!r:.60}")
        if not isinstance(limit, int) or limit < 0:
            raise UsageError(f"`limit` counts passages, so it is 0 or more, not {limit!r:.60}")
        if self._lacks_vectors and time.monotonic() >= self._retry_at and self._embedding.acquire(blocking=False):
            threading.Thread(target=self._embed_again, name="cuecard-embedding", daemon=True).start()
        hits = self._index.search(query[:MAX_QUERY], limit + CANDIDATES, locale or "")
        other_regions = nearest(locale or "", self._distinct_locales)[1:]

        def score(hit: Hit) -> float:
            is_other = self._locales[hit.position] in other_regions
            return hit.score - (1 - OTHER_REGION) * abs(hit.score) if is_other else hit.score

        ranked = [self.passages[hit.position] for hit in sorted(hits, key=score, reverse=True)]
        return _varied(ranked)[:limit]

    async def search_async(self, query: str, limit: int = 5, *, locale: str | None = None) -> list[Passage]:
        return await blocking.call(lambda: self.search(query, limit, locale=locale))

    def is_outdated(self) -> bool:
        """Whether a file has been changed, added or removed since the folder was read."""
        return digest_of(list_files(str(self.folder))[0]) != self._digest

    def _log_problems(self) -> None:
        for problem in self.problems[:LOGGED_PROBLEMS]:
            log.warning("%s", inert(f"{self.folder / problem.place.file}:{problem.place.line}: {problem.message}"))
        if len(self.problems) > LOGGED_PROBLEMS:
            log.warning("%s has %d more such problems", self.folder, len(self.problems) - LOGGED_PROBLEMS)

    def _documents(self) -> Iterator[Document]:
        for passage, locale in zip(self.passages, self._locales, strict=True):
            headings, _, text = passage.text.partition("\n\n")
            yield Document(text, headings, locale)

    def _cached_index(self) -> Index | None:
        stored = self._cache.read(self._cache_key) if self._cache else None
        return Index.from_bytes(stored, self._embedder) if stored else None

    def _new_index(self) -> Index:
        with progress_bar("Indexing passages") as progress:
            index = Index.build(list(self._documents()), progress)
        self._keep(index)
        return index

    def _keep(self, index: Index) -> None:
        if self._cache:
            self._cache.write(index.to_bytes(), self._cache_key)

    @property
    def _lacks_vectors(self) -> bool:
        return bool(self._embedder and self.passages) and not self._index.embedded

    def _embed(self, progress: Progress | None = None) -> None:
        assert self._embedder
        vectors = VectorCache(
            open_database(self._store) if self._store else _default_store(), self._embedder, self._name
        )
        try:
            if self._index.embed(list(self._documents()), vectors, progress):
                self._keep(self._index)
        finally:
            self._retry_at = time.monotonic() + RETRY_SECONDS

    def _embed_again(self) -> None:
        """The service was down before, or its model has changed. Searches go by words until this is done."""
        try:
            self._embed()
        except StorageError as error:
            log.warning("the articles are still searched by words alone: %s", error)
        finally:
            self._embedding.release()


def _varied(ranked: list[Passage]) -> list[Passage]:
    """The first places go to different sections. The pieces of a long one share its headings, so they score alike."""
    leading: dict[tuple[str, str], Passage] = {}
    others = []
    for passage in ranked:
        section = passage.source, passage.text.partition("\n")[0]
        if section in leading or len(leading) == LEADING_SECTIONS:
            others.append(passage)
        else:
            leading[section] = passage
    return [*leading.values(), *others]


def _checked_locale(locale: str | None) -> str:
    if locale and not canonical(locale):
        raise UsageError(f"a locale looks like `nl` or `en_US`, not {locale!r:.60}")
    return canonical(locale or "") or ""


def _default_store() -> Database:
    try:
        return open_database(cache_folder() / "vectors.db")
    except StorageError as error:
        log.warning("the articles will be embedded again at the next start, unless they are given a `store`: %s", error)
        return open_database(":memory:")
