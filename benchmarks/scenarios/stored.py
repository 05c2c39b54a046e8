"""Conversations in a SQLite file."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from statistics import mean, median

from benchmarks.job import timed
from benchmarks.scenarios.loop import tool_results
from benchmarks.work import ANSWERS, QUESTIONS

REFUND = list(zip(["rounds=1 tool=refund", *ANSWERS], [*QUESTIONS, "done"], strict=True))
"""What the user says in a handoff, each with the reply that is due."""


async def _costs(job, run, count):
    """The CPU time of each of `count` turns, which have one round each."""
    timings = [await timed(run("rounds=1")) for _ in range(count)]
    assert {timing.value for timing in timings} == {"done"}
    assert tool_results(job.ask_model("/last"))[-1] == "1"
    return [timing.cpu for timing in timings]


async def turns(job, count):
    costs = await _costs(job, (await job.runtime(job.db)).run, count)
    assert tool_results(job.ask_model("/last")) == ["1"] * count  # the whole history was sent
    await job.stack.aclose()
    with closing(sqlite3.connect(job.db)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return {"early": median(costs[5:15]), "late": median(costs[-10:]), "size": Path(job.db).stat().st_size / 1000}


async def long(job, count, cycle):
    """The last of `count` turns, taken in alternation with those of a conversation that is a tenth as long.

    Compaction makes the cost rise and fall, so the figures are means over one such `cycle` of turns.
    """
    young, old = [(await job.runtime(db)).run for db in (f"{job.db}-young", job.db)]
    await _costs(job, young, count // 10 - cycle // 2)
    await _costs(job, old, count - cycle)
    middle, last = zip(*[await _costs(job, young, 1) + await _costs(job, old, 1) for _ in range(cycle)], strict=True)
    assert count < 1000 or "Previous conversation summary" in json.dumps(job.ask_model("/last"))
    restarted = json.loads(subprocess.check_output(job.command("stored.resumed")))
    return {"middle": mean(middle), "last": mean(last), **restarted}


async def resumed(job):
    """The first ten turns in a new process, whose imports and connection another conversation has paid for."""
    await (await job.runtime()).run("rounds=1")
    costs = await _costs(job, (await job.runtime(job.db)).run, 10)
    return {"first": costs[0], "restarted": mean(costs)}


async def handoff(job, count):
    """The model hands over to three scripted questions, and then answers. The figure is for all four turns."""
    say = await job.driver.refunding(job)

    async def converse(id):
        for text, reply in REFUND:
            assert await say(id, text) == reply

    await converse("first")
    before, costs = job.requests(), [(await timed(converse(str(id)))).cpu for id in range(count)]
    [result] = tool_results(job.ask_model("/last"))
    assert job.requests() - before == 2 * count
    assert all(answer in result for answer in ANSWERS)
    return {"cpu": median(costs)}
