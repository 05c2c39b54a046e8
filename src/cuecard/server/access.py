"""Who may do what: the key, Host and Origin, and the limits on anonymous visitors."""

from __future__ import annotations

import hmac
import ipaddress
import math
import re
import time
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.types import Scope

from cuecard.errors import UsageError

if TYPE_CHECKING:
    from limits.storage import MemoryStorage

UNGUESSABLE = re.compile(r"[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I | re.A)
"""The only ids that a visitor may name. A store can also hold conversations that a program called `1` or `demo`."""

_FORWARDED = {b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip", b"via"}
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:/@\[\]]+))(?::\d+)?")


class Limits(Struct, frozen=True):
    body_bytes: int = 1_000_000
    inbox_depth: int = 1000
    messages_per_minute: int = 300
    """For the visitors at one address, who may also use a whole minute's worth at once. So is the next."""
    conversations_per_minute: int = 120


@lru_cache(256)
def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return name == "localhost"


def _name(authority: str) -> str:
    return found[1] or found[2] if (found := _AUTHORITY.fullmatch(authority.lower())) else ""


def _address(scope: Scope) -> str:
    return str(scope["client"][0]) if scope.get("client") else ""


class Gate:
    def __init__(self, key: str | None, public: bool, allow_hosts: Collection[str]) -> None:
        self._key, self._public = key and key.encode(), public
        self._hosts = {_name(host) for host in allow_hosts}
        if "" in self._hosts or isinstance(allow_hosts, str):
            raise UsageError(f"allowed hosts are a list of names like chat.example.com, not {allow_hosts!r}")

    def check_site(self, headers: dict[bytes, bytes]) -> None:
        """Refuse what another site makes a browser send, whether from its own origin or by rebinding its name."""
        host, origin = headers.get(b"host", b"").decode("latin-1"), headers.get(b"origin", b"").decode("latin-1")
        if not (is_loopback(name := _name(host)) or name in self._hosts or "*" in self._hosts):
            raise HTTPException(403, "this Host is not served; name it with --allow-host, or allow_hosts=")
        site = origin.partition("://")[2]
        if origin and site.lower() != host.lower() and _name(site) not in self._hosts - {"*"}:
            raise HTTPException(
                403, "requests from this Origin are refused; name it with --allow-host, or allow_hosts="
            )

    def trusts(self, scope: Scope, headers: dict[bytes, bytes]) -> bool:
        """Whether the caller is trusted, rather than a visitor. One who is neither is refused."""
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if self._key and scheme.lower() == b"bearer":
            if hmac.compare_digest(given.strip(), self._key):
                return True
        elif self._public:
            return False
        elif not self._key and _is_local(scope, headers):
            return True
        raise unauthorized()


def _is_local(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    direct = _FORWARDED.isdisjoint(headers) and is_loopback(_name(headers.get(b"host", b"").decode("latin-1")))
    return direct and is_loopback(_address(scope))


def unauthorized() -> HTTPException:
    advice = "this needs the server's key (CUECARD_SERVER_KEY), as `Authorization: Bearer KEY`"
    return HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})


def too_many(what: str, seconds: float) -> HTTPException:
    return HTTPException(429, f"too many {what}; try again later", {"Retry-After": str(math.ceil(seconds))})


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
            raise too_many(self._what, self._counts.get_expiry(address) - time.time())


def is_public(action: dict[str, Any]) -> bool:
    """Whether a visitor may see an action. An event may come from a back end, and be for the bot alone."""
    return action.get("visibility") != "internal" and action["type"] != "user_event"


def offers(shown: Any, name: str, payload: Any) -> bool:
    """Whether something that the bot showed has a button that sends exactly this event."""
    if isinstance(shown, dict):
        if (shown.get("type"), shown.get("event"), shown.get("payload")) == ("event", name, payload):
            return True
        shown = list(shown.values())
    return isinstance(shown, list) and any(offers(part, name, payload) for part in shown)
