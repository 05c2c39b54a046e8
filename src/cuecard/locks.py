"""A first-come, first-served lock that works across tasks, event loops and threads."""

import asyncio
import threading
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from contextvars import ContextVar

from cuecard import forks
from cuecard.errors import UsageError

_last: dict[Hashable, Future[None]] = {}
_guard = threading.Lock()
_held: ContextVar[tuple[tuple[Hashable, Future[None]], ...]] = ContextVar("held", default=())


@asynccontextmanager
async def exclusive(key: Hashable) -> AsyncIterator[None]:
    """Enter once all who asked for `key` earlier have left."""
    if any(held == key and not turn.done() for held, turn in _held.get()):
        raise UsageError("a tool cannot start a turn of the conversation that is waiting for it; use a second one")
    mine = Future[None]()
    mine.set_running_or_notify_cancel()  # so that a waiter's cancellation does not reach it
    with _guard:
        before, _last[key] = _last.get(key), mine

    def leave(_: object = None) -> None:
        with _guard:
            if _last.get(key) is mine:
                del _last[key]
        mine.set_result(None)

    token = _held.set((*_held.get(), (key, mine)))
    try:
        if before:
            await asyncio.wrap_future(before)
        yield
    finally:
        _held.reset(token)
        if before:
            before.add_done_callback(leave)
        else:
            leave()


@forks.in_child
def _forget_holders() -> None:
    global _guard
    _guard = threading.Lock()
    _last.clear()
