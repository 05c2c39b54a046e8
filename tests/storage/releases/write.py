"""Writes the store of the current format. Run it once for each new format: `python -m tests.storage.releases.write`.

Given a Python and the format of the Cuecard that it has, it writes that format's stores of waits instead.
"""

import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from cuecard import Agent, ToolRegistry
from cuecard.memory import Memory, kv
from cuecard.storage import open_database
from cuecard.storage.database import FORMAT
from cuecard.testing import ScriptedModel, call
from tests.support.bots import Chat
from tests.support.postgres import Postgres, new_database
from tests.support.programs import require

HERE = Path(__file__).parent


def bank():
    tools = ToolRegistry()
    tools.add("pay", "Pay", {"amount": "int"}, lambda args: f"paid {args.amount}", approval=True)
    return tools


def fill(folder):
    store = folder / "cuecard.db"
    replies = [call("price"), call("memory_remember", content="Owns a brass lamp")], "Twelve euros.", call("refund")
    Chat(HERE / "bot", *replies, store=store).start().user("Refund please").user("Yes")
    model = ScriptedModel([call("pay", amount=1), call("pay", amount=2)])
    agent = Agent(model, bank(), "Be careful.", store=store, conversation_id="a1")
    agent.trigger("Pay both", 5)
    agent.approve(agent.pending[1].id)
    kv.open(folder).set("settings", {"sizes": [1, 2.5, None]})
    Memory(open_database(store), scope="u9").remember("Prefers invoices in Portuguese", type="preference")
    return store


def keep(store, name):
    (HERE / name).unlink(missing_ok=True)
    with closing(sqlite3.connect(store)) as connection:
        connection.execute("VACUUM INTO ?", (str(HERE / name),))


def write_waits(python, format):
    with tempfile.TemporaryDirectory() as folder, Postgres("fsync=off") as server:
        file, url = f"{folder}/cuecard.db", new_database(server.url)
        for store in (file, url):
            subprocess.run([python, HERE / "waiting.py", store], check=True)
        keep(file, f"waits-{format}.sqlite")
        dump = [Path(require("initdb")).resolve().parent / "pg_dump", "--inserts", "--no-owner", url]
        lines = subprocess.run(dump, check=True, capture_output=True, text=True).stdout.splitlines(keepends=True)
        statements = [line for line in lines if line.strip() and not line.startswith(("--", "\\"))]
        (HERE / f"waits-{format}.sql").write_text("".join(statements))


if __name__ == "__main__":
    if sys.argv[1:]:
        write_waits(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as folder:
            keep(fill(Path(folder)), f"format-{FORMAT}.sqlite")
