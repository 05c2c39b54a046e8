"""Ending a server's processes when ours is killed outright, and so cannot do that itself.

A shell waits on a pipe that only we hold open. However we die, the pipe closes, and the shell signals the server's
process group, as the SDK does in an orderly shutdown.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from subprocess import DEVNULL
from typing import Any

from cuecard import forks

_SCRIPT = 'read line; sleep "$2"; kill -s TERM -- "-$1" && sleep "$2" && kill -s KILL -- "-$1"'
_pipes: set[int] = set()


@asynccontextmanager
async def watching(stdio_client: Any, grace_seconds: float) -> AsyncIterator[Any]:
    """Enter the SDK's `stdio_client` with a watchdog beside it. On Windows, the SDK's job object does this work."""
    import anyio

    watch = None
    try:
        async with stdio_client as streams:
            if os.name == "posix":
                process = stdio_client.gen.ag_frame.f_locals["process"]  # the SDK has no public way to it
                watch = asyncio.create_task(_watch(process, grace_seconds))
            yield streams
    finally:
        if watch:
            with anyio.move_on_after(1, shield=True):
                await watch


async def _watch(server: Any, grace_seconds: float) -> None:
    """The watchdog ends with the server, whose number may then be given to another process."""
    theirs, ours = os.pipe()
    _pipes.add(ours)
    try:
        command = ["/bin/sh", "-c", _SCRIPT, "cuecard-watchdog", str(server.pid), f"{grace_seconds:g}"]
        shell = await asyncio.create_subprocess_exec(
            *command, stdin=theirs, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
        )
        try:
            await server.wait()
        finally:
            with suppress(ProcessLookupError):
                shell.kill()
            await shell.wait()
    except FileNotFoundError:  # a container can be without a shell, but its end also ends all of its processes
        pass
    finally:
        _pipes.discard(ours)
        os.close(ours)
        os.close(theirs)


@forks.in_child
def _close_pipes() -> None:
    while _pipes:
        os.close(_pipes.pop())
