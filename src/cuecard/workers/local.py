"""Running turns apart from the requests that cause them, and telling those who watch."""

from __future__ import annotations

import asyncio
import logging
import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import Context
from functools import partial
from importlib import import_module
from typing import Literal, Protocol, TypeAlias

from msgspec import Struct

from cuecard import tracing
from cuecard.conversations.host import Host
from cuecard.conversations.runner import Writer
from cuecard.errors import ConflictError, CuecardError, StorageError
from cuecard.events import Acted, Event, Reset, Text
from cuecard.storage import feed
from cuecard.storage.conversations import ConversationRow, UnitOfWork, find, writing
from cuecard.storage.database import Connection

log = logging.getLogger("cuecard.server")

SWEEP_SECONDS = 0.2
SWEPT_AT_ONCE = 1000
GRACE_SECONDS = 20
MAX_BACKOFF_SECONDS = 60


class Standing(Struct, frozen=True):
    """Where a conversation stands. After an `error` its turn is tried again; `failed` is closed by a script's error."""

    state: Literal["busy", "idle", "closed", "failed", "error", "deleted"]
    actions: int = 0
    """At least this many are stored. A watcher that has seen fewer reads the rest."""
    answered: int = -1
    """At least this many inputs have their whole answer. It is -1 until the greeting is whole."""


Signal: TypeAlias = Event | Standing
Listener: TypeAlias = Callable[[Signal], None]


class Dispatcher(Protocol):
    """All methods are called on one event loop, and so are listeners, which never block or raise."""

    async def run(self, stop: asyncio.Event) -> None:
        """Advance whatever is nudged or due by its `wake_at`. On `stop`, give running turns time to end, and return."""

    async def nudge(self, id: str) -> None:
        """Have the conversation advanced soon. Its watchers then get a `Standing`, even if it had no work."""

    def watch(self, id: str, listener: Listener, *, live: bool = True) -> AbstractContextManager[None]:
        """Hear each `Standing` of a conversation. A turn that starts while a `live` watcher is there also streams."""


async def standing(host: Host, row: ConversationRow) -> Standing:
    if not row.version or row.wake_at == 0:
        return Standing("busy", row.action_count, row.inputs_handled - 1)
    return _at_rest(await host.loaded(UnitOfWork(host.database, row)))


def _at_rest(writer: Writer) -> Standing:
    status, row = writer.status(), writer.work.row
    if not status.closed:
        return Standing("idle", row.action_count, row.inputs_handled)
    return Standing("failed" if status.failure else "closed", row.action_count, row.inputs_handled)


class _Deleted(Exception):
    pass


async def advance(host: Host, id: str, tell: Listener, *, live: bool) -> None:
    """Do a conversation's work, if it has any. If this raises, it must be called again."""

    def existing(connection: Connection) -> ConversationRow:
        if row := find(connection, id):
            return row
        raise _Deleted

    try:
        async with writing(host.database, id, existing) as work:
            row, writer = work.row, await host.loaded(work, tell if live else None)
            if row.wake_at is not None and (row.wake_at <= host.clock() or not row.version):
                tell(Standing("busy"))
                with tracing.turn(id, host.title):
                    await writer.settle(row.input_count, start=not row.version)
            tell(_at_rest(writer))
    except _Deleted:
        tell(Standing("deleted"))
    except Exception as error:
        if not isinstance(error, ConflictError):
            tell(Standing("error"))
        raise


def backoff(failures: int) -> float:
    """Seconds until the next try, spread so that the conversations of one outage do not come back together."""
    return min(2.0 ** min(failures - 1, 10), MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1)


class LocalDispatcher:
    """Runs turns in this process. It keeps nothing of a conversation that only waits."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._turns: dict[str, asyncio.Task[None]] = {}
        self._nudged: set[str] = set()
        self._resting: dict[str, asyncio.Event] = {}
        """Those that wait out a failure, and how to cut that short."""
        self._watchers: dict[str, dict[Listener, bool]] = {}
        self._drafts: dict[str, list[str]] = {}
        """The provisional text of each reply under way, for watchers who come late."""
        self._stop = asyncio.Event()

    async def run(self, stop: asyncio.Event) -> None:
        self._stop = stop
        try:
            while not stop.is_set():
                with suppress(StorageError):  # requests and turns report it
                    await self._sweep()
                await _pause(stop, SWEEP_SECONDS)
            for rest in self._resting.values():
                rest.set()
            if self._turns:
                await asyncio.wait(self._turns.values(), timeout=GRACE_SECONDS)
        finally:
            for turn in self._turns.values():
                turn.cancel()
            await asyncio.gather(*self._turns.values(), return_exceptions=True)

    async def nudge(self, id: str) -> None:
        if id in self._resting:
            self._resting[id].set()
        self._start(id)

    @contextmanager
    def watch(self, id: str, listener: Listener, *, live: bool = True) -> Iterator[None]:
        watchers = self._watchers.setdefault(id, {})
        watchers[listener] = live
        if id in self._resting:
            listener(Standing("error"))
        if id in self._drafts:
            listener(Text("".join(self._drafts[id])))
        try:
            yield
        finally:
            del watchers[listener]
            if not watchers:
                del self._watchers[id]

    async def _sweep(self) -> None:
        """Find timers, turns that a crash cut off, and input that other conversations and processes have posted."""
        host, limit = self._host, SWEPT_AT_ONCE + len(self._resting)
        for id in await host.database.run(lambda c: feed.due(c, host.kind, host.clock(), limit), write=False):
            if id not in self._turns:
                self._start(id)

    def _start(self, id: str) -> None:
        if not self._stop.is_set():
            self._nudged.add(id)
            if id not in self._turns:
                self._turns[id] = asyncio.create_task(self._work(id), context=Context())

    async def _work(self, id: str) -> None:
        failures = 0
        try:
            while id in self._nudged and not self._stop.is_set():
                self._nudged.remove(id)
                live = any(self._watchers.get(id, {}).values())
                try:
                    await advance(self._host, id, partial(self._tell, id), live=live)
                    failures = 0
                except ConflictError:  # it was deleted during the turn
                    self._nudged.add(id)
                except Exception as error:
                    failures += 1
                    log.error("a turn will be tried again: %s", error, exc_info=not isinstance(error, CuecardError))
                    self._nudged.add(id)
                    await self._rest(id, backoff(failures))
        finally:
            del self._turns[id]
            self._nudged.discard(id)

    async def _rest(self, id: str, seconds: float) -> None:
        if not self._stop.is_set():
            self._resting[id] = asyncio.Event()
            try:
                await _pause(self._resting[id], seconds)
            finally:
                del self._resting[id]

    def _tell(self, id: str, signal: Signal) -> None:
        if isinstance(signal, Text):
            self._drafts.setdefault(id, []).append(signal.text)
        elif isinstance(signal, Reset | Standing) or (isinstance(signal, Acted) and signal.streamed):
            self._drafts.pop(id, None)
        for listener in self._watchers.get(id, ()):
            listener(signal)


async def _pause(interruption: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await interruption.wait()


def dispatcher_for(host: Host) -> Dispatcher:
    if not host.database.url:
        return LocalDispatcher(host)
    cluster: Dispatcher = import_module("cuecard.workers.postgres").ClusterDispatcher(host)
    return cluster
