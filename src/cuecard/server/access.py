"""The limits of a server."""

from __future__ import annotations

import ipaddress
import time
from typing import TYPE_CHECKING

from cuecard.conversations.limits import TurnLimits
from cuecard.errors import LimitError

if TYPE_CHECKING:
    from limits.storage import MemoryStorage


class Limits(TurnLimits, frozen=True):
    body_bytes: int = 1_000_000
    inbox_depth: int = 1000
    messages_per_minute: int = 300
    """For the visitors at one address, who may also use a whole minute's worth at once. So is the next."""
    conversations_per_minute: int = 120
    greeting_seconds: float = 2
    """How long a new conversation's greeting waits for someone to watch it."""
    keepalive_seconds: float = 15
    backoff_seconds: float = 60
    """The longest wait before a failed turn is tried again."""
    inspected_requests: int = 200


class Rate:
    """How many times a minute each address may do something. An address's minute starts at its first use."""

    def __init__(self, what: str, per_minute: int, tracked_addresses: int = 10_000) -> None:
        self._what, self._per_minute, self._tracked_addresses = what, per_minute, tracked_addresses
        self._counts: MemoryStorage | None = None

    def spend(self, address: str) -> None:
        from limits.storage import MemoryStorage

        if ":" in address and "." not in address:  # one IPv6 subscriber has a whole /64
            address = str(ipaddress.ip_network((address.partition("%")[0], 64), strict=False))
        if not self._counts or len(self._counts.expirations) > self._tracked_addresses:
            self._counts = MemoryStorage()  # it reads all its addresses to expire some, so their number needs a bound
        if self._counts.incr(address, expiry=60) > self._per_minute:
            raise LimitError(f"too many {self._what}; try again later", self._counts.get_expiry(address) - time.time())
