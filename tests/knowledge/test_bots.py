"""A bot with a folder of articles."""

import json
import uuid
from pathlib import Path

import pytest
from click.testing import CliRunner
from starlette.testclient import TestClient

from cuecard import Bot, Client
from cuecard.actions import decode_action
from cuecard.bots.bot import check_bot
from cuecard.cli import main
from cuecard.errors import ScriptError
from cuecard.events import Acted
from cuecard.server import create_app
from cuecard.storage import open_database
from cuecard.terminal import rendering
from cuecard.terminal.console import Console
from cuecard.testing import ScriptedModel, call
from tests.support.bots import Chat, Crash, Forgetful

SHOP = Path(__file__).parents[2] / "examples/shop"
RETURNS = {"source": "returns.md", "title": "Returns and refunds", "url": "https://shop.example/help/returns"}
SEARCHING = """
dialog main do
  ask "What?"
  _found = Knowledge.search(answer, limit: 1)
  say join(pluck(_found, "text"), "")
  invoke main
end
"""


def search(query):
    return call("knowledge_search", query=query)


def payloads(chat, type):
    return [action.payload for action in chat.actions if action.type == type]


@pytest.fixture
def bot(folder):
    """Writes files beside the folder `help`, or into it, and gives the bot's folder."""
    return lambda files: folder({f"../bot/{name}": text for name, text in files.items()}).parent / "bot"


@pytest.mark.parametrize("kind", [Bot, Forgetful])
def test_a_reply_has_sources_and_each_search_is_on_record(kind, database):
    replies = search("return"), "Within 30 days.", search("parrots"), "I do not know."
    chat = Chat(SHOP, *replies, kind=kind, store=database).start()
    chat.user("How long can I return it?")
    assert payloads(chat, "text") == [{"message": "Within 30 days.", "sources": [RETURNS]}]
    assert payloads(chat, "search") == [{"query": "return", "found": True}]
    chat.user("Do you sell parrots?")
    assert payloads(chat, "text") == [{"message": "I do not know."}]
    assert payloads(chat, "search") == [{"query": "parrots", "found": False}]


@pytest.mark.parametrize("kind", [Bot, Forgetful])
def test_a_side_question_in_a_handoff_is_answered_from_the_articles(kind, database):
    chat = Chat(SHOP, call("refund", order=1042, reason="it leaks"), kind=kind, store=database).start()
    chat.user("Refund 1042, it leaks").bot("Refund $35 for order 1042?")
    chat.model.script(search("How long does a refund take?"), "Up to five working days.")
    chat.user("How long does a refund take?").bot("Up to five working days.", "Refund $35 for order 1042?")
    assert [payload.sources for payload in payloads(chat, "text")] == [[RETURNS], []]
    chat.model.script("Anything else?")
    chat.user("Yes").bot("Done: $35 is on its way back to you.", "Anything else?")
    assert [payload.sources for payload in payloads(chat, "text")] == [[], []]
    assert "five working days" in chat.sent()[-1][1] and "knowledge_search" not in chat.sent()[-1][1]


def test_sources_survive_a_crash_between_the_search_and_the_reply(database):
    chat = Chat(SHOP, search("return"), Crash(), "Within 30 days.", store=database).start()
    with pytest.raises(Crash):
        chat.user("How long can I return it?")
    assert payloads(chat.restart().wait(), "text") == [{"message": "Within 30 days.", "sources": [RETURNS]}]
    with database.transaction(write=False) as connection:
        stored = connection.execute("SELECT body FROM actions").fetchall()
    assert [decode_action(bytes(body)).type for (body,) in stored].count("search") == 1


def test_a_script_searches_in_the_language_of_its_conversation(bot):
    articles = {"help/en.md": "# A\nPayPal works.", "help/nl.md": "---\nlocale: nl\n---\n# A\nPayPal kan wel."}
    chat = Chat(bot({"main.bubble": SEARCHING} | articles), kind=Forgetful)
    chat.start().user("PayPal").bot("A\n\nPayPal works.", "What?")
    chat.switch(id="c2", locale="nl").start().user("PayPal").bot("A\n\nPayPal kan wel.", "What?")
    assert payloads(chat.user("parrots"), "search") == [{"query": "parrots", "found": False}]


def test_a_completion_has_sources_from_each_of_its_folders(bot):
    script = """dialog main do
      _tools = [%{type: "knowledge", folder: "help"}, %{type: "knowledge", folder: "legal/terms"}]
      _reply = LLM.complete(LLM.prompt(text: "Which law?", tools: _tools))
      say join(pluck(_reply.sources, "source"), ", ")
    end"""
    folder = bot({"main.bubble": script, "help/a.txt": "Free.", "legal/terms/b.txt": "Dutch law applies."})
    Chat(folder, call("knowledge_search_legal_terms", query="law"), "Dutch law.").start().bot("b.txt")


def test_no_value_can_choose_a_folder(bot):
    script = 'dialog main do\n  ask "Where?"\n  Knowledge.search("pay", folder: answer)\nend'
    chat = Chat(bot({"main.bubble": script, "staff/pay.txt": "Pay is low."}))
    chat.start().user("staff").fails(3, "names no folder of articles `staff`")


def test_a_deploy_brings_new_articles_to_a_waiting_conversation_and_stores_none(bot, tmp_path):
    folder = bot({"main.bubble": SEARCHING, "help/faq.csv": "question,answer\nCost?,Nine dollars"})
    chat = Chat(folder, store=tmp_path / "chats.db").start().user("cost").bot("Cost?\n\nNine dollars", "What?")
    bot({"help/faq.csv": "question,answer\nCost?,Four dollars"})
    chat.restart().user("cost").bot("Cost?\n\nFour dollars", "What?")
    with open_database(tmp_path / "chats.db").transaction(write=False) as connection:
        [stored] = connection.execute("SELECT * FROM programs").fetchall()
    assert "Knowledge.search" in repr(tuple(stored)) and "dollars" not in repr(tuple(stored))


@pytest.mark.parametrize("script", ["main.bubble", "scripts/main.bubble"])
def test_check_names_a_file_that_gives_no_text(bot, script):
    folder = bot({script: SEARCHING, "help/a.md": "Fine.", "help/b.md": " ", "help/c.csv": b"caf\xe9"})
    result = CliRunner().invoke(main, ["check", str(folder)])
    assert result.exit_code == 0
    assert result.output.splitlines() == [
        f"{folder}/help/b.md:1:1: warning: the file gives no text",
        f"{folder}/help/c.csv:1:1: warning: the file gives no text: this is not UTF-8 text; save the file as UTF-8",
        "2 warnings",
    ]


@pytest.mark.parametrize("name", ["hlep", ".", "..", "../help", "/etc", "linked"])
def test_a_folder_must_be_inside_the_bot(bot, name):
    folder = bot({"main.bubble": f'dialog main do\n  Knowledge.search("a", folder: "{name}")\nend'})
    (folder / "linked").symlink_to(folder.parent / "help")
    assert [(str(one.place), one.severity) for one in check_bot(folder)] == [("main.bubble:2:3", "error")]
    with pytest.raises(ScriptError, match="folder"):
        Bot.load(folder)


def test_guided_calls_search_for_a_side_question_that_no_task_suits(provider):
    chat = Bot.load(SHOP, client=Client(provider.url, tool_calls="guided"), model="m").conversation()
    chat.start()
    provider.script('{"intent": "refund"}', '{"order": 1042}')
    chat.send("Refund 1042")
    provider.script('{"intent": "question"}', '{"intent": "refund"}', "Up to five working days.")
    aside, question = (one.payload for one in chat.send("How long does a refund take?") if one.type == "text")
    assert (aside.sources, question.message) == ([RETURNS], "What is wrong with the kettle?")


@pytest.mark.parametrize("streamed", [True, False])
def test_the_terminal_shows_a_source_below_its_reply(streamed, capsys):
    chat, console = Chat(SHOP, search("return"), "Within 30 days.").start(), Console()
    with rendering.turn(console) as show:
        if streamed:
            chat.conversation.send("How long?", on_event=show)
        else:
            show(Acted(chat.user("How long?").actions[-1]))
    assert capsys.readouterr().out.endswith(f"Within 30 days.\n[source] Returns and refunds: {RETURNS['url']}\n")


def test_a_visitor_gets_sources_over_ag_ui_and_no_record_of_the_search():
    with (
        Bot.load(SHOP, client=ScriptedModel(search("return"), "Within 30 days.")) as shop,
        TestClient(create_app(shop, key="k" * 32, public=True), "http://127.0.0.1") as http,
    ):
        messages = [{"id": "1", "role": "user", "content": "How long can I return it?"}]
        stream = http.post("/ag-ui", json={"threadId": str(uuid.uuid4()), "runId": "r", "messages": messages}).text
    events = [json.loads(line.removeprefix("data: ")) for line in stream.splitlines() if line.startswith("data: ")]
    *_, question, answer = (event for event in events if event["type"] == "TEXT_MESSAGE_END")
    assert "metadata" not in question and answer["metadata"] == {"sources": [RETURNS]}
    assert {event["value"]["type"] for event in events if event["type"] == "CUSTOM"} == {"text"}


def test_a_bot_without_a_store_embeds_once_and_its_tests_never(bot, provider, monkeypatch):
    test = 'test "asks" do\n  say "refund"\n  expect "days"\nend'
    folder = bot(
        {"main.bubble": SEARCHING + test, "app.yaml": "embedding: openai:e", "help/a.txt": "Refunds take days."}
    )
    monkeypatch.setenv("CUECARD_BASE_URL", provider.url)
    assert CliRunner().invoke(main, ["test", str(folder)]).exit_code == 0
    assert provider.embeddings.texts == []
    for _ in range(2):
        Chat(folder).start().user("my money").bot("a\n\nRefunds take days.", "What?")
    assert provider.embeddings.texts.count("a\nRefunds take days.") == 1
