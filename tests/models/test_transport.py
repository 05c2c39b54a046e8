import asyncio
import socket
import ssl
import subprocess
import sys
import threading
from datetime import UTC, datetime
from ipaddress import ip_address
from types import SimpleNamespace

import pytest

from cuecard.errors import ProviderError
from cuecard.models.client import Client
from cuecard.models.formats.base import Listener
from cuecard.models.formats.chat_completions import ChatCompletions
from cuecard.models.http import transport
from cuecard.models.http.errors import Failure
from cuecard.models.http.transport import EventStream
from cuecard.models.protocol import Request
from cuecard.models.providers import Provider as Profile
from tests.support.provider import DROP, Provider, Raw
from tests.support.provider_talk import HI, ask, chunk, client_of


def test_one_connection_serves_many_requests_and_its_loss_costs_no_retry(provider):
    client = client_of(provider.script("1", "2", "3", Raw(DROP), "4"), max_retries=0)
    assert [ask(client, events=events).message.text for events in (None, [], None)] == ["1", "2", "3"]
    assert len(provider.connections) == 1
    assert ask(client).message.text == "4"


def test_more_than_a_hundred_requests_overlap(provider):
    everyone = threading.Barrier(110, timeout=60)
    client = client_of(provider.script(*[lambda _: str(everyone.wait())] * 110))

    async def main():
        return await asyncio.gather(*(client.reply(Request("m", [HI])) for _ in range(110)))

    assert len({reply.message.text for reply in asyncio.run(main())}) == 110


PROGRAM = """
import asyncio, os, sys, warnings
from cuecard.models.client import Client
from cuecard.models.formats.base import Listener
from cuecard.models.formats.chat_completions import ChatCompletions
from cuecard.models.http.errors import Failure
from cuecard.models.providers import Provider as Profile
from cuecard.models.protocol import Request
client = Client(sys.argv[1], max_retries=0)
assert "aiohttp" not in sys.modules
print(asyncio.run(client.reply(Request("m", []))).message.text, client.ask("m", "Hi"), flush=True)
warnings.filterwarnings("ignore", ".*fork.*", DeprecationWarning)
if child := os.fork():
    os.waitpid(child, 0)
print(client.ask("m", "Hi", timeout=30))
"""


def test_nothing_needs_closing_and_a_forked_child_leaves_its_parent_alone(provider):
    command = [sys.executable, "-W", "error", "-c", PROGRAM, provider.script("a", "b", "child", "parent").url]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr, len(provider.connections)) == (["a", "b", "child", "parent"], "", 3)


def test_an_unreachable_provider_is_named_with_the_cause():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(
            ProviderError, match=rf"^http://{address}/v1 cannot be reached \(Connection refused\); check"
        ):
            ask(Client(f"http://ann:secret@{address}/v1?key=secret", retry_backoff=0))


def test_a_redirect_is_not_followed(provider):
    with Provider() as other, pytest.raises(ProviderError, match=f"redirects to {other.url}"):
        ask(client_of(provider.script(Raw("", 307, {"location": other.url})), api_key="secret"))
    assert not other.requests


@pytest.mark.parametrize("body", [b"x" * (2 << 20), [b":" * (2 << 20)]], ids=["body", "stream"])
def test_an_oversized_reply_is_refused(provider, body):
    endpoint = transport.Endpoint(provider.script(Raw(body)).url, "large", {}, max_bytes=1 << 20)
    with pytest.raises(Failure, match="more than 1 MiB") as refused:
        asyncio.run(endpoint.send(b"{}", ChatCompletions(Profile(), Listener()), Request("m", ())))
    assert (refused.value.kind, refused.value.transient) == (ProviderError, False)


def test_a_stream_left_open_after_done_is_over(provider):
    provider.script(Raw([chunk(content="Hi"), "[DONE]", never := threading.Event()]))
    assert ask(client_of(provider), events=[], timeout=30).message.text == "Hi"
    never.set()


def test_the_proxy_of_the_environment_is_used_except_for_loopback(provider, monkeypatch):
    monkeypatch.setenv("http_proxy", provider.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    provider.script("proxied", "direct")
    ask(Client("http://models.invalid/v1?api-version=1"))
    ask(Client(provider.url))
    assert provider.paths == ["http://models.invalid/v1/chat/completions?api-version=1", "/v1/chat/completions"]


def self_signed(path):
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name, pem = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        serialization.Encoding.PEM,
    )
    valid = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *valid)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + private)
    return str(path)


def test_a_private_ca_is_trusted_only_when_the_environment_names_it(tmp_path, monkeypatch):
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Provider().script("ok")
    context.load_cert_chain(bundle := self_signed(tmp_path / "ca.pem"))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        url = server.url.replace("http", "https")
        with pytest.raises(ProviderError, match=r"TLS handshake.*SSL_CERT_FILE"):
            ask(Client(url))
        monkeypatch.setenv("SSL_CERT_FILE", bundle)
        assert ask(Client(url)).message.text == "ok"


@pytest.mark.skipif(sys.platform != "linux", reason="it adds a CA to the store through OpenSSL's variables")
def test_on_macos_the_systems_store_is_asked(tmp_path, monkeypatch):
    context, server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Provider().script("ok")
    context.load_cert_chain(self_signed(tmp_path / "ca.pem"))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    for name in "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(transport, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(transport, "system_certificates", transport.system_certificates.__wrapped__)
    with server:
        url = server.url.replace("http", "https")
        with pytest.raises(ProviderError, match="TLS handshake"):
            ask(Client(url))
        subprocess.run(["openssl", "rehash", tmp_path], check=True)
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))  # aiohttp's own context was made before this
        assert ask(Client(url)).message.text == "ok"


@pytest.mark.parametrize("cut", range(32))
def test_a_byte_order_mark_counts_only_at_the_start_wherever_the_stream_is_split(cut):
    data, events = "\ufeffdata: a\n\n\ufeffdata: b\n\ndata: c\n\n".encode(), EventStream()
    assert events.feed(data[:cut]) + events.feed(data[cut:]) == [b"a", b"c"]


@pytest.mark.parametrize(
    ("api", "event"),
    [
        ("responses", {"type": "response.output_text.delta", "delta": {"text": "a"}}),
        ("responses", {"type": "response.reasoning_text.delta", "delta": 1}),
        ("messages", {"type": "content_block_start", "content_block": {"type": "tool_use", "id": ["a"], "name": "f"}}),
        ("messages", {"type": "content_block_start", "content_block": {"type": "tool_use", "id": "a", "name": 1}}),
    ],
)
def test_a_field_of_the_wrong_type_is_the_providers_fault(provider, api, event):
    with pytest.raises(ProviderError, match="unreadable reply"):
        ask(Client(provider.script(Raw([event])).url, api=api, max_retries=0))
