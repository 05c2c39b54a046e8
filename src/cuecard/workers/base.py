"""What all workers share: running one conversation's turn, and waiting after a failure."""

import asyncio
import logging
import random
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import partial

from cuecard.conversations.arrivals import Arrival
from cuecard.conversations.engine import Status
from cuecard.conversations.rights import TRUSTED
from cuecard.conversations.service import ConversationService
from cuecard.errors import ConflictError, CuecardError, NotFoundError, StorageError
from cuecard.storage.conversations import ConversationRow, changed
from cuecard.workers.direct import Answer, DirectTurn
from cuecard.workers.exits import ContainExits, contained
from cuecard.workers.pubsub import PubSub

log = logging.getLogger("cuecard.server")

GRACE_SECONDS = 20
MAX_BACKOFF_SECONDS = 60
STORE_POLL_SECONDS = 0.5
COMMIT_ATTEMPTS = 3


class NoRoomError(ConflictError):
    """Too many turns are waiting for a model, so this one is put off."""


class Worker(ABC):
    """Runs turns apart from the requests that cause them. All methods are called on one event loop."""

    def __init__(self, service: ConversationService, pubsub: PubSub, max_backoff: float) -> None:
        self.service, self.pubsub, self._host, self._max_backoff = service, pubsub, service.host, max_backoff
        service.middleware.append(lambda _: ContainExits())

    @abstractmethod
    async def run(self, stop: asyncio.Event) -> None:
        """Advance whatever is scheduled, or due by its `wake_at`. On `stop`, give running turns time to end."""

    @abstractmethod
    async def schedule(self, id: str) -> None:
        """Have the conversation advanced soon. Its subscribers then get a `Status`, even if it had no work."""

    @abstractmethod
    def _start_directly(self, turn: DirectTurn) -> asyncio.Task[None] | None:
        """Begin to advance its conversation in this process, unless that is busy here or there is no room."""

    async def answer(self, arrival: Arrival) -> Answer | None:
        """Run a message's turn here and now, if its conversation is idle. With `None`, it still has to be posted."""
        turn = DirectTurn(arrival)
        if not (task := self._start_directly(turn)):
            return None
        task.add_done_callback(turn.give_up)
        return await turn.answer

    async def _advance(self, id: str, failures: int, direct: DirectTurn | None = None) -> float | None:
        """Do a conversation's work, if it has any. Gives the seconds after which to try again, if that is needed."""
        publish, subject, failure = partial(self.pubsub.publish, id), "a turn", None
        caller, emit = direct.arrival.caller if direct else TRUSTED, publish if self.pubsub.streams(id) else None
        try:
            async with self.service.writing(caller, id, emit, wait=not direct) as engine:
                if direct and not direct.arrival.give_to(engine):
                    return None
                row, failure = engine.work.row, engine.work.row.failure
                subject = f"in conversation #{row.key}, a turn"  # its id grants access, and so stays out of the log
                if row.wake_at is not None and (row.wake_at <= self._host.clock() or not row.version):
                    publish(Status("busy"))
                    engine.work.before_retry = partial(self._wait_for_store, row, direct)
                    await contained(self.service.run(engine, start=not row.version))
                    if row.failure not in (None, failure):
                        log.warning("conversation #%s has failed: %r", row.key, row.failure)
                publish(status := engine.status())
                if direct:
                    direct.conclude(engine.runner.committed, status)
        except Exception as error:
            if direct and not direct.arrival.stored:  # nothing has happened, and its sender will try the usual way
                return None
            return self._after_failure(id, error, subject, failures, bool(failures and failure), direct)
        return None

    def _after_failure(
        self, id: str, error: Exception, subject: str, failures: int, was_logged: bool, direct: DirectTurn | None
    ) -> float | None:
        if isinstance(error, NotFoundError):
            self.pubsub.publish(id, Status("deleted"))
            return None
        if isinstance(error, NoRoomError):
            return self._backoff(failures)
        if isinstance(error, ConflictError):  # it was deleted, or we were presumed dead and the turn went on elsewhere
            return 0
        self._report_error(id, direct)
        level = logging.DEBUG if was_logged else logging.ERROR  # an outage is logged once for each conversation
        log.log(level, "%s will be tried again: %s", subject, error, exc_info=not isinstance(error, CuecardError))
        return self._backoff(failures)

    def _report_error(self, id: str, direct: DirectTurn | None) -> None:
        self.pubsub.publish(id, Status("error"))
        if direct:
            direct.conclude([], Status("error"))

    def _backoff(self, failures: int) -> float:
        """The spread keeps the conversations of one outage from coming back together."""
        return min(2.0 ** min(failures, 10), self._max_backoff) * random.uniform(0.5, 1)

    async def _wait_for_store(
        self, row: ConversationRow, direct: DirectTurn | None, error: StorageError, attempts: int
    ) -> None:
        """Hold on to a commit until the store takes writes again, since it may have a reply that was paid for."""
        if direct and not direct.arrival.stored:
            raise error
        if attempts >= COMMIT_ATTEMPTS:  # the store takes other writes, so this one is at fault
            raise error
        log.error("in conversation #%s, a turn waits for the store: %s", row.key, error)
        while True:
            self._report_error(row.id, direct)
            await asyncio.sleep(STORE_POLL_SECONDS)
            with suppress(StorageError):
                await self.service.health.check_writing()
                break
        self.pubsub.publish(row.id, Status("busy"))

    async def _notice_other_writers(self) -> None:
        """Tell subscribers of what was not published to them: a turn that another program ran, or a deletion."""
        if not (told := dict(self.pubsub.stamps)):
            return
        for id, stamp in await self._host.database.run(partial(changed, stamps=told), write=False):
            if self.pubsub.stamps.get(id) == told[id]:
                await self.schedule(id)
                if self.pubsub.stamps.get(id) == told[id]:
                    self.pubsub.stamps[id] = stamp
