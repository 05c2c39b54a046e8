"""One scenario on one runtime, in a process of its own, which prints its figures as JSON.

    python -m benchmarks.job BASE_URL FOLDER DRIVER[:VARIANT] MODULE.SCENARIO [NUMBER...]

A scenario is `async def scenario(job, *numbers)`. It asserts that the work was done, and returns the figures.
A driver is a module with `async def build(job, db, tools)`, which returns a `Runtime`.
Little is imported here, so that the time to start is the runtime's own.
"""

import sys
import time
from collections import namedtuple
from contextlib import AsyncExitStack
from importlib import import_module

from benchmarks import work

Runtime = namedtuple("Runtime", ["run", "stream"], defaults=[None])
"""`await run(prompt)` answers in a new conversation, or with a `db` in the stored one. `stream(prompt)` yields text."""

Timing = namedtuple("Timing", ["cpu", "wall", "value"])


class Job:
    def __init__(self, url, folder, target):
        self.url, self.folder, self.target, self.db = url, folder, target, f"{folder}/bench.db"
        name, _, self.variant = target.partition(":")
        self.blocking = self.variant == "blocking"
        self.driver, self.stack = import_module(f"benchmarks.drivers.{name}"), AsyncExitStack()

    async def runtime(self, db=None, tools=10):
        return await self.driver.build(self, db, work.tools(tools, plain=self.variant in ("plain", "blocking")))

    def command(self, scenario, *numbers):
        """What runs another scenario in a new process, on the same runtime and in the same folder."""
        return [
            sys.executable,
            "-m",
            "benchmarks.job",
            self.url,
            self.folder,
            self.target,
            scenario,
            *map(str, numbers),
        ]

    def ask_model(self, path):
        import json
        from urllib.request import urlopen

        with urlopen(self.url.removesuffix("/v1") + path) as response:
            return json.load(response)

    def requests(self):
        return self.ask_model("/stats")["requests"]


async def timed(awaitable):
    """In milliseconds. CPU time is that of all the process's threads."""
    cpu, wall = time.process_time(), time.perf_counter()
    value = await awaitable
    return Timing((time.process_time() - cpu) * 1e3, (time.perf_counter() - wall) * 1e3, value)


def peak_megabytes(pid="self"):
    with open(f"/proc/{pid}/status") as status:  # noqa: PTH123 - importing pathlib would count against every runtime
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def cpu_of(pid):
    """The milliseconds that another process's threads have spent."""
    from pathlib import Path

    return sum(int(one.read_text().split()[0]) for one in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e6


def without_loop(coroutine):
    """Run a coroutine that makes only blocking calls."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("a blocking driver waited for an event loop")


def main(url, folder, target, scenario, *numbers):
    if not url.startswith("http://127.0.0.1:"):
        sys.exit("only the model on loopback may be measured")
    module, name = scenario.split(".")
    measure, job = getattr(import_module(f"benchmarks.scenarios.{module}"), name), Job(url, folder, target)

    async def run():
        async with job.stack:
            return await measure(job, *map(int, numbers))

    figures = (without_loop if job.blocking else import_module("asyncio").run)(run())
    print(import_module("json").dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
