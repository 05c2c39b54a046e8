"""What `remember` and `recall` cost as a store grows. Run `python benchmarks/memory.py`; it takes a few minutes."""

import random
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from itertools import accumulate
from pathlib import Path

from cuecard.memory import Memory
from cuecard.storage import open_database

SMALL, LARGE, ROUNDS = 1_000, 100_000, 300
rng = random.Random(1)
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aiou"]
VOCABULARY = list(dict.fromkeys("".join(rng.choices(SYLLABLES, k=rng.randint(2, 4))) for _ in range(90_000)))[:50_000]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))


def text(shortest: int = 6, longest: int = 24) -> str:
    return " ".join(rng.choices(VOCABULARY, cum_weights=ZIPF, k=rng.randint(shortest, longest)))


def ranked(count: int, first: int, last: int) -> Callable[[], str]:
    return lambda: " ".join(rng.sample(VOCABULARY[first:last], count))


QUERIES = {
    "no query": lambda: "",
    "3 rare words": ranked(3, 1_000, 10_000),
    "3 middling words": ranked(3, 50, 1_000),
    "1 common word": ranked(1, 0, 50),
    "3 common words": ranked(3, 0, 50),
    "a sentence": lambda: text(8, 12),
}


class NeverMerges:
    def completion(self, model: str, messages: object, **options: object) -> dict[str, object]:
        return {"choices": [{"message": {"role": "assistant", "content": '{"action": "keep"}'}}]}


def fill(path: Path, scopes: int, each: int) -> list[Memory]:
    """The first scope of a store, plain, with a model, and with no limit on depth. Scopes grow side by side."""
    database = open_database(":memory:")  # filled in memory, to save a disk flush for each
    memories = [Memory(database, scope=f"user {number}") for number in range(scopes)]
    for _ in range(each):
        for memory in memories:
            memory.remember(text(), rng.choice(["fact", "event", "note"]), round(rng.random(), 1))
    for _ in range(10):
        memories[0].remember(text(), "preference")
    with database.transaction(write=False) as connection, closing(sqlite3.connect(path)) as file:
        connection.backup(file)
    options = [{}, {"ai_client": NeverMerges()}, {"depth": sys.maxsize}]
    return [Memory(open_database(path), scope="user 0", **given) for given in options]


def compare(name: str, calls: list[Callable[[str], object]], argument: Callable[[], str]) -> None:
    """The stores take turns on the same arguments, so that the machine's load falls on all alike."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        given = argument()
        for call, spent in zip(calls, seconds, strict=True):
            start = time.process_time()
            call(given)
            spent.append(time.process_time() - start)
    small, *others = (statistics.mean(spent) * 1000 for spent in seconds)
    print(f"| {name} | {small:.2f} |", *(f"{other:.2f} ({other / small:.1f}x) |" for other in others), flush=True)


def agreement(memory: Memory, unlimited: Memory, query: str) -> float:
    """The share of the top ten that a search with no limit on its depth returns too."""
    full = {found.id for found in unlimited.recall(query)}
    return len(full & {found.id for found in memory.recall(query)}) / len(full) if full else 1


def measure(stores: list[list[Memory]]) -> None:
    print(f"| Mean CPU ms | {SMALL:,} | {LARGE:,} | {SMALL:,} among {LARGE:,} |\n|---|---|---|---|")
    for name, query in QUERIES.items():
        compare(f"`recall`, {name}", [plain.recall for plain, _, _ in stores], query)
    compare("`remember`", [plain.remember for plain, _, _ in stores], text)
    compare("`remember` with an instant model", [judged.remember for _, judged, _ in stores], text)
    for name, query in list(QUERIES.items())[1:]:
        share = statistics.mean(agreement(stores[1][0], stores[1][2], query()) for _ in range(30))
        print(f"{name}: {share:.0%} of the top ten agree with a full search", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        shapes = [(1, SMALL), (1, LARGE), (LARGE // SMALL, SMALL)]
        measure([fill(Path(folder, f"{number}.db"), *shape) for number, shape in enumerate(shapes)])
