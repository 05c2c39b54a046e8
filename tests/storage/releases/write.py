"""Writes the store of the current format. Run it once for each new format: `python -m tests.storage.releases.write`."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from cuecard import Agent, ToolRegistry
from cuecard.memory import Memory, kv
from cuecard.storage import open_database
from cuecard.storage.database import FORMAT
from cuecard.testing import ScriptedModel, call
from tests.support.bots import Chat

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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(fill(Path(folder)))) as connection:
        connection.execute("VACUUM INTO ?", (str(HERE / f"format-{FORMAT}.sqlite"),))
