"""`serve` with a tiny model in the real llama.cpp, mostly in processes that can be interrupted and killed."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

from cuecard import Agent
from cuecard.errors import ContextOverflowError, ProviderError, UsageError
from cuecard.models import embedded
from cuecard.models.embedded.convert import convert
from tests.support.hub import SHARDS, Hub, tiny_model

PROGRAM = """
import signal, sys
from cuecard import Agent
from cuecard.errors import CuecardError
from cuecard.models import embedded

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with embedded.serve(sys.argv[1]) as (client, model):
        try:
            print(model, client.base_url, flush=True)
            sys.stdin.read()
        except KeyboardInterrupt:
            Agent(client, model=model, extra_body={"max_tokens": 4, "logit_bias": [["hi", 100]]}).trigger("hi")
            print("still answering")
except CuecardError as error:
    sys.exit(str(error))
"""
DIE_WHILE_CONVERTING = "import gguf, os; gguf.quantize = lambda *_: os.kill(os.getpid(), 9)"
MODEL = "SmolLM3-3B"


@pytest.fixture
def hub():
    server = Hub()
    yield server
    server.stop()


@pytest.fixture
def start(hub, tmp_path):
    home = {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path, "HF_HOME": tmp_path / "hf"}
    env = {**os.environ, **home, "HF_ENDPOINT": hub.url, "HF_TOKEN": "", "HF_HUB_OFFLINE": "0"}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)

    def start(name="", first=""):
        command = [sys.executable, "-c", first + PROGRAM, name]
        process = stack.enter_context(subprocess.Popen(command, env=env, text=True, start_new_session=True, **pipes))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start


@pytest.fixture
def tiny(tmp_path):
    for name, content in tiny_model().items():
        (tmp_path / name).write_bytes(content)
    convert(tmp_path, tmp_path / "tiny.gguf")
    return tmp_path / "tiny.gguf"


def kept(folder):
    return [path.name for path in folder.glob("**/cuecard/**/*") if path.is_file() and path.stat().st_size > 100]


def test_the_model_is_fetched_once_and_then_needs_no_network(start, hub, tmp_path):
    out, said = start().communicate()
    assert out.startswith(f"{MODEL} http://127.0.0.1:")
    downloading, converting, advice = said.splitlines()
    assert f"Downloading HuggingFaceTB/{MODEL}" in downloading
    assert "Converting" in converting
    assert "--model and --base-url" in advice
    assert kept(tmp_path) == [f"{MODEL}.gguf"]
    hub.stop()
    out, said = start().communicate()
    assert (out.split()[0], said.splitlines()) == (MODEL, [advice])


def test_interruptions_leave_nothing_once_a_run_has_finished(start, hub, tmp_path):
    hub.flowing.clear()
    for how in (signal.SIGKILL, signal.SIGINT):
        hub.stalled.clear()
        process = start()
        hub.stalled.wait()
        process.send_signal(how)
        process.communicate()
    assert kept(tmp_path) == []
    hub.flowing.set()
    assert start(first=DIE_WHILE_CONVERTING).wait() == -signal.SIGKILL
    assert start().communicate()[0].startswith(MODEL)
    assert kept(tmp_path) == [f"{MODEL}.gguf"]


def test_two_processes_share_one_download(start, hub):
    hub.flowing.clear()
    first = start()
    hub.stalled.wait()
    second = start()
    assert "Waiting" in second.stderr.readline()
    hub.flowing.set()
    assert [process.communicate()[0].split()[0] for process in (first, second)] == [MODEL, MODEL]
    assert hub.downloads.count(SHARDS[0]) == 1


def test_a_gguf_on_the_hub_is_run_as_it_is(start, hub, tiny):
    hub.files["q8/tiny.gguf"] = tiny.read_bytes()
    assert start("owner/repo/q8/tiny.gguf").communicate()[0].startswith("tiny ")
    assert hub.downloads.count("q8/tiny.gguf") == 1


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (Hub.stop, "network"),
        (lambda hub: hub.files.clear(), "404"),
        (lambda hub: hub.files.update({SHARDS[0]: b"<html>Sign in</html>"}), "cannot get the model"),
        (lambda hub: setattr(hub, "claimed_size", 10**15), "needs 6515625.0 GB"),
    ],
)
def test_a_failed_fetch_ends_in_one_message_and_keeps_nothing(start, hub, tmp_path, trouble, message):
    trouble(hub)
    said = start().communicate()[1]
    assert message in said.splitlines()[-1]
    assert "Traceback" not in said
    assert kept(tmp_path) == []


def test_ctrl_c_reaches_the_program_and_spares_the_server(start, tiny):
    process = start(tiny)
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == "still answering\n"


def test_the_server_does_not_outlive_a_killed_program(start, tiny):
    process = start(tiny)
    port = int(process.stdout.readline().rpartition(":")[2].partition("/")[0])
    socket.create_connection(("127.0.0.1", port)).close()
    process.kill()
    with pytest.raises(ConnectionError):
        while True:
            socket.create_connection(("127.0.0.1", port)).close()
            time.sleep(0.02)


def test_the_server_wants_its_key_and_refuses_too_long_a_conversation(tiny):
    with embedded.serve(str(tiny)) as (client, model):
        with pytest.raises(HTTPError, match="401") as refusal:
            urlopen(f"{client.base_url}/chat/completions", b"{}")
        refusal.value.close()
        with pytest.raises(ContextOverflowError, match="8192"):
            Agent(client, model=model).trigger("word " * 2000)


def test_a_damaged_file_is_named(tiny):
    tiny.write_bytes(tiny.read_bytes()[:-5000])
    with pytest.raises(ProviderError, match=r"cannot run .*tiny\.gguf .*corrupted"), embedded.serve(str(tiny)):
        pass


@pytest.mark.parametrize("name", ["absent.gguf", "/no/such/file.gguf", "./a/b.gguf", "a/b/../../c.gguf", "a/b/c.bin"])
def test_a_name_that_is_no_file_is_refused(name):
    with pytest.raises(UsageError, match="no model file"), embedded.serve(name):
        pass


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(UsageError, match=r'pip install "\.\[local\]"'), embedded.serve():
        pass
