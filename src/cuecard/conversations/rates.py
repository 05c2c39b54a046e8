"""Counting what the visitors at each address use, in this process."""

from __future__ import annotations

import ipaddress
import time
from contextlib import suppress
from functools import lru_cache
from hashlib import blake2s
from typing import TYPE_CHECKING

from cuecard.errors import LimitError

if TYPE_CHECKING:
    from limits.storage import MemoryStorage

MINUTE, HOUR = 60, 3600


def subscriber(address: str) -> str:
    """One IPv6 subscriber has a whole /64."""
    if ":" in address and "." not in address:
        with suppress(ValueError):  # a proxy can pass on anything
            return str(ipaddress.ip_network((address.partition("%")[0], 64), strict=False))
    return address


@lru_cache(1024)
def pseudonym(address: str) -> str:
    """What is stored in place of an address. It is so short that some 250 IPv4 addresses share it."""
    return blake2s(subscriber(address).encode(), digest_size=3).hexdigest()


class Rate:
    """How much of something each address may use in a period, which starts at its first use. `name` is the setting."""

    def __init__(
        self, what: str, limit: int, name: str = "", seconds: int = MINUTE, tracked_addresses: int = 10_000
    ) -> None:
        self._what, self._limit, self._name, self._seconds = what, limit, name, seconds
        self._tracked_addresses = tracked_addresses
        self._counts: MemoryStorage | None = None

    def spend(self, address: str, amount: int = 1) -> None:
        self.check(address, amount)
        self.add(address, amount)

    def check(self, address: str, amount: int = 1) -> None:
        counts, key = self._storage(), subscriber(address)
        if counts.get(key) + amount > self._limit:
            refusal = f"too many {self._what} from this address (`{self._name}` is {self._limit:,}); try again later"
            raise LimitError(refusal, max(1, counts.get_expiry(key) - time.time()))

    def add(self, address: str, amount: int) -> None:
        """Count without a check. A negative amount gives some back."""
        counts, key = self._storage(), subscriber(address)
        if amount := max(amount, -counts.get(key)):
            counts.incr(key, self._seconds, amount)

    def _storage(self) -> MemoryStorage:
        """It reads all its addresses to expire some, so their number needs a bound."""
        if not self._counts or len(self._counts.expirations) > self._tracked_addresses:
            from limits.storage import MemoryStorage

            self._counts = MemoryStorage()
        return self._counts
