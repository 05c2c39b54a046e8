"""A conversation that a release left at any kind of wait goes on, also if a migration was killed half-way."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest

from cuecard.storage import admin, open_database
from cuecard.storage.conversations import find
from tests.storage.releases import waiting
from tests.storage.releases.write import HERE
from tests.support.bots import Chat
from tests.support.postgres import new_database

UNKNOWN = "Error: outcome unknown: the process stopped during {}. It may or may not have taken effect, so check before"
UNKNOWN += " trying again."

# By each conversation's id: what happens next, and what the bot then says.
NEXT = {
    "ask": (lambda chat: chat.user("5"), ["bulb: 5"]),
    "timeout": (lambda chat: chat.wait(60), ["gone"]),
    "form": (lambda chat: chat.user("Ann", data={"name": "Ann"}), ["Ann"]),
    "upload": (lambda chat: chat.user("Yes"), []),
    "prompt": (lambda chat: chat.user("Hours"), ["Nine to five in Porto.", "Menu"]),
    "await": (lambda chat: chat.event("paid", 12), ["Paid 12."]),
    "schedule": (lambda chat: chat.wait(86_400), ["Reminder 7."]),
    "get": (Chat.wait, ["From the back end"]),
    "post": (Chat.wait, [UNKNOWN.format("this POST request")]),
    "python": (Chat.wait, [UNKNOWN.format("task `charge`")]),
    "kv": (lambda chat: chat.user("Which?"), ["Bright ideas"]),
    "complete": (Chat.wait, ["user: Greet Porto."]),
    "compact": (Chat.wait, ["Compacted."]),
    "loop": (lambda chat: chat.user("Again"), ["user: Again"]),
    "request": (Chat.wait, ["user: Hi"]),
    "task": (Chat.wait, ["tool: From the back end"]),
    "tool": (Chat.wait, ["tool: Error: outcome unknown: the process stopped while the tool was running"]),
    "handoff": (lambda chat: chat.user("Yes"), ["Yes", "tool: Bot: Refund?\nUser: Yes\nBot: Yes"]),
    "legacy": (lambda chat: chat.user("No"), ["No", "tool: Bot: Refund?\nUser: No\nBot: No"]),
    "inbox": (Chat.wait, ["lamp: 3", "How many bulbs?"]),
    "closed": (Chat.wait, []),
}

KILLED_MIGRATION = """
import os, signal, sys
from cuecard.storage import migrations, open_database

def kill_after_last_write(frame, event, _):
    if event == "return" and frame.f_code is migrations.migrate.__code__:
        os.kill(os.getpid(), signal.SIGKILL)

def kill_among_the_rows(frame, event, _):
    if event == "call" and frame.f_code is migrations.marks.__code__:
        os.kill(os.getpid(), signal.SIGKILL)

sys.setprofile(globals()[sys.argv[2]])
open_database(sys.argv[1])
"""


class Backend:
    def __init__(self):
        self.requests = []

    async def fetch(self, request):
        self.requests.append((request.method, str(request.url), request.body))
        return {"status_code": 200, "headers": {}, "body": "From the back end"}


def echo(request):
    last = request.messages[-1]
    return f"{last.role}: {last.text.partition('. It may')[0]}"


@pytest.fixture(params=sorted(HERE.glob("waits-*.sql*")), ids=lambda path: path.name)
def store(request, tmp_path):
    if request.param.suffix == ".sqlite":
        yield shutil.copy(request.param, tmp_path / "cuecard.db")
        return
    with psycopg.connect(url := new_database(request.getfixturevalue("server_url"))) as connection:
        connection.execute(request.param.read_text())
    yield url
    open_database(url).close()


def logs(store):
    """The rows that hold what was said, read without Cuecard."""
    is_url = isinstance(store, str)
    with closing(psycopg.connect(store, options="-c search_path=cuecard") if is_url else sqlite3.connect(store)) as raw:
        queries = [f"SELECT conversation, seq, body FROM {log} ORDER BY 1, 2" for log in ("actions", "messages")]
        queries.append("SELECT id, state, wake_at, input_count, inputs_handled FROM conversations ORDER BY key")
        return [raw.execute(query).fetchall() for query in queries]


def check_that_each_goes_on(store):
    charged, backend = [], Backend()
    chat = Chat(waiting.BOT, *[echo] * 20, tools=waiting.tools(charged.append), store=store)
    chat.loaded.backends, said = backend, {}
    for id, (act, _) in NEXT.items():
        chat.now = waiting.EPOCH
        said[id] = act(chat.switch(id=id, user_id=id)).said
    assert said == {id: texts for id, (_, texts) in NEXT.items()}
    assert chat.conversation.closed and not charged
    assert backend.requests == [
        ("POST", "http://127.0.0.1:1/photos", f'["{waiting.PHOTO}"]'),
        ("GET", "http://127.0.0.1:1/orders/7?key=a-token-of-the-shop", None),
        ("GET", "http://127.0.0.1:1/price", None),
    ]


def test_each_kind_of_wait_goes_on(store):
    assert NEXT.keys() == waiting.WAITS.keys()
    before = logs(store)
    with open_database(store).transaction(write=False) as connection:
        assert {admin.exported(connection, find(connection, id))["bot"] for id in NEXT} == {"waits"}
    assert logs(store) == before
    check_that_each_goes_on(store)


@pytest.mark.parametrize("store", sorted(HERE.glob("waits-1.*")), ids=lambda path: path.name, indirect=True)
def test_a_migration_that_is_killed_changes_nothing_and_is_made_again(store):
    before = logs(store)
    for moment in ("kill_among_the_rows", "kill_after_last_write"):
        assert subprocess.run([sys.executable, "-c", KILLED_MIGRATION, store, moment], check=False).returncode == -9
        assert logs(store) == before
    check_that_each_goes_on(store)
