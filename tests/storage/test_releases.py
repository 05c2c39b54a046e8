"""What each release has stored still opens, whole, and goes on."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from cuecard import Agent
from cuecard.errors import StorageError
from cuecard.memory import Memory, kv
from cuecard.storage import open_database
from cuecard.storage.database import FORMAT
from cuecard.testing import ScriptedModel, call
from tests.storage.releases.write import HERE, bank
from tests.support.bots import Chat


@pytest.fixture(params=range(1, FORMAT + 1), ids="format-{}".format)
def store(request, tmp_path):
    return shutil.copy(HERE / f"format-{request.param}.sqlite", tmp_path / "cuecard.db")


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
    Chat(tmp_path, call("done"), store=store).user("No").bot("bulb (strict): No", "Bright ideas, Porto.")


def test_a_pending_approval(store):
    agent = Agent(ScriptedModel("Both paid."), bank(), store=store, conversation_id="a1")
    [waiting] = agent.pending
    agent.approve(waiting.id)
    agent.resume()
    assert [one.content for one in agent.messages] == ["Be careful.", "Pay both", "", "paid 1", "paid 2", "Both paid."]


def test_kv_and_memories(store):
    assert kv.open(store.parent).get("settings") == {"sizes": [1, 2.5, None]}
    memory = Memory(open_database(store), scope="u9")
    [found] = memory.recall("invoice")
    assert memory.remember("prefers invoices in Portuguese.", type="preference").id == found.id


def test_a_newer_format_is_refused_and_left_untouched(store):
    with closing(sqlite3.connect(store)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = store.read_bytes()
    with pytest.raises(StorageError, match="upgrade Cuecard"):
        open_database(store)
    assert (store.read_bytes(), list(store.parent.iterdir())) == (before, [store])
