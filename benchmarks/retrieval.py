"""How often search finds the right text, on the sets in `questions/`.

Run `python benchmarks/retrieval.py [EMBEDDING ...]`. It compares words alone with each embedding that it is given.
"""

import sys
from collections.abc import Iterable
from datetime import datetime
from itertools import groupby
from pathlib import Path

import time_machine

from cuecard.memory import Memory
from cuecard.search.cache import VectorCache
from cuecard.search.embedders import Embedding, embedder_for
from cuecard.search.index import Document, Index
from cuecard.storage import open_database

UNRELATED = ["Has two children", "Plays chess on Sundays", "Now owns a red kayak", "Likes jazz", "Does not like crowds"]


def lines(name: str) -> list[list[str]]:
    text = (Path(__file__).with_name("questions") / name).read_text("utf-8")
    return [[cell.strip() for cell in line.split("|")] for line in text.splitlines() if not line.startswith("#")]


def tally(outcomes: Iterable[bool]) -> str:
    listed = list(outcomes)
    return f"{sum(listed)} of {len(listed)}"


def indexed(documents: list[Document], embedding: Embedding) -> Index:
    index = Index.build(documents)
    if embedder := embedder_for(embedding):
        assert index.embed(documents, VectorCache(open_database(":memory:"), embedder))
    return index


def in_top_three(index: Index, question: str, position: int) -> bool:
    return position in [hit.position for hit in index.search(question, 3)]


def articles(embedding: Embedding) -> dict[str, str]:
    *rows, (_, _, *unanswered) = lines("articles.txt")
    index = indexed([Document(text, title) for title, text, *_ in rows], embedding)
    asked = [(question, position) for position, row in enumerate(rows) for question in row[2:]]
    return {
        "Reworded questions: the article is in the top three": tally(in_top_three(index, *one) for one in asked),
        "Reworded questions: told that nothing fits": tally(not index.search(question) for question, _ in asked),
        "Questions on other subjects: told that nothing fits": tally(not index.search(one) for one in unanswered),
    }


def languages(embedding: Embedding) -> dict[str, str]:
    outcomes = []
    for _, group in groupby(lines("languages.txt"), key=lambda row: row[0]):
        rows = list(group)
        index = indexed([Document(text, title, language) for language, title, text, _ in rows], embedding)
        outcomes += [in_top_three(index, row[3], position) for position, row in enumerate(rows)]
    return {"Questions in five other languages: the article is in the top three": tally(outcomes)}


def facts(embedding: Embedding) -> dict[str, str]:
    memory, asked = Memory(open_database(":memory:"), embedding=embedding), []
    for fact, *questions in lines("facts.txt"):
        id = memory.remember(fact).id
        asked += [(question, id) for question in questions]
    outcomes = (id in [found.id for found in memory.recall(question, 3)] for question, id in asked)
    return {"Questions about a user: the fact is in the top three": tally(outcomes)}


def chat(embedding: Embedding) -> dict[str, str]:
    memory, asked = Memory(open_database(":memory:"), embedding=embedding), []
    with time_machine.travel(0) as clock:
        for turn, *questions in lines("chat.txt"):
            if ":" in turn:
                id = memory.remember(turn).id
                asked += [(question, id) for question in questions]
            else:
                clock.move_to(datetime.fromisoformat(turn))
        outcomes = {
            limit: [id in [found.id for found in memory.recall(question, limit)] for question, id in asked]
            for limit in (3, 10)
        }
    return {f"Questions about a chat: the turn is in the top {limit}": tally(outcomes[limit]) for limit in outcomes}


def corrections(embedding: Embedding) -> dict[str, str]:
    outcomes: dict[str, list[bool]] = {"newer": [], "older": []}
    for first, query, older, newer in lines("corrections.txt"):
        memory = Memory(open_database(":memory:"), embedding=embedding)
        for text in [older, *UNRELATED[:2], newer, *UNRELATED[2:]]:
            memory.remember(text)
        wanted = newer if first == "newer" else older
        outcomes[first].append([found.content for found in memory.recall(query, 1)] == [wanted])
    return {
        "A correction comes first": tally(outcomes["newer"]),
        "A newer memory about something else does not": tally(outcomes["older"]),
    }


def measure(embedding: Embedding) -> dict[str, str]:
    return articles(embedding) | languages(embedding) | facts(embedding) | chat(embedding) | corrections(embedding)


if __name__ == "__main__":
    names = sys.argv[1:]
    columns = [measure(name) for name in [None, *names]]
    print("| | Words |", *(f"`{name}` |" for name in names))
    print("|---" * (len(columns) + 1) + "|")
    for title in columns[0]:
        print(f"| {title} |", *(f"{column[title]} |" for column in columns))
