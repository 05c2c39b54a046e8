"""`cuecard serve` as a process: started wrongly, stopped, killed, and out of disk."""

import resource
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

from benchmarks.soak import soak
from cuecard.cli import main
from tests.support.serving import Served, events, until

ECHO = 'dialog main, do: say "Hello."\ndialog __unknown__, do: say "Got it."'
AGENT = 'dialog main do\nask "Hello."\nagentloop(LLM.prompt(text: "system: Chat."))\nend'


@pytest.fixture
def serve(tmp_path, provider):
    def serve(source):
        (tmp_path / "main.bubble").write_text(source)
        return Served(tmp_path, "--db", tmp_path / "chats.db", "--base-url", provider.url, "--model", "m")

    return serve


def start(server):
    return "/conversations/" + server.http.post("/conversations").json()["id"]


def texts(response):
    return [one["payload"].get("message") or one["payload"]["text"] for one in response.json()["actions"]]


def held(provider, text):
    """Script a reply that waits until the event that this gives is set."""
    release = threading.Event()
    provider.script(lambda _: release.wait(60) and text)
    return release


@pytest.mark.parametrize(
    ("arguments", "key", "message"),
    [
        (["--host", "192.0.2.1", "--public"], None, "set CUECARD_SERVER_KEY"),
        (["--allow-host", "chat.example"], " ", "set CUECARD_SERVER_KEY"),
        (["--host", "192.0.2.1", "--dev"], "sesame", "only on loopback"),
        (["--allow-host", "chat.example", "--dev"], "sesame", "only on loopback"),
    ],
)
def test_an_unsafe_start_is_refused(arguments, key, message):
    result = CliRunner().invoke(main, ["serve", "missing", *arguments], env={"CUECARD_SERVER_KEY": key})
    assert (result.exit_code, message in result.stderr) == (1, True)


def test_a_port_in_use_is_named(tmp_path):
    (tmp_path / "main.bubble").write_text(ECHO)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = ["serve", str(tmp_path), "--db", ":memory:", "--port", str(taken.getsockname()[1])]
        assert "try another --port" in CliRunner().invoke(main, arguments).stderr


def test_an_agent_factory_is_served_from_a_store_of_its_own(tmp_path):
    (tmp_path / "shop.py").write_text(
        "from cuecard import Agent, testing\ndef make(): return Agent(testing.ScriptedModel('Yes.'), model='m')"
    )
    with Served("shop:make", cwd=tmp_path, env={"XDG_DATA_HOME": str(tmp_path), "HOME": str(tmp_path)}) as server:
        assert texts(server.http.post(f"{start(server)}/messages", json={"text": "Open?"})) == ["Yes."]
    assert list(tmp_path.rglob("shop-make-*.db"))


def test_a_turn_that_a_crash_cut_off_is_finished_at_the_next_start(serve, provider):
    release = held(provider, "Lost.")
    provider.script("Found.")
    with serve(AGENT) as server:
        path = start(server)
        server.http.post(f"{path}/messages?wait=false", json={"text": "Hi"})
        until(lambda: len(provider.model.replies) == 1)
        server.restart()
        release.set()
        until(lambda: texts(server.http.get(f"{path}/actions")) == ["Hello.", "Hi", "Found."])


def test_a_shutdown_finishes_the_running_turn_and_then_ends_the_streams(serve, provider):
    release = held(provider, "Done.")
    with serve(AGENT) as server, ThreadPoolExecutor() as pool:
        path = start(server)
        with server.http.stream("GET", f"{path}/actions", headers={"accept": "text/event-stream"}) as stream:
            reply = pool.submit(server.http.post, f"{path}/messages", json={"text": "Hi"})
            until(lambda: provider.requests)
            server.process.terminate()
            until(lambda: not listening(server.port))
            release.set()
            assert texts(reply.result()) == ["Done."]
            assert list(events(stream))[-1] == ("status", {"state": "idle"})
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log


def listening(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the files of a running process")
def test_a_full_disk_gives_errors_and_loses_nothing_that_was_acknowledged(serve):
    with serve(ECHO) as server:
        path, pid = start(server), server.process.pid

        def send(number):
            return server.http.post(f"{path}/messages?wait=false", json={"text": f"{number:9000}", "id": str(number)})

        usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1_000_000, usual[1]))
        statuses = [send(number).status_code for number in range(60)]
        assert set(statuses) == {202, 503}
        assert "chats.db" in server.log
        assert server.http.get(f"{path}/actions").is_success
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
        assert texts(server.http.post(f"{path}/messages", json={"text": "60"})) == ["Got it."]
        server.restart()
        acknowledged = [number for number, status in enumerate(statuses) if status == 202]
        assert list(map(int, texts(server.http.get(f"{path}/actions"))[1::2])) == [*acknowledged, 60]


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the files of a running process")
def test_a_full_disk_is_unhealthy_and_a_reply_waits_for_room(serve, provider, tmp_path):
    release = held(provider, "Bought once.")
    with serve(AGENT) as server:
        path, pid = start(server), server.process.pid
        assert server.http.get("/healthz").status_code == 200
        server.http.post(f"{path}/messages?wait=false", json={"text": "Hi"})
        until(lambda: provider.requests)
        usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, usual[1]))
        release.set()
        until(lambda: "a turn waits for the store" in server.log)
        assert server.http.get("/healthz").status_code == 503
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)
        until(lambda: texts(server.http.get(f"{path}/actions")) == ["Hello.", "Hi", "Bought once."])
        assert (len(provider.requests), server.http.get("/healthz").status_code) == (1, 200)

        (tmp_path / "chats.db").unlink()
        assert server.http.post(f"{path}/messages?wait=false", json={"text": "Lost?"}).status_code == 503
        until(lambda: server.http.get("/healthz").status_code == 503)
        assert "chats.db was deleted" in server.log


def test_a_short_soak(tmp_path):
    result = soak(tmp_path, conversations=10, kills=3, seed=1)
    assert result["messages"] >= 20
    assert not any(result["faults"].values()), result


def test_a_worker_can_dispatch_without_a_web_framework():
    check = "import sys, cuecard.workers.local; assert 'starlette' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_an_exit_in_a_task_that_a_tool_starts_only_fails_the_call(tmp_path):
    (tmp_path / "app.yaml").write_text("tools: tools")
    (tmp_path / "main.bubble").write_text("dialog main, do: perform leave\ndialog __error__, do: ask error.message")
    (tmp_path / "tools.py").write_text(
        "import asyncio, sys\nasync def _inner(): sys.exit(3)\nasync def leave(): await asyncio.gather(_inner())"
    )
    with Served(tmp_path, "--db", tmp_path / "db") as server:
        (action,) = server.http.post("/conversations").json()["actions"]
        assert action["payload"]["message"] == "task `leave` failed: SystemExit(3)"
        assert 'tools.py", line 2, in _inner' in server.log
