"""What holds for every kind of store. The tests of memories and kv stores run on each kind too."""

import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard import Agent, Bot
from cuecard.errors import ConflictError, StorageError
from cuecard.inputs import MessageInput
from cuecard.memory import Memory
from cuecard.memory.kv import Store
from cuecard.payloads import MessagePayload
from cuecard.storage import admin, inbox, kv
from cuecard.storage.conversations import find, find_or_create, read_log
from cuecard.storage.unit_of_work import UnitOfWork, writing
from cuecard.testing import ScriptedModel

chat = partial(find_or_create, id="c", kind="bot", user_id="lena")


def post(connection, id):
    return inbox.post(connection, chat(connection), MessageInput(MessagePayload(id), time=0, id=id))[0]


def stored(database, work):
    with database.transaction() as connection:
        return work(connection)


def test_concurrent_posts_get_one_position_for_each_id(database):
    async def burst():
        return await asyncio.gather(*(database.run(partial(post, id=str(n // 8))) for n in range(80)))

    positions = asyncio.run(burst())
    assert sorted(set(positions)) == list(range(10))
    assert all(len(set(positions[start : start + 8])) == 1 for start in range(0, 80, 8))
    assert stored(database, chat).input_count == 10


def test_work_that_fails_is_undone_without_harm_to_the_work_beside_it(database):
    def work(connection, number):
        kv.put(connection, "s", str(number), b"", None)
        if number % 3 == 1:
            raise KeyError(number)
        if number % 3 == 2:
            connection.execute("INSERT INTO entries VALUES ('s', 'no value', NULL, NULL)")
        return number

    async def burst():
        with database.transaction():  # SQLite's thread waits, and then finds a group
            futures = [database.run(partial(work, number=number)) for number in range(9)]
        return await asyncio.gather(*futures, return_exceptions=True)

    assert list(map(type, asyncio.run(burst()))) == [int, KeyError, StorageError] * 3
    assert stored(database, lambda connection: kv.keys(connection, "s", 0, "*")) == ["0", "3", "6"]


def test_a_writer_that_has_been_overtaken_stores_nothing(database):
    async def race():
        first, second = [UnitOfWork(database, await database.run(chat)) for _ in range(2)]
        first.add_action({"by": "first"})
        second.add_action({"by": "second"})
        second.add_write(partial(kv.put, scope="s", key="k", value=b"", expires_at=None))
        await first.commit(1)
        with pytest.raises(ConflictError):
            await second.commit(2)
        return first.row

    row = asyncio.run(race())
    assert stored(database, lambda connection: read_log(connection, "actions", row, 0, 9)) == [b'{"by":"first"}']
    assert stored(database, lambda connection: kv.get(connection, "s", "k", 0)) is None


def test_a_conversation_stays_due_until_its_inbox_is_handled(database):
    async def commits():
        async with writing(database, "c", chat, lambda _, row: UnitOfWork(database, row)) as journal:
            await database.run(partial(post, id="during the turn"))
            journal.row.wake_at = 1_893_456_000.125
            await journal.commit("same")
            before = (await database.run(chat)).wake_at
            journal.row.inputs_handled = 1
            await journal.commit("same")
            return before, (await database.run(chat)).wake_at

    assert asyncio.run(commits()) == (0, 1_893_456_000.125)


def test_a_lock_holds_until_its_process_dies(database, location):
    code = f"""
import asyncio
from cuecard.storage import open_database
async def hold():
    async with open_database({location!r}).lock("c"):
        print(flush=True)
        input()
asyncio.run(hold())"""

    async def claim(name):
        async with database.lock(name):
            return name

    async def contend(holder):
        waiting = asyncio.create_task(claim("c"))
        assert await claim("another") == "another"
        assert not (await asyncio.wait([waiting], timeout=0.1))[0]
        holder.kill()
        assert await waiting == "c"

    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        asyncio.run(contend(holder))


@settings(max_examples=40)
@given(st.sets(st.text("\0\1\2aB_%é😀", max_size=4)))
def test_any_text_is_a_key_and_keys_are_in_one_order(database, keys):
    store = Store(database)
    store.clear()
    for key in keys:
        store.set(key, key)
    assert store.keys() == [store.get(key) for key in sorted(keys)] == sorted(keys)
    assert store.keys("\0*") == sorted(key for key in keys if key.startswith("\0"))


def test_threads_lose_no_increment_and_double_no_memory(database):
    store, memory = Store(database), Memory(database)

    def write(number):
        memory.remember(f"Locker {number // 4} is free\0")
        memory.recall("locker")
        return store.incr(f"count {number // 4}")

    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(write, range(40))) == sorted([1, 2, 3, 4] * 10)
    assert sorted(found.content for found in memory.recall(limit=-1)) == [f"Locker {n} is free\0" for n in range(10)]


def test_erasing_a_user_takes_their_conversations_and_memories(database):
    stored(database, partial(post, id="hello"))
    Memory(database, scope="lena").remember("Lena rows")
    assert [one["id"] for one in stored(database, partial(admin.listed, user_id="lena", limit=5))] == ["c"]
    assert stored(database, partial(admin.erase_user, user_id="lena")) == 1
    assert (stored(database, partial(find, id="c")), Memory(database, scope="lena").count()) == (None, 0)


def test_an_agent_goes_on_from_the_store(location):
    for question, answer in (("One?", "Yes."), ("Two?", "No.")):
        Agent(ScriptedModel(answer), store=location, conversation_id="c").trigger(question)
    messages = Agent(ScriptedModel(), store=location, conversation_id="c").messages
    assert [message.content for message in messages] == ["One?", "Yes.", "Two?", "No."]


@pytest.fixture
def deploy(tmp_path, location):
    def deploy(version):
        main = 'dialog main do\n  ask "?"\n  invoke report\n  invoke main\nend\n'
        (tmp_path / "bot.bubble").write_text(f'{main}dialog report, do: say "{version}"\n# {tmp_path}\n')
        conversation = Bot.load(tmp_path / "bot.bubble", store=location).conversation("c")
        conversation.start()
        return lambda: conversation.send("which?")[0].payload.message

    return deploy


def test_a_process_from_before_a_deploy_takes_no_conversation_back(deploy):
    old = deploy("v1")
    assert old() == "v1"
    new = deploy("v2")
    assert (new(), old()) == ("v2", "v2")


def test_a_clock_that_was_once_ahead_holds_no_deploy_back(deploy, monkeypatch):
    with monkeypatch.context() as ahead:
        ahead.setattr(time, "time", lambda now=time.time: now() + 86_400)
        assert deploy("v1")() == "v1"
    assert deploy("v2")() == "v2"


def test_an_earlier_version_takes_over_unless_a_cluster_still_runs_the_later(deploy, database):
    deploy("v1")
    assert deploy("v2")() == "v2"
    assert deploy("v1")() == ("v2" if database.url else "v1")


def test_the_longest_ids_and_keys_fit_and_longer_keys_are_a_script_error(location, play):
    script = """
    dialog main do
      KV.put(@own, (ask "Key?"), 1)
      say KV.get(@own, answer)
    end
    """
    files = {"integrations.yaml": "- {provider: keyvalue_db, alias: own, context: user}"}
    noise = "".join(Random(1).choices([chr(code) for code in range(0x20000, 0x21000)], k=251))
    chat = play(script, files=files, store=location, id=noise[:125], user_id=noise[125:250]).start()
    chat.user(noise[:245]).bot("1")
    chat.switch(id="c2").start().user(noise).fails(3, "1,000 bytes")
