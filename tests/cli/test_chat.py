import json
import shlex
import signal
import socket
import sys
from pathlib import Path

import pexpect
import pytest

from cuecard.testing import call
from tests.support import mcp_shop
from tests.support.cli import BIN, Shell, read_until
from tests.support.provider import DROP, Raw
from tests.support.provider_talk import chunk

DESK = """
dialog main do
  agentloop(LLM.prompt(text: "system: Run the desk.", tools: [
    %{type: "task", task: "rooms"}, %{type: "dialog", dialog: "book"}, %{type: "dialog", dialog: "leave"}
  ]))
  say "Bye."
  close
end

declare task rooms, description: "Count the free rooms", in: %{type: "object"}, out: %{type: "string"}
task rooms, do: return "two free"

declare dialog book, description: "Book a room"
dialog book do
  log "booking began"
  ask "Your name?"
  invoke confirm
end

dialog confirm do
  ask "Shall I book?", expecting: ["Yes", "No"]
  say "Booked."
end

declare dialog leave, description: "The guest leaves"
dialog leave, do: continue
"""
ECHO = 'dialog main do\n  ask "Well?"\n  say "Got #{answer}"\n  invoke main\nend\n'


@pytest.fixture
def shell(tmp_path):
    shell = Shell(tmp_path)
    shell.write("desk/main.bubble", DESK)
    shell.write("echo.bubble", ECHO)
    return shell


def complaints(result):
    return [line for line in result.stderr.splitlines() if not line.startswith(("To resume: ", "There is no conv"))]


def test_a_pipe_gets_each_reply_once_with_tools_and_handoffs(shell, provider):
    shell.use(
        provider.script("Hello there.", ["One moment.", call("rooms")], "Two.", call("book"), "Done.", call("leave"))
    )
    result = shell.run("cuecard", "chat", "desk", input="Any rooms?\nBook one\nAda\nyes\nbye\nnever read\n")
    assert result.stdout.splitlines() == [
        *("Hello there.", "One moment.", "[tool] rooms", "[done] rooms: two free", "Two."),
        *("[handoff] book", "Your name?", "Shall I book?", "[Yes] [No]", "Booked.", "[back from] book", "Done."),
        *("[handoff] leave", "Bye."),
    ]
    assert (result.returncode, complaints(result)) == (0, ["[log] booking began"])


def test_killed_in_a_nested_dialog_of_a_handoff_it_resumes_at_that_question(shell, provider):
    provider.script("Hello.", call("book"), "Enjoy your stay.")
    with shell.start(
        "cuecard", "chat", "desk", "--base-url", provider.url, "--model", "m", "--db", "my chats.db"
    ) as chat:
        resume = shlex.split(chat.stderr.readline().removeprefix("To resume: "))
        chat.stdin.write("A room please\nAda\n")
        read_until(chat.stdout, "[Yes] [No]")
        chat.send_signal(signal.SIGKILL)
        assert chat.wait() == -signal.SIGKILL
    result = shell.run(*resume, input="Yes\n")
    assert result.stdout.splitlines() == [
        "Shall I book?",
        "[Yes] [No]",
        "Booked.",
        "[back from] book",
        "Enjoy your stay.",
    ]
    assert (result.returncode, result.stderr.count("\n"), len(provider.requests)) == (0, 1, 3)
    transcript = provider.requests[-1]["messages"][-1]["content"]
    assert [transcript.count(said) for said in ("Your name?", "Ada", "Shall I book?", "Booked.")] == [1, 1, 1, 1]


def test_json_is_the_bots_actions_and_nothing_else(shell, provider):
    shell.use(provider.script("Hello.", call("book")))
    result = shell.run("cuecard", "chat", "desk", "--json", "--conversation", "c1", input="Book\n")
    actions = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(one["sender"], one["payload"]["message"]) for one in actions] == [("bot", "Hello."), ("bot", "Your name?")]
    assert "There is no conversation `c1` yet" in result.stderr


def test_input_as_people_save_it_and_output_that_stays_text(shell):
    result = shell.run("cuecard", "chat", "echo.bubble", input="\ufeffone\r\n\r\n\x1b[2J\udcff\n/help\nlast")
    got = [line for line in result.stdout.splitlines() if line != "Well?"]
    assert got == ["Got one", "Got \ufffd[2J\ufffd", "Got /help", "Got last"]


def test_the_default_database_is_private_and_keeps_bots_apart(shell):
    for name in ("a", "b"):
        shell.write(f"{name}/main.bubble", 'dialog main do\n  n = (n || 0) + 1\n  remember n\n  say "#{n}"\nend\n')
    assert [shell.run("cuecard", "chat", name, "--user", "ada").stdout for name in "aab"] == ["1\n", "2\n", "1\n"]
    [database] = shell.folder.rglob("cuecard.db")
    assert (database.stat().st_mode & 0o777, database.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert not (shell.folder / "cache").exists()


def test_media_widgets_and_buttons_are_text_and_a_title_presses_a_button(shell):
    shell.write(
        "show.bubble",
        """dialog main do
          show image("https://example.com/a.png"), caption: "A mug"
          show location([4.9, 52.4])
          show template("gallery", [%{title: "Blue", buttons: [%{title: "Buy"}]}, 7])
          buttons "Pick" do
            "Site" -> open("https://example.com")
            "Pay now" -> event("paid", 5)
          end
          await event("paid")
          ask "Paid #{event.payload}. Size?", expecting: input_method("item_picker", items: ["S", %{title: "L"}])
        end""",
    )
    assert shell.run("cuecard", "chat", "show.bubble", input="pay now\n").stdout.splitlines() == [
        *("[image] A mug https://example.com/a.png", "[location] 52.4, 4.9", "Blue", "[Buy]"),
        *("Pick", "[Site: https://example.com] [Pay now]", "Paid 5. Size?", "[item_picker] [S] [L]"),
    ]


def test_a_timer_fires_and_closes_the_chat_while_input_stays_open(shell):
    shell.write(
        "t.bubble", 'dialog main do\n  ask "There?", timeout: 0.05, default: "no"\n  say answer\n  close\nend\n'
    )
    with shell.start("cuecard", "chat", "t.bubble") as chat:
        assert (chat.wait(), chat.stdout.read(), chat.stderr.read().count("\n")) == (0, "There?\nno\n", 1)


def test_ctrl_c_and_a_closed_pipe_end_it_quietly(shell):
    with shell.start("cuecard", "chat", "echo.bubble") as chat:
        read_until(chat.stdout, "Well?")
        chat.send_signal(signal.SIGINT)
        assert (chat.wait(), chat.stderr.read().count("\n")) == (130, 1)
    with shell.start("cuecard", "chat", "echo.bubble") as chat:
        read_until(chat.stdout, "Well?")
        chat.stdout.close()
        chat.stdin.write("hello\n")
        assert (chat.wait(), chat.stderr.read().count("\n")) == (1, 1)


def test_script_errors_name_a_file_that_opens_from_here(shell):
    shell.write("bad/main.bubble", 'dialog main do\n  say "hi"\n')
    result = shell.run("cuecard", "chat", "bad")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("bad/main.bubble:1:")
    assert "`end`" in result.stderr
    assert "dialog main do" in result.stderr

    shell.write("bad/main.bubble", 'dialog main do\n  fatal "one"\n  dialog __error__, do: fatal "two"\nend\n')
    result = shell.run("cuecard", "chat", "bad")
    assert result.returncode == 1
    assert complaints(result) == ["[warning] bad/main.bubble:2:3: one", "bad/main.bubble:3:25: two"]


def test_a_failing_provider_gives_one_message_and_the_turn_is_taken_up_later(shell, provider):
    shell.use(provider.script("Hello."))
    chat = ("cuecard", "chat", "desk", "--conversation", "c1")
    assert shell.run(*chat).stdout == "Hello.\n"

    provider.key, shell.env["CUECARD_API_KEY"] = "right", "wrong-key-123456"
    refused = shell.run(*chat, input="Any rooms?\n")
    assert (refused.returncode, len(complaints(refused))) == (1, 1)
    assert "key" in complaints(refused)[0]
    assert "wrong-key" not in refused.stderr

    shell.write("site/sitecustomize.py", "from cuecard.models.http import retry\nretry.LONGEST_BACKOFF = 0")
    shell.env["PYTHONPATH"] = "site"
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        unreachable = shell.run(*chat, "--base-url", f"http://{address}/v1?token=hush")
    assert (unreachable.returncode, len(complaints(unreachable))) == (1, 1)
    assert address in complaints(unreachable)[0]
    assert "hush" not in unreachable.stderr

    shell.env["CUECARD_API_KEY"] = "right"
    provider.script(Raw([chunk(content="Half an ans"), DROP]), "Two.")
    assert shell.run(*chat).stdout == "Two.\n"
    assert [message["content"] for message in provider.requests[-1]["messages"][-2:]] == ["Hello.", "Any rooms?"]


@pytest.mark.parametrize("bot", [["echo.bubble"], []])
def test_a_corrupt_database_gives_one_message_and_is_left_alone(shell, bot):
    shell.write("c.db", "not a database " * 100)
    result = shell.run("cuecard", "chat", *bot, "--db", "c.db")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "c.db is damaged" in result.stderr
    assert (shell.folder / "c.db").read_text() == "not a database " * 100


def test_without_a_bot_it_is_a_stored_agent_with_mcp_and_memory(shell, provider):
    liking = call("memory_remember", content="Likes blue", type="preference")
    shell.use(provider.script([call("shop__search", query="mug"), liking], "Found it.", "Blue."))
    server = "shop=" + shlex.join([sys.executable, str(Path(mcp_shop.__file__))])
    first = shell.run("cuecard", "chat", "--mcp", server, "--memory", "--conversation", "c1", input="A blue mug?\n")
    assert '[tool] shop__search {"query": "mug"}' in first.stdout
    assert (first.returncode, first.stdout.splitlines()[-1]) == (0, "Found it.")

    second = shell.run("cuecard", "chat", "--memory", "--conversation", "c1", input="Which colour?\nAnd now?\n")
    system, question = provider.requests[2]["messages"][:2]
    assert ("- Likes blue" in system["content"], question["content"]) == (True, "A blue mug?")
    assert (second.stdout, second.returncode, len(complaints(second))) == ("Blue.\n", 1, 1)  # the script ran out


def test_on_a_terminal_it_renders_markdown_and_ends_by_saying_how_to_resume(shell, provider):
    shell.use(provider.script("Hello **there**.", call("book")))
    with shell.terminal("cuecard", "chat", "desk", "--conversation", "c1") as chat:
        chat.expect_exact("Hello \x1b[1mthere")
        chat.sendline("Book")
        chat.expect_exact("[handoff] book")
        chat.expect_exact("Your name?")
        chat.sendintr()
        chat.expect_exact("To resume: cuecard chat desk --conversation c1")
        chat.expect(pexpect.EOF)
        assert chat.wait() == 130


def test_on_a_terminal_a_customers_text_is_repeated_as_typed(shell):
    shell.write("bold.bubble", 'dialog main, do: say "Hi **#{ask("Name?")}**."')
    with shell.terminal("cuecard", "chat", "bold.bubble") as chat:
        chat.expect_exact("Name?")
        chat.sendline("__init__")
        chat.expect_exact("Hi \x1b[1m__init__")


def test_the_command_to_resume_works_where_cuecard_is_not_on_the_path(tmp_path):
    shell = Shell(tmp_path)
    shell.write("ask.bubble", 'dialog main, do: ask "Name?"')
    shell.env["PATH"] = str(tmp_path)
    assert shell.run("cuecard", "chat", "ask.bubble").stderr.startswith(f"To resume: {BIN / 'cuecard'} chat ask.bubble")


def test_the_terminal_shows_each_repair(shell, provider):
    changed = call("change_answer", question=1, value="1043")
    shell.use(provider.script(call("refund"), changed, "Five days.", call("cancel_dialog"), "Anything else?"))
    lines = ["A refund", "1042", "It leaks", "sorry, I meant 1043", "how long does it take?", "actually cancel that"]
    result = shell.run("cuecard", "chat", str(Path(__file__).parents[2] / "examples/shop"), input="\n".join(lines))
    assert [line for line in (result.stdout + result.stderr).splitlines() if "[repair]" in line] == [
        "[repair] change: Which order would you like refunded? 1043",
        "[repair] side answer",
        "[repair] cancel",
    ]
    assert "Refund $48 for order 1043?" in result.stdout
