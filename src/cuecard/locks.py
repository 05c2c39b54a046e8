"""A first-come, first-served lock that works across tasks, event loops and threads."""

import asyncio
import threading
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from contextvars import ContextVar

from cuecard import blocking, forks
from cuecard.errors import ConflictError, UsageError


class _Place(Future[None]):
    """A place in the queue for a lock. It is done once its task, and all that came earlier, have left."""

    def __init__(self) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()  # so that a waiter's cancellation does not reach it
        self.before: _Place | None = None
        self.thread: int | None = threading.get_ident()
        """The thread of the task's event loop, until the task leaves."""
        self.caller = blocking.caller()


_last: dict[Hashable, _Place] = {}
_guard = threading.Lock()
_held: ContextVar[tuple[tuple[Hashable, _Place], ...]] = ContextVar("held", default=())


@asynccontextmanager
async def exclusive(key: Hashable, *, wait: bool = True) -> AsyncIterator[None]:
    """Enter once all who asked for `key` earlier have left. A wait that could never end raises `UsageError`."""
    if any(held == key and not turn.done() for held, turn in _held.get()):
        raise UsageError("a tool cannot start a turn of the conversation that is waiting for it; use a second one")
    mine = _Place()
    with _guard:
        before = mine.before = _last.get(key)
        if before and not wait:
            raise ConflictError("another turn is running")
        _last[key] = mine

    def leave(_: object = None) -> None:
        with _guard:
            if _last.get(key) is mine:
                del _last[key]
        mine.before = None
        mine.set_result(None)

    token = _held.set((*_held.get(), (key, mine)))
    try:
        if before:
            _prevent_deadlock(before)
            await asyncio.wrap_future(before)
        yield
    finally:
        _held.reset(token)
        mine.thread = None
        if before:
            before.add_done_callback(leave)
        else:
            leave()


def _prevent_deadlock(ahead: _Place | None) -> None:
    """Those who are ahead in the queue must not need a thread that this task keeps waiting."""
    blocked = blocking.blocked_threads()
    while blocked and ahead:
        if ahead.thread in blocked:
            raise UsageError(
                "this blocking call would wait for ever, since it holds up the event loop on which the conversation's"
                " turn is running; await its `_async` form instead"
            )
        if ahead.caller and ahead.caller.thread in blocked:
            ahead.caller.relieve()
        ahead = ahead.before


@forks.in_child
def _forget_holders() -> None:
    global _guard
    _guard = threading.Lock()
    _last.clear()
