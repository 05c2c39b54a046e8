import asyncio
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing, suppress
from contextvars import ContextVar
from random import Random

import pytest

from cuecard import Agent, Client, ToolRegistry, idempotency_key
from cuecard.errors import ContextOverflowError, ProviderError, StorageError, UsageError
from cuecard.messages import ToolCall
from cuecard.testing import ScriptedModel, call


@pytest.fixture
def stored(tmp_path):
    return {"store": tmp_path / "chats.db", "conversation_id": "c1"}


def contents(agent):
    return [message.content for message in agent.messages]


def test_a_new_agent_goes_on_with_the_conversation_under_its_new_prompt(stored):
    first = Agent(ScriptedModel("One", "Three"), system_prompt="Old", **stored)
    first.trigger("1")
    second = Agent(ScriptedModel("Two"), system_prompt="New", **stored)
    second.trigger("2")
    assert contents(second) == contents(first) == ["New", "1", "One", "2", "Two"]
    assert Agent(None, store=stored["store"]).messages == []


def test_edits_are_stored(stored):
    agent = Agent(ScriptedModel("One", "Two"), **stored)
    agent.trigger("1")
    agent.messages[0].content = "Edited"
    agent.trigger("2")
    assert contents(Agent(None, **stored)) == ["Edited", "One", "2", "Two"]
    Agent(None, **stored).set_messages([])
    assert Agent(None, **stored).messages == []


def test_compaction_deletes_nothing_from_the_store(stored):
    def reply(request):
        return "Summary" if "Summarize" in request.messages[-1].text else "Ok"

    for n in range(12):
        Agent(ScriptedModel(reply, reply), max_tokens=300, **stored).trigger(f"fact {n} " * 20)
    assert "fact 0 " not in json.dumps(Agent(None, **stored).messages)
    with closing(sqlite3.connect(stored["store"])) as store:
        kept = b"".join(body for (body,) in store.execute("SELECT body FROM messages"))
    assert [kept.count(f"fact {n} ".encode()) for n in range(12)] == [20] * 12


def test_a_damaged_conversation_raises_and_does_not_open_as_empty(stored):
    Agent(ScriptedModel("One"), **stored).trigger("1")
    with closing(sqlite3.connect(stored["store"])) as store, store:
        store.execute("UPDATE conversations SET state = x'00'")
    with pytest.raises(StorageError, match="damaged"):
        Agent(ScriptedModel("Two"), **stored).trigger("2")


PROGRAM = """
import os, signal, sys
from cuecard import Agent, Client, ToolRegistry, idempotency_key

url, store, idempotent, first = sys.argv[1:]
tools = ToolRegistry()
tools.add("look", "Look", {}, lambda _: print("look", flush=True))

@tools.tool(idempotent=idempotent == "True")
def pay():
    print(idempotency_key(), flush=True)
    if first == "True":
        os.kill(os.getpid(), signal.SIGKILL)
    return "paid"

agent = Agent(Client(url), tools=tools, store=store, conversation_id="c1")
agent.trigger("Pay") if first == "True" else agent.resume()
"""


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_kill_inside_a_tool(provider, stored, idempotent):
    def run(first):
        command = [sys.executable, "-c", PROGRAM, provider.url, stored["store"], str(idempotent), str(first)]
        return subprocess.run(command, capture_output=True, text=True)

    provider.script([call("look"), call("pay")], "Done")
    killed, resumed = run(True), run(False)
    look, key = killed.stdout.split()
    assert (killed.returncode, look, resumed.stderr) == (-signal.SIGKILL, "look", "")
    assert resumed.stdout.split() == ([key] if idempotent else [])
    assert ("paid" if idempotent else "outcome unknown") in provider.requests[1]["messages"][-1]["content"]


class TestApproval:
    @pytest.fixture
    def bank(self):
        tools = ToolRegistry()
        tools.paid = []

        @tools.tool(approval=True)
        def pay(amount: int):
            tools.paid.append(amount)
            return "paid"

        return tools

    def test_calls_are_decided_in_any_order_by_other_agents(self, provider, stored, bank):
        provider.script([call("pay", amount=n) for n in (1, 2, 3)], "Done")

        def agent():
            return Agent(Client(provider.url), tools=bank, **stored)

        first = agent()
        assert (len(first.trigger("Pay").tool_calls), first.stop_reason) == (3, "approval")
        one, two, three = agent().pending
        assert (one.name, one.arguments) == ("pay", {"amount": 1})
        Agent(None, **stored).approve(three.id)
        agent().deny(two.id, "Too much")
        agent().resume()
        assert (agent().pending, bank.paid) == ([one], [])
        agent().approve(one.id)
        assert (agent().resume().content, bank.paid, first.pending) == ("Done", [1, 3], [])
        results = [message["content"] for message in provider.requests[1]["messages"][-3:]]
        assert results == ["paid", "Error: the call was denied, and did not run. Too much", "paid"]

    def test_a_new_message_must_wait_and_a_decision_is_final(self, bank):
        agent = Agent(ScriptedModel(call("pay", amount=1)), tools=bank)
        agent.trigger("Pay")
        with pytest.raises(UsageError, match="approve"):
            agent.trigger("Hello?")
        agent.deny(id := agent.pending[0].id)
        with pytest.raises(UsageError, match="not pending"):
            agent.approve(id)

    def test_an_approval_covers_one_call_even_if_its_id_comes_again(self, bank):
        same = ToolCall("call_0", "pay", '{"amount": 1}')
        agent = Agent(ScriptedModel(same, same), tools=bank)
        agent.trigger("Pay", 5)
        agent.approve("call_0")
        agent.resume()
        assert (bank.paid, len(agent.pending)) == ([1], 1)

    @pytest.mark.parametrize(
        "edit", [list.clear, lambda messages: messages[-1].tool_calls[0].function.arguments.update(amount=99)]
    )
    def test_an_approval_does_not_outlive_an_edit_of_its_call(self, bank, edit):
        agent = Agent(ScriptedModel(call("pay", amount=1), "Hello"), tools=bank)
        agent.trigger("Pay")
        agent.approve(agent.pending[0].id)
        edit(agent.messages)
        with pytest.raises(UsageError, match="no unfinished turn"):
            agent.resume()
        assert (agent.trigger("Hi").content, bank.paid) == ("Hello", [])

    def test_bad_arguments_go_back_to_the_model_and_not_to_a_person(self, bank):
        agent = Agent(ScriptedModel(call("pay", amount="lots"), "Sorry"), tools=bank)
        assert (agent.trigger("Pay").content, agent.pending) == ("Sorry", [])


class Chaos:
    """A model and tools that fail, cancel the turn and crash at random. A crash goes on from a copy of the store."""

    def __init__(self, seed, folder):
        self.random, self.folder, self.generation = Random(seed), folder, 0
        self._living, self._cancel = ContextVar("living", default=0), ContextVar("cancel")
        self._copying = threading.Lock()
        self.runs, self.keys, self.names, self.approved, self.issued = Counter(), {}, {}, set(), 0
        self.tools = ToolRegistry()
        for name in ("plain", "approval", "idempotent"):
            options = {} if name == "plain" else {name: True}
            self.tools.add(name, name, {"n": "int"}, self.work, **options)
            self.tools.add(f"{name}_async", name, {"n": "int"}, self.work_async, **options)

    @property
    def living(self):
        """The generation that this code runs in. A turn that has crashed may still be ending during the next."""
        return self._living.get()

    def mishap(self):
        roll = self.random.random()
        with self._copying:
            if self.living == self.generation and roll < 0.06:
                self.generation += 1
                with (
                    closing(sqlite3.connect(self.path(self.living))) as old,
                    closing(sqlite3.connect(self.path(self.generation))) as new,
                ):
                    old.backup(new)
        if self.living != self.generation or roll < 0.12:
            self._cancel.get()()
        return roll > 0.9

    def work(self, args):
        if self.living == self.generation:
            self.runs[args.n] += 1
            self.keys.setdefault(args.n, set()).add(idempotency_key())
        if self.mishap():
            raise RuntimeError("broke")
        return "x" * self.random.choice([0, 10, 400, 9000])

    async def work_async(self, args):
        await asyncio.sleep(0)
        return self.work(args)

    def reply(self, request):
        if self.mishap():
            return self.random.choice([ProviderError("down"), ContextOverflowError("too long"), ""])
        if not request.tools or self.random.random() < 0.3:
            return "y" * self.random.choice([5, 500])
        return [self.call() for _ in range(self.random.randint(1, 4))]

    def call(self):
        self.issued += 1
        name = self.names[self.issued] = self.random.choice([*self.tools.own, "unknown"])
        arguments = self.random.choice([json.dumps({"n": self.issued})] * 6 + ["{", "{}"])
        return ToolCall(self.random.choice(["", "call_0", f"id{self.issued}"]), name, arguments)

    def path(self, generation):
        return self.folder / f"{generation}.db"

    async def act(self):
        with self._copying:
            self._living.set(self.generation)
        model, loop = ScriptedModel(*[self.reply] * 100), asyncio.get_running_loop()
        budget = self.random.choice([0, 300, 2000])
        agent = Agent(model, self.tools, "Rules", max_tokens=budget, store=self.path(self.living), conversation_id="c")
        if pending := agent.pending:
            chosen = self.random.choice(pending)
            if self.random.random() < 0.6:
                self.approved.add(chosen.arguments.n)
                await agent.approve_async(chosen.id)
            else:
                await agent.deny_async(chosen.id)
        resuming = agent.unfinished and (agent.pending or self.random.random() < 0.8)
        self._cancel.set(lambda: loop.call_soon_threadsafe(turn.cancel))
        turn = asyncio.create_task(
            agent.resume_async() if resuming else agent.trigger_async("Go", self.random.randint(0, 4))
        )
        with suppress(asyncio.CancelledError, ProviderError):
            await turn
        return model.requests


@pytest.mark.parametrize("seed", range(20))
def test_no_mishap_makes_an_invalid_request_or_runs_a_call_twice(seed, tmp_path, provider):
    chaos = Chaos(seed, tmp_path)

    async def main():
        requests = [request for _ in range(25) for request in await chaos.act()]
        provider.script(*["Accepted"] * len(requests))
        for request in requests:
            await ScriptedModel("Accepted").reply(request)
            await Client(provider.url).reply(request)

    asyncio.run(main())
    assert chaos.runs
    for n, count in chaos.runs.items():
        assert count == 1 or chaos.names[n].startswith("idempotent")
        assert n in chaos.approved or not chaos.names[n].startswith("approval")
        assert len(chaos.keys[n]) == 1


def test_after_a_clean_exit_the_stores_one_file_holds_everything(stored, tmp_path):
    program = (
        "import sys, cuecard, cuecard.testing as t;"
        "agent = cuecard.Agent(t.ScriptedModel('One'), store=sys.argv[1], conversation_id='c1'); agent.trigger('1')"
    )
    subprocess.run([sys.executable, "-c", program, stored["store"]], check=True)
    copy = shutil.copy(stored["store"], tmp_path / "copy.db")
    assert contents(Agent(None, store=copy, conversation_id="c1")) == ["1", "One"]
