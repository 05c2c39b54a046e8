"""Which memories recall returns, found without reading more of the index as a scope grows."""

from heapq import nlargest
from math import log

from cuecard.search.terms import ideographs, query_terms
from cuecard.storage.search.memories import DAY, MemoryIndex, MemoryRow, length_of

QUERY_TERMS = 32
TIE_BREAK = 0.05
K1, B = 1.2, 0.75


def prominence(row: MemoryRow, now: float) -> float:
    """Recency and importance as one score, from 0 to 1."""
    age = now - row.accessed_at
    recency = 1 if age <= 3600 else max(0, 1 - age / (30 * DAY))
    return 0.6 * recency + 0.4 * row.importance


def most_prominent(index: MemoryIndex, type: str, limit: int, now: float) -> list[MemoryRow]:
    candidates = set(index.recent_or_important(type, limit))
    return nlargest(limit, candidates, key=lambda row: (prominence(row, now), row.serial))


def best_matches(index: MemoryIndex, query: str, type: str, limit: int, now: float, depth: int) -> list[MemoryRow]:
    """Each term finds at most `depth` memories. They are its shortest, since BM25 favours those."""
    terms = query_terms(query)
    frequencies = index.frequencies(terms) or index.frequencies(ideographs(query) if len(terms) > 1 else ())
    scores = _bm25(index, frequencies, type, limit, max(depth, limit)) if frequencies else {}
    threshold = _threshold(scores, limit)
    rows = index.at([slot for slot, score in scores.items() if score >= threshold])
    return nlargest(
        limit, rows, key=lambda row: (scores[row.slot] * (1 + TIE_BREAK * prominence(row, now)), row.serial)
    )


def _bm25(index: MemoryIndex, frequencies: dict[str, int], type: str, limit: int, depth: int) -> dict[int, float]:
    """Scores by slot, for the memories that may be among the best. This is MaxScore: the rarest terms go first."""
    count, length = index.totals()
    terms = sorted(frequencies, key=lambda term: (frequencies[term], term))[:QUERY_TERMS]
    weights = [log(1 + (count - frequencies[term] + 0.5) / (frequencies[term] + 0.5)) for term in terms]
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
