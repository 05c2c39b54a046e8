import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import pytest

from cuecard import Agent, Bot
from cuecard.errors import CuecardError, StorageError, UsageError
from cuecard.memory import Memory, kv
from cuecard.storage import open_database
from cuecard.storage.conversations import Owner
from cuecard.storage.copying import copy
from cuecard.storage.kv import put
from cuecard.storage.postgres import Postgres
from cuecard.testing import ScriptedModel
from cuecard.workers import jobs
from tests.support.postgres import PASSWORD, empty_store, new_database
from tests.support.postgres import Postgres as Server
from tests.support.serving import until

BOT = Owner("bot", "shop")
FETCH = f"procrastinate_fetch_job_v2('{{{jobs.queue_of(BOT)}}}', NULL)"


@pytest.fixture
def url(server_url):
    return empty_store(server_url)


def test_many_can_create_the_schema_at_once(server_url):
    def start(url):
        jobs.create(database := Postgres(url))
        count = kv.Store(database).incr("starts")
        database.close()
        return count

    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(start, [new_database(server_url)] * 4)) == [1, 2, 3, 4]


def test_a_later_format_is_refused(server_url):
    with open_database(url := new_database(server_url)).transaction() as connection:
        connection.execute("UPDATE format SET version = 99")
    with pytest.raises(StorageError, match=r"format 99.*upgrade Cuecard"):
        Postgres(url)


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ("", "", '"missing" does not exist'),
        (PASSWORD, PASSWORD + "!", "authentication failed"),
        (PASSWORD, f"x@{PASSWORD}", "%40"),
        (PASSWORD, f"x/{PASSWORD}", "%2F"),
        (PASSWORD, f"{PASSWORD}%", "%25"),
        ("postgresql", "mysql", "not a mysql:// URL"),
    ],
)
def test_errors_give_the_cause_but_not_the_password(server_url, old, new, advice):
    with pytest.raises(CuecardError, match=advice) as caught:
        open_database(f"{server_url}/missing".replace(old, new))
    assert PASSWORD not in f"{caught.value!r} {caught.value.__context__!r}"


def test_connections_that_the_server_has_ended_are_replaced(url):
    async def claim():
        async with open_database(url).lock("c"):
            return kv.open(url).incr("n")

    assert asyncio.run(claim()) == 1
    with Postgres(url).transaction() as connection:
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        connection.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")
    assert asyncio.run(claim()) == 2


def test_more_threads_than_connections_wait_their_turn(url):
    def hold(_):
        with open_database(url).transaction() as connection:
            return connection.execute("SELECT pg_backend_pid(), pg_sleep(0.1)").fetchone()[0]

    with ThreadPoolExecutor(24) as threads:
        assert 1 < len(set(threads.map(hold, range(24)))) <= 8


def test_work_that_deadlocks_is_done_again(url):
    database, both, tries = open_database(url), Barrier(2), []

    def work(connection, keys):
        tries.append(keys)
        connection.execute("SET LOCAL deadlock_timeout = '10ms'")
        put(connection, "s", keys[0], b"", None)
        if tries.count(keys) == 1:
            both.wait()
        put(connection, "s", keys[1], b"", None)

    async def cross():
        await asyncio.gather(*(database.run(partial(work, keys=keys)) for keys in ("ab", "ba")))

    asyncio.run(cross())
    assert len(tries) > 2


def test_a_forked_child_leaves_its_parents_connections_alone(url):
    code = f"""
import os
from cuecard.memory import kv
store = kv.open({url!r})
child = os.fork()
[store.incr("n") for _ in range(50)]
if child:
    os.wait()
    print(store.get("n"))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"100{os.linesep}"


def test_a_forked_child_leaves_its_parents_locks_alone(url):
    code = f"""
import asyncio, os
from cuecard.storage import open_database
database = open_database({url!r})
asyncio.run(database.announce("parent"))
if os.fork():
    os.wait()
    print(asyncio.run(database.announced("parent")))"""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", code], capture_output=True, text=True)
    assert (done.stdout.strip(), done.stderr) == ("True", "")


def test_calls_give_the_cause_while_the_server_is_down_and_work_when_it_is_back():
    with Server() as server:
        store = kv.open(new_database(server.url))
        assert store.incr("n") == 1
        server.crash()
        for _ in range(3):
            with pytest.raises(StorageError, match="Connection refused"):
                store.incr("n")
        server.start()
        assert store.incr("n") == 2
        store.close()


def test_a_rollback_takes_effect_when_the_last_newer_process_is_gone(url, tmp_path):
    def write(version):
        main = 'dialog main do\n  ask "?"\n  invoke report\n  invoke main\nend\n'
        (file := tmp_path / "bot.bubble").write_text(f'{main}dialog report, do: say "rollback {version}"')
        return str(file)

    Bot.load(write(1), store=url).conversation("c").start()
    code = f"from cuecard import Bot; Bot.load({write(2)!r}, store={url!r}).conversation('c').send('?'); input('\\n')"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as newer:
        newer.stdout.readline()
        chat = Bot.load(write(1), store=url).conversation("c")
        assert chat.send("?")[0].payload.message == "rollback 2"
        newer.kill()
    until(lambda: chat.send("?")[0].payload.message == "rollback 1")


def test_a_burst_of_jobs_does_not_make_a_fetch_compare_each_with_each(url):
    def fetch(connection):
        connection.execute(f"SELECT {FETCH}")
        query = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'procrastinate_jobs'"
        return connection.execute(query).fetchone()[0]

    jobs.create(database := open_database(url))
    with database.transaction() as connection:
        jobs.enqueue(connection, BOT, ["first"])
        connection.execute("ANALYZE procrastinate_jobs")
        for _ in range(10):  # until the plan is kept
            fetch(connection)
        jobs.enqueue(connection, BOT, list(map(str, range(500))))
        before = fetch(connection)
        assert fetch(connection) - before < 5 * 500


def test_the_job_of_a_dead_worker_gives_way_to_one_that_can_be_fetched(url):
    fetch = f"SELECT args->>'id' FROM {FETCH}"
    jobs.create(database := open_database(url))
    with database.transaction() as connection:
        jobs.enqueue(connection, BOT, ["a\0b"])
        assert connection.execute(fetch).fetchone() == ("a%00b",)
        jobs.enqueue(connection, BOT, ["a\0b"])
        suspects = jobs.sweep(connection, BOT, 0, [])
        assert connection.execute(fetch).fetchone() == (None,)
        jobs.sweep(connection, BOT, 0, suspects)
        assert connection.execute(fetch).fetchone() == ("a%00b",)
        assert connection.execute("SELECT count(*) FROM procrastinate_jobs").fetchone() == (1,)


def test_a_copied_store_goes_on_where_it_was(server_url, tmp_path):
    (script := tmp_path / "bot.bubble").write_text('dialog main do\n  ask "Name?"\n  say "Hi #{answer.text}"\nend')
    source, target = open_database(tmp_path / "old.db"), open_database(new_database(server_url))
    Bot.load(script, store=source).conversation("bot").start()
    Agent(ScriptedModel("Yes."), store=source, conversation_id="agent").trigger("One?")
    Memory(source).remember("Lena rows\0\\n")
    kv.Store(source).set("k", [1])

    assert copy(source, target) == 2
    assert Bot.load(script, store=target).conversation("bot").send("Lena")[0].payload.message == "Hi Lena"
    assert Agent(None, store=target, conversation_id="agent").messages[1].content == "Yes."
    assert (Memory(target).recall("rowing")[0].content, kv.Store(target).get("k")) == ("Lena rows\0\\n", [1])
    assert Bot.load(script, store=target).conversation("new").start()[0].payload.message == "Name?"
    assert Memory(target, scope="new").remember("Omar sails").content == "Omar sails"
    with pytest.raises(UsageError, match="already holds conversations"):
        copy(source, target)
