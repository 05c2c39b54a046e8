"""The limits of a server."""

import logging
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cuecard.conversations.limits import TurnLimits
from cuecard.conversations.rates import subscriber
from cuecard.errors import LimitError

log = logging.getLogger("cuecard.server")

LOG_SECONDS = 60


class Limits(TurnLimits, frozen=True):
    """docs/server.md says what each one counts, and for whom."""

    body_bytes: int = 1_000_000
    inbox_depth: int = 1000
    messages_per_minute: int = 300
    conversations_per_minute: int = 120
    greeting_seconds: float = 2
    """How long a new conversation's greeting waits for someone to watch it."""
    keepalive_seconds: float = 15
    backoff_seconds: float = 60
    """The longest wait before a failed turn is tried again."""
    operator_wait_seconds: float = 10
    """How long an operator's request waits to take effect, before it is answered as only stored."""
    inspected_requests: int = 200
    message_characters: int = 16_000
    upload_bytes_per_hour: int = 100_000_000
    open_requests: int = 250
    open_requests_in_all: int | None = None
    """By default, half of the files that the process may have open."""


class CrowdedError(LimitError):
    """Too many requests are open."""


class OpenRequests:
    """Each request holds a file descriptor, and an event stream does so for as long as its client likes."""

    def __init__(self, limits: Limits) -> None:
        self._each, self._in_all = limits.open_requests, limits.open_requests_in_all or _open_files() // 2
        self._counts, self._total = Counter[str](), 0
        self._quiet_until = 0.0

    @contextmanager
    def held(self, address: str) -> Iterator[None]:
        key = subscriber(address)
        if self._counts[key] >= self._each:
            raise self._refusal(f"too many open requests from this address (`open_requests` is {self._each:,})", key)
        if self._total >= self._in_all:
            raise self._refusal(f"too many open requests (`open_requests_in_all` is {self._in_all:,})", key)
        self._counts[key] += 1
        self._total += 1
        try:
            yield
        finally:
            self._total -= 1
            self._counts[key] -= 1
            if not self._counts[key]:
                del self._counts[key]

    def _refusal(self, reason: str, address: str) -> CrowdedError:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + LOG_SECONDS
            log.warning("refusing visitors, such as %r: %s", address, reason)
        return CrowdedError(f"{reason}; try again later", retry_after=5)


def allow_more_files(wanted: int = 65_536) -> None:
    """Raise the process's soft limit, which is often as low as 1,024 or 256."""
    if sys.platform != "win32":
        import resource

        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        soft = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft > _open_files():
            with suppress(ValueError, OSError):  # the system has a lower limit of its own
                resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def _open_files() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit
