import asyncio
import os
import signal
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from starlette.responses import Response

from cuecard import blocking
from cuecard.errors import UsageError
from cuecard.mcp import Client, McpError, McpTimeoutError, transports
from cuecard.mcp.connection import Connection, run
from tests.support import mcp_clients, mcp_shop
from tests.support.serving import until

old = mcp_clients.old


def running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def wait_until(condition):
    while not condition():  # pytest-timeout bounds this
        time.sleep(0.01)


def shown(failure):
    return "".join(traceback.format_exception(failure.value.with_traceback(None)))


def program(body):
    start = "import os, signal; from tests.support.mcp_old import start; client = start()\n"
    done = subprocess.run([sys.executable, "-c", start + body], capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout


def handshake_only(app):
    """The app as a server that predates the stateless revision."""

    async def serve(scope, receive, send):
        refused = (b"mcp-method", b"server/discover") in scope.get("headers", ())
        await (Response(status_code=400) if refused else app)(scope, receive, send)

    return serve


def test_a_timeout_cancels_the_call_and_keeps_the_connection(old):
    client, calls = old(timeout=0.2), None
    with pytest.raises(McpTimeoutError, match=r"`old`.* timed out after 0\.2 s; the tool may still have run"):
        client.call_tool("hang")
    while calls is None:
        with suppress(McpTimeoutError):  # on a busy machine
            calls = client.call_tool("calls")
    assert calls[:2] == ["hang", "cancelled"]


def test_cancelling_an_async_call_tells_the_server(old):
    client = old()

    async def cancel():
        call = asyncio.create_task(client.call_tool_raw("hang"))
        while "hang" not in (await client.call_tool_raw("calls")).content[0].text:
            pass
        call.cancel()

    asyncio.run(cancel())
    wait_until(lambda: "cancelled" in client.call_tool("calls"))


def test_a_dead_server_is_explained_and_restarted_without_repeating_the_call(old):
    client = old(env={"API_KEY": "sk-private"})
    with pytest.raises(McpError) as failure:
        client.call_tool("die", {"words": "x" * 50_000 + "\n\x1b[31mkey sk-private refused"})
    assert str(failure.value).startswith("MCP server `old` (python")
    assert "the process ended; the tool may still have run" in str(failure.value)
    assert str(failure.value).endswith("\n [31mkey *** refused")
    assert len(shown(failure)) < 2500
    assert client.call_tool("calls") == []


def test_the_whole_of_stderr_is_read_before_a_death_is_reported(old, monkeypatch):
    redact = transports.Transport.redact
    monkeypatch.setattr(transports.Transport, "redact", lambda *given: time.sleep(0.05) or redact(*given))
    with pytest.raises(McpError, match=r"last words$"):
        old().call_tool("die", {"words": "x" * 100_000 + "last words"})


def test_a_server_that_died_while_idle_is_restarted_once_for_all_callers(old):
    client = old()
    os.kill(first := client.call_tool("pid"), signal.SIGKILL)
    wait_until(lambda: client.revision is None)
    with ThreadPoolExecutor(8) as pool:
        [second] = set(pool.map(client.call_tool, ["pid"] * 8))
    assert second != first


def test_a_command_that_cannot_start_raises_at_once():
    with pytest.raises(McpError, match=r"cannot connect .*no such command; .* go in `args`") as failure:
        Client("no-such-server --key hunter22")
    assert "hunter22" not in shown(failure)
    with pytest.raises(McpError, match=r"the process ended\nIts stderr ended with:\n--token \*\*\* db://me:\*\*\*@h"):
        Client(
            sys.executable,
            args=["-c", "import sys; exit(' '.join(sys.argv[1:]))", "--token", "hunter22", "db://me:hunter33@h"],
        )


def test_a_command_that_never_answers_is_given_up():
    command = transports.Command(sys.executable, ["-c", "import sys; sys.stdin.read()"], None, start_seconds=0)
    with pytest.raises(McpTimeoutError, match=r"cannot connect .* timed out after 0\.1 s"):
        run(Connection(command, "", timeout=0.1).request(lambda client: client.list_tools()))


def test_a_blocking_call_works_inside_an_async_tool(old):
    async def tool():
        return old().call_tool("hello")

    assert blocking.run(tool()) == asyncio.run(tool()) == "hello"


def test_closing_ends_the_process_and_the_client(old):
    client = old()
    pid = client.call_tool("pid")
    client.close()
    client.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    with pytest.raises(UsageError, match="is closed"):
        client.call_tool("pid")


def test_exit_ends_even_a_stubborn_server_and_its_chatter_stays_off_the_screen():
    assert not running(int(program("client.call_tool('chatter'); print(client.call_tool('linger'))")))


def test_ctrl_c_during_exit_does_not_spare_a_server():
    source = """
import atexit
print(client.call_tool("linger"))
signal.signal(signal.SIGALRM, signal.default_int_handler)
atexit.register(signal.alarm, 1)  # within the 4 s that this server takes to end
"""
    assert not running(int(program(source)))


def test_a_notice_is_no_answer_and_a_ping_gets_one(old):
    assert old().call_tool("ping").result == {}


def test_a_forked_process_gets_its_own_server_and_ours_ends_when_we_are_killed():
    output = program("""
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
print(client.call_tool("pid"), flush=True)
if not os.fork():
    raise SystemExit(print(client.call_tool("pid")))
os.wait()
print(client.call_tool("pid"), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
""")
    before, forked, after = output.split()
    assert before == after != forked
    wait_until(lambda: not running(before) and not running(forked))


@pytest.mark.parametrize("wrap", [lambda app: app, handshake_only])
def test_http_carries_large_results_and_outlives_a_restart(wrap):
    def app():
        server = mcp_shop.shop()
        server.tool(name="catalogue", structured_output=False)(lambda: "x" * 3_000_000)
        return wrap(server.streamable_http_app())

    with mcp_shop.over_http(app()) as url:
        client = Client(url)
        assert len(client.call_tool("catalogue")) == 3_000_000
        client.close()
        assert client.call_tool("search", {"query": "tea"}) == "teapot"
    with pytest.raises(McpError, match=r"MCP server 127\.0\.0\.1"):
        client.call_tool("search", {"query": "tea"})
    with mcp_shop.over_http(app(), urlsplit(url).port), client:
        assert client.call_tool("search", {"query": "tea"}) == "teapot"


def test_an_expired_session_is_replaced_and_only_reads_are_sent_again():
    app, seen, expired = handshake_only(mcp_shop.shop().streamable_http_app()), set(), set()

    async def forgetful(scope, receive, send):
        seen.add(session := dict(scope.get("headers", ())).get(b"mcp-session-id"))
        await (Response(status_code=404) if session and session in expired else app)(scope, receive, send)

    with mcp_shop.over_http(forgetful) as url, Client(url) as client:
        client.tools()
        expired |= seen
        assert client.read_resource("shop://hours").text.opens == 9
        expired |= seen
        with pytest.raises(McpError, match="session had expired"):
            client.call_tool("reserve", {"product": "teapot"})
        assert client.call_tool("stock", {"product": "teapot"}).left == 3


def test_the_token_is_sent_and_never_shown():
    app = mcp_shop.shop().streamable_http_app()

    async def guarded(scope, receive, send):
        allowed = scope["type"] != "http" or (b"authorization", b"Bearer right-token") in scope["headers"]
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    with mcp_shop.over_http(guarded) as url, Client(url, bearer_token="right-token\n") as client:
        assert len(client.tools()) == 3
        refused = Client(f"{url}/path-secret?key=query-secret", "shop", "wrong-secret")
        with pytest.raises(McpError, match=r"cannot connect to MCP server `shop`.*HTTP 401 Unauthorized") as failure:
            refused.tools()
    assert "secret" not in shown(failure) + repr(refused)


@pytest.mark.parametrize("forked", [False, True])
def test_a_server_that_ignores_its_stdin_and_sigterm_ends_when_we_are_killed(forked):
    source = f"""
import os, signal, sys
from cuecard.mcp.transports import Command
from tests.support.mcp_old import start
Command.grace_seconds = 0.05
client = start()
print(client.call_tool("linger"), flush=True)
if {forked} and not os.fork():
    os._exit(len(sys.stdin.read()))
os.kill(os.getpid(), signal.SIGKILL)
"""
    command = [sys.executable, "-W", "ignore", "-c", source]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        pid = int(process.stdout.readline())
        until(lambda: not running(pid), seconds=30)  # by itself, it stays for 60 s
