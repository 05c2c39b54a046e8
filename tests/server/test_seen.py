"""Each way in tells the conversation which action the sender had last been shown."""

import pexpect
import pytest

from cuecard.errors import UsageError
from tests.support.bots import seen_by_text
from tests.support.cli import Shell
from tests.support.serving import Served

ECHO = 'dialog main, do: say "Hello."\ndialog __unknown__, do: say "Got #{message}"\n'


def test_a_program_can_lower_seen_but_not_raise_it(play, tmp_path):
    chat = play(ECHO, store=tmp_path / "db").start().conversation
    chat.send("a")
    assert [action.payload.message for action in chat.send("b", id="b", seen=1)] == ["Got b"]
    chat.deliver("user_message", {"text": "c"}, seen=99)
    assert [action.payload.message for action in chat.send("b", id="b", seen=7)] == ["Got b"]
    for wrong in (-1, "2", True):
        with pytest.raises(UsageError, match="`seen` is the id of an action"):
            chat.send("d", seen=wrong)
    assert seen_by_text(tmp_path / "db") == {"a": 1, "b": 1, "c": 5}


def test_the_routes_and_ag_ui_pass_it_on(tmp_path):
    (tmp_path / "echo.bubble").write_text(ECHO)
    with Served(tmp_path / "echo.bubble", "--db", tmp_path / "db") as server:
        id = server.http.post("/conversations").json()["id"]

        def post(route, **body):
            return server.http.post(f"/conversations/{id}/{route}", json=body)

        def run(*texts):
            messages = [{"id": text, "role": "user", "content": text} for text in texts]
            server.http.post("/ag-ui", json={"threadId": id, "runId": "r", "messages": messages}).raise_for_status()

        post("messages", text="a")
        assert [one["payload"]["message"] for one in post("messages", text="b", seen=0).json()["actions"]] == ["Got b"]
        post("inputs", type="user_message", payload={"text": "c"}, seen=3)
        assert post("messages", text="refused", seen=-1).status_code == 400
        run("d", "e")
        run("d", "e", "f")  # the replies to the first run never reached this client
        post("events/paid", seen=2)
    assert seen_by_text(tmp_path / "db") == {"a": 1, "b": 0, "c": 3, "d": 7, "e": 7, "f": 7, None: 2}


def test_lines_typed_ahead_have_not_seen_the_reply_but_piped_lines_have(tmp_path):
    shell = Shell(tmp_path)
    shell.write("echo.bubble", ECHO)
    shell.run("cuecard", "chat", "echo.bubble", "--db", "piped", input="a\nb\n")
    assert seen_by_text(tmp_path / "piped") == {"a": 1, "b": 3}

    with shell.terminal("cuecard", "chat", "echo.bubble", "--db", "typed") as chat:
        chat.expect_exact("Hello.")
        chat.send("a\rb\r")
        chat.expect_exact("Got b")
        chat.sendline("c")
        chat.expect_exact("Got c")
        chat.sendeof()
        chat.expect(pexpect.EOF)
    assert seen_by_text(tmp_path / "typed") == {"a": 1, "b": 1, "c": 5}
