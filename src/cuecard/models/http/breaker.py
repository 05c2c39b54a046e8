"""A circuit breaker, so that all of a process's requests leave a provider alone when it is throttling or down."""

import asyncio
from functools import lru_cache
from time import monotonic

from msgspec import Struct

from cuecard.errors import ProviderTimeoutError, RateLimitError
from cuecard.models.http.errors import Failure

FAILURES_IN_A_ROW = 10
LONGEST_PAUSE = 300
TRIAL_SECONDS = 1
"""A refusal comes quickly, so a trial that has not met one by then lets the others through."""


class Pause(Struct, eq=False):
    cause: Failure
    ends: float
    trial_ends: float | None = None


class Breaker:
    """Requests on any thread share it. A race between them costs at most one more trial."""

    def __init__(self) -> None:
        self.pause: Pause | None = None
        self._failures = 0

    async def admit(self, waited_out: Pause | None) -> Failure | None:
        """The failure that stands in for an attempt during a pause. After it, one attempt goes first as a trial."""
        while pause := self.pause:
            now, cause = monotonic(), pause.cause
            if now < pause.ends and pause is not waited_out:
                return cause.repeated(wait=pause.ends - now if cause.wait else 0)
            if pause.trial_ends is None:
                pause.trial_ends = now + TRIAL_SECONDS
                break
            if now >= pause.trial_ends:
                break
            await asyncio.sleep(TRIAL_SECONDS / 20)
        return None

    def succeeded(self) -> None:
        """A request that was sent before the provider asked for a pause does not end that pause."""
        self._failures = 0
        if self.pause and (self.pause.trial_ends or not self.pause.cause.wait):
            self.pause = None

    def failed(self, failure: Failure, backoff: float) -> None:
        """Pause for as long as the provider asks, or for `backoff` seconds if it keeps failing."""
        if not (failure.transient or failure.blocked or failure.kind in (RateLimitError, ProviderTimeoutError)):
            return
        self._failures += 1
        seconds = failure.wait or (backoff if self._failures >= FAILURES_IN_A_ROW else 0)
        ends = monotonic() + min(seconds, LONGEST_PAUSE)
        if seconds and (not self.pause or self.pause.trial_ends or ends > self.pause.ends + TRIAL_SECONDS):
            self.pause = Pause(failure.repeated(wait=failure.wait), ends)


@lru_cache(1024)
def breaker_for(account: int, model: str) -> Breaker:
    """Providers count by account and model. Clients share breakers, since a program may make one for each turn."""
    return Breaker()
