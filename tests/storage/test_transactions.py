"""Customers who use one `KV` store at the same moment."""

import asyncio
import json
import subprocess
import sys

import pytest

from cuecard import Bot, ToolRegistry
from cuecard.bots import transactions
from tests.support.bots import Crash

STORES = "- {provider: keyvalue_db, alias: db}\n- {provider: keyvalue_db, alias: own, context: user}"
CUSTOMERS = """
import asyncio, json, sys
from cuecard import Bot

bot = Bot.load(sys.argv[1], store=sys.argv[2])
chats = [bot.conversation() for _ in range(5)]
for chat in chats:
    chat.start()
print(flush=True)
input()

async def count(chat):
    return [action.payload.message for _ in range(4) for action in await chat.send_async("go") if action.type == "text"]

async def main():
    print(json.dumps(sum(await asyncio.gather(*map(count, chats)), [])))

asyncio.run(main())
"""


def write_bot(folder, lines):
    folder.mkdir()
    (folder / "main.bubble").write_text(f"dialog main, do: return\ndialog __unknown__ do\n{lines}\nend")
    (folder / "integrations.yaml").write_text(STORES)
    return folder


@pytest.fixture
def crowd(tmp_path, location):
    """Ten customers send a message at once to a bot that runs these lines. Gives what each is told."""

    def crowd(lines, tools=None):
        bot = Bot.load(write_bot(tmp_path / "bot", lines), store=location, tools=tools)
        chats = [bot.conversation(user_id=f"u{number}") for number in range(10)]

        async def send():
            return await asyncio.gather(*(chat.send_async("go") for chat in chats))

        return [[one.payload.message for one in actions if one.type == "text"] for actions in asyncio.run(send())]

    return crowd


def test_a_voucher_is_redeemed_once_and_nothing_else_happens_twice(crowd, caplog):
    tools, calls, all_here = ToolRegistry(), [], asyncio.Barrier(10)

    @tools.tool
    async def note(what: str):
        calls.append(what)
        if what == "before":
            await all_here.wait()

    lines = """say "Checking."
    perform note(what: "before")
    if KV.get(@db, "voucher") do
      say "Used."
    else
      KV.put(@db, "voucher", user.id)
      log "redeemed"
      say "Yours."
      perform note(what: "paid")
    end"""
    caplog.set_level("INFO", "cuecard.script")
    assert sorted(crowd(lines, tools)) == [["Checking.", "Used."]] * 9 + [["Checking.", "Yours."]]
    assert sorted(calls) == ["before"] * 10 + ["paid"]
    assert caplog.messages == ["redeemed"]


def test_a_read_by_a_pattern_sees_the_keys_that_others_add(crowd):
    lines = """_taken = length(KV.keys(@db, "seat/%"))
    if _taken < 3, do: KV.put(@db, "seat/#{user.id}", true)
    say _taken"""
    assert sorted(crowd(lines)) == [["0"], ["1"], ["2"]] + [["3"]] * 7


def test_a_write_before_the_first_read_is_part_of_the_transaction(crowd):
    lines = 'KV.put(@db, "last", user.id)\nKV.get(@db, "other")\nsay KV.get(@db, "last") == user.id'
    assert crowd(lines) == [["true"]] * 10


def test_two_entries_that_are_read_together_keep_their_rule(crowd):
    lines = """if !KV.get(@db, "a") && !KV.get(@db, "b") do
      KV.put(@db, if(user.id < "u5", do: "a", else: "b"), true)
      say "First."
    end"""
    assert sorted(crowd(lines)) == [[]] * 9 + [["First."]]


def test_a_counter_that_two_processes_share_gives_each_number_once(tmp_path, location, database):
    folder = write_bot(tmp_path / "bot", 'say KV.put(@db, "count", KV.get(@db, "count") + 1)')
    command = [sys.executable, "-c", CUSTOMERS, folder, location]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        for process in (one, other):
            process.stdout.readline()
        for process in (one, other):
            print(file=process.stdin, flush=True)
        numbers = [int(said) for process in (one, other) for said in json.loads(process.stdout.read())]
    assert sorted(numbers) == list(range(1, 41))


def test_a_script_reads_its_own_writes(play):
    source = """dialog main do
      repeat key in ["a", "b", "c"], do: KV.put(@db, key, 1)
      ask "?"
      KV.put(@db, "a", nil); KV.put(@db, "b", 2); KV.put(@db, "aa", 3); KV.put(@db, "d", 4, ttl: 0)
      KV.put(@own, "e", 5)
      say inspect([KV.get(@db, "a", default: 0), KV.get(@db, "e"), KV.keys(@db, "a%"), KV.get_many(@db)])
    end"""
    play(source, files={"integrations.yaml": STORES}).start().user("go").bot('[0,null,["aa"],{"aa":3,"b":2,"c":1}]')


def test_a_crash_inside_a_transaction_loses_and_repeats_nothing(play, monkeypatch):
    async def die(*_):
        raise Crash

    source = """dialog main do
      KV.put(@db, "a", 1)
      KV.put(@db, "b", KV.get(@db, "b") + 1)
      ask "?"
      say inspect(KV.get_many(@db))
    end"""
    chat = play(source, files={"integrations.yaml": STORES})
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(transactions, "_read", die)
        chat.start()
    chat.restart().wait().bot("?").user("go").bot('{"a":1,"b":1}')
