"""Searching a fixed list of documents by their words, and by their meaning once they have vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cuecard.errors import CuecardError, ProviderError, StorageError
from cuecard.search.blend import blended, guessed_floors
from cuecard.search.bm25 import Document, WordIndex
from cuecard.search.cache import Progress, VectorCache
from cuecard.search.embedders import Embedder
from cuecard.search.languages import language_of
from cuecard.search.vectors import Floats, Positions, VectorIndex, mixed, similarities, top

__all__ = ["Document", "Hit", "Index"]

VERSION = 2
"""Of the saved form, and of the rules that made its terms and scores."""
WORD_CANDIDATES = 200
HEADING_VECTOR = 0.7
"""The weight of a heading's own vector beside that of the whole document, in which a long text drowns it."""
OTHER_LANGUAGE = 0.4
"""The share of its score that a document keeps if it is not in the preferred language."""


class Hit(NamedTuple):
    position: int
    """In the list of documents."""
    score: float
    """Higher is better. It compares the hits of one search, and nothing else."""


class _Saved(Struct):
    version: int
    languages: list[str]
    language_numbers: memoryview
    terms: list[str]
    starts: memoryview
    positions: memoryview
    scores: memoryview
    model: str = ""
    vectors: memoryview = memoryview(b"")
    signs: memoryview = memoryview(b"")


class Index:
    """It knows documents by their positions, and keeps none of their text. Threads can share it."""

    def __init__(self, words: WordIndex, languages: list[str], language_numbers: NDArray[np.int32]) -> None:
        self._words, self._languages, self._language_numbers = words, languages, language_numbers
        self._meaning: tuple[Embedder, VectorIndex] | None = None

    @classmethod
    def build(cls, documents: Sequence[Document], progress: Progress | None = None) -> "Index":
        """An index that searches by words."""
        languages: dict[str, int] = {}
        numbers = [languages.setdefault(language_of(document.language), len(languages)) for document in documents]
        return cls(WordIndex.build(documents, progress), list(languages), np.array(numbers, np.int32))

    @property
    def embedded(self) -> bool:
        """Whether it searches by meaning too. That ends when a query's vector has another size than its own."""
        return self._meaning is not None

    def embed(self, documents: Sequence[Document], cache: VectorCache, progress: Progress | None = None) -> bool:
        """Add the vectors of the documents that it was built from, and drop the collection's other vectors.

        If the service is down, this logs a warning and gives `False`, and a later call goes on where this one stopped.
        So does a call after an interruption. Other threads can search by words meanwhile.
        """
        if not documents:
            return True
        wholes = [f"{document.heading}\n{document.text}".strip() for document in documents]
        headings = [document.heading.strip() or whole for document, whole in zip(documents, wholes, strict=True)]
        texts = wholes + headings
        try:
            matrix = cache.vectors(texts, progress)
        except StorageError:
            raise
        except CuecardError as error:
            cache.embedder.report(error)
            return False
        cache.keep_only(texts)
        self._meaning = cache.embedder, VectorIndex(mixed(matrix[: len(wholes)], matrix[len(wholes) :], HEADING_VECTOR))
        return True

    def search(self, query: str, limit: int = 5, language: str = "") -> list[Hit]:
        """The documents that fit a query, best first, or none if nothing fits. Those in `language` are preferred.

        A document fits if it shares a word other than filler with the query, or is near to it in meaning. With a local
        model, one word in common is not enough. With vectors, this waits for the query's, and searches by words if the
        service is down.
        """
        if not (self._words.count and query.strip()) or limit < 1:
            return []
        language = language_of(language)
        by_words = self._words.search(query, self._languages)
        positions, scores = self._by_meaning(query, by_words, limit) or _matching(by_words)
        if language:
            is_other = np.array([other not in ("", language) for other in self._languages])
            scores = scores - (1 - OTHER_LANGUAGE) * np.abs(scores) * is_other[self._language_numbers[positions]]
        hits = [Hit(int(positions[best]), float(scores[best])) for best in top(scores, limit)]
        return sorted(hits, key=lambda hit: (-hit.score, hit.position))

    def to_bytes(self) -> bytes:
        """All that `from_bytes` needs, with the vectors if there are any."""
        words = self._words
        arrays = words.starts.data, words.positions.data, words.scores.data
        saved = _Saved(VERSION, self._languages, self._language_numbers.data, list(words.terms), *arrays)
        if meaning := self._meaning:
            embedder, vectors = meaning
            saved.model, saved.vectors, saved.signs = embedder.id, vectors.matrix.data, vectors.signs.data
        return msgspec.msgpack.encode(saved)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview, embedder: Embedder | None = None) -> "Index":
        """A saved index. It keeps its vectors only if they are those of `embedder`, which `embedded` then tells.

        Raises `ValueError` if the bytes are cut short or are from another version: build the index again.
        """
        try:
            saved = msgspec.msgpack.decode(data, type=_Saved)
        except msgspec.DecodeError as error:
            raise ValueError(f"this is not a saved index: {error}") from error
        if saved.version != VERSION:
            raise ValueError(f"the saved index has version {saved.version}, not {VERSION}")
        numbers = np.frombuffer(saved.language_numbers, np.int32)
        words = WordIndex(
            len(numbers),
            saved.terms,
            np.frombuffer(saved.starts, np.int64),
            np.frombuffer(saved.positions, np.int32).copy(),  # NumPy is slow on arrays that are not aligned
            np.frombuffer(saved.scores, np.float32).copy(),
        )
        index = cls(words, saved.languages, numbers)
        if embedder and embedder.id == saved.model:
            matrix = np.frombuffer(saved.vectors, np.int8).reshape(len(numbers), -1)
            signs = np.frombuffer(saved.signs, np.uint64).reshape(-1, len(numbers)).copy()
            index._meaning = embedder, VectorIndex(matrix, signs)
        return index

    def _by_meaning(self, query: str, by_words: Floats, limit: int) -> tuple[Positions, Floats] | None:
        """The documents that fit and their blended scores, if there are vectors and the query can be given one."""
        if not (meaning := self._meaning):
            return None
        embedder, vectors = meaning
        if (vector := embedder.query(query)) is None:
            return None
        if len(vector) != vectors.matrix.shape[1]:
            embedder.report(ProviderError("its vectors are no longer of the size of the stored ones"))
            self._meaning = None
            return None
        matching, scores = _matching(by_words)
        positions = np.union1d(vectors.shortlist(vector), matching[top(scores, max(limit, WORD_CANDIDATES))])
        cosines = similarities(vectors.matrix[positions], vector)
        matches = by_words[positions]
        scores = blended(matches, cosines, vectors.sample_similarities(vector))
        floors = embedder.floors or guessed_floors(vectors.usual_similarity())
        has_answer = cosines.max() >= floors.answer or matches.max() > floors.words
        fits = ((matches > 0) | (cosines >= floors.related)) & has_answer
        return positions[fits], scores[fits]


def _matching(by_words: Floats) -> tuple[Positions, Floats]:
    positions = np.flatnonzero(by_words > 0)
    return positions, by_words[positions]
