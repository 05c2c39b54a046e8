"""Who a request is from: its key, Host and Origin."""

import hmac
import ipaddress
import re
from collections.abc import Collection
from functools import lru_cache

from starlette.exceptions import HTTPException
from starlette.types import Scope

from cuecard.conversations.rights import TRUSTED, VISITOR, Caller
from cuecard.errors import UsageError

_FORWARDED = {b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip", b"via"}
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:/@\[\]]+))(?::\d+)?")


@lru_cache(256)
def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return name == "localhost"


def _name(authority: str) -> str:
    return found[1] or found[2] if (found := _AUTHORITY.fullmatch(authority.lower())) else ""


def client_address(scope: Scope) -> str:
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

    def identify(self, scope: Scope, headers: dict[bytes, bytes]) -> Caller:
        """A caller who is neither trusted nor admitted as a visitor is refused."""
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if self._key and scheme.lower() == b"bearer":
            if hmac.compare_digest(given.strip(), self._key):
                return TRUSTED
        elif self._public:
            return VISITOR
        elif not self._key and _is_local(scope, headers):
            return TRUSTED
        raise unauthorized()


def _is_local(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    direct = _FORWARDED.isdisjoint(headers) and is_loopback(_name(headers.get(b"host", b"").decode("latin-1")))
    return direct and is_loopback(client_address(scope))


def unauthorized() -> HTTPException:
    advice = "this needs the server's key (CUECARD_SERVER_KEY), as `Authorization: Bearer KEY`"
    return HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})
