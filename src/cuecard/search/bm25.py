"""An inverted index in memory. A document's score is its BM25 as a whole, plus that of its heading alone."""

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuecard.search.cache import Progress
from cuecard.search.languages import filler, language_of, likely_filler
from cuecard.search.terms import K1, B, ideographs, rarity, stem
from cuecard.search.vectors import Floats
from cuecard.words import words

HEADING_SHARE = 0.4
QUERY_WORDS = 64
FILLER_WEIGHT, VARIANT_WEIGHT = 0.15, 0.5
VARIANTS = 6
SHORTEST_START, SHORTEST_TELLING = 4, 6
"""The letters that a stem must share with another to be a variant, and for an English one to be enough for a match."""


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
        self._alphabetical = sorted(terms)

    @classmethod
    def build(cls, documents: Sequence[Document], progress: Progress | None = None) -> "WordIndex":
        numbers: dict[str, int] = {}
        stemmed = cache(stem)
        term_numbers, positions, in_headings, in_all = (array("i") for _ in range(4))
        for position, document in enumerate(documents):
            if progress:
                progress(position + 1, len(documents))
            language = language_of(document.language) or "en"
            heading, whole = (
                Counter([stemmed(word, language) for word in words(field)] + ideographs(field))
                for field in (document.heading, document.text)
            )
            whole.update(heading)
            term_numbers.extend([numbers.setdefault(f"{language} {term}", len(numbers)) for term in whole])
            positions.extend([position] * len(whole))
            in_headings.extend([heading.get(term, 0) for term in whole])
            in_all.extend(whole.values())
        where, which = np.asarray(positions, np.int32), np.asarray(term_numbers, np.int32)
        stems = _stem_numbers(numbers)[which]
        scores = HEADING_SHARE * _bm25(np.asarray(in_headings), stems, where, len(documents))
        scores += (1 - HEADING_SHARE) * _bm25(np.asarray(in_all), stems, where, len(documents))
        order = np.argsort(which, kind="stable")
        starts = np.concatenate([[0], np.cumsum(np.bincount(which))]).astype(np.int64)
        return cls(len(documents), list(numbers), starts, where[order], scores[order])

    def search(self, query: str, languages: Iterable[str]) -> Floats:
        """Each document's score, as a share of that of an average document that has each word of the query once.

        It is 0 for a document that has nothing but filler of the query, and distant variants of its words.
        """
        every = list(dict.fromkeys(words(query)))
        likely = likely_filler(every)
        telling, supporting = np.zeros((2, self.count), np.float32)
        full_scores = []
        for language in sorted({language or "en" for language in languages}):
            subject = [word for word in every if word not in likely and word not in filler(language)] or every
            stems = dict.fromkeys(stem(word, language) for word in subject[:QUERY_WORDS])
            if not any(f"{language} {one}" in self._numbers for one in stems):
                stems |= dict.fromkeys(ideographs(query)[:QUERY_WORDS])
            frequencies = [self._add(telling, language, one, 1) for one in stems]
            full_scores.append(sum(rarity(max(1, frequency), self.count) for frequency in frequencies))
            for one, frequency in zip(stems, frequencies, strict=True):
                for variant in self._variants(language, one, misspelt=not frequency) - stems.keys():
                    is_telling = language != "en" or min(len(one), len(variant)) >= SHORTEST_TELLING
                    self._add(telling if is_telling else supporting, language, variant, VARIANT_WEIGHT, frequency)
            for word in (likely | filler(language)).intersection(every).difference(subject):
                self._add(supporting, language, stem(word, language), FILLER_WEIGHT)
        scores: Floats = (telling + supporting * (telling > 0)) / np.float32(min(full_scores) or 1)
        return scores

    def _add(self, total: Floats, language: str, stem: str, weight: float, commonness: int = 0) -> int:
        """Add a term's scores, as if at least `commonness` documents had it. Gives how many have it."""
        number = self._numbers.get(f"{language} {stem}")
        if number is None:
            return 0
        span = slice(self.starts[number], self.starts[number + 1])
        frequency = len(positions := self.positions[span])
        weight *= rarity(max(frequency, commonness), self.count) / rarity(frequency, self.count)
        np.add.at(total, positions, self.scores[span] * np.float32(weight))
        return frequency

    def _variants(self, language: str, stem: str, *, misspelt: bool) -> set[str]:
        """Known stems that start this one or go on from it, as in compounds and where a stemmer stops short."""
        if len(stem) < SHORTEST_START or not stem.isalpha():
            return set()
        term = f"{language} {stem}"
        after = bisect_right(self._alphabetical, term)
        longer = [other for other in self._alphabetical[after : after + VARIANTS] if other.startswith(term)]
        others = [stem[:length] for length in range(SHORTEST_START, len(stem))]
        if misspelt and SHORTEST_TELLING <= len(stem) <= 20:
            edits = list(_one_edit_away(stem))
            # A mistake can keep the stemmer from removing all of an ending.
            others += edits + [edit[:-2] for edit in edits if len(edit) - 2 >= SHORTEST_TELLING]
        known = [other for other in dict.fromkeys(others) if f"{language} {other}" in self._numbers]
        return {*known[:VARIANTS], *(other.partition(" ")[2] for other in longer)}


def _one_edit_away(word: str) -> Iterator[str]:
    """The words with a letter left out, swapped, added or changed. The first letter is seldom the wrong one."""
    for place in range(1, len(word) + 1):
        start, rest = word[:place], word[place:]
        yield start + rest[1:]
        yield start + rest[1:2] + rest[:1] + rest[2:]
        for letter in ascii_lowercase:
            yield start + letter + rest
            yield start + letter + rest[1:]


def _stem_numbers(terms: Iterable[str]) -> NDArray[np.int32]:
    """A stem is as rare as it is in all languages together, or a language with few documents would always win."""
    stems: dict[str, int] = {}
    return np.array([stems.setdefault(term.partition(" ")[2], len(stems)) for term in terms], np.int32)


def _bm25(repeats: NDArray[np.int32], stems: NDArray[np.int32], positions: NDArray[np.int32], count: int) -> Floats:
    """The score in one field of each posting, which is a stem's number of `repeats` in the document at a position."""
    lengths = np.bincount(positions, repeats, minlength=count)
    damping = K1 * (1 - B + B * lengths / max(1, lengths.sum() / max(1, count)))
    rarities = np.array([rarity(frequency, count) for frequency in np.bincount(stems, repeats > 0).tolist()])
    scores: Floats = (rarities[stems] * repeats * (K1 + 1) / (repeats + damping[positions])).astype(np.float32)
    return scores
