"""Which memories recall returns, found without reading more of the index as a scope grows."""

import re
from collections.abc import Collection
from heapq import nlargest

from cuecard.memory.corrections import candidate_count, corrections_first
from cuecard.search.terms import K1, B, ideographs, query_terms, rarity
from cuecard.storage.search.memories import DAY, MemoryIndex, MemoryRow, length_of

QUERY_TERMS = 32
TIE_BREAK = 0.05
SITTING_SECONDS = 3600
TOWARDS_QUESTION = 0.6
"""How much of its distance to the better score of the question before it a memory makes up."""

_QUESTION_MARK = re.compile(r"\?(?!\w)|[？؟]")


def prominence(row: MemoryRow, now: float) -> float:
    """Recency and importance as one score, from 0 to 1."""
    age = now - row.accessed_at
    recency = 1 if age <= 3600 else max(0, 1 - age / (30 * DAY))
    return 0.6 * recency + 0.4 * row.importance


def most_prominent(index: MemoryIndex, type: str, limit: int, now: float) -> list[MemoryRow]:
    candidates = set(index.recent_or_important(type, limit))
    ranked = nlargest(limit, candidates, key=lambda row: (prominence(row, now), row.serial))
    return corrections_first(ranked, limit)


def best_matches(index: MemoryIndex, query: str, type: str, limit: int, now: float, depth: int) -> list[MemoryRow]:
    """Each term finds at most `depth` memories. They are its shortest, since BM25 favours those."""
    frequencies, count = _frequencies(index, query), candidate_count(limit)
    weights = _weights(index, query, frequencies)
    scores = _bm25(index, frequencies, weights, type, count, max(depth, count))
    threshold = _threshold(scores, count)
    rows = index.at([slot for slot, score in scores.items() if score >= threshold])
    if questions := list(filter(_is_question, rows)):
        rows = list({*rows, *index.following(questions, type)})
        scores = {row.slot: scores.get(row.slot, 0) for row in rows}
        scores |= raised_by_neighbours(rows, scores, towards_any=0)
        rows = [row for row in rows if scores[row.slot]]
    ranked = nlargest(
        count, rows, key=lambda row: (scores[row.slot] * (1 + TIE_BREAK * prominence(row, now)), row.serial)
    )
    return corrections_first(ranked, limit, weights)


def raised_by_neighbours(rows: Collection[MemoryRow], scores: dict[int, float], towards_any: float) -> dict[int, float]:
    """What was said in one go belongs together, and an answer seldom repeats the words of its question."""
    by_serial = {row.serial: row for row in rows}
    raised: dict[int, float] = {}
    for row in rows:
        own = scores[row.slot]
        for neighbour in filter(None, (by_serial.get(row.serial - 1), by_serial.get(row.serial + 1))):
            if abs(neighbour.stated_at - row.stated_at) <= SITTING_SECONDS:
                is_answer = neighbour.serial < row.serial and _is_question(neighbour)
                pull = TOWARDS_QUESTION if is_answer else towards_any
                raised[row.slot] = max(raised.get(row.slot, own), own + pull * (scores[neighbour.slot] - own))
    return raised


def shares_of_query(index: MemoryIndex, query: str, type: str, depth: int) -> tuple[dict[int, float], dict[str, float]]:
    """Scores by slot, relative to an average memory with each term of the query once, and each term's weight."""
    frequencies = _frequencies(index, query)
    weights = _weights(index, query, frequencies)
    scores = _bm25(index, frequencies, weights, type, depth, depth)
    return {slot: score * (1 + K1) for slot, score in scores.items()}, weights


def _is_question(row: MemoryRow) -> bool:
    return bool(_QUESTION_MARK.search(row.content))


def _frequencies(index: MemoryIndex, query: str) -> dict[str, int]:
    terms = query_terms(query)
    return index.frequencies(terms) or index.frequencies(ideographs(query) if len(terms) > 1 else ())


def _weights(index: MemoryIndex, query: str, frequencies: dict[str, int]) -> dict[str, float]:
    """Each term's share of the query, the rarest first. The terms that no memory has take theirs too."""
    count, _ = index.totals()
    terms = sorted(frequencies, key=lambda term: (frequencies[term], term))[:QUERY_TERMS]
    rarities = {term: rarity(frequencies[term], count) for term in terms}
    unknown = max(0, min(len(query_terms(query)), QUERY_TERMS) - len(terms))
    total = sum(rarities.values()) + unknown * rarity(min(1, count), count)
    return {term: weight / total for term, weight in rarities.items()}


def _bm25(
    index: MemoryIndex, frequencies: dict[str, int], by_term: dict[str, float], type: str, limit: int, depth: int
) -> dict[int, float]:
    """Scores by slot, for the memories that may be among the best. This is MaxScore: the rarest terms go first."""
    count, length = index.totals()
    terms, weights = list(by_term), list(by_term.values())
    length_penalty = K1 * B * count / max(length, 1)
    # A memory that is too long to be within the depth can still win, by repeating a term or by having them all.
    common = [term for term in terms if frequencies[term] > depth]
    scores = {slot: 0.0 for term in common for slot in index.most_repeating(term, type, 3 * limit)}
    if len(common) == len(terms) > 1:
        scores |= dict.fromkeys(index.postings(terms[0], type, 2 * limit, also=terms[1:]), 0)
    for position, (term, weight) in enumerate(zip(terms, weights, strict=True)):
        needed = _threshold(scores, limit) - sum(weights[position:])  # a term adds less than its weight
        if needed > 0:  # the remaining terms alone cannot make a winner, so only the candidates so far are looked up
            scores = {slot: score for slot, score in scores.items() if score >= needed}
            postings = index.postings_at(term, scores)
        else:
            postings = index.postings(term, type, depth)
            if len(postings) == depth:
                last = max(postings)
                postings |= index.postings_at(term, [slot for slot in scores if slot > last])
        for slot, repeats in postings.items():
            damping = K1 * (1 - B) + length_penalty * length_of(slot)
            scores[slot] = scores.get(slot, 0) + weight * repeats / (repeats + damping)
    return scores


def _threshold(scores: dict[int, float], limit: int) -> float:
    """The score below which a memory cannot be among the best, however prominent it is."""
    return sorted(scores.values())[-limit] / (1 + TIE_BREAK) if len(scores) >= limit else 0
