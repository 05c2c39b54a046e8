"""Work that comes in sizes, to be run at two of them."""

import asyncio
import sys
from statistics import median

from benchmarks.drivers import bot
from benchmarks.job import timed
from benchmarks.scenarios.loop import tool_results


async def _cost(runs, work, expected):
    timings = [await timed(work()) for _ in range(runs + 1)]
    assert all(timing.value == expected for timing in timings)
    return median(timing.cpu for timing in timings[1:])


async def result(job, size):
    """A stored turn whose tool returns `size` bytes."""

    async def add(a: int, b: int) -> str:
        return "a line of a report\n" * (size // 19)

    run = (await job.driver.build(job, job.db, [add])).run
    cost = await _cost(5, lambda: run("rounds=1"), "done")
    assert tool_results(job.ask_model("/last"))[-1].startswith("a line of a report")
    return {"cpu": cost}


async def records(job, count):
    """A stored turn whose task goes through `count` records, and appends from each to a list."""
    chat = bot.load(job, bot.write(job, bot.COLLECT, count, collect="task"), job.db).conversation()

    async def turn():
        return (await chat.send_async("rounds=1 tool=collect"))[-1].payload.message

    cost = await _cost(3, turn, "done")
    assert tool_results(job.ask_model("/last"))[-1] == str(count)
    return {"cpu": cost}


async def mcp_call(job, size, calls):
    """A call that sends and gets back `size` bytes, as an agent makes it and as the SDK's own client does."""
    import mcp
    from cuecard.mcp import Client

    args, text, costs = ["-m", "benchmarks.scenarios.mcp_server"], "x" * size, []
    ours = job.stack.enter_context(await asyncio.to_thread(Client, sys.executable, args=args))
    bare = await job.stack.enter_async_context(mcp.Client(mcp.StdioServerParameters(command=sys.executable, args=args)))

    async def echoed(call):
        return (await call("echo", {"text": text})).content[0].text

    for _ in range(3):
        costs.append([await _cost(calls, lambda: echoed(call), text) for call in (ours.call_tool_raw, bare.call_tool)])  # noqa: B023
    return dict(zip(["cpu", "bare"], map(median, zip(*costs, strict=True)), strict=True))
