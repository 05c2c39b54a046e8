"""Calling async code from blocking code, and blocking code from async code.

Coroutines run on a background event loop while their caller waits on a queue, so that blocking calls also work inside
a running loop. Through that queue a coroutine hands the caller's thread its events, and plain functions to run.
"""

import asyncio
import atexit
import threading
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from cuecard import forks

T = TypeVar("T")
E = TypeVar("E")
S = TypeVar("S")
P = ParamSpec("P")
Producer: TypeAlias = Callable[[Callable[[E], None]], Coroutine[Any, Any, T]]
"""An async function that reports events through the function that it is given."""

WORKER_THREADS = 256

_caller: ContextVar[SimpleQueue[Any] | None] = ContextVar("caller", default=None)
_loops: dict[str, asyncio.AbstractEventLoop] = {}
inherited: list[asyncio.AbstractEventLoop] = []
"""After a fork, the parent's loops. Collecting them would unregister sockets that the parent still polls."""
_starting = threading.Lock()
_thread = threading.local()


class _Job(Future[Any]):
    """A plain function to run on another thread, in the context of the coroutine that waits for it."""

    def __init__(self, function: Callable[[], Any]) -> None:
        super().__init__()
        self._function, self._context = function, copy_context()
        self._context.run(_caller.set, None)  # a thread that runs a job cannot also serve a loop that the job starts

    def run(self) -> None:
        if self.set_running_or_notify_cancel():
            try:
                self.set_result(self._context.run(self._function))
            except StopIteration as error:  # an asyncio future refuses to carry this one
                self.set_exception(RuntimeError(repr(error)))
            except Exception as error:
                self.set_exception(error)

    def run_in_worker(self) -> None:
        """Run on a thread that no caller watches, where `sys.exit()` would leave the coroutine waiting for ever."""
        try:
            self.run()
        except BaseException as error:
            self.set_exception(RuntimeError(repr(error)))


def background_loop(name: str = "") -> asyncio.AbstractEventLoop:
    """The loop of this name, or else the one that serves this thread.

    A blocking call made on such a loop gets another, and cannot deadlock.
    """
    name = name or getattr(_thread, "next_loop", "cuecard")
    with _starting:
        if name not in _loops:
            loop = asyncio.new_event_loop()
            threading.Thread(target=_serve, args=(loop, name), name=name, daemon=True).start()
            _loops[name] = loop
        return _loops[name]


def _serve(loop: asyncio.AbstractEventLoop, name: str) -> None:
    _thread.next_loop = name + "+"
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # the task that raised it hands it on to its own caller
            loop.run_forever()


def stream(producer: Producer[E, T]) -> Generator[E, None, T]:
    """Yield a producer's events and return its result. Leaving early cancels it, and waits for it to clean up."""
    loop, queue = background_loop(), SimpleQueue[Any]()
    task: asyncio.Task[T]

    def start() -> None:
        nonlocal task
        _caller.set(queue)
        task = loop.create_task(coroutine)
        task.add_done_callback(queue.put)

    coroutine, item = producer(queue.put), None
    loop.call_soon_threadsafe(start)
    try:
        while not isinstance(item := queue.get(), asyncio.Task):
            if isinstance(item, _Job):
                item.run()
            else:
                yield item
    except BaseException:
        loop.call_soon_threadsafe(lambda: task.cancel())
        while not isinstance(item, asyncio.Task):
            if isinstance(item := queue.get(), _Job):
                item.cancel()
        raise
    return task.result()


def listen(producer: Producer[E, T], on_event: Callable[[E], object]) -> T:
    """Run a producer to its end, calling `on_event` on this thread."""
    events = stream(producer)
    try:
        while True:
            on_event(next(events))
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        events.close()


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end."""
    return listen(lambda _: coroutine, lambda _: None)


async def stream_async(producer: Producer[E, object]) -> AsyncGenerator[E, None]:
    """Yield a producer's events. Leaving early cancels it, and waits for it to clean up."""
    loop, events = asyncio.get_running_loop(), deque[E]()
    wakeup = loop.create_future()

    def wake(_: object = None) -> None:
        if not wakeup.done():
            wakeup.set_result(None)

    def emit(event: E) -> None:
        events.append(event)
        wake()

    task = loop.create_task(producer(emit))
    task.add_done_callback(wake)
    try:
        while events or not task.done():
            if events:
                yield events.popleft()
            else:
                wakeup = loop.create_future()
                await wakeup
        task.result()
    finally:
        if task.cancel():
            await asyncio.wait([task])


async def call(function: Callable[[], T], *, abandonable: bool = False) -> T:
    """Run a plain function off the loop: on the thread of the blocking call if there is one, else on a worker.

    An `abandonable` function gets a thread of its own, which holds up neither the caller nor the process's exit.
    """
    job = _Job(function)
    if abandonable:
        threading.Thread(target=job.run_in_worker, daemon=True).start()
    elif queue := _caller.get():
        queue.put(job)
    else:
        _workers().submit(job.run_in_worker)
    result: T = await asyncio.wrap_future(job)
    return result


def async_form(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """A method that runs this blocking one, or a subclass's version of it, off the loop."""

    async def run_method(self: S, /, *arguments: P.args, **options: P.kwargs) -> T:
        result: T = await call(lambda: getattr(self, method.__name__)(*arguments, **options))
        return result

    run_method.__doc__ = method.__doc__
    return run_method


@cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(WORKER_THREADS, "cuecard-tool")


@atexit.register
def _shut_down() -> None:
    """Let what lives as long as a loop close itself, as `asyncio.run` does."""
    for loop in list(_loops.values()):
        with suppress(KeyboardInterrupt):
            asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).exception()


@forks.in_child
def _forget_loops() -> None:
    global _starting
    inherited.extend(_loops.values())
    _loops.clear()
    _workers.cache_clear()
    _starting = threading.Lock()
