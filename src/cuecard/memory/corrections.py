"""Putting a memory ahead of the older ones that it may correct.

Nothing here decides that a memory is wrong, and nothing is removed. A correction tends to score a little lower than
what it corrects, since it takes more words, so this only changes the order of memories that were found anyway.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from cuecard.memory.duplicates import NEGATION
from cuecard.search.languages import filler, likely_filler
from cuecard.search.terms import K1, ideographs, stem
from cuecard.storage.search.memories import MemoryRow
from cuecard.words import words

CANDIDATES = 10
"""At least so many of the best matches are put in order, and so many more are searched for a plain correction."""
PLAINLY_CORRECTED = 3
COMPARED_MEMORIES, COMPARED_CHARACTERS = 60, 1000
CLOSE_MATCH, PARTIAL_MATCH = 0.8, 0.5
"""The share of the older memory's match with the query that the newer one needs: always, or if it tells of a change."""

TELLING_MATCH = 0.1
"""A memory with less of a match has only a common word of the query, such as the user's name."""
ONE_FACT = 12
"""A memory with more words in its subject is about several things, and many others are close to it in meaning."""

_DIGIT = re.compile(r"\d")
_CHANGE = re.compile(
    f"{NEGATION.pattern}"
    "|now|nowadays|anymore|longer|instead|again|new|actually|correction|moved|relocated|changed|switched|stopped|quit"
    "|sold|cancell?ed|dropped|replaced|updated|upgraded|downgraded|became|divorced|died|postponed|rescheduled"
    "|nu|voortaan|weer|nieuwe?|verhuisd|gewijzigd|veranderd|gestopt|overgestapt|opgezegd"
    "|jetzt|nun|inzwischen|wieder|neue[rs]?|stattdessen|umgezogen|gezogen|geändert|gewechselt|aufgehört|gekündigt"
    "|maintenant|désormais|nouveau|nouvelle|déménagé|changé|arrêté|quitté|annulé"
    "|ahora|nuev[oa]|mudó|mudado|cambió|cambiado|dejó|canceló"
    "|agora|não|nov[oa]|mudou|deixou|parou|cancelou"
)

CloseInMeaning: TypeAlias = Callable[[MemoryRow, MemoryRow, bool], bool]
"""Whether an older and a newer memory are about the same, given whether the newer one tells of a change."""


class _Wording(NamedTuple):
    subject: set[str]
    """The stems of what it is about. Numbers are left out, since they are what a correction changes."""
    tells_of_change: bool
    match: float
    """Its score for the query, whatever its length."""


def candidate_count(limit: int) -> int:
    """How many ranked memories `corrections_first` should be given."""
    return max(limit, CANDIDATES) + CANDIDATES


def corrections_first(
    ranked: Sequence[MemoryRow],
    limit: int,
    weights: Mapping[str, float] | None = None,
    close: CloseInMeaning | None = None,
) -> list[MemoryRow]:
    """The first `limit` memories, each after the newer ones that may correct it.

    `weights` are the shares that terms have in the query, if there is one. A memory from further down displaces a
    better match, so it must repeat the whole subject of one of the very best, and tell of a change.
    """
    compared = ranked[:COMPARED_MEMORIES]
    if weights is None and not any(map(_tells_of_change, compared)):
        return list(ranked[:limit])
    further_down = {row.slot for row in compared[max(limit, CANDIDATES) :]}
    compared = [row for row in compared if row.slot not in further_down or _tells_of_change(row)]
    wordings = {row.slot: _wording(row, weights or {}) for row in compared}
    newest_first = sorted(compared, key=lambda row: row.serial, reverse=True)
    best = {row.slot for row in ranked[:PLAINLY_CORRECTED]}
    placed: dict[int, MemoryRow] = {}

    def may_correct(old: MemoryRow, new: MemoryRow) -> bool:
        older, newer = wordings[old.slot], wordings[new.slot]
        by_words = (weights is None or older.match >= TELLING_MATCH) and _close_in_words(older, newer)
        if new.slot in further_down:
            return by_words and old.slot in best and older.subject <= newer.subject
        if by_words or close is None or len(older.subject) > ONE_FACT:
            return by_words
        return close(old, new, newer.tells_of_change)

    def place(row: MemoryRow) -> None:
        for other in newest_first:
            if other.slot not in placed and _is_newer(other, row) and may_correct(row, other):
                place(other)
        placed[row.slot] = row

    for row in compared:
        if row.slot not in placed and len(placed) < limit:
            place(row)
    return [*placed.values(), *ranked[COMPARED_MEMORIES:]][:limit]


@lru_cache(4096)
def _is_change(word: str) -> bool:
    return bool(_CHANGE.fullmatch(word))


def _tells_of_change(row: MemoryRow) -> bool:
    return any(map(_is_change, words(row.content[:COMPARED_CHARACTERS])))


def _is_newer(row: MemoryRow, other: MemoryRow) -> bool:
    """Of two that were stated at the very same time, the more important one keeps its lead."""
    return row.serial > other.serial and (row.stated_at != other.stated_at or row.importance >= other.importance)


def _close_in_words(old: _Wording, new: _Wording) -> bool:
    if not (shared := len(old.subject & new.subject)):
        return False
    if old.match and new.match >= CLOSE_MATCH * old.match and 3 * shared >= len(old.subject):
        return True
    changed = old.tells_of_change or new.tells_of_change
    return changed and new.match >= PARTIAL_MATCH * old.match and 2 * shared >= len(old.subject)


def _wording(row: MemoryRow, weights: Mapping[str, float]) -> _Wording:
    text = row.content[:COMPARED_CHARACTERS]
    every = words(text)
    changes = set(filter(_is_change, every))
    ignored = changes | filler("en") | likely_filler(every)
    stems = list(map(stem, every))
    subject = {one for word, one in zip(every, stems, strict=True) if word not in ignored and not _DIGIT.search(word)}
    repeats = Counter(stems + ideographs(text))
    match = sum(weight * repeats[term] / (repeats[term] + K1) for term, weight in weights.items())
    return _Wording(subject, bool(changes), match)
