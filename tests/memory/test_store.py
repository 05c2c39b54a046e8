import random
from uuid import UUID

import pytest

from cuecard.errors import UsageError
from cuecard.memory import Memory
from cuecard.storage import open_database
from scriptling.ai import memory


def test_a_memory_is_a_record(mem, wait):
    made = mem.remember("Lena rows", "", 7)
    wait(90)
    start = "2030-01-01T00:00:00Z"
    assert made == {
        "id": made.id,
        "content": "Lena rows",
        "type": "note",
        "importance": 1.0,
        "created_at": start,
        "accessed_at": start,
    }
    assert (UUID(made.id).version, UUID(made.id).int >> 80) == (7, 1_893_456_000_000)
    assert mem.recall() == [made | {"accessed_at": "2030-01-01T00:01:30Z"}]
    assert (mem.forget(made.id), mem.forget(made.id), mem.count(), mem.recall("rows")) == (True, False, 0, [])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mem: mem.remember(" \n"), "empty"),
        (lambda mem: mem.remember(None), "`content` is a string"),
        (lambda mem: mem.remember("x" * 100_001), "100,000 or fewer"),
        (lambda mem: mem.remember("x", importance="high"), "from 0 to 1"),
        (lambda mem: mem.remember("x", importance=float("nan")), "from 0 to 1"),
        (lambda mem: mem.recall("x", "fact"), "`limit` is a whole number"),
        (lambda mem: memory.new("./folder"), "kv.open"),
        (lambda mem: Memory(open_database(":memory:"), scope=None), "`scope` is a string"),
    ],
)
def test_misuse_is_explained(mem, call, message):
    with pytest.raises(UsageError, match=message):
        call(mem)
    assert mem.count() == 0


@pytest.mark.parametrize("characters", ["x", "...x", "A ", [chr(code) for code in range(0x4E00, 0x4EC0)]])
def test_the_longest_text_can_be_stored_found_and_forgotten(mem, characters):
    text = "".join(random.Random(1).choices(characters, k=100_000))
    made = mem.remember(text)
    assert [found.id for found in mem.recall(text)] == [made.id]
    assert mem.forget(made.id)


def test_scopes_are_kept_apart(store):
    lena, omar = memory.new(store, scope="lena"), memory.new(store, scope="omar")
    hers, his = lena.remember("The door code is 4411"), omar.remember("The door code is 4411")
    assert not omar.forget(hers.id)
    assert [found.id for found in omar.recall("door") + omar.recall()] == [his.id, his.id]
    assert memory.new(store).recall("door") == memory.new(store).recall() == []
    omar.erase()
    assert (omar.count(), omar.recall("door"), memory.new(store, scope="lena").count()) == (0, [], 1)


@pytest.mark.parametrize("remove", [lambda mem, id: mem.forget(id), lambda mem, id: mem.erase()])
def test_a_removed_memory_leaves_no_row(remove):
    mem = Memory(database := open_database(":memory:"))
    mem.remember("Lena takes warfarin", "medical")
    remove(mem, mem.remember("Lena takes warfarin!", "medical").id)
    with database.transaction() as connection:
        assert [line for line in connection.iterdump() if "warfarin" in line or "medical" in line] == []


@pytest.mark.parametrize(
    ("type", "importance", "days"), [("note", 0.5, 16), ("idea", 0.5, 16), ("event", 0.5, 69), ("fact", 1, 180)]
)
def test_only_compact_prunes(mem, wait, type, importance, days):
    mem.remember("Lena rows", type, importance)
    mem.remember("Short answers", "Preference", 0)
    wait(days=days)
    assert mem.compact() == {"removed": 0, "remaining": 2}
    wait(days=1)
    mem.remember("Omar sails")
    assert mem.count() == 3
    assert mem.compact() == {"removed": 1, "remaining": 2}
    assert [found.content for found in mem.recall()] == ["Short answers", "Omar sails"]


def test_recall_keeps_a_memory_from_fading(mem, wait):
    mem.remember("Lena rows")
    wait(days=15)
    mem.recall("rowing")
    wait(days=15)
    assert mem.compact().removed == 0


def test_no_call_reads_a_whole_scope():
    mem, steps = Memory(database := open_database(":memory:"), depth=10), []
    with database.transaction() as connection:
        connection.set_progress_handler(lambda: steps.append(1), 1)

    def steps_with(numbers):
        for number in numbers:
            mem.remember(f"Locker {number} is free")
        steps.clear()
        for query in ("", "free locker", "locker 7"):
            mem.recall(query)
        mem.forget(mem.remember("Lena rows across town most days").id)
        return len(steps)

    assert 1.1 * steps_with(range(50)) > steps_with(range(50, 400))
