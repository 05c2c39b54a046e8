"""Scripts that call a back end, which is a server started here, and the secrets that they send to it."""

import json
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest

from cuecard.bots import http_client
from cuecard.testing import call
from tests.support.bots import Crash

TOKEN = 'k3y/+"with=signs&9876543210'


class Echo(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        seen = {"method": self.command, "path": self.path, "body": body, "auth": self.headers["authorization"]}
        self.server.seen.append(seen)
        if self.path != "/drop":
            self.send_response(404 if self.path == "/missing" else 200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(seen).encode())

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.seen = []
        server.files = {
            "app.yaml": f"env: {{url: 'http://127.0.0.1:{server.server_port}'}}\ntokens: {{key: '{TOKEN}'}}"
        }
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_requests_in_the_middle_of_expressions(play, server):
    source = """dialog main do
      say http_get(@env.url + "/find", params: [q: ask("?")]).body.path
      say perform(order).body
      http_get @env.url + "/missing"
      say http.status_code
    end
    task order, do: return http_post(@env.url, item: answer).body"""
    play(source, files=server.files).start().user("a&b=c").bot("/find?q=a%26b%3Dc", '{"item":"a&b=c"}', "404")


def test_no_reply_is_an_error_and_for_a_post_the_outcome_is_unknown(play, server):
    source = 'dialog main do\n http_%s @env.url + "/drop"\nend'
    assert "unknown" not in play(source % "get", files=server.files).start().fails(2, "connection closed").failure
    play(source % "post", files=server.files).start().fails(2, "outcome unknown")


@pytest.mark.parametrize(("method", "said", "requests"), [("get", "200", 2), ("post", "outcome unknown", 1)])
def test_after_a_crash_only_a_get_is_sent_again(play, server, monkeypatch, method, said, requests):
    async def perform_and_die(request, perform=http_client.perform):
        await perform(request)
        raise Crash

    source = f"dialog main, do: say http_{method}(@env.url).status_code\ndialog __error__, do: say error.message"
    chat = play(source, files=server.files)
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(http_client, "perform", perform_and_die)
        chat.start()
    assert chat.restart().wait().said[0].startswith(said)
    assert len(server.seen) == requests


def test_a_token_is_sent_but_never_stored_shown_or_logged(play, server, tmp_path, caplog):
    source = """dialog main do
      key = bot.tokens.key
      forms = [key, url_encode(key), base64_encode(key), base64_encode("me:" + key + "!")]
      forms = forms + [base64_encode("u:" + key), base64_encode("user" + key)]
      quoted = json_encode([k: key]); remember forms
      ask "?"
      http_post @env.url, params: [k: key], json: forms, headers: [authorization: "Basic " + forms[3]]
      say join(forms, " ")
      log http.body.path + http.body.body
      LLM.complete(LLM.prompt(text: "Use #{key}", tools: [%{type: "task", task: "leak"}]))
      fatal key
    end
    declare task leak, description: "d", in: %{}, out: %{}
    task leak, do: return forms"""
    caplog.set_level("INFO")
    chat = play(source, call("leak"), "Done", files=server.files, store=tmp_path / "chats.db")
    chat.start().restart().user("go").fails(11, "[secret]")
    [request] = server.seen
    forms = json.loads(request["body"])
    assert forms[:2] == [TOKEN, quote(TOKEN, safe="")]
    assert request["auth"] == "Basic " + b64encode(f"me:{TOKEN}!".encode()).decode()
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir()).decode("latin-1")
    everything = f"{stored} {caplog.text} {chat.said} {chat.sent()}"
    assert not [part for part in ("9876543210", *(form[12:28] for form in forms[2:])) if part in everything]
