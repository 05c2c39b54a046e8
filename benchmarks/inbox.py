"""How long the operators' inbox and the filters take among 100,000 conversations, over HTTP.

Run `python -m benchmarks.inbox`, for SQLite, or with the URL of an empty PostgreSQL database.
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from starlette.testclient import TestClient

from cuecard import Bot
from cuecard.server import create_app
from cuecard.storage.database import Connection

CONVERSATIONS, WAITING, HELD, REQUESTS = 100_000, 500, 100, 30
DAY = 86_400
SCRIPT = """
@timeout :infinity
dialog main do
  repeat 4 do
    ask "What else can I do for you today?"
  end
  ask "Anything else?"
end
"""


def fill(connection: Connection, now: float) -> None:
    """Copy the one real conversation over 90 days. Four in five have ended, and a third are tagged."""
    rng = random.Random(1)
    [(model, state, actions)] = connection.execute("SELECT key, state, action_count FROM conversations").fetchall()
    keys = range(model + 1, model + CONVERSATIONS)
    rows = [
        (key, rng.randbytes(16).hex(), now - 90 * DAY * (1 - key / keys.stop), actions, state, int(rng.random() < 0.8))
        for key in keys
    ]
    columns = "key, id, updated_at, action_count, state, closed, kind, bot, version"
    connection.executemany(f"INSERT INTO conversations ({columns}) VALUES (?, ?, ?, ?, ?, ?, 'bot', 'shop', 1)", rows)
    copies = "SELECT key, seq, body FROM conversations CROSS JOIN actions WHERE conversation = ? AND key > ?"
    connection.execute(f"INSERT INTO actions {copies}", (model, model))
    tags = [(key, "rare" if key % 3000 == 0 else "common") for key in keys if key % 3 == 0]
    connection.executemany("INSERT INTO tags VALUES (?, ?)", tags)
    holders = [None] * WAITING + ["Sam"] * HELD
    taken = [(key, name, now, now + DAY) for key, name in zip(rng.sample(keys, len(holders)), holders, strict=True)]
    connection.executemany("INSERT INTO takeovers VALUES (?, ?, 'Asked for a person', ?, ?, 600, 900)", taken)


def main(store: str | None) -> None:
    now = time.time()
    paths = [f"/operator/inbox?view={view}&name=Sam" for view in ("waiting", "mine", "all")]
    filters = ["state=waiting", "state=open", "state=closed", "state=failed", "tag=rare", "tag=common"]
    filters += [
        f"since={now - DAY:.0f}",
        f"until={now - 30 * DAY:.0f}",
        f"tag=common&state=open&since={now - 30 * DAY:.0f}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.bubble").write_text(SCRIPT)
        Path(folder, "app.yaml").write_text("id: shop")
        bot = Bot.load(folder, store=store or Path(folder, "cuecard.db"))
        chat = bot.conversation()
        for _ in range(5):
            chat.send("I have a question about the order that I placed last week.")
        with bot.database.transaction() as connection:
            fill(connection, now)
            if store:  # as its server would soon do by itself
                connection.execute("ANALYZE")
        with TestClient(
            create_app(bot, key="key"), "http://localhost", headers={"Authorization": "Bearer key"}
        ) as http:
            for path in [*paths, *(f"/conversations?{one}" for one in filters)]:
                times = []
                for _ in range(REQUESTS):
                    began = time.perf_counter()
                    found = http.get(path).json()["conversations"]
                    times.append(1000 * (time.perf_counter() - began))
                print(f"{statistics.median(times):6.1f} ms  {len(found):3} found  {path}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None)
