"""The transcripts, the tutorial and the recipes run from the text of their pages."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from cuecard import Bot
from cuecard.testing import ScriptedModel, call
from tests.support.bot_tests import cuecard
from tests.support.cli import Shell
from tests.support.manual import blocks
from tests.support.serving import Served

ROOT = Path(__file__).parent.parent
README, TUTORIAL, RECIPES = ROOT / "README.md", ROOT / "docs/tutorial.md", ROOT / "docs/recipes.md"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(page):
    """Save each block that has a file's name after its language."""
    for file, text in blocks(page, "(?:csv|yaml|elixir|markdown|python)"):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(text, "utf-8")


def commands(page, mark):
    """The arguments of each `cuecard` command in the shell block that has this mark."""
    lines = dict(blocks(page, "sh"))[mark].splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("cuecard ")]


def turns(transcript):
    return [line.split(maxsplit=1) for line in transcript.splitlines()]


def test_the_readmes_conversation_survives_a_kill(tmp_path, provider):
    [(_, script)], [(_, transcript)] = blocks(README, "elixir"), blocks(README, "text")
    greeting, closing = (text for speaker, text in turns(transcript) if speaker == "model")
    shell = Shell(tmp_path)
    shell.write("shop.bubble", script)
    shell.use(provider.script(greeting, call("refund"), call("change_answer", question=1, value="1043"), closing))
    before, after = transcript.split("        (the process is killed and started again)\n")
    for part in (before, after):
        with shell.start("cuecard", "chat", "shop.bubble", "--conversation", "c1", "--json") as chat:
            actions = map(json.loads, chat.stdout)
            said = (action["payload"]["message"] for action in actions if action["type"] == "text")
            for speaker, text in turns(part):
                if speaker == "user":
                    chat.stdin.write(f"{text}\n")
                else:
                    assert next(said) == text
            chat.kill()
    assert len(provider.requests) == 4


def test_the_conversation_about_repair_is_the_shops():
    [(_, transcript)] = blocks(ROOT / "docs/repair.md", "text")
    [side_answer] = (text for speaker, text in turns(transcript) if speaker == "model")
    refund, change = call("refund", order=1042, reason="it leaks"), call("change_answer", question=1, value="1043")
    with Bot.load(ROOT / "examples/shop", client=ScriptedModel(refund, change, side_answer, "Anything else?")) as bot:
        chat, heard = bot.conversation(), []
        chat.start()
        for text in (text for speaker, text in turns(transcript) if speaker == "user"):
            heard += [text, *(action.payload.message for action in chat.send(text) if action.type == "text")]
    assert heard == [*(text for _, text in turns(transcript)), "Anything else?"]


def test_the_tutorial():
    assert cuecard("new", "reception").exit_code == 0
    main = Path("reception/main.bubble")
    without_comments = re.sub(r"(?m)^#.*\n\n", "", main.read_text("utf-8"))
    write_files(TUTORIAL)
    assert main.read_text("utf-8") == without_comments
    checked, tested = (cuecard(*command) for command in commands(TUTORIAL, "run"))
    assert (checked.exit_code, tested.exit_code) == (0, 0), checked.output + tested.output
    assert "Saturday's hours" in tested.output

    with Bot.load("reception", client=ScriptedModel(call("take_message")), store="reception.db") as bot:
        bot.conversation().send("I would like to leave a message.")
    main.write_text(without_comments.replace("What should I pass on?", "What is your message?"), "utf-8")
    [deploy] = commands(TUTORIAL, "deploy")
    assert "1 will stay" in cuecard(*deploy).output


@pytest.mark.parametrize("bot", ["identify", "pay", "faq", "desk"])
def test_a_recipes_bot_has_no_problem_and_passes_its_tests(bot):
    write_files(RECIPES)
    shutil.copy("identify/app.yaml", "pay")
    assert cuecard("check", bot).output == "No problems found.\n"
    result = cuecard("test", bot, "--restart-everywhere")
    assert result.exit_code == 0, result.output


def test_the_recipes_for_a_site_and_a_backup(provider, monkeypatch):
    write_files(RECIPES)
    monkeypatch.setenv("CUECARD_TOKEN_SECRET", secret := "0123456789abcdef" * 4)
    token = runpy.run_path("tokens.py")["chat_token"]("c-1", "Ada")
    [[_, *serve]], [backup], [restore] = (commands(RECIPES, mark) for mark in ("site", "backup", "restore"))
    [(_, tag)] = blocks(RECIPES, "html")
    provider.script(call("knowledge_search", query="return a lamp"), "Yes, within 30 days.", "You are welcome.")
    env = {"CUECARD_TOKEN_SECRET": secret, "CUECARD_BASE_URL": provider.url, "CUECARD_MODEL": "m"}
    with Served(*serve, env=env) as server:
        server.http.headers["Origin"] = "http://localhost:8001"
        assert "javascript" in server.http.get(re.search(r':8000(.*?)"', tag)[1]).headers["content-type"]
        assert server.http.post("/conversations", json={}).status_code == 401
        server.http.headers["Authorization"] = f"Bearer {token}"
        id = server.http.post("/conversations", json={}).json()["id"]
        reply = server.http.post(f"/conversations/{id}/messages", json={"text": "Can I return a lamp?"}).json()
        assert reply["actions"][-1]["payload"]["sources"][0]["url"] == "https://shop.example/help/returns"
        assert id in cuecard("conversations", "list", "--user", "c-1", "--db", "chats.db").output

        assert cuecard(*backup).exit_code == 0
        assert "welcome" in server.http.post(f"/conversations/{id}/messages", json={"text": "Thanks."}).text
        server.stop()
    assert cuecard(*restore).exit_code == 0
    restored = cuecard("conversations", "show", id, "--db", "chats.db").output
    assert "within 30 days" in restored and "Thanks." not in restored


def test_the_recipe_for_fastapi(provider):
    source = dict(blocks(RECIPES, "python"))["app.py"]
    Path("app.py").write_text(source.replace("http://127.0.0.1:1234/v1", provider.url), "utf-8")
    provider.script(call("my_orders"), lambda request: f"You have {request.messages[-1].text}.")
    question = {"id": "m1", "text": "What have I ordered?"}
    with TestClient(runpy.run_path("app.py")["app"]) as browser:
        assert browser.post("/chat", json=question, headers={"Session": "unknown"}).status_code == 401
        for _ in ("first", "retry"):
            reply = browser.post("/chat", json=question, headers={"Session": "ben-session"})
            assert reply.json() == {"answer": "You have [1043]."}
    assert len(provider.requests) == 2
