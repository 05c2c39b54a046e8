"""What an index of passages, and recall by meaning, cost as they grow. Run `python -m benchmarks.search`.

The vectors are random and cost nothing, so the figures leave out the embedding model.
"""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from benchmarks.memory import text
from cuecard.memory import Memory
from cuecard.search.cache import VectorCache
from cuecard.search.embedders import Embedder
from cuecard.search.index import Document, Index
from cuecard.search.vectors import Floats, normalized
from cuecard.storage import open_database

QUERIES = 100


class RandomEmbedder(Embedder):
    def __init__(self, size: int) -> None:
        super().__init__(f"random:{size}", {})
        self._size, self._random = size, np.random.default_rng(1)

    def query(self, text: str) -> Floats:
        return next(self.passages([text]))[0]

    def passages(self, texts: Sequence[str], *, urgent: bool = False) -> Iterator[Floats]:
        for start in range(0, len(texts), 1000):
            yield normalized(self._random.standard_normal((len(texts[start : start + 1000]), self._size)) + 1)


def milliseconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1000


def per_query(search: Callable[[str], object]) -> float:
    queries = [text(8, 12) for _ in range(QUERIES)]
    return statistics.mean(milliseconds(lambda query=query: search(query)) for query in queries)


def passages(count: int) -> dict[str, float]:
    documents = [Document(text(40, 120), text(3, 8)) for _ in range(count)]
    start = time.process_time()
    index = Index.build(documents)
    figures = {"Index the words": (time.process_time() - start) * 1000, "Search by words": per_query(index.search)}
    for size in (768, 1536):
        index.embed(documents, VectorCache(open_database(":memory:"), embedder := RandomEmbedder(size)))
        saved = index.to_bytes()
        load = milliseconds(lambda saved=saved, embedder=embedder: Index.from_bytes(saved, embedder))
        figures[f"Search with {size:,} dimensions"] = per_query(Index.from_bytes(saved, embedder).search)
        figures[f"Load the saved index, with {size:,}"] = load
    return figures


def memories(count: int) -> dict[str, float]:
    memory = Memory(open_database(":memory:"), embedding=RandomEmbedder(768))
    for _ in range(count):
        memory.remember(text())
    return {"`recall`, a sentence": per_query(memory.recall), "`remember`": per_query(memory.remember)}


def table(subject: str, measure: Callable[[int], dict[str, float]], count: int) -> None:
    small, large = measure(count), measure(10 * count)
    print(f"| {subject} | {count:,} | {10 * count:,} |\n|---|---|---|")
    for name in small:
        print(f"| {name} | {small[name]:,.1f} | {large[name]:,.1f} ({large[name] / small[name]:.1f}x) |", flush=True)


if __name__ == "__main__":
    table("Passages", passages, 4000)
    table("Memories", memories, 1000)
