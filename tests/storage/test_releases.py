"""What each release has stored still opens, whole, and goes on."""

import json
import shutil
import sqlite3
from contextlib import closing
from importlib.resources import files

import psycopg
import pytest

from cuecard import Agent, Bot, Client
from cuecard.errors import StorageError, UsageError
from cuecard.memory import Memory, kv
from cuecard.search.cache import VectorCache
from cuecard.search.embedders import embedder_for
from cuecard.storage import admin, bots, open_database
from cuecard.storage.copying import copy
from cuecard.storage.database import FORMAT
from cuecard.storage.postgres import _with_own_types
from cuecard.testing import ScriptedModel, call
from tests.storage.releases.write import HERE, bank
from tests.support.bots import Chat
from tests.support.postgres import new_database


@pytest.fixture(params=sorted(HERE.glob("format-*.sqlite")), ids=lambda path: path.stem)
def file(request, tmp_path):
    return shutil.copy(request.param, tmp_path / "cuecard.db")


@pytest.fixture(params=["sqlite", "postgres", "copied"])
def store(request, file):
    if request.param == "sqlite":
        yield file
        return
    url = new_database(request.getfixturevalue("server_url"))
    if request.param == "copied":
        copy(open_database(file), open_database(url))
    else:
        load_unmigrated(file, url)
    yield url
    open_database(url).close()


def load_unmigrated(file, url, schema="cuecard"):
    """The same rows on PostgreSQL, still in the file's own format."""
    with closing(sqlite3.connect(file)) as old, psycopg.connect(url) as new:
        [(version,)] = old.execute("PRAGMA user_version")
        new.execute(f"CREATE SCHEMA cuecard; SET search_path = {schema}")
        new.execute(f"CREATE TABLE format AS SELECT {version} AS version")
        for number in range(1, version + 1):
            new.execute(_with_own_types((files("cuecard.storage") / "formats" / f"{number}.sql").read_text()))
        for (table,) in old.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"):
            with new.cursor().copy(f"COPY {table} FROM STDIN") as rows:
                for row in old.execute(f"SELECT * FROM {table}"):
                    rows.write_row(row)
        for table in ("conversations", "memory_scopes"):
            new.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'key'), max(key)) FROM {table}")


def test_a_conversation_inside_a_handoff_with_its_timer_and_its_users_data(store):
    chat = Chat(HERE / "bot", call("memory_recall", query="lamp"), call("done"), store=store)
    chat.start().bot("Refund the bulb?")
    chat.wait(86_400).bot("Reminder for order 7.", "Refund the bulb?")
    chat.user("No").bot("bulb (strict): No", "Bright ideas, Porto.")
    sent = chat.sent()
    assert sent[0][1].startswith("Help a customer from Porto.")
    assert ("tool", "12") in sent and ("assistant", "Twelve euros.") in sent
    assert sent[-3][1].startswith("Bot: Refund the lamp?\nUser: Yes\nBot: lamp (strict): Yes\nBot: Refund the bulb?")
    assert "Owns a brass lamp" in sent[-1][1]


def test_that_conversation_goes_on_from_the_stored_program_when_the_bot_has_changed(store, tmp_path):
    (tmp_path / "main.bubble").write_text('dialog main, do: say "All new"')
    (tmp_path / "app.yaml").write_text("id: bot")
    Chat(tmp_path, call("done"), store=store).user("No").bot("bulb (strict): No", "Bright ideas, Porto.")


def test_a_pending_approval(store):
    agent = Agent(ScriptedModel("Both paid."), bank(), store=store, conversation_id="a1")
    [waiting] = agent.pending
    agent.approve(waiting.id)
    agent.resume()
    assert [one.content for one in agent.messages] == ["Be careful.", "Pay both", "", "paid 1", "paid 2", "Both paid."]


def test_kv_and_memories(store):
    assert kv.Store(open_database(store)).get("settings") == {"sizes": [1, 2.5, None]}
    memory = Memory(open_database(store), scope="u9")
    [found] = memory.recall("invoice")
    assert memory.remember("prefers invoices in Portuguese.", type="preference").id == found.id


def test_another_bot_that_comes_first_gets_none_of_it(store, tmp_path):
    (folder := tmp_path / "other").mkdir()
    (folder / "main.bubble").write_text('dialog main, do: say "#{user.city}#{KV.get(@shelf, "motto")}!"')
    shutil.copy(HERE / "bot/integrations.yaml", folder)
    other = Chat(folder, store=store)
    with pytest.raises(UsageError, match="belongs to the bot `bot`"):
        other.user("No")
    other.switch(id="c2").start().bot("!")
    Chat(HERE / "bot", call("done"), store=store).user("No").bot("bulb (strict): No", "Bright ideas, Porto.")


def test_tables_that_a_pooler_let_land_in_public_are_found(server_url):
    load_unmigrated(HERE / "format-1.sqlite", url := new_database(server_url), schema="public")
    Chat(HERE / "bot", call("done"), store=url).user("No").bot("bulb (strict): No", "Bright ideas, Porto.")
    open_database(url).close()


def test_a_renamed_bot_keeps_it_all(file, tmp_path):
    with open_database(file).transaction() as connection:
        assert bots.rename(connection, "bot", "shop") == 1
    folder = shutil.copytree(HERE / "bot", tmp_path / "shop")
    Chat(folder, call("done"), store=file).user("No").bot("bulb (strict): No", "Bright ideas, Porto.")


def test_each_conversation_goes_to_the_bot_of_its_program(tmp_path):
    file = shutil.copy(HERE / "format-1.sqlite", tmp_path / "cuecard.db")
    texts = {"main.bubble": 'dialog main, do: say "\0"', "app.yaml": '{"id": "other"}'}
    unstarted = {"seed": "", "user_id": "new", "conversation_id": "new", "frontend": "web"}
    states = {"b1": json.dumps({"program": "d", "failure": "oops"}), "new": json.dumps(unstarted), "torn": "{"}
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("INSERT INTO programs VALUES ('d', 0, ?)", (json.dumps(texts).encode(),))
        insert = "INSERT INTO conversations (id, kind, updated_at, state) VALUES (?, 'bot', 0, ?)"
        connection.executemany(insert, [(id, state.encode()) for id, state in states.items()])
    Bot.load(HERE / "bot", client=ScriptedModel("Hi"), model="m", store=file).conversation("new").start()
    with open_database(file).transaction() as connection:
        found = {row["id"]: (row["bot"], row["failure"]) for row in admin.listed(connection, limit=9)}
    nobody = None, None
    assert found == {"c1": ("bot", None), "a1": nobody, "b1": ("other", "oops"), "new": ("bot", None), "torn": nobody}


def test_a_newer_format_is_refused_and_left_untouched(file):
    with closing(sqlite3.connect(file)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = file.read_bytes()
    with pytest.raises(StorageError, match="upgrade Cuecard"):
        open_database(file)
    assert (file.read_bytes(), list(file.parent.iterdir())) == (before, [file])


def test_memories_get_their_vectors_when_first_needed(store, provider):
    mem = Memory(open_database(store), scope="u9", embedding=(Client(provider.url), "e"))
    [found] = mem.recall("invoices")
    assert mem.stated_at(found.id) == {found.id: found.created_at}
    mem.recall("Portuguese")
    assert provider.embeddings.texts == ["invoices", "Prefers invoices in Portuguese", "Portuguese"]


def test_a_copy_keeps_its_vectors(file, server_url, provider):
    embedder, url = embedder_for((Client(provider.url), "e")), new_database(server_url)
    Memory(open_database(file), embedding=embedder).remember("Moved to Berlin")
    VectorCache(open_database(file), embedder).vectors(["Two days."])
    copy(open_database(file), target := open_database(url))
    VectorCache(target, embedder).vectors(["Two days."])
    assert Memory(target, embedding=embedder).recall("home")[0].content == "Moved to Berlin"
    assert provider.embeddings.texts == ["Moved to Berlin", "Two days.", "home"]
    target.close()
