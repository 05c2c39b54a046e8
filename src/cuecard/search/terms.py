"""The terms by which a text is indexed, and those that a query looks for."""

import unicodedata
from functools import lru_cache

import regex
from Stemmer import Stemmer

from cuecard.words import words

_IDEOGRAPH = regex.compile(r"[\p{Han}\p{Hangul}]")
_OPTIONAL_MARKS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Hebrew}\p{Arabic}])\p{Mn}+")
_STEMMERS = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi", "TAMIL": "tamil"}
_FILLER = regex.compile(
    "a|about|am|an|and|any|are|as|at|be|been|but|by|can|could|d|did|do|does|for|from|had|has|have|he|her|him|his|how"
    "|i|if|in|into|is|it|its|ll|m|me|my|of|on|or|our|re|s|she|should|so|t|than|that|the|their|them|there|these|they"
    "|this|those|to|ve|was|we|were|what|when|where|which|who|whom|why|with|would|you|your"
)


@lru_cache(4096)
def stem(word: str) -> str:
    """The word without accents or ending, by the rules of its script's most used language."""
    bare = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word[:100])))
    language = _STEMMERS.get(unicodedata.name(word[0], "").partition(" ")[0], "english")
    return str(Stemmer(language, 0).stemWord(bare)) or bare  # a stemmer cannot be shared between threads


def ideographs(text: str) -> list[str]:
    """The characters that can be a word by themselves."""
    return _IDEOGRAPH.findall(unicodedata.normalize("NFKC", text))


def terms(text: str) -> list[str]:
    """What a memory is found by."""
    return [*map(stem, words(text)), *ideographs(text)]


def query_terms(query: str) -> set[str]:
    """What a query looks for: filler words count only when it has no others."""
    every = words(query)
    return set(map(stem, [word for word in every if not _FILLER.fullmatch(word)] or every))
