"""The first answer of a new process. This is apart from the other scenarios so as to import nothing."""

import time


async def answer(job):
    assert await (await job.runtime()).run("rounds=0") == "done"
    return {"answered_at": time.monotonic()}
