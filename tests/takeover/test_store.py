"""What the filters and takeovers need of the store."""

import shutil
import sqlite3
from contextlib import closing

import msgspec

from cuecard.storage import admin, open_database
from tests.storage.releases.write import HERE

TAGGING = """
dialog main do
  tag "stage::new"
  ask "PIN?", private: true
  tag "stage::known"
  tag "pin #{answer}"
  ask "Next?"
  untag "stage::known"
end
"""


def listed(database, **filters):
    with database.transaction(write=False) as connection:
        return [one["id"] for one in admin.listed(connection, limit=10, **filters)]


def test_the_filter_follows_the_scripts_tags_and_holds_no_private_answer(play, location):
    chat = play(TAGGING, store=location).start()

    def tagged():
        names = ["stage::new", "stage::known", "pin 4711", "pin ••••"]
        return [name for name in names if listed(chat.loaded.database, tag=name)]

    assert tagged() == ["stage::new"]
    chat.user("4711")
    assert tagged() == ["stage::known", "pin ••••"]
    chat.user("Go on")
    assert tagged() == ["pin ••••"]


def test_the_migration_finds_tags_and_ended_conversations(tmp_path):
    file = shutil.copy(HERE / "format-1.sqlite", tmp_path / "cuecard.db")
    with closing(sqlite3.connect(file)) as old, old:
        [(stored,)] = old.execute("SELECT state FROM conversations WHERE id = 'c1'")
        state = msgspec.json.decode(stored)
        state["variables"]["conversation"]["tags"] = ["vip", "vip", 7]
        ended = state | {"stack": [], "running": False}
        old.execute("UPDATE conversations SET state = ? WHERE id = 'c1'", (msgspec.json.encode(state),))
        insert = "INSERT INTO conversations (id, kind, updated_at, state) VALUES ('c2', 'bot', 0, ?)"
        old.execute(insert, (msgspec.json.encode(ended),))
    database = open_database(file)
    assert listed(database, tag="vip") == ["c2", "c1"]
    assert (listed(database, state="closed"), listed(database, state="open", tag="vip")) == (["c2"], ["c1"])


def test_a_turn_with_no_operator_touches_neither_table(play):
    chat, statements = play('dialog main do\n  ask "One?"\n  ask "Two?"\nend').start(), []
    with chat.loaded.database.transaction() as connection:
        connection.set_trace_callback(statements.append)
    chat.user("Hello").bot("Two?")
    assert any("UPDATE conversations" in statement for statement in statements)
    assert not any("takeovers" in statement or "tags " in statement for statement in statements)
