"""What all workers share: running one conversation's turn, and waiting after a failure."""

import asyncio
import logging
import random
from abc import ABC, abstractmethod
from functools import partial

from cuecard.conversations.engine import Status
from cuecard.conversations.rights import TRUSTED
from cuecard.conversations.service import ConversationService
from cuecard.errors import ConflictError, CuecardError, NotFoundError
from cuecard.workers.pubsub import PubSub

log = logging.getLogger("cuecard.server")

GRACE_SECONDS = 20
MAX_BACKOFF_SECONDS = 60


class Worker(ABC):
    """Runs turns apart from the requests that cause them. All methods are called on one event loop."""

    def __init__(self, service: ConversationService, pubsub: PubSub, max_backoff: float) -> None:
        self.service, self.pubsub, self._host, self._max_backoff = service, pubsub, service.host, max_backoff

    @abstractmethod
    async def run(self, stop: asyncio.Event) -> None:
        """Advance whatever is scheduled, or due by its `wake_at`. On `stop`, give running turns time to end."""

    @abstractmethod
    async def schedule(self, id: str) -> None:
        """Have the conversation advanced soon. Its subscribers then get a `Status`, even if it had no work."""

    async def _advance(self, id: str, failures: int) -> float | None:
        """Do a conversation's work, if it has any. Gives the seconds after which to try again, if that is needed."""
        publish = partial(self.pubsub.publish, id)
        try:
            async with self.service.writing(TRUSTED, id, publish if self.pubsub.streams(id) else None) as engine:
                row = engine.work.row
                if row.wake_at is not None and (row.wake_at <= self._host.clock() or not row.version):
                    publish(Status("busy"))
                    await self.service.run(engine, start=not row.version)
                publish(engine.status())
        except NotFoundError:
            publish(Status("deleted"))
        except ConflictError:  # it was deleted, or we were presumed dead and the turn went on elsewhere
            return 0
        except Exception as error:
            publish(Status("error"))
            log.error("a turn will be tried again: %s", error, exc_info=not isinstance(error, CuecardError))
            # The spread keeps the conversations of one outage from coming back together.
            return min(2.0 ** min(failures, 10), self._max_backoff) * random.uniform(0.5, 1)
        return None
