"""A cluster on this machine, with a PostgreSQL of its own. From the checkout: python -m benchmarks.cluster NAME"""

import asyncio
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median, quantiles

import psycopg
from procrastinate.schema import SchemaManager

from cuecard.inputs import MessageInput
from cuecard.payloads import MessagePayload
from cuecard.storage import inbox, open_database
from cuecard.storage.conversations import find
from tests.support import cluster
from tests.support.cluster import Shop
from tests.support.postgres import Postgres, new_database

ANSWER = "That one is in stock, and we can send it to you today. Would you like me to put it in your basket?"


def sql(url, query, *parameters):
    with open_database(url).transaction() as connection:
        connection.execute("SET LOCAL statement_timeout = '5min'")
        cursor = connection.execute(query, parameters)
        return cursor.fetchone() if cursor.description else None


def populate(url, server, conversations, timers=0):
    """Copies of a conversation that waits for its first message, with the ids 1, 2 and so on."""
    first = server.http.post("/conversations").json()["id"]
    sql(
        url,
        "INSERT INTO conversations (id, kind, bot, version, updated_at, wake_at, action_count, state)"
        " SELECT n::text, kind, bot, version, updated_at, CASE WHEN n <= ? THEN updated_at + 86400 + n END,"
        " action_count, state FROM conversations, generate_series(1, ?::int) n",
        *(timers, conversations),
    )
    sql(url, "INSERT INTO actions SELECT key, seq, body FROM conversations, actions WHERE id <> ?", first)
    sql(url, "ANALYZE")


def turn(server, id):
    began = time.perf_counter()
    reply = server.http.post(f"/conversations/{id}/messages", json={"text": "Do you have the blue lamp?"}).json()
    assert reply["actions"][0]["payload"]["message"] == ANSWER, reply
    return (time.perf_counter() - began) * 1000


def chaos():
    """Three processes and 30 conversations, through 40 kills, 5 freezes, 5 crashes, 3 restores and a hung provider."""
    counts = {"kill": 40, "freeze": 5, "database": 5, "restore": 3, "hang": 1}
    faults = random.Random(1).sample(list(counts), counts=counts.values(), k=sum(counts.values()))
    found = cluster.chaos(faults, conversations=30, seed=1, pause=2, hang_seconds=50)
    print("model requests, none with another conversation's text", found["requests"])
    print("answers", dict(found["outcomes"]), "refused requests", dict(found["refusals"]))
    for fault in ("kill", "freeze"):
        seconds = [seconds for kind, seconds in found["takeovers"] if kind == fault]
        print(f"takeover after {fault}: median {median(seconds):.1f} s, longest {max(seconds):.1f} s")
        assert max(seconds) < 15


def latency():
    """A turn over HTTP, with a model that answers at once, in a small store and a large one by turns."""
    with Postgres() as postgres, Shop(small := new_database(postgres.url), lambda _: ANSWER) as shop:
        stores = {}
        for url, size in ((small, 100), (new_database(postgres.url), 100_000)):
            shop.env["CUECARD_DB"] = url
            populate(url, server := shop.server(), size, timers=size // 10)
            stores[size] = server, random.Random(0).sample(range(1, size + 1), 100), []
        for number in range(500):
            for server, ids, times in stores.values():
                times.append(turn(server, ids[number % 100]))
        for size, (_, _, times) in stores.items():
            print(f"{size:,} conversations: median {median(times):.1f} ms, p95 {quantiles(times, n=20)[-1]:.1f} ms")


def scaling():
    """Turns a second from one worker and from two, each running 10 at once, with a model that takes 500 ms."""

    async def backlog(database, ids):
        def post(connection):
            for id in ids:
                inbox.post(connection, find(connection, str(id)), MessageInput(MessagePayload("Hi"), time=0))

        await database.run(post)

    with Postgres() as postgres, Shop(url := new_database(postgres.url), lambda _: time.sleep(0.5) or ANSWER) as shop:
        populate(url, server := shop.server(), 3000)
        server.stop()
        asyncio.run(backlog(open_database(url), range(1, 3001)))
        answered = "SELECT count(*), extract(epoch FROM now())::float8 FROM conversations WHERE action_count = 3"
        for count in (1, 2) * 3:
            workers = [shop.worker("--concurrency", 10) for _ in range(count)]
            time.sleep(2)
            (before, began), _, (after, ended) = sql(url, answered), time.sleep(10), sql(url, answered)
            print(f"{count} workers: {(after - before) / (ended - began):.1f} turns a second")
            for worker in workers:
                worker.stop()


def cost():
    """What PostgreSQL spends on a turn with one model request: 3,000 of them over HTTP, 20 at once."""
    with Postgres() as postgres, Shop(url := new_database(postgres.url), lambda _: ANSWER) as shop:
        populate(url, server := shop.server(), 300)
        parent = (postgres.folder / "data/postmaster.pid").read_text().split()[0]

        def counters():
            time.sleep(2)  # statistics are published each second
            pids = [parent, *Path(f"/proc/{parent}/task/{parent}/children").read_text().split()]
            ticks = sum(int(n) for pid in pids for n in Path(f"/proc/{pid}/stat").read_text().split()[13:17])
            return ticks * 1000 / os.sysconf("SC_CLK_TCK"), *sql(
                url,
                "SELECT xact_commit, pg_current_wal_lsn() - '0/0', pg_database_size(datid)"
                " FROM pg_stat_database WHERE datname = current_database()",
            )

        before = counters()
        with ThreadPoolExecutor(20) as threads:
            list(threads.map(lambda id: [turn(server, id) for _ in range(10)], range(1, 301)))
        names = "ms of CPU", "transactions", "bytes of write-ahead log", "bytes of growth"
        for name, old, new in zip(names, before, counters(), strict=True):
            print(f"{(new - old) / 3000:,.1f} {name}")


def fetch():
    """Procrastinate's fetch of one job, behind jobs that are scheduled for later and among jobs that are ready."""
    insert = "INSERT INTO procrastinate_jobs (queue_name, task_name, lock, scheduled_at) SELECT 'q', 't', "
    with Postgres("synchronous_commit=off") as postgres:
        queues = {}
        for later, ready in ((0, 0), (10_000, 0), (100_000, 0), (0, 10_000)):
            connection = psycopg.connect(new_database(postgres.url), autocommit=True)
            connection.execute(SchemaManager.get_schema())
            connection.execute(f"{insert} NULL, now() + interval '1 day' FROM generate_series(1, {later})")
            connection.execute(f"{insert} n::text, NULL FROM generate_series(1, {ready}) n; ANALYZE")
            queues[later, ready] = connection, []
        for connection, times in [*queues.values()] * 100:
            connection.execute(f"{insert} 'new', NULL")
            began = time.perf_counter()
            [job] = connection.execute("SELECT id FROM procrastinate_fetch_job_v2('{q}', NULL)")
            times.append((time.perf_counter() - began) * 1000)
            connection.execute("DELETE FROM procrastinate_jobs WHERE id = %s", job)
        for (later, ready), (connection, times) in queues.items():
            print(f"{later:,} scheduled, {ready:,} ready: median {median(times):.2f} ms")
            connection.close()


if __name__ == "__main__":
    benchmarks = {one.__name__: one for one in (chaos, latency, scaling, cost, fetch)}
    for name in sys.argv[1:] or benchmarks:
        print(f"\n{name}: {benchmarks[name].__doc__}")
        benchmarks[name]()
        print(f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
