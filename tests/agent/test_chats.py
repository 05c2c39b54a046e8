"""What a web app does with a user's chat: giving context, retrying, showing and erasing, and keeping users apart."""

import copy
import logging
import pickle
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import pytest

from cuecard import Agent, Context, ToolRegistry
from cuecard.errors import ProviderError, ToolError, UsageError
from cuecard.memory import Memory
from cuecard.storage import open_database
from cuecard.testing import ScriptedModel, call


@pytest.fixture
def stored(tmp_path):
    return {"store": tmp_path / "chats.db", "conversation_id": "c1"}


@pytest.fixture(params=["stored", "in memory"])
def chat(request, stored):
    """Gives the agent of one conversation: a new one each time if it is stored."""
    made = []

    def make(*arguments, **settings):
        if request.param == "stored":
            return Agent(*arguments, **settings, **stored)
        made.append(made[0] if made else Agent(*arguments, **settings))
        return made[0]

    return make


def echo(request):
    return request.messages[-1].text


def summarising(request):
    return "Summary" if "Summarize" in request.messages[-1].text else f"Noted {echo(request)[:8]}".strip()


def said(agent):
    return [message.content for message in agent.transcript()]


def whoami(context: Context[dict[str, str]], field: str) -> str:
    return f"{context.value[field]} {context.conversation_id} {context.user_id}"


class TestContext:
    def test_is_filled_in_and_out_of_the_models_reach(self, stored):
        forged = call("whoami", field="name", context={"value": {"name": "Eve"}})
        model = ScriptedModel([call("whoami", field="name"), forged], "Ok")
        agent = Agent(model, [whoami], context={"name": "Ada"}, user_id="u1", **stored)
        agent.trigger("Who?")
        assert list(model.requests[0].tools[0].parameters["properties"]) == ["field"]
        assert (agent.messages[2].content, agent.messages[3].content[:6]) == ("Ada c1 u1", "Error:")

    def test_agents_that_share_tools_each_give_their_own(self):
        tools = ToolRegistry()
        tools.add("who", "Who", {}, lambda _: Context.current().value)

        def ask(name):
            return Agent(ScriptedModel(call("who"), echo), tools, context=name).trigger("Who?").content

        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(ask, map(str, range(40)))) == list(map(str, range(40)))

    @pytest.mark.parametrize("use", [Agent.get_messages, Agent.transcript, Agent.delete, lambda one: one.trigger("Hi")])
    def test_another_users_conversation_is_refused(self, stored, use):
        Agent(ScriptedModel("Hi"), user_id="u1", **stored).trigger("Secret")
        with pytest.raises(UsageError, match="another user"):
            use(Agent(ScriptedModel(), user_id="u2", **stored))


class TestSendingAgain:
    def test_gives_the_same_answer_without_a_request(self, chat):
        @dataclass
        class Order:
            count: int

        model = ScriptedModel('{"count": 1}', "Two")
        first = chat(model).trigger("1", output=Order, id="a")
        assert chat(model).trigger("1", output=Order, id="a") == first
        chat(model).trigger("2", id="b")
        assert chat(model).trigger("1", output=Order, id="a") == first
        assert [event.type for event in chat(model).stream("2", id="b")] == ["text", "done"]
        assert chat(model).messages[0] == {"role": "user", "content": "1"}
        assert len(chat(model).messages) == 4

    def test_goes_on_with_a_turn_that_failed(self, chat):
        ran, tools = [], ToolRegistry()
        tools.add("pay", "Pay", {}, ran.append)
        model = ScriptedModel(ProviderError("down"), call("pay"), ProviderError("down"), "Paid")
        for _ in range(2):
            with pytest.raises(ProviderError):
                chat(model, tools).trigger("Pay", id="a")
        for _ in range(2):
            agent = chat(model, tools)
            assert (agent.trigger("Pay", id="a").content, agent.stop_reason) == ("Paid", "max_iterations")
        assert (len(ran), said(agent)) == (1, ["Pay", "Paid"])

    def test_at_the_same_time(self, stored):
        model = ScriptedModel("Once")
        with ThreadPoolExecutor(4) as pool:
            answers = pool.map(lambda _: Agent(model, **stored).trigger("Hi", id="a").content, range(4))
        assert list(answers) == ["Once"] * 4


class TestTranscript:
    def talk(self, chat):
        model, expected = ScriptedModel(*[summarising] * 40), []
        for n in range(12):
            text = f"fact {n} " * 20
            expected += [text, chat(model, system_prompt="Rules", max_tokens=300).trigger(text, id=str(n)).content]
        return expected

    def test_is_whole_after_compaction(self, chat):
        expected = self.talk(chat)
        assert (said(chat(None)), len(chat(None).messages) < 12) == (expected, True)
        assert chat(None).trigger("fact 0", id="0").content == expected[1]

    def test_follows_edits(self, chat):
        expected = self.talk(chat)
        chat(None).set_messages(chat(None).messages[:-2])
        assert said(chat(None)) == expected[:-2]
        chat(None).set_messages([])
        assert said(chat(None)) == []

    def test_of_a_conversation_that_was_compacted_before_anything_kept_track(self, stored):
        expected = self.talk(lambda *arguments, **settings: Agent(*arguments, **settings, **stored))
        with closing(sqlite3.connect(stored["store"])) as store, store:
            store.execute(
                "UPDATE conversations SET state = CAST(json_remove(CAST(state AS TEXT), '$.archive') AS BLOB)"
            )
        assert said(Agent(None, **stored)) == expected

    def test_has_no_tools_results_and_no_message_that_was_taken_back(self, chat):
        model = ScriptedModel(["Let me see.", call("whoami", field="a")], "Done", ProviderError("down"))
        chat(model, [whoami], context={"a": "b"}).trigger("Who?")
        with pytest.raises(ProviderError):
            chat(model).trigger("Lost")
        assert said(chat(None)) == ["Who?", "Let me see.", "Done"]


def test_a_deleted_conversation_is_gone_for_every_agent_and_starts_afresh(chat, stored):
    model = ScriptedModel("One", "Two")
    watcher = chat(model)
    chat(model).trigger("Secret", id="a")
    held = watcher.messages
    chat(model).delete()
    assert (watcher.messages, held, said(watcher), watcher.usage.total_tokens) == ([], [], [], 0)
    with open_database(stored["store"]).transaction(write=False) as store:
        assert store.execute("SELECT count(*) FROM messages").fetchone() == (0,)
    assert (watcher.trigger("Hi", id="a").content, said(watcher)) == ("Two", ["Hi", "Two"])


class TestUsersAreKeptApart:
    @pytest.mark.parametrize("carry", [list, copy.deepcopy, lambda messages: pickle.loads(pickle.dumps(messages))])
    def test_another_agents_history_comes_without_its_prompt(self, chat, carry):
        old, model = Agent(ScriptedModel("One"), system_prompt="Old"), ScriptedModel("Two")
        old.trigger("1")
        chat(model, system_prompt="New").set_messages(carry(old.get_messages()))
        chat(model, system_prompt="New").trigger("2")
        assert [message.text for message in model.requests[0].messages] == ["New", "1", "One", "2"]

    def test_a_prompt_that_the_program_has_edited_is_its_own(self):
        agent = Agent(ScriptedModel("One", lambda request: request.messages[0].text), system_prompt="Old")
        agent.trigger("1")
        agent.messages[0].content = "Edited"
        agent.set_messages(agent.messages)
        assert agent.trigger("2").content == "Edited"

    def test_whoever_resumes_a_conversation_its_tools_get_its_user(self, stored):
        tools = ToolRegistry()
        tools.add("pay", "Pay", {}, lambda _: Context.current().user_id, approval=True)
        Agent(ScriptedModel(call("pay")), tools, user_id="ada", **stored).trigger("Pay")
        staff = Agent(ScriptedModel(lambda request: request.messages[-1].text), tools, **stored)
        staff.approve(staff.pending[0].id)
        assert staff.resume().content == "ada"

    def test_an_agent_of_another_user_is_not_lent_the_context(self):
        seen = []

        def look(context: Context[str]):
            seen.append(context)

        def notify():
            Agent(ScriptedModel(call("look"), "Ok"), [look], user_id="ben").trigger("News")

        Agent(ScriptedModel(call("notify"), "Ok"), [notify], user_id="ada", context="Ada's login").trigger("Go")
        assert seen == [Context(None, None, "ben")]

    def test_a_shared_registry_gives_nobody_anothers_memory(self):
        tools, database = ToolRegistry(), open_database(":memory:")
        ada = Agent(None, tools, memory=Memory(database, scope="ada"))
        tools.get_handler("memory_remember")({"content": "Ada rows"})
        ben = Agent(None, tools, memory=Memory(database, scope="ben"))
        [found] = ada.tools.get_handler("memory_recall")({})
        assert (found["content"], ben.tools.get_handler("memory_recall")({"query": "rows"})) == ("Ada rows", [])
        with pytest.raises(UsageError, match=r"agent\.tools"):
            tools.get_handler("memory_recall")
        assert ada.tools.get_handler("memory_forget")({"id": found["id"]})
        tools.add("later", "Added later", {}, str)
        assert ben.tool_schemas[0].function.name == "later"


def test_only_an_unexpected_exception_in_a_tool_is_a_warning(caplog):
    def find(number: int):
        raise ToolError("no such order") if number else KeyError("bug")

    calls = [call("find", number=1), call("find", number="many"), call("find", number=0)]
    Agent(ScriptedModel(calls, "Sorry"), [find]).trigger("Go")
    [record] = caplog.records
    assert (record.levelno, record.exc_info[0]) == (logging.WARNING, KeyError)


def test_a_model_by_name_takes_the_address_and_key_as_the_command_line_does(provider, monkeypatch):
    monkeypatch.delenv("CUECARD_BASE_URL", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    agent = Agent("openai:gpt-5-mini")
    assert (agent.client.base_url, agent.model) == ("https://api.openai.com/v1", "gpt-5-mini")
    monkeypatch.setenv("CUECARD_BASE_URL", provider.url)
    monkeypatch.setenv("CUECARD_API_KEY", "for-ours")
    provider.script("Hi")
    assert (Agent("openai:gpt-5-mini").trigger("Hello").content, provider.requests[0]["model"]) == ("Hi", "gpt-5-mini")
    assert provider.headers[0]["authorization"] == "Bearer for-ours"
