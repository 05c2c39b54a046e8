"""An inverted index in memory, which scores documents by BM25F over their headings and their texts."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuecard.search.cache import Progress
from cuecard.search.languages import filler, language_of, likely_filler
from cuecard.search.terms import ideographs, stem
from cuecard.search.vectors import Floats
from cuecard.words import words

K1, B = 1.2, 0.75
HEADING_WEIGHT = 3.0
QUERY_WORDS = 64


class Document(NamedTuple):
    text: str
    heading: str = ""
    """The title and headings above the text, or the question that it answers. They count for more than the text."""
    language: str = ""
    """A locale, such as `nl` or `pt-BR`, if it is known."""


class WordIndex:
    """Term `n` is in the documents at `positions[starts[n] : starts[n + 1]]`, and adds those `scores` to theirs.

    A term is a language and a stem, so that a query meets each document by the rules of that one's language.
    """

    def __init__(
        self, count: int, terms: Sequence[str], starts: NDArray[np.int64], positions: NDArray[np.int32], scores: Floats
    ) -> None:
        self.count, self.terms, self.starts, self.positions, self.scores = count, terms, starts, positions, scores
        self._numbers = {term: number for number, term in enumerate(terms)}

    @classmethod
    def build(cls, documents: Sequence[Document], progress: Progress | None = None) -> "WordIndex":
        numbers: dict[str, int] = {}
        stemmed = cache(stem)
        term_numbers, positions, in_headings, in_texts = (array("i") for _ in range(4))
        lengths = np.zeros((2, len(documents)), np.float32)
        for position, document in enumerate(documents):
            if progress:
                progress(position + 1, len(documents))
            language = language_of(document.language) or "en"
            heading, text = (
                Counter([stemmed(word, language) for word in words(field)] + ideographs(field))
                for field in (document.heading, document.text)
            )
            lengths[:, position] = heading.total(), text.total()
            terms = {**heading, **text}
            term_numbers.extend([numbers.setdefault(f"{language} {term}", len(numbers)) for term in terms])
            positions.extend([position] * len(terms))
            in_headings.extend([heading.get(term, 0) for term in terms])
            in_texts.extend([text.get(term, 0) for term in terms])
        where, which = np.asarray(positions, np.int32), np.asarray(term_numbers, np.int32)
        means = lengths.sum(axis=1, keepdims=True) / max(1, len(documents))
        damping = 1 - B + B * lengths / means.clip(min=1)
        repeats = (
            HEADING_WEIGHT * np.asarray(in_headings) / damping[0, where] + np.asarray(in_texts) / damping[1, where]
        )
        frequencies = np.bincount(which, minlength=len(numbers))
        rarity = _rarity(list(numbers), frequencies, len(documents))
        scores = (rarity[which] * repeats / (repeats + K1)).astype(np.float32)
        order = np.argsort(which, kind="stable")
        starts = np.concatenate([[0], np.cumsum(frequencies)]).astype(np.int64)
        return cls(len(documents), list(numbers), starts, where[order], scores[order])

    def search(self, query: str, languages: Iterable[str]) -> Floats:
        """A score for each document, which is 0 if it has no word of the query other than filler."""
        every = list(dict.fromkeys(words(query)))
        likely = likely_filler(every)
        terms: set[str] = set()
        for language in {language or "en" for language in languages}:
            telling = [word for word in every if word not in likely and word not in filler(language)] or every
            stems = {f"{language} {stem(word, language)}" for word in telling[:QUERY_WORDS]}
            characters = {f"{language} {character}" for character in ideographs(query)[:QUERY_WORDS]}
            terms |= (stems & self._numbers.keys()) or (characters & self._numbers.keys())
        total = np.zeros(self.count, np.float32)
        for number in sorted(self._numbers[term] for term in terms):
            span = slice(self.starts[number], self.starts[number + 1])
            np.add.at(total, self.positions[span], self.scores[span])
        return total


def _rarity(terms: Sequence[str], frequencies: NDArray[np.intp], count: int) -> NDArray[np.float64]:
    """A stem is as rare as it is in all languages together, or a language with few documents would always win."""
    stems: dict[str, int] = {}
    numbers = np.array([stems.setdefault(term.partition(" ")[2], len(stems)) for term in terms], np.intp)
    shared = np.bincount(numbers, frequencies)[numbers]
    rarity: NDArray[np.float64] = np.log(1 + (count - shared + 0.5) / (shared + 0.5))
    return rarity
