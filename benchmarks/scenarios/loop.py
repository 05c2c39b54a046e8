"""The agent loop, without a store."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.job import peak_megabytes, timed, without_loop

PACED_CHUNKS = 300


def tool_results(request):
    """The text of each result in a request, in any of the wire formats."""
    found = [item["output"] for item in request.get("input", ()) if "output" in item]
    for message in request.get("messages", ()):
        if message["role"] == "tool":
            found.append(message["content"])
        elif isinstance(message.get("content"), list):
            found += [block["content"] for block in message["content"] if block["type"] == "tool_result"]
    return [result if isinstance(result, str) else result[0]["text"] for result in found]


async def rounds(job, count, milliseconds, tools=10):
    """Runs of `count` rounds and an answer, for at least this long. The figure is per request."""
    run = (await job.runtime(tools=tools)).run
    for _ in range(3):
        await run("rounds=3")
    before, timings = job.requests(), []
    while sum(timing.wall for timing in timings) < milliseconds:
        timings.append(await timed(run(f"rounds={count}")))
    last = job.ask_model("/last")
    assert {timing.value for timing in timings} == {"done"}
    assert job.requests() - before == len(timings) * (count + 1)
    assert len(last["tools"]) == tools
    assert tool_results(last) == [str(number + 1) for number in range(count)]
    return {"cpu": median(timing.cpu for timing in timings) / (count + 1)}


async def chunks(job, count, runs):
    """What one more chunk costs, in microseconds: in a burst of `count`, and when they come 1 ms apart."""
    stream = (await job.runtime()).stream

    async def consume(chunks, pace):
        seen = 0
        async for text in stream(f"stream={chunks}{pace}"):
            seen += bool(text)
        assert seen == chunks

    async def cost(chunks, pace=""):
        return median([(await timed(consume(chunks, pace))).cpu for _ in range(runs)]) * 1e3

    await cost(20)
    one = await cost(1)
    burst, paced = await cost(count) - one, await cost(PACED_CHUNKS, " pace=1") - one
    return {"burst": burst / (count - 1), "paced": paced / (PACED_CHUNKS - 1)}


async def crowd(job, count):
    """Conversations at once, of three rounds each. Blocking calls get a thread each."""
    run = (await job.runtime()).run

    async def all_at_once():
        if not job.blocking:
            return await asyncio.gather(*(run("rounds=3") for _ in range(count)))
        with ThreadPoolExecutor(count) as threads:
            return list(threads.map(lambda _: without_loop(run("rounds=3")), range(count)))

    await run("rounds=3")
    before, timing = job.requests(), await timed(all_at_once())
    assert timing.value == ["done"] * count
    assert job.requests() - before == 4 * count
    return {"rate": count / timing.wall * 1e3, "memory": peak_megabytes(), "cpu": timing.cpu / count}


async def stays_home(job):
    """A trial run in which any connection that leaves loopback is refused, and fails the trial."""
    refused = []

    def guard(event, arguments):
        if event in ("socket.getaddrinfo", "socket.connect"):
            host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
            if host not in ("127.0.0.1", b"127.0.0.1"):
                refused.append(host)
                raise OSError(f"{host} is not loopback")

    sys.addaudithook(guard)
    await rounds(job, 3, 1)
    await chunks(job, 10, 1)
    assert not refused, refused
    return {}
