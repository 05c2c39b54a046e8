import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard import Agent, Client
from cuecard.memory import Memory
from cuecard.storage import open_database
from cuecard.testing import ScriptedModel, call
from scriptling.ai import memory

OTHERS = ["Has two children", "Plays chess on Sundays", "Owns a red kayak"]


@pytest.fixture(params=["words", "meaning"])
def mem(request, store):
    if request.param == "words":
        return memory.new(store)
    return memory.new(store, embedding=(Client(request.getfixturevalue("provider").url), "e"))


def texts(found):
    return [each.content for each in found]


CORRECTIONS = [
    ("vegetarian", "Is vegetarian", "Is no longer vegetarian"),
    ("Where does she work?", "Works at Acme", "Left Acme and now works at Globex as a buyer"),
    ("phone number", "Phone number is 555 0101", "Phone number is 555 0199 since the summer holidays"),
    ("smoking", "Smokes", "Quit smoking in the spring"),
    ("Fleisch", "Isst kein Fleisch", "Isst seit dem Sommer wieder gern Fleisch"),
]


def test_a_correction_comes_first_whatever_its_length_and_importance(mem, wait):
    for text in OTHERS + [old for _, old, _ in CORRECTIONS]:
        mem.remember(text, "fact", 0.9)
    wait(days=3)
    for _, _, new in CORRECTIONS:
        mem.remember(new, "fact", 0.3)
    for query, old, new in CORRECTIONS:
        assert texts(mem.recall(query, 2)) == [new, old]
        assert texts(mem.recall(query, 1)) == [new]
    assert mem.count() == 13


@pytest.mark.parametrize(
    ("query", "older", "newer"),
    [
        ("Lena's birthday", "Lena's birthday is on 3 May", "Omar's birthday is now on 9 June"),
        ("locker 700", "Locker 700 is free", "Locker 120 is free"),
        ("window seat", "Likes a window seat", "Had the kitchen window repaired"),
    ],
)
def test_a_newer_memory_about_something_else_does_not(mem, wait, query, older, newer):
    for text in [*OTHERS, older, newer]:
        mem.remember(text)
        wait(days=1)
    assert texts(mem.recall(query, 1)) == [older]


@pytest.mark.parametrize("query", ["vegetarian", ""])
def test_saying_it_again_makes_it_new(mem, wait, query):
    first = mem.remember("Is vegetarian", importance=0.9)
    wait(days=1)
    mem.remember("Is no longer vegetarian")
    assert texts(mem.recall(query)) == ["Is no longer vegetarian", "Is vegetarian"]
    wait(days=1)
    mem.remember("is vegetarian!")
    assert texts(mem.recall(query)) == ["is vegetarian!", "Is no longer vegetarian"]
    assert mem.stated_at(first.id, "other") == {first.id: "2030-01-03T00:00:00Z"}


def test_the_model_sees_when_each_was_said(mem, wait):
    for text in ("Is vegetarian", "Is no longer vegetarian", "Is vegetarian"):
        mem.remember(text, "preference")
        wait(days=1)
    model = ScriptedModel(call("memory_recall", query="vegetarian"), "Noted.")
    Agent(model, memory=mem).trigger("Dinner?", 3)
    system, *_, result = model.requests[-1].messages
    assert system.text.endswith("- Is vegetarian (2030-01-03)\n- Is no longer vegetarian (2030-01-02)")
    dates = [(entry["created_at"][:10], entry.get("restated_at", "")[:10]) for entry in json.loads(result.text)]
    assert dates == [("2030-01-01", "2030-01-03"), ("2030-01-02", "")]


WORDS = st.sampled_from(["tea", "green", "likes", "now", "not", "cake", "7"])


@settings(max_examples=40)
@given(st.lists(st.lists(WORDS, min_size=1, max_size=4), max_size=12), WORDS)
def test_no_match_is_lost_or_repeated(memories, query):
    mem = Memory(open_database(":memory:"))
    for words in memories:
        mem.remember(" ".join(words))
    matching = [text for text in texts(mem.recall(limit=-1)) if query in text.split()]
    assert sorted(texts(mem.recall(query, -1))) == sorted(matching)
    assert mem.count() == len(mem.recall(limit=-1))


def test_only_a_plain_correction_displaces_a_better_match(mem, wait):
    mem.remember("Is vegetarian")
    for number in range(12):
        mem.remember(f"Vegetarian cookbook {number}00")
    wait(days=1)
    chatter = mem.remember("Ate a vegetarian lunch on the terrace of a small hotel beside the lake")
    plain = mem.remember("Since the trip to Argentina last winter, is no longer strictly vegetarian")
    found = mem.recall("vegetarian")
    assert (found[0].id, chatter.id in [each.id for each in found]) == (plain.id, False)
