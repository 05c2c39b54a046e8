"""Requests reach only a server started here. The loop's resolver and its connect step are both fakes."""

import asyncio
import gzip
import socket
from ipaddress import ip_address

import msgspec
import pytest
from aiohttp import web

from cuecard.bots.http_client import HttpRequest, perform, prepare
from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.matching import utterance
from cuecard.interpreter.values.types import MAX_SIZE

PUBLIC, PRIVATE, LINK_LOCAL = "11.0.0.1", "10.0.0.1", "169.254.7.7"
NAMES = {
    "shop.test": PUBLIC,
    "other.test": PUBLIC,
    "office.test": PRIVATE,
    "sly.test": LINK_LOCAL,
    "0xa9fe0707": LINK_LOCAL,
}


class Network(asyncio.SelectorEventLoop):
    """Notes the address that a socket is meant for, and connects it to the test's server or to nothing."""

    def __init__(self):
        super().__init__()
        self.dialled = []

    async def getaddrinfo(self, host, port, **_):
        if host not in NAMES:
            raise socket.gaierror(socket.EAI_NONAME, "Name not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (NAMES[host], port))]

    async def sock_connect(self, sock, address):
        self.dialled.append(address[0])
        if address[0] not in (PUBLIC, PRIVATE):
            raise ConnectionRefusedError(111, "Connection refused")
        await super().sock_connect(sock, ("127.0.0.1", self.port))

    async def serve(self, request):
        query = request.query
        match request.path:
            case "/go":
                return web.Response(
                    status=int(query.get("status", 302)), headers={"Location": query["to"], "Set-Cookie": "a=b"}
                )
            case "/hops" if left := int(query["n"]):
                return web.Response(status=302, headers={"Location": f"?n={left - 1}"})
            case "/raw":
                return web.Response(status=500, body=b"caf\xe9", headers={"Content-Type": query["type"]})
            case "/big":
                return web.Response(body=b"0" * (MAX_SIZE + 1))
            case "/packed":
                return web.Response(body=gzip.compress(b"0" * (MAX_SIZE + 1)), headers={"Content-Encoding": "gzip"})
            case "/slow":
                await asyncio.Event().wait()
            case "/drop":
                request.transport.close()
            case "/garbage":
                request.transport.write(b"nonsense\r\n\r\n")
        headers = {name.lower(): value for name, value in request.headers.items()}
        echo = {"method": request.method, "path": request.rel_url.raw_path, "query": list(query.items())}
        return web.json_response(echo | {"headers": headers, "text": await request.text()})

    def fetch(self, method, url, options=None):
        stored = msgspec.json.encode(prepare(method, url, options))
        return self.run_until_complete(perform(msgspec.json.decode(stored, type=HttpRequest)))


@pytest.fixture
def network():
    with asyncio.Runner(loop_factory=Network) as loops:
        loop = loops.get_loop()

        async def start():
            runner = web.ServerRunner(web.Server(loop.serve, handler_cancellation=True))
            await runner.setup()
            await web.SockSite(runner, socket.create_server(("127.0.0.1", 0))).start()
            return runner

        runner = loops.run(start())
        loop.port = runner.addresses[0][1]
        yield loop
        loops.run(runner.cleanup())


@pytest.mark.parametrize(
    ("given", "kind", "sent"),
    [
        ({"name": utterance("Zoë")}, "application/json", '{"name":"Zoë"}'),
        ([1], "application/json", "[1]"),
        ({"json": {"body": None}}, "application/json", '{"body":null}'),
        ({"form": {"a": "b&c", "d": [1, 2]}}, "application/x-www-form-urlencoded", "a=b%26c&d=1&d=2"),
        ({"body": "<a/>", "headers": {"Content-Type": "text/xml"}}, "text/xml", "<a/>"),
        (utterance("hi"), "text/plain; charset=utf-8", "hi"),
    ],
)
def test_bodies(network, given, kind, sent):
    echo = network.fetch("post", "http://shop.test/", given)["body"]
    assert (echo["method"], echo["headers"]["content-type"], echo["text"]) == ("POST", kind, sent)


def test_text_stays_out_of_the_urls_structure(network):
    nasty = "a&b=c#d %26+é"
    echo = network.fetch("get", "http://shop.test/a%2Fb%3F?x=%26", {"params": {"q": nasty, "no": None, "on": True}})[
        "body"
    ]
    assert (echo["path"], echo["query"]) == ("/a%2Fb%3F", [["x", "&"], ["q", nasty], ["on", "true"]])


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("text/plain; charset=latin1", "café"),
        ("application/json", "caf\ufffd"),
        ("text/plain; charset=idna", "caf\ufffd"),
        ("text/plain; charset=utf8mb4", "caf\ufffd"),
    ],
)
def test_an_error_status_is_a_result(network, kind, body):
    reply = network.fetch("get", "http://shop.test/raw", {"params": {"type": kind}})
    assert (reply["status_code"], reply["headers"]["content-type"], reply["body"]) == (500, kind, body)


@pytest.mark.parametrize("charset", ["hex", "zlib", "rot13", "undefined"])
def test_a_charset_that_is_no_text_encoding_is_a_scripts_error(network, charset):
    with pytest.raises(ScriptRuntimeError, match="cannot be read in the charset that it names"):
        network.fetch("get", "http://shop.test/raw", {"params": {"type": f"text/plain; charset={charset}"}})


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("file:///notes.txt", None, "http:// or https://"),
        ("shop.test", None, "http:// or https://"),
        ("http://shop.test:99999", None, "valid URL"),
        ("http://shop.test", {"headers": {"A": "b\r\nC: d"}}, "line break"),
        ("http://shop.test", {"headers": {"A: b": "c"}}, "header's name"),
        ("http://shop.test", {"headers": {"Content-Length": 1}}, "leave it out"),
        ("http://shop.test", {"json": 1, "form": {}}, "one body"),
        ("http://shop.test", {"json": 1, "header": {}}, "did you mean `headers`"),
        ("http://shop.test", {"title": "a", "body": "b"}, "under `json:`"),
        ("http://shop.test", {"timeout": "infinity"}, "at most 600"),
    ],
)
def test_a_bad_request_is_refused_before_it_is_stored(url, options, message):
    with pytest.raises(ScriptRuntimeError, match=message):
        prepare("get", url, options)


@pytest.mark.parametrize(
    ("place", "timeout", "message"),
    [
        ("nowhere.test/", 60, "cannot connect to nowhere.test"),
        ("shop.test/slow", 0.05, "within 0.05 s"),
        ("shop.test/big", 60, "larger than"),
        ("shop.test/packed", 60, "larger than"),
        ("shop.test/drop", 60, "connection closed"),
        ("shop.test/garbage", 60, "malformed"),
    ],
)
def test_a_failure_shows_no_secret_and_is_not_retried(network, place, timeout, message):
    with pytest.raises(ScriptRuntimeError, match=message) as caught:
        network.fetch(
            "put", f"http://me:secret@{place}?key=secret", {"headers": {"X-Key": "secret"}, "timeout": timeout}
        )
    assert "secret" not in str(caught.value)
    assert len(network.dialled) <= 1


@pytest.mark.parametrize(
    "host",
    [
        *(LINK_LOCAL, "sly.test", "0xa9fe0707", str(int(ip_address(LINK_LOCAL))), "169.254.1799", "0251.0376.7.7"),
        *("[fe80::7]", "[fe80::7%251]", f"[::ffff:{LINK_LOCAL}]", f"[64:ff9b::{LINK_LOCAL}]", "[2002:a9fe:707::]"),
    ],
)
def test_a_link_local_address_is_never_dialled(network, host):
    for url in (f"http://{host}/", f"http://office.test/go?to=http://{host.replace('%', '%25')}/"):
        with pytest.raises(ScriptRuntimeError, match=r"link-local|valid URL"):
            network.fetch("get", url)
    assert network.dialled == [PRIVATE]


@pytest.mark.parametrize("host", ["office.test", "127.0.0.1", "[::1]", "[::ffff:10.0.0.1]", "0.0.0.0", "100.64.0.1"])
def test_a_public_address_cannot_redirect_to_a_private_one(network, host):
    with pytest.raises(ScriptRuntimeError, match="may not redirect"):
        network.fetch("get", "http://shop.test/go", {"params": {"to": f"http://{host}/"}})
    assert network.dialled == [PUBLIC]


def test_redirects(network):
    assert network.fetch("get", "http://office.test/hops?n=3")["status_code"] == 200
    assert network.fetch("get", "http://office.test/hops?n=3", {"redirect": False})["status_code"] == 302
    with pytest.raises(ScriptRuntimeError, match="more than 3 redirects"):
        network.fetch("get", "http://office.test/hops?n=4")
    with pytest.raises(ScriptRuntimeError, match="a redirect needs"):
        network.fetch("get", "http://office.test/go?to=ftp://office.test/")
    for status, wanted in ((302, ("GET", "")), (303, ("GET", "")), (307, ("POST", "[1]"))):
        echo = network.fetch("post", f"http://shop.test/go?to=/&status={status}", [1])["body"]
        assert (echo["method"], echo["text"]) == wanted


@pytest.mark.parametrize(("to", "kept"), [("/", True), ("http://other.test/", False), ("//shop.test:81/", False)])
def test_credentials_stay_with_their_origin(network, to, kept):
    headers = {"authorization": "a", "x-api-key": "b", "cookie": "c=d"}
    echo = network.fetch("get", f"http://shop.test/go?to={to}", {"headers": headers})["body"]
    assert {name: echo["headers"][name] for name in headers if name in echo["headers"]} == (headers if kept else {})


def test_no_cookie_is_kept(network):
    network.fetch("get", "http://shop.test/go?to=/")
    assert "cookie" not in network.fetch("get", "http://shop.test/")["body"]["headers"]
