"""Which memories recall returns, found without reading more of the index as a scope grows."""

from heapq import nlargest
from math import log

from cuecard.search.terms import ideographs, query_terms
from cuecard.storage.memories import MemoryIndex, MemoryRow, length_of

DAY = 86400
DEPTH = 500
"""How many memories one term can put forward. The shortest go first, since BM25 favours them."""
QUERY_TERMS = 32
TIE_BREAK = 0.05
K1, B = 1.2, 0.75


def prominence(row: MemoryRow, now: float) -> float:
    age = now - row.accessed_at
    return 0.6 * (1 if age <= 3600 else max(0, 1 - age / (30 * DAY))) + 0.4 * row.importance


def most_prominent(index: MemoryIndex, type: str, limit: int, now: float) -> list[MemoryRow]:
    """Recent memories rank by standing, and those whose recency has run out by importance."""
    return nlargest(limit, set(index.leaders(type, limit)), key=lambda row: (prominence(row, now), row.serial))


def best_matches(index: MemoryIndex, query: str, type: str, limit: int, now: float) -> list[MemoryRow]:
    terms = query_terms(query)
    frequencies = index.frequencies(terms) or index.frequencies(ideographs(query) if len(terms) > 1 else ())
    scores = _bm25(index, frequencies, type, limit) if frequencies else {}
    bar = _bar(scores, limit)
    rows = index.at([slot for slot, score in scores.items() if score >= bar])
    return nlargest(
        limit, rows, key=lambda row: (scores[row.slot] * (1 + TIE_BREAK * prominence(row, now)), row.serial)
    )


def _bm25(index: MemoryIndex, frequencies: dict[str, int], type: str, limit: int) -> dict[int, float]:
    """Scores by slot, for the memories that may be among the best. The rarest terms go first, as in MaxScore."""
    count, length = index.totals()
    terms = sorted(frequencies, key=lambda term: (frequencies[term], term))[:QUERY_TERMS]
    weights = [log(1 + (count - frequencies[term] + 0.5) / (frequencies[term] + 0.5)) for term in terms]
    depth, per_term = max(DEPTH, limit), K1 * B * count / max(length, 1)
    # Below the depth, a memory can still win by repeating a term or by having them all.
    common = [term for term in terms if frequencies[term] > depth]
    scores = {slot: 0.0 for term in common for slot in index.densest(term, type, 3 * limit)}
    if len(common) == len(terms) > 1:
        scores |= dict.fromkeys(index.postings(terms[0], type, 2 * limit, also=terms[1:]), 0)
    for at, (term, weight) in enumerate(zip(terms, weights, strict=True)):
        needed = _bar(scores, limit) - sum(weights[at:])  # a term adds less than its weight
        if needed > 0:
            scores = {slot: score for slot, score in scores.items() if score >= needed}
        postings = {} if needed > 0 else index.postings(term, type, depth)
        if needed > 0 or len(postings) == depth:
            read = max(postings, default=0)
            postings |= index.postings_at(term, [slot for slot in scores if slot > read])
        for slot, repeats in postings.items():
            damping = K1 * (1 - B) + per_term * length_of(slot)
            scores[slot] = scores.get(slot, 0) + weight * repeats / (repeats + damping)
    return scores


def _bar(scores: dict[int, float], limit: int) -> float:
    """The score below which a memory cannot be among the best, however prominent it is."""
    return sorted(scores.values())[-limit] / (1 + TIE_BREAK) if len(scores) >= limit else 0
