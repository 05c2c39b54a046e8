import io
import re
import threading

import pexpect
import pytest

from cuecard import ToolRegistry
from cuecard.errors import ProviderError
from cuecard.terminal.console import Console
from cuecard.terminal.text import styled
from cuecard.testing import ScriptedModel, call
from scriptling.ai.agent.interact import Agent
from tests.support.cli import Shell
from tests.support.provider import Raw
from tests.support.provider_talk import chunk

PROGRAM = """
import sys
import scriptling.ai as ai
import scriptling.ai.agent.interact as interact
import scriptling.console as console

tools = ai.ToolRegistry()
tools.add("tide", "The tide", {}, lambda _: print("measuring") or "high \\x1b]0;title\\x07")
console.main_panel().add_message(console.styled("#ff0000", "Harbour") + " desk")
agent = interact.Agent(ai.Client(sys.argv[1]), tools=tools, model="m")
agent.interact()
print("kept:", *(message.role for message in agent.messages))
"""


@pytest.fixture
def typed(monkeypatch, capsys):
    def run(session, *lines):
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
        session()
        out, err = capsys.readouterr()
        return out.splitlines(), err.splitlines()

    return run


def paying(*replies, **options):
    tools, paid = ToolRegistry(), []

    @tools.tool(approval=True)
    def pay(amount: int) -> str:
        """Pay an amount."""
        paid.append((amount, threading.current_thread()))
        return "paid"

    return Agent(ScriptedModel(*replies), tools=tools, **options), paid


def test_a_session_on_a_terminal(tmp_path, provider):
    shell, never = Shell(tmp_path), threading.Event()
    shell.write("harbour.py", PROGRAM)
    provider.script(
        ["<think>Look it up.</think>", call("tide")],
        "It is **high** [red]now[/red] <http://a/%1B[9m> \x1b[9m.",
        *(Raw([chunk(content=text), never]) for text in ("Once upon", "Long ago")),
        "Short.",
    )
    with shell.terminal("scriptling", "harbour.py", provider.url) as session:
        session.logfile_read = screen = io.StringIO()
        session.expect(r"\x1b\[38;[\d;]+mHarbour\x1b\[0m desk")
        session.expect_exact("scriptling · m")
        session.sendline("ide?\x01T")  # Ctrl-A goes to the start of the line
        for shown in ("38;5;129mLook it up.", "[done] tide: high", "\x1b[1mhigh\x1b[0m [red]now[/red]"):
            session.expect_exact(shown)
        session.sendline("A story")
        session.expect_exact("Once")
        session.send("\x1b")
        session.expect_exact("Cancelled.")
        session.sendline("Another")
        session.expect_exact("Long")
        session.sendline("Be brief")
        session.expect_exact("Cancelled.")
        session.expect_exact("\nShort.\r")
        session.send("/hi")
        session.expect_exact("messages so far")
        session.send("\t\r")
        session.expect_exact("[user] Be brief")
        session.sendintr()
        session.expect_exact("kept: user assistant tool assistant user assistant")
        session.expect(pexpect.EOF)
        assert session.wait() == 0
    never.set()
    assert "measuring" in screen.getvalue()
    assert not re.search(r"\x1b\]0|\x1b\[9m", screen.getvalue())
    assert [one["content"] for one in provider.requests[-1]["messages"] if one["role"] == "user"] == [
        "Tide?",
        "Be brief",
    ]


def test_from_a_pipe_thinking_and_failures_go_to_stderr_and_the_session_goes_on(typed):
    agent = Agent(ScriptedModel(ProviderError("down"), "<think>Hm.</think>Hi."))
    assert typed(agent.interact, "one", "", "two") == (["Hi."], ["Error: down", "Thinking: Hm."])
    assert [message.content for message in agent.messages] == ["two", "Hi."]


def test_slash_commands(typed):
    agent = Agent(model := ScriptedModel("x" * 200, "Two.", "Three."), system_prompt="Be kind.", model="a")
    lines = (
        "one",
        "/history",
        "/model b",
        "/clear",
        "/etc/hosts is odd",
        "/model none",
        "three",
        "/modle",
        "/exit",
        "no",
    )
    out, err = typed(agent.interact, *lines)
    assert out[1:4] == ["[system] Be kind.", "[user] one", f"[assistant] {'x' * 120}..."]
    assert [request.model for request in model.requests] == ["a", "b", ""]
    assert [message.text for message in model.requests[1].messages] == ["Be kind.", "/etc/hosts is odd"]
    assert err == ["There is no command /modle; did you mean `/model`?"]


def test_approval_is_asked_at_the_prompt_and_tools_run_on_the_callers_thread(typed):
    agent, paid = paying([call("pay", amount=1), call("pay", amount=2)], "One paid.")
    out, _ = typed(agent.interact, "Pay both", "Y", "too much")
    assert out[0].startswith('Allow pay {"amount": 1}?')
    assert (paid, out[-1]) == ([(1, threading.current_thread())], "One paid.")
    assert agent.messages[-2].content.endswith("too much")


def test_leaving_at_an_approval_keeps_it_for_the_next_session(typed, tmp_path):
    stored = {"store": tmp_path / "c.db", "conversation_id": "c1"}
    first, paid = paying(call("pay", amount=1), **stored)
    typed(first.interact, "Pay")
    assert (paid, len(first.pending)) == ([], 1)
    second, paid = paying("Paid.", **stored)
    assert typed(second.interact, "y")[0][-1] == "Paid."
    assert len(paid) == 1


def test_clearing_at_an_approval_drops_the_call(typed):
    agent, paid = paying(call("pay", amount=1), "Hello.")
    out, err = typed(agent.interact, "Pay", "/clear", "Hi")
    assert (out[-1], err, paid) == ("Hello.", [], [])


def test_a_failed_tool_and_the_round_limit_are_shown(typed):
    tools = ToolRegistry()
    tools.add("look", "Look", {}, lambda _: "[ERROR] " + "x" * 100)
    agent = Agent(ScriptedModel(call("look"), "So far, nothing."), tools=tools)
    assert typed(lambda: agent.interact(max_iterations=1), "Go")[0] == [
        *("[tool] look", f"[error] look: [ERROR] {'x' * 72}...", "So far, nothing."),
        "Reached the limit of 1 tool rounds. Say `continue` to go on.",
    ]


def test_a_program_can_run_the_console_itself(typed):
    console = Console()

    def answer(line):
        console.stream_start()
        for word in line.split():
            console.stream_chunk(word.upper())
        console.stream_end()

    console.set_labels("", "Echo", "")
    console.register_command("divide", "Divide", lambda text: console.add_message(styled("dim", "is"), 6 // int(text)))
    console.on_submit(answer)
    out, err = typed(console.run, "a b", "/divide 0", "/divide 2")
    assert (out, len(err)) == (["Echo: AB", "Echo: is 3"], 1)
