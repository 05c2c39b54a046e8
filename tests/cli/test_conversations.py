import asyncio
import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from cuecard import Agent, ToolRegistry
from cuecard.cli import main
from cuecard.errors import ProviderError
from cuecard.testing import ScriptedModel, call

SCRIPT = """
dialog main do
  user.secret = ask "Secret?"
  remember user.secret
  if user.id == "u2", do: emit "reminder", nil, in: "7d"
  agentloop(LLM.prompt(text: "system: Help.", memory: true, tools: [%{type: "dialog", dialog: "bye"}]))
end

declare dialog bye, description: "Goodbye"
dialog bye, do: continue
"""


@pytest.fixture
def db(play, tmp_path):
    chat = play(SCRIPT, store=tmp_path / "chats.db")
    for id, user in [("c1", "u1"), ("c2", "u2"), ("c3", None)]:
        chat.model.script(call("memory_remember", content=f"likes teapot{id}"), "Noted")
        chat.switch(id=id, user_id=user).start().user(f"teapot{id}\n\x1b[2J")
    Agent(ScriptedModel("Hello"), store=tmp_path / "chats.db", conversation_id="a1").trigger("Hi")
    return tmp_path / "chats.db"


def run(db, *arguments, fails=False):
    result = CliRunner().invoke(main, ["conversations", *arguments, "--db", str(db)], catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output.splitlines()


def ids(db, *options):
    return [line.split()[0] for line in run(db, "list", *options)]


def kept(db):
    """The conversations of which any word is left in any table."""
    with closing(sqlite3.connect(db)) as store:
        tables = [name for (name,) in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        everything = repr([store.execute(f"SELECT * FROM {table}").fetchall() for table in tables])
    return [id for id in ("c1", "c2", "c3") if f"teapot{id}" in everything]


def test_list(db):
    assert (ids(db), ids(db, "--user", "u2"), ids(db, "--limit", "1")) == (["a1", "c3", "c2", "c1"], ["c2"], ["a1"])
    assert json.loads(run(db, "list", "--json")[-1])["user_id"] == "u1"


def test_show(db):
    assert run(db, "show", "c1") == ["bot: Secret?", "user: teapotc1", "  \ufffd[2J", "bot: Noted"]
    assert run(db, "show", "a1") == ["user: Hi", "assistant: Hello"]


def test_export(db):
    [exported] = map(json.loads, run(db, "export", "--user", "u1"))
    assert (exported["id"], len(exported["actions"]), exported["messages"][-1]["content"]) == ("c1", 3, "Noted")
    assert len(run(db, "export")) == 4


def test_deleting_takes_what_only_that_conversation_knew(db):
    run(db, "delete", "c1", "c3")
    assert (ids(db), kept(db)) == (["a1", "c2"], ["c1", "c2"])


def test_an_unknown_id_deletes_nothing(db):
    assert "no conversation `c9`" in run(db, "delete", "c1", "c9", fails=True)[0]
    assert len(ids(db)) == 4


def test_erasing_a_user_takes_their_memories_and_nobody_elses(db):
    run(db, "erase-user", "u1")
    assert (ids(db), kept(db)) == (["a1", "c3", "c2"], ["c2", "c3"])


@pytest.mark.parametrize("command", [("erase-user", "u1"), ("delete", "c9"), ("prune", "--older-than", "0s")])
def test_what_is_erased_is_in_none_of_the_stores_files(play, tmp_path, command):
    chat = play('dialog main do\n  note = ask "?"\n  ask "More?"\nend', store=tmp_path / "chats.db", id="c9")
    chat.start().user("teapot " * 2000).user("no")
    run(tmp_path / "chats.db", *command)
    assert b"teapot" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())
    chat.switch(id="c10").start().bot("?")


@pytest.mark.parametrize("charge", ["perform charge", 'http_post "https://shop.test/charge"', "LLM.complete(_clerk)"])
def test_what_was_due_in_a_backup_is_not_done_a_second_time_after_a_restore(play, tmp_path, charge):
    source = f"""dialog main do
      ask "Pay?", timeout: 60, default: "yes"
      _clerk = LLM.prompt(text: "Charge", tools: [%{{type: "task", task: "charge"}}])
      {charge}
    end
    dialog __error__, do: say error.message
    dialog __unknown__, do: perform charge"""
    tools, charged, db = ToolRegistry(), [], tmp_path / "chats.db"
    tools.add("charge", "", {}, lambda _: charged.append(1))
    chat = play(source, call("charge"), "Done", tools=tools, store=db)
    chat.now, chat.loaded.backends = 1000, SimpleNamespace(fetch=charged.append)
    chat.start()
    run(db, "restored")
    chat.wait(60)
    told = repr(chat.said) + repr(chat.model.requests)
    assert not charged and "outcome unknown: the store was restored from a backup" in told
    chat.user("Again")
    assert charged == [1]


@pytest.mark.parametrize("first", ["a repeated message", "a takeover"])
def test_a_restored_turn_runs_no_tool_when_something_else_comes_first(play, tmp_path, first):
    source = """dialog main, do: say "Hello"
    dialog trigger: "pay" do
      if message == "pay in person", do: transfer_to_operator "To pay"
      perform charge
    end
    dialog __error__, do: say error.message"""
    tools, charged, db = ToolRegistry(), [], tmp_path / "chats.db"
    tools.add("charge", "", {}, lambda _: charged.append(1))
    chat = play(source, tools=tools, store=db).start()
    chat.conversation.send("Hi", id="m1")
    asyncio.run(chat.conversation.post_async("user_message", {"text": "pay in person" if "over" in first else "pay"}))
    run(db, "restored")
    if first == "a takeover":
        chat.wait()
        operator = chat.conversation.operator("Sam")
        operator.take_over()
        operator.release()
    else:
        chat.conversation.send("Hi", id="m1")
        chat.wait()
    assert not charged and "the store was restored" in repr(chat.conversation.actions())
    chat.user("pay")
    assert charged == [1]


def test_a_visitor_is_erased_by_the_id_that_scripts_see(db):
    assert run(db, "erase-user", "c3") == ["Conversations deleted: 1. Nothing is remembered of this user."]
    for nobody in ("c3", "c1", "a1"):
        assert run(db, "erase-user", nobody)[0].startswith("Nothing was erased")
    assert (ids(db), kept(db)) == (["a1", "c2", "c1"], ["c1", "c2"])


def test_renaming_a_bot(db):
    assert "no bot `typo`" in run(db, "rename-bot", "typo", "shop", fails=True)[0]
    assert run(db, "rename-bot", "bot", "shop") == ["Conversations moved: 3"]
    assert (ids(db, "--bot", "shop"), ids(db, "--bot", "bot")) == (["c3", "c2", "c1"], [])


def test_pruning_spares_the_recent_and_those_with_a_timer(db):
    with closing(sqlite3.connect(db)) as store, store:
        store.execute("UPDATE conversations SET updated_at = updated_at - 3 * 86400 WHERE id IN ('c1', 'c2')")
    assert "unit" in run(db, "prune", "--older-than", "2", fails=True)[0]
    assert run(db, "prune", "--older-than", "2d", "--dry-run") == ["Conversations to delete: 1"]
    assert (run(db, "prune", "--older-than", "2d"), ids(db)) == (["Conversations deleted: 1"], ["a1", "c3", "c2"])


def test_a_mistyped_store_is_not_created(tmp_path):
    assert "no store" in run(tmp_path / "typo.db", "list", fails=True)[0]
    assert not list(tmp_path.iterdir())


def test_list_says_which_conversations_fail_and_why(play, tmp_path):
    script = 'dialog main do\n  if user.id == "u2", do: fatal "no\\nstock"\n'
    script += '  say LLM.complete(LLM.prompt(text: "Hi")).text\nend'
    chat = play(script, "Fine.", ProviderError("the model is down"), "Back.", store=(db := tmp_path / "chats.db"))
    chat.switch(id="fine").start().switch(id="ended", user_id="u2").start()
    with pytest.raises(ProviderError):
        chat.switch(id="stuck", user_id="u3").start()
    stuck, ended = run(db, "list", "--failing")
    assert "#3" in stuck and stuck.endswith("failed: the model is down") and ended.endswith("no stock")
    chat.wait().bot("Back.")
    assert ids(db, "--failing") == ["ended"]
