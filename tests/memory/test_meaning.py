import subprocess
import sys

import pytest

from cuecard import Client
from cuecard.errors import UsageError
from cuecard.memory import Memory, meaning
from cuecard.storage import admin, open_database
from scriptling.ai import memory

WHERE = "Where does the user live?"


@pytest.fixture
def opened(store, provider):
    embedding = Client(provider.url, max_retries=0), "e"
    return lambda scope="": memory.new(store, scope=scope, embedding=embedding)


def texts(found):
    return [each.content for each in found]


def vectors(store):
    with store.transaction(write=False) as connection:
        return connection.execute("SELECT count(*) FROM memory_vectors").fetchone()[0]


def test_a_move_is_found_and_comes_before_the_old_home(opened, wait):
    mem = opened()
    for text in ("Lives in Paris", "Plays chess", "Moved to Berlin", "Owns a kayak"):
        mem.remember(text, "fact")
        wait(days=1)
    assert texts(mem.recall(WHERE)) == ["Moved to Berlin", "Lives in Paris"]
    assert mem.recall("quantum physics") == []


def test_a_memory_about_many_things_is_not_corrected_by_one_that_shares_its_topic(opened, wait):
    mem = opened()
    story = "Joined pottery class Tuesday, bought clay, glaze, aprons, brushes, sponges, wire, stool, lamp, dog, puppy"
    for text in (story, "Plays chess", "Now has a pet"):
        mem.remember(text)
        wait(days=1)
    assert texts(mem.recall("pottery class for a dog"))[0] == story


def test_each_text_is_embedded_once(opened, provider):
    assert opened().recall(WHERE) == []
    opened().remember("Moved to Berlin")
    opened().remember("Moved to Berlin")
    opened().recall()
    assert texts(opened().recall(WHERE)) == ["Moved to Berlin"]
    assert provider.embeddings.texts == ["Moved to Berlin", WHERE]


def test_types_and_limits_hold(opened):
    mem = opened()
    for number in range(15):
        mem.remember(f"Moved {number}", ["preference", "fact", "event"][number % 3])
    assert [len(mem.recall("home", limit)) for limit in (0, 3, -1)] == [10, 3, 15]
    assert [found.type for found in mem.recall("home", -1, "fact")] == ["fact"] * 5
    assert {found.type for found in mem.recall("home", -1, "!event")} == {"preference", "fact"}
    assert mem.recall("home", type="note") == []


def test_an_outage_loses_nothing(opened, provider, caplog):
    mem, provider.embeddings.down = opened(), True
    mem.remember("Moved to Berlin")
    assert (texts(mem.recall("Berlin")), mem.recall(WHERE)) == (["Moved to Berlin"], [])
    assert caplog.text.count("searching by words alone") == 1
    provider.embeddings.down = False
    assert texts(mem.recall(WHERE)) == ["Moved to Berlin"]


def test_memories_without_vectors_are_found_by_words_until_their_turn(store, opened, monkeypatch):
    monkeypatch.setattr(meaning, "CATCH_UP_SECONDS", 0)
    for text in ["Moved to Berlin", *(f"Locker {number}" for number in range(70))]:
        memory.new(store).remember(text)
    assert (texts(opened().recall("Berlin")), vectors(store)) == (["Moved to Berlin"], 32)
    assert opened().recall("home") == []
    assert texts(opened().recall("home")) == ["Moved to Berlin"]


def test_another_model_makes_its_own_vectors(store, opened, provider):
    opened().remember("Moved to Berlin")
    provider.embeddings.size = 128
    assert texts(opened().recall(WHERE)) == ["Moved to Berlin"]
    assert texts(memory.new(store, embedding=(Client(provider.url), "other")).recall(WHERE)) == ["Moved to Berlin"]
    assert provider.embeddings.texts.count("Moved to Berlin") == 3


def test_no_scope_finds_or_shares_the_vectors_of_another(store, opened, provider):
    lena, omar = opened("lena"), opened("omar")
    hers = lena.remember("Moved to Berlin")
    omar.remember("Plays chess")
    assert omar.recall(WHERE) == opened().recall(WHERE) == []
    his = omar.remember("Moved to Berlin")
    assert provider.embeddings.texts.count("Moved to Berlin") == 2
    lena.forget(hers.id)
    assert (lena.recall(WHERE), [found.id for found in omar.recall(WHERE)], vectors(store)) == ([], [his.id], 2)


def erase_user(store):
    with store.transaction() as connection:
        admin.erase_user(connection, "lena")


@pytest.mark.parametrize("way", ["forget", "erase", "erase-user", "fade"])
def test_a_vector_goes_with_its_memory(store, opened, wait, way):
    mem = opened("lena")
    mem.remember("Moved to Berlin")
    id = mem.remember("Moved to Berlin!").id
    assert vectors(store) == 1
    wait(days=200)
    ways = {"forget": lambda: mem.forget(id), "erase": mem.erase, "erase-user": lambda: erase_user(store)}
    ways.get(way, mem.compact)()
    assert vectors(store) == 0


def test_a_vector_that_comes_after_an_erasure_is_not_stored(store, opened, provider, monkeypatch):
    answer = provider.embeddings.answer

    def erase_then_answer(body):
        erase_user(store)
        memory.new(store, scope="lena").remember("Plays some chess")  # this takes the same key
        return answer(body)

    monkeypatch.setattr(provider.embeddings, "answer", erase_then_answer)
    opened("lena").remember("Moved to Berlin")
    assert vectors(store) == 0


def test_an_answer_gains_from_the_question_before_it(opened, wait):
    mem = opened()
    for text in ("Ann: Which instrument do you play?", "Bob: The cello, since I was a small child"):
        mem.remember(text)
    for text in ("Bob: Thanks", "Bob: Bye", "Bob: Hello", "Ann: Hello", "Ann: Thanks"):
        wait(days=1)
        mem.remember(text)
    assert texts(mem.recall("Which instrument does Bob play?", 2))[1].startswith("Bob: The cello")


def test_remembering_and_forgetting_read_no_other_vector(provider):
    mem, steps = Memory(database := open_database(":memory:"), embedding=(Client(provider.url), "e")), []
    with database.transaction() as connection:
        connection.set_progress_handler(lambda: steps.append(1), 1)

    def steps_with(numbers):
        for number in numbers:
            mem.remember(f"Locker {number} is free")
        steps.clear()
        mem.forget(mem.remember("Lena rows").id)
        return len(steps)

    assert 1.1 * steps_with(range(5)) > steps_with(range(5, 50))


def test_a_wrong_name_is_refused_at_once(store):
    with pytest.raises(UsageError, match='`embedding` is "local"'):
        memory.new(store, embedding="minilm")


def test_recall_by_words_loads_no_numpy():
    program = "from cuecard.memory import kv, new; m = new(kv.default); m.remember('a b'); m.recall('b'); import sys"
    assert subprocess.run([sys.executable, "-c", f"{program}; sys.exit('numpy' in sys.modules)"]).returncode == 0
