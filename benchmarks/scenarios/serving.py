"""A server in a process of its own, under load from this one."""

import asyncio
import json
import re
import sqlite3
import time
from contextlib import asynccontextmanager, closing
from functools import partial
from statistics import quantiles

from benchmarks.job import cpu_of, peak_megabytes, timed
from benchmarks.scenarios.stored import REFUND

SPIN = """
declare task spin, description: "Compute for a while."

task spin do
  repeat STEPS do _total = 1 + 1 end
  return "spun"
end
"""


class Visitor:
    """One conversation on one connection. It is this bare so as to leave the processor to the server."""

    def __init__(self, reader, writer):
        self.reader, self.writer, self.id = reader, writer, None

    async def post(self, path, **fields):
        body = json.dumps(fields)
        self.writer.write(
            f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
        )
        head = await self.reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 20"), head
        return json.loads(await self.reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1])))

    async def talk(self, exchanges):
        """The milliseconds that each turn took."""
        waits = []
        for text, reply in exchanges:
            timing = await timed(self.post(f"/conversations/{self.id}/messages", text=text))
            assert timing.value["actions"][-1]["payload"]["message"] == reply
            waits.append(timing.wall)
        return waits


@asynccontextmanager
async def serving(job, command):
    """Gives the server's process id, and a function that connects a visitor to a conversation, or to a new one."""

    async def visit(port, id=None):
        visitor = Visitor(*await asyncio.open_connection("127.0.0.1", port))
        job.stack.callback(visitor.writer.close)
        visitor.id = id or (await visitor.post("/conversations"))["id"]
        return visitor

    server = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
    try:
        line = await server.stderr.readline()
        port = re.match(rb"Serving on http://127.0.0.1:(\d+)", line)
        assert port, line + await server.stderr.read()
        yield server.pid, partial(visit, int(port[1]))
    finally:
        if server.returncode is None:
            server.terminate()
        await server.communicate()


def _p99(waits):
    return quantiles(waits, n=100, method="inclusive")[-1]


async def active(job, count, handoffs):
    """`count` conversations, each of which sends its next message as soon as it has the last reply."""
    async with serving(job, job.driver.server(job)) as (pid, visit):
        await (await visit()).talk(REFUND)
        visitors, before = await asyncio.gather(*(visit() for _ in range(count))), job.requests()
        idle = cpu_of(pid)
        timing = await timed(asyncio.gather(*(visitor.talk(REFUND * handoffs) for visitor in visitors)))
        cpu = cpu_of(pid) - idle
    assert job.requests() - before == 2 * count * handoffs
    waits = [wait for waits in timing.value for wait in waits]
    return {"rate": len(waits) / timing.wall * 1e3, "p99": _p99(waits), "cpu": cpu / len(waits)}


async def beside_busy(job, steps):
    """The longest that a conversation waits for a reply while the script of another computes."""
    script = job.driver.REFUND + SPIN.replace("STEPS", str(steps))
    folder = job.driver.write(job, script, refund="dialog", spin="task")
    async with serving(job, job.driver.server(job, folder)) as (_, visit):
        light, busy = await visit(), await visit()
        await light.talk(REFUND)
        spinning = asyncio.create_task(busy.talk([("rounds=1 tool=spin", "done")]))
        waits = await light.talk(REFUND)
        while not spinning.done():
            waits += await light.talk(REFUND)
    return {"longest": max(waits), "busy": spinning.result()[0]}


async def waiting(job, count):
    """From the start of a server whose store has `count` open questions, to its reply to the last of them."""
    await (await job.driver.refunding(job))("0", REFUND[0][0])
    _multiply(job.db, count)
    command, started = job.driver.server(job), time.perf_counter()
    async with serving(job, command) as (pid, visit):
        visitor = await visit(str(count - 1))
        await visitor.talk(REFUND[1:2])
        start = (time.perf_counter() - started) * 1e3
        await visitor.talk(REFUND[2:])
        await asyncio.sleep(0.5)  # for it to look for work that is due
        return {"start": start, "memory": peak_megabytes(pid)}


def _multiply(db, count):
    """Copy the one stored conversation until there are `count`, each named by its number."""
    numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count})"
    changed = {"key": "n + 1", "conversation": "n + 1"}
    with closing(sqlite3.connect(db)) as store, store:
        for table in ("conversations", "messages", "actions", "inbox"):
            own = changed | ({"id": "n"} if table == "conversations" else {})
            columns = [own.get(name, name) for _, name, *_ in store.execute(f"PRAGMA table_info({table})")]
            store.execute(f"{numbers} INSERT INTO {table} SELECT {', '.join(columns)} FROM numbers, {table}")
        assert store.execute("SELECT count(*) FROM conversations").fetchone() == (count,)
