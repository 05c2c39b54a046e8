import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.memory import Memory
from cuecard.storage import open_database
from scriptling.ai import memory

LONG = "After her early shift at the harbour office Lena {} with some old friends from school near our town hall"
GERMAN = "Nach ihrer frühen Schicht im Büro am Hafen trinkt Lena mit alten Freunden aus der Schule den Kaffee"
OLD, NEW = "Lena drinks green tea at work", "Lena drinks black tea at work"
MERGE = json.dumps({"action": "merge", "new_content": "Lena drinks any tea at work", "importance": 0.7})


class Judge:
    """A client whose answer is a text, or what a function returns."""

    def __init__(self, answer):
        self.answer, self.requests = answer, []

    def completion(self, model, messages, **options):
        self.requests.append((model, messages))
        return {"choices": [{"message": {"content": self.answer() if callable(self.answer) else self.answer}}]}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Lena likes dark-roast coffee", "  LENA likes dark roast coffee."),
        ("Лена любит чай", "лена любит чай!"),
        ("小王喜欢喝绿茶", "小王喜欢喝绿茶。"),
        ("🙂", "🙂"),
        (LONG.format("likes a walk"), LONG.format("really likes a walk")),
        (LONG.format("very happily walks"), LONG.format("happily walks")),
        (LONG.format("walks"), LONG.format("walks") + " these days"),
    ],
)
def test_a_restatement_merges_without_a_model(store, wait, old, new):
    mem = memory.new(store, judge := Judge(MERGE))
    first = mem.remember(old, "fact", 0.8)
    wait(60)
    assert mem.remember(new, "fact", 0.3) == first | {"content": new, "accessed_at": "2030-01-01T00:01:00Z"}
    assert (mem.count(), judge.requests) == (1, [])
    assert mem.remember(new, "event").id != first.id


CHANGES = [
    ("walks", "never walks"),
    ("does walk", "doesn't walk"),
    ("does not always walk", "does not walk"),
    ("walks", "allegedly walks"),
    ("meets Omar", "meets Ivan"),
    ("meets Omar", "meets Omar's brother"),
    ("loves walks", "hates walks"),
    ("drinks water", "drinks still water"),
    ("pays Omar for Ivan", "pays Ivan for Omar"),
    ("takes bus 12", "takes bus 21"),
    ("swims at 5 degrees", "swims at -5 degrees"),
    ("spends $5", "spends €5"),
    ("spends 1.500", "spends 1,500"),
    ("uses 5 mW", "uses 5 MW"),
    ("writes C", "writes C++"),
    ("takes vitamin A pills", "takes vitamin pills"),
    ("feels 🙂", "feels 🙁"),
]
DIFFERENT = [
    *((LONG.format(old), LONG.format(new)) for old, new in CHANGES),
    *(
        (LONG.format("walks"), LONG.format("walks") + end)
        for end in (" Annex", " annex", " car park", " 2", " two", " no more", "'s gate", "?")
    ),
    (LONG.format("walks") + " and avoids peanut", LONG.format("walks") + " and avoids peanut oil"),
    (GERMAN, GERMAN + " nicht"),
    (GERMAN.replace("ü", "ue"), GERMAN.replace("ü", "ue") + " nicht"),
    ("Лена каждое утро перед работой пьёт чай с молоком", "Лена каждое утро перед работой не пьёт чай с молоком"),
    ("小王每天早上上班以前都喜欢在公园里面喝一杯绿茶", "小王每天早上上班以前都不喜欢在公园里面喝一杯绿茶"),
    ("🙂", "🙁"),
    ("Lena rows", "Lena rows boats"),
]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("pair", DIFFERENT)
def test_different_facts_stay_apart(mem, pair, order):
    for text in pair[::order]:
        mem.remember(text)
    assert mem.compact() == {"removed": 0, "remaining": 2}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 18), st.text(st.characters(categories=["L", "N"]), min_size=2, max_size=6), st.booleans())
def test_no_changed_or_inserted_word_merges(index, word, replace):
    words = LONG.format("walks").split()
    mem = Memory(open_database(":memory:"))
    mem.remember(" ".join(words))
    words[index : index + replace] = [f"x{word}"]
    mem.remember(" ".join(words))
    assert mem.count() == 2


@pytest.mark.parametrize("answer", [MERGE, f"<think>{{hm}}</think>```json\n{MERGE}\n```"])
def test_a_model_merges_what_looks_alike(store, answer):
    mem = memory.new(store, judge := Judge(answer), "small")
    memory.new(store).remember("Omar sails at weekends")
    first = mem.remember(OLD)
    merged = mem.remember(NEW)
    assert (merged.id, merged.content, merged.importance) == (first.id, "Lena drinks any tea at work", 0.7)
    assert (mem.count(), mem.recall("green black")) == (2, [])
    [(model, [system, user])] = judge.requests
    assert (model, system["role"], json.loads(user["content"])) == ("small", "system", {"older": OLD, "newer": NEW})


def test_a_model_judges_a_close_contradiction_and_cannot_lower_importance(store):
    mem = memory.new(store, Judge(MERGE))
    mem.remember(LONG.format("walks"), importance=0.9)
    assert mem.remember(LONG.format("never walks")).importance == 0.9


@pytest.mark.parametrize(
    "answer",
    [
        '{"action": "keep"}',
        "Merge them!",
        "",
        '{"action": "merge"}',
        '{"action": "merge", "new_content": " "}',
        lambda: 1 / 0,
    ],
)
def test_any_other_answer_keeps_both(store, answer):
    mem = memory.new(store, judge := Judge(answer))
    mem.remember(OLD)
    assert mem.remember(NEW).content == NEW
    assert (mem.count(), len(judge.requests)) == (2, 1)


@pytest.mark.parametrize(
    ("change", "left"),
    [(lambda mem, id: mem.forget(id), [NEW]), (lambda mem, id: mem.remember(OLD + " daily"), [NEW, OLD + " daily"])],
)
def test_a_change_made_while_the_model_thinks_is_not_undone(store, mem, change, left):
    def answer():
        with ThreadPoolExecutor() as pool:
            pool.submit(change, mem, old.id).result()
        return MERGE

    old = mem.remember(OLD)
    memory.new(store, Judge(answer)).remember(NEW)
    assert sorted(found.content for found in mem.recall()) == left


def test_compact_asks_about_each_pair_once_and_keeps_the_older_id(store, mem):
    first = mem.remember(OLD)
    mem.remember(NEW)
    assert memory.new(store, judge := Judge('{"action": "keep"}')).compact() == {"removed": 0, "remaining": 2}
    assert len(judge.requests) == 1
    assert memory.new(store, Judge(MERGE)).compact() == {"removed": 1, "remaining": 1}
    assert mem.recall()[0].id == first.id


def test_compact_needs_no_model_for_a_restatement(store, mem):
    mem.remember("Lena drinks any tea at work!")
    mem.remember("Omar rows on the lake")
    memory.new(store, Judge(MERGE)).remember("Omar rows on the river")
    assert mem.compact() == {"removed": 1, "remaining": 1}
    assert mem.recall()[0].content == "Lena drinks any tea at work"
