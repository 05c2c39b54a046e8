"""Keeping `sys.exit()` and the like, in an author's code, from ending the process that runs everyone's turns."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from cuecard.messages import ToolCall
from cuecard.middleware import Middleware

T = TypeVar("T")


async def contained(work: Awaitable[T]) -> T:
    """Whatever it raises is an `Exception`, unless this task is really being cancelled or closed."""
    task = asyncio.current_task()
    try:
        return await work
    except Exception:
        raise
    except BaseException as error:
        is_cancelled = task and task.cancelling() and isinstance(error, asyncio.CancelledError)
        is_closed = isinstance(error, GeneratorExit) and not (error.__traceback__ and error.__traceback__.tb_next)
        if is_cancelled or is_closed:
            raise
        raise RuntimeError(repr(error)) from error


def run_past_exits(
    main: Coroutine[Any, Any, None], loop_factory: Callable[[], asyncio.AbstractEventLoop] | None = None
) -> None:
    """As `asyncio.run`, but an exit in a task that a tool has started only reaches whoever awaits that task.

    `main` must handle Ctrl-C itself.
    """
    with asyncio.Runner(loop_factory=loop_factory) as runner:
        task = runner.get_loop().create_task(main)
        while not task.done():
            with suppress(SystemExit, KeyboardInterrupt):
                runner.get_loop().run_until_complete(task)
        task.result()


class ContainExits(Middleware):
    """A tool may run in a task of its own, from which an exit would go straight to the event loop."""

    async def tool_call(self, call: ToolCall, proceed: Callable[[], Awaitable[Any]]) -> Any:
        return await contained(proceed())
