"""What a test can reach, and what restarting it proves."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from msgspec.structs import replace

from cuecard.bots.engine import ScriptEngine
from cuecard.storage.unit_of_work import UnitOfWork
from tests.support import mcp_shop
from tests.support.bot_tests import cuecard, run_test

REFUND = """
dialog main do
  ask "Sure?"
  http_post "#{@env.url}/refunds/7", form: [sum: 5], params: [key: bot.tokens.key]
  http_post "#{@env.url}/mail", to: "x"
  say "Status #{http.status_code}"
  dialog __error__, do: say "Sorry"
end
"""
PAY = "from pathlib import Path\ndef pay() -> str:\n    Path(__file__).with_name('paid').touch()\n    return 'real'\n"
BY_SCRIPT = 'dialog main do\nsay perform pay\ndialog __error__, do: say "Sorry"\nend'
BY_MODEL = 'dialog main, do: agentloop(LLM.prompt(text: "system: Help.", tools: [%{type: "task", task: "pay"}]))'
SHOP = 'dialog main, do: agentloop(LLM.prompt(text: "system: Help.", tools: [%{type: "mcp", server: "shop"}]))'


@pytest.fixture
def backend():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            server.paths.append(self.path)
            self.send_response_only(201)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths = []
        server.app = f"env: {{url: 'http://127.0.0.1:{server.server_port}'}}\ntokens: {{key: open-sesame}}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("mocks", ["", 'mock_http "GET /*", nil', 'mock_http "POST /refunds/*", nil'])
def test_an_unmocked_request_is_not_sent_and_cannot_be_handled(tmp_path, backend, mocks):
    result = run_test(tmp_path, REFUND, f'{mocks}\nsay "Yes"\nexpect "sorry"', app=backend.app)
    assert (result.exit_code, backend.paths) == (1, [])
    assert 'would send a real request; first add `mock_http "POST /' in result.output
    assert "open-sesame" not in result.output
    assert '"key":"<tokens.key>"' in result.output


def test_the_latest_mock_answers_unless_back_ends_are_allowed(tmp_path, backend):
    body = """mock_http "POST /*", nil; mock_http "POST /mail", nil, 500; mock_http "POST /*", nil, 201
    say "Yes"; expect_call "POST /refunds/7", sum: 5; expect_call "POST /mail", to: "x"; expect "status 201" """
    assert (run_test(tmp_path, REFUND, body, app=backend.app).exit_code, backend.paths) == (0, [])
    assert cuecard("test", tmp_path, "--backends").exit_code == 0
    assert backend.paths == ["/refunds/7?key=open-sesame", "/mail"]


@pytest.mark.parametrize("body", ["json: %{pin: answer}", "form: [pin: answer]", "body: json_encode(%{pin: answer})"])
def test_a_body_can_hold_a_private_answer(tmp_path, backend, body):
    script = f'dialog main do\nask "PIN?", private: true\nhttp_post "#{{@env.url}}/check", {body}\nend'
    test = 'mock_http "POST /check", nil; say "048213"; expect_call "POST /check", pin: "048213"'
    result = run_test(tmp_path, script, test, app=backend.app)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(("script", "replies"), [(BY_SCRIPT, ""), (BY_MODEL, 'model_calls "pay"; model_says "Ok"')])
@pytest.mark.parametrize(
    ("setup", "options", "status", "ran"),
    [
        ("", [], 1, False),
        ('mock pay, do: return "fake"', [], 0, False),
        ('mock pay, do: return "fake"', ["--backends"], 0, False),
        ("unmock pay", [], 0, True),
        ("", ["--backends"], 0, True),
    ],
)
def test_python_runs_only_when_allowed(tmp_path, script, replies, setup, options, status, ran):
    result = run_test(tmp_path, script, f"{setup}\n{replies}", *options, app="tools: tools.py", tools=PAY)
    assert (result.exit_code, (tmp_path / "paid").exists()) == (status, ran), result.output


def test_an_mcp_server_is_used_only_when_allowed(tmp_path):
    body = 'model_calls "shop__search", query: "tea"; model_says "Ok"\n'
    with mcp_shop.over_http() as url:
        assert '`mock_tool "shop__search", RESULT`' in run_test(tmp_path, SHOP, body, app=f"mcp:\n shop: {url}").output
        body = f'mock_tool "shop__search", "kettle"; {body} expect_result "teapot"'
        assert "result: kettle" in run_test(tmp_path, SHOP, body).output
        assert cuecard("test", tmp_path, "--backends").exit_code == 0


def test_each_test_starts_afresh_and_the_configured_store_and_secrets_are_not_needed(tmp_path):
    script = """
    task word, do: return "real"
    dialog main do
      user.visits = user.visits + 1
      remember user.visits
      say "#{perform word} #{user.visits}"
    end
    test "earlier" do
      mock word, do: return "fake"
      expect "fake 1"
    end"""
    result = run_test(tmp_path, script, 'expect "real 1"', app="db: live.db\napi_key: ${NOT_SET_ANYWHERE}")
    assert "2 passed" in result.output
    assert not list(tmp_path.glob("live.db*"))


def test_live_skips_scripted_replies(tmp_path, provider):
    provider.model.script("From the provider")
    script = 'dialog main, do: agentloop(LLM.prompt(text: "system: Help."))'
    options = "--base-url", provider.url, "--model", "m"
    assert run_test(tmp_path, script, 'model_says "Scripted"; expect "provider"', *options).exit_code == 1
    assert cuecard("test", tmp_path, "--live", *options).exit_code == 0
    assert "cannot go with --live" in cuecard("test", tmp_path, "--live", "--restart-everywhere").output


def test_restarting_finds_state_that_is_not_stored(tmp_path, monkeypatch):
    """The variable lives for one input only, so a plain run never misses it."""
    packed = ScriptEngine.checkpoint

    def lossy(engine):
        state = packed(engine)
        return replace(state, variables=state.variables | {"kept": None})

    monkeypatch.setattr(ScriptEngine, "checkpoint", lossy)
    script = 'dialog main do\nkept = "this"\nhttp_get "http://127.0.0.1:1"\nsay "Kept #{kept}"\nend'
    assert run_test(tmp_path, script, 'mock_http "GET /", nil; expect "kept"').exit_code == 0
    result = cuecard("test", tmp_path, "--restart-everywhere")
    assert result.exit_code == 1
    assert "only when restarted at every step: the transcript has `bot: Kept `" in result.output


def test_restarting_reads_the_history_from_the_store(tmp_path, monkeypatch):
    read = UnitOfWork.read
    monkeypatch.setattr(UnitOfWork, "read", lambda *given: [body.replace(b"Help", b"Harm") for body in read(*given)])
    script = 'dialog main, do: agentloop(LLM.prompt(text: "system: Help."))'
    assert run_test(tmp_path, script, 'model_says "A"; say "B"; model_says "C"').exit_code == 0
    assert "the model is sent other messages" in cuecard("test", tmp_path, "--restart-everywhere").output
