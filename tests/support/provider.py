"""A strict provider on loopback, which answers from a script."""

import json
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cuecard.errors import ProviderError
from cuecard.models.http.breaker import breaker_for
from cuecard.testing import ScriptedModel
from tests.support.provider_embeddings import Embeddings
from tests.support.provider_formats import FORMATS, Refused


@dataclass
class Raw(Exception):
    """A scripted response that is sent as it is.

    A list body is an event stream. Its bytes go out untouched, a `threading.Event` is waited for, `DROP` breaks the
    connection, and anything else is the data of one event.
    """

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


DROP = object()


class Provider(ThreadingHTTPServer):
    """Serves Chat Completions, Responses and Messages under `url`.

    `script` takes what `ScriptedModel` does, and `Raw`. A scripted `ProviderError` is sent with its status, or as a
    400. `requests` has the decoded bodies and `headers` their headers. Set `key` to demand one, and `alternate` for the
    rules of Mistral's templates on roles and call ids, and `thinks` for DeepSeek's on reasoning. `refuses` maps the
    fields that the model does not take to its complaints. `embeddings` answers at that path, unless a `Raw` is next in
    the script.
    """

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.model = ScriptedModel()
        self.requests, self.headers, self.paths, self.connections = [], [], [], deque()
        self.key, self.alternate = "", False
        self.thinks, self.refuses = False, {}
        self.embeddings = Embeddings()

    def script(self, *replies):
        self.model.script(*replies)
        return self

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()
        breaker_for.cache_clear()  # another test may get this port

    def respond(self, path, headers, body):
        self.requests.append(body)
        self.headers.append(headers)
        self.paths.append(path)
        wire = next((wire for end, wire in FORMATS.items() if path.partition("?")[0].endswith(end)), None)
        keys = (
            headers.get("authorization", "").removeprefix("Bearer "),
            headers.get("x-api-key"),
            headers.get("api-key"),
        )
        try:
            if self.key and self.key not in keys:
                raise ProviderError(f"Incorrect API key provided: {''.join(filter(None, keys))}", status=401)
            if path.endswith("/embeddings") and not (self.model.replies and isinstance(self.model.replies[0], Raw)):
                return Raw(self.embeddings.answer(body))
            if not wire:
                raise self.model.replies.popleft() if self.model.replies else ProviderError("no such path", status=404)
            reply = self.model.answer(wire.parse(body, self))
            return Raw(wire.events(reply, body) if body.get("stream") else wire.whole(reply, body))
        except Raw as raw:
            return raw
        except (ProviderError, Refused) as error:
            body = {"type": "error", "error": {"type": "invalid_request_error", "message": str(error)}}
            return Raw(body, getattr(error, "status", None) or 400)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.append(self.connection)
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        raw = self.server.respond(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        if raw.body is DROP:
            self.close_connection = True
            return
        streamed = isinstance(raw.body, list)
        self.send_response(raw.status)
        headers = {"content-type": "text/event-stream" if streamed else "application/json"} | raw.headers
        for name, value in (headers | {"transfer-encoding": "chunked"}).items():
            self.send_header(name, value)
        self.end_headers()
        for item in raw.body if streamed else [encode(raw.body)]:
            if item is DROP:
                self.close_connection = True
                return
            if isinstance(item, threading.Event):
                item.wait(60)
            elif data := item if isinstance(item, bytes) else event(item):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST

    def log_message(self, *_):
        pass


def encode(value):
    if isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).encode()


def event(value):
    name = f"event: {value['type']}\n" if isinstance(value, dict) and "type" in value else ""
    return b"%bdata: %b\n\n" % (name.encode(), encode(value))
