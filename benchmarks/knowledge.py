"""What a folder of articles costs to start with and to search. Run `python -m benchmarks.knowledge [COUNT...]`.

Articles are made of random words with the frequencies of a real language, and vectors are random, so this measures cost
and says nothing of what is found. Times are CPU time. It takes a few minutes.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from cuecard import Bot, Knowledge
from cuecard.search.embedders import Embedder
from cuecard.search.vectors import Floats, normalized

DIMENSIONS, SEARCHES, STARTS = 768, 300, 3
SCRIPT = 'dialog main do\n  ask "What?"\n  say Knowledge.search(answer)\nend\n'


class RandomVectors(Embedder):
    """Stands in for a model, whose own time is no part of these figures."""

    def __init__(self) -> None:
        super().__init__("random", services={})

    def query(self, text: str) -> Floats:
        return self._vectors([text])[0]

    def passages(self, texts: Sequence[str], *, urgent: bool = False) -> Iterator[Floats]:
        return (self._vectors(texts[start : start + 64]) for start in range(0, len(texts), 64))

    def _vectors(self, texts: Sequence[str]) -> Floats:
        return normalized(np.random.default_rng(zlib.crc32(texts[0].encode())).normal(size=(len(texts), DIMENSIONS)))


def write_bot(folder: Path, count: int) -> None:
    """Each article has three sections of 40 to 100 words."""
    from benchmarks.memory import text

    folder.mkdir()
    (folder / "main.bubble").write_text(SCRIPT if count else SCRIPT.replace("Knowledge.search(answer)", "answer"))
    for number in range(count):
        sections = "".join(f"\n## {text(2, 6)}\n\n{text(40, 100)}.\n" for _ in range(3))
        file = folder / f"help/{number // 500}/{number}.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"---\ntitle: {text(3, 7)}\nurl: https://shop.example/help/{number}\n---\n{sections}")


def start_seconds(folder: Path, how: str) -> float:
    """The CPU time of a new process that loads the bot, or its articles with vectors."""
    before = os.times()
    subprocess.run([sys.executable, "-m", "benchmarks.knowledge", how, str(folder)], check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def search_milliseconds(knowledge: Knowledge) -> str:
    from benchmarks.memory import text

    times = []
    for query in [text(8, 12) for _ in range(SEARCHES)]:
        start = time.process_time()
        found = knowledge.search(query, locale="en")
        times.append((time.process_time() - start) * 1000)
        assert len(found) == 5
    return f"{statistics.median(times):.2f} / {statistics.quantiles(times, n=100)[-1]:.2f}"


def main(counts: list[int]) -> None:
    print(
        "| Articles | Search | First start, s | Later start, s | With one file changed, s | Search, median / p99 ms |"
    )
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        write_bot(bare := Path(scratch, "bare"), 0)
        print(f"| none | | | {min(start_seconds(bare, 'words') for _ in range(STARTS)):.2f} | | |")
        for count in counts:
            for how, embedder in (("words", None), ("meaning", RandomVectors())):
                write_bot(folder := Path(scratch, f"{how}{count}"), count)
                first = start_seconds(folder, how)
                later = min(start_seconds(folder, how) for _ in range(STARTS))
                (folder / "help/0/0.md").write_text("# Changed\n\nThis article is new.")
                changed = start_seconds(folder, how)
                search = search_milliseconds(Knowledge(folder / "help", embedder, locale="en"))
                print(f"| {count:,} | By {how} | {first:.1f} | {later:.2f} | {changed:.1f} | {search} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["words", folder]:
            Bot.load(folder)
        case ["meaning", folder]:
            Bot.load(Path(folder).with_name("bare"))
            Knowledge(Path(folder, "help"), RandomVectors(), locale="en")
        case counts:
            main(list(map(int, counts)) or [1_000, 10_000])
