"""The HTTP requests that scripts make: checked and encoded, then sent."""

from __future__ import annotations

import asyncio
import re
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from msgspec import Struct
from msgspec.structs import replace

from cuecard.agent.tools import UNKNOWN_OUTCOME
from cuecard.errors import ScriptRuntimeError, did_you_mean
from cuecard.interpreter.stdlib.conversions import json_decode, json_encode
from cuecard.interpreter.values.coerce import as_map, duration
from cuecard.interpreter.values.types import MAX_SIZE, Special, Value, listed, plain, text, truthy
from cuecard.language.signatures import HTTP_OPTIONS
from cuecard.text import replace_surrogates, strip_bom

if TYPE_CHECKING:
    from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
    from yarl import URL

DEFAULT_SECONDS = 30.0
MAX_SECONDS = 600.0
MAX_REDIRECTS = 3

_BODIES = {"json": "application/json", "form": "application/x-www-form-urlencoded", "body": "text/plain; charset=utf-8"}
# Any other header may be a credential, whatever it is called.
_HARMLESS = ("accept", "accept-language", "content-type", "user-agent")


class HttpRequest(Struct, frozen=True):
    method: str
    url: str
    headers: dict[str, str]
    body: str | None
    timeout: float
    redirect: bool


def prepare(method: str, url: Value, options_or_body: Value = None) -> HttpRequest:
    options = _options(options_or_body)
    address = _address(text(url).strip())
    if params := _pairs("params", options.get("params")):
        address = address.extend_query(params)
    headers, body = {}, None
    for kind in _BODIES.keys() & options:
        body, headers["content-type"] = _encoded(kind, options[kind]), _BODIES[kind]
    for name, value in _pairs("headers", options.get("headers")):
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ScriptRuntimeError("a header's name may hold only letters, digits and signs such as `-`")
        if name.lower() in ("content-length", "transfer-encoding"):
            raise ScriptRuntimeError(f"the header `{name}` follows from the body; leave it out")
        if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
            raise ScriptRuntimeError(f"the header `{name}` holds a line break or another control character")
        headers[name.lower()] = value
    seconds = DEFAULT_SECONDS if options.get("timeout") is None else duration(options["timeout"])
    if not seconds or seconds > MAX_SECONDS:
        raise ScriptRuntimeError(f"a request's `timeout:` is more than 0 and at most {MAX_SECONDS:g} seconds")
    return HttpRequest(method.upper(), str(address), headers, body, seconds, truthy(options.get("redirect", True)))


def _options(given: Value) -> dict[str, Value]:
    if not isinstance(given, dict) or isinstance(given, Special) or given.keys().isdisjoint(HTTP_OPTIONS):
        return {} if given is None else {"body" if isinstance(plain(given), str) else "json": given}
    for name in given:
        if name not in HTTP_OPTIONS:
            hint = did_you_mean(name, HTTP_OPTIONS) or "; to send these fields as the body, put them under `json:`"
            raise ScriptRuntimeError(f"a request has no option `{name}`{hint}")
    if len(_BODIES.keys() & given) > 1:
        raise ScriptRuntimeError("a request has one body: give only one of `json:`, `form:` and `body:`")
    return given


def _encoded(kind: str, body: Value) -> str:
    if kind == "form":
        return urlencode(_pairs(kind, body))
    return json_encode(body) if kind == "json" else text(body)


def _pairs(option: str, fields: Value) -> list[tuple[str, str]]:
    """A list repeats its name, and `nil` leaves it out."""
    given = as_map(f"{option}:", fields)
    return [(text(name), text(value)) for name in given for value in listed(given[name]) if value is not None]


def _address(url: str, base: str = "") -> URL:
    from yarl import URL

    with suppress(ValueError):
        address = URL(base).join(URL(url)).with_fragment(None)
        if address.scheme in ("http", "https") and address.host and address.port:
            return address
    raise ScriptRuntimeError(
        f"{'a redirect' if base else 'a request'} needs a valid URL that starts with http:// or https://"
    )


async def perform(request: HttpRequest) -> dict[str, Value]:
    """The reply's `status_code`, `headers` and `body`. Errors name only the origin, as the rest may hold secrets."""
    import aiohttp

    subject, gate = f"{request.method} {_address(request.url).origin()}", _Gate()
    try:
        async with asyncio.timeout(request.timeout):
            for _ in range(MAX_REDIRECTS + 1):
                reply = await _exchange(request, gate)
                if not (following := _redirected(request, reply)):
                    return reply
                request, gate = following, _Gate(public_only=gate.public)
        cause = f"more than {MAX_REDIRECTS} redirects"
    except TimeoutError:
        cause = _unanswered(request, f"no complete reply within {request.timeout:g} s")
    except ScriptRuntimeError as error:
        cause = str(error)
    except aiohttp.ClientConnectorError as error:
        cause = gate.refusal or f"cannot connect to {error.host} ({error.os_error.strerror or 'no reason given'})"
    except aiohttp.InvalidURL:
        cause = "it needs a valid URL, with any IPv4 address written as four decimal numbers"
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
        cause = f"the request or its reply is malformed ({type(error).__name__})"  # their messages quote the URL
    raise ScriptRuntimeError(f"{subject} failed: {cause}")


def _unanswered(request: HttpRequest, cause: str) -> str:
    return cause if request.method == "GET" else UNKNOWN_OUTCOME.format(cause)


class _Gate:
    """Makes a request's sockets. It sees each address just before it is dialled, however it was spelled or resolved."""

    def __init__(self, *, public_only: bool = False) -> None:
        self.public_only, self.public, self.refusal = public_only, False, ""

    def __call__(self, target: tuple[Any, ...]) -> socket.socket:
        family, kind, protocol, _, (host, *_) = target
        address = _unwrapped(ip_address(host))
        if address.is_link_local:
            self.refusal = "link-local addresses are refused"
        elif self.public_only and not address.is_global:
            self.refusal = "a public address may not redirect to a private one"
        else:
            self.public |= address.is_global
            return socket.socket(family, kind, protocol)
        raise PermissionError(self.refusal)


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that an IPv6 address stands for, if any."""
    if isinstance(address, IPv4Address):
        return address
    if any(address in ip_network(prefix) for prefix in ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96")):
        return IPv4Address(address.packed[-4:])
    return address.sixtofour or address


async def _exchange(request: HttpRequest, gate: _Gate) -> dict[str, Value]:
    import aiohttp

    from cuecard.models.http.transport import system_certificates

    async def once(outgoing: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        try:
            return await send(outgoing)
        except aiohttp.ClientConnectorError:
            raise
        except aiohttp.ClientConnectionError:  # on which aiohttp would send a PUT or DELETE a second time
            raise ScriptRuntimeError(_unanswered(request, "the connection closed before a reply came")) from None

    # A session of its own shares no cookie, and no open connection that the gate has not seen.
    connector = aiohttp.TCPConnector(socket_factory=gate, ssl=system_certificates())
    data = None if request.body is None else request.body.encode()
    async with (
        aiohttp.ClientSession(connector=connector, middlewares=[once], timeout=aiohttp.ClientTimeout()) as session,
        session.request(
            request.method, request.url, headers=request.headers, data=data, allow_redirects=False
        ) as reply,
    ):
        content = bytearray()
        async for chunk in reply.content.iter_any():
            content += chunk
            if len(content) > MAX_SIZE:
                raise ScriptRuntimeError(f"the reply is larger than {MAX_SIZE:,} bytes")
        headers: dict[str, list[str]] = {}
        for name, value in reply.raw_headers:
            headers.setdefault(name.decode(errors="replace").lower(), []).append(value.decode(errors="replace"))
        joined = {name: ", ".join(values) for name, values in headers.items()}
        body = _decoded(bytes(content), joined.get("content-type", ""))
        with suppress(ScriptRuntimeError):  # an error page that claims to be JSON stays text
            body = json_decode(body) if reply.content_type.endswith(("/json", "+json")) else body
        return {"status_code": reply.status, "headers": joined, "body": body}


def _decoded(content: bytes, content_type: str) -> str:
    """aiohttp decodes only a body that it has read itself, which it does without a limit, so httpx2 does this."""
    import httpx2

    try:
        body = httpx2.Response(200, headers={b"content-type": content_type.encode()}, content=content).text
    except (UnicodeError, AssertionError, TypeError):  # the last two from codecs such as `hex`, which are not for text
        raise ScriptRuntimeError("the reply cannot be read in the charset that it names") from None
    return replace_surrogates(strip_bom(body))


def _redirected(request: HttpRequest, reply: dict[str, Value]) -> HttpRequest | None:
    status, location = reply["status_code"], reply["headers"].get("location")
    if not (request.redirect and location and status in (301, 302, 303, 307, 308)):
        return None
    old, new, headers = _address(request.url), _address(location, request.url), request.headers
    if (old.scheme, old.host, old.port) != (new.scheme, new.host, new.port):
        headers = {name: value for name, value in headers.items() if name in _HARMLESS}
    if status == 303 or (status < 303 and request.method == "POST"):
        request = replace(request, method="GET", body=None)
        headers = {name: value for name, value in headers.items() if name != "content-type"}
    return replace(request, url=str(new), headers=headers)
