import asyncio
import copy
import json
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TypedDict

import pydantic
import pytest

import scriptling.ai as ai
import scriptling.ai.agent
from cuecard import Agent, Client, ToolRegistry
from cuecard.errors import EmptyReplyError, OutputError, ProviderError, UsageError
from cuecard.messages import Message, ToolCall, Usage
from cuecard.models.protocol import Reply
from cuecard.testing import ScriptedModel, call


@pytest.fixture
def tools():
    registry = ToolRegistry()
    registry.add("double", "Twice a number", {"n": "int"}, lambda args: args.n * 2)
    return registry


def echo(request):
    return request.messages[-1].text


def roles(messages):
    return [message["role"] if isinstance(message, dict) else message.role for message in messages]


def test_both_import_paths_give_one_class():
    assert scriptling.ai.agent.Agent is Agent
    assert (ai.Client, ai.ToolRegistry) == (Client, ToolRegistry)


def test_a_tool_round_over_http(provider, tools):
    provider.script(call("double", n=21), "<think>easy</think>It is 42.")
    agent = Agent(Client(provider.url), tools=tools, system_prompt="Be brief", model="m", extra_body={"seed": 1})

    answer = agent.trigger("Twice 21?", max_iterations=10)

    assert answer == {"role": "assistant", "content": "It is 42."}
    assert (answer.content, agent.stop_reason) == ("It is 42.", "done")
    assert roles(agent.messages) == ["system", "user", "assistant", "tool", "assistant"]
    assert agent.messages[2].tool_calls[0].function.arguments == {"n": 21}
    last = provider.requests[-1]
    assert (last["messages"][-1]["content"], last["model"], last["seed"]) == ("42", "m", 1)
    assert "max_tokens" not in last


def test_what_is_handed_out_behaves_as_a_dict():
    answer = Agent(ScriptedModel("Hi")).trigger("Hello")
    assert answer.missing is None
    assert pickle.loads(pickle.dumps(answer)) == copy.deepcopy(answer) == json.loads(json.dumps(answer))


def test_the_last_round_is_followed_by_a_request_without_tools(tools):
    model = ScriptedModel(call("double", n=1), "Two.")
    agent = Agent(model, tools=tools)
    assert (agent.trigger("Go").content, agent.stop_reason) == ("Two.", "max_iterations")
    assert [len(request.tools) for request in model.requests] == [1, 0]


@pytest.mark.parametrize("silence", ["", EmptyReplyError("empty"), call("double", n=9)])
def test_a_closing_request_without_text_does_not_give_away_the_results(tools, silence):
    agent = Agent(ScriptedModel([call("double", n=1), call("double", n=2)], silence, "Next"), tools=tools)
    assert (agent.trigger("Go").content, agent.stop_reason) == ("", "max_iterations")
    assert agent.trigger("More").content == "Next"


def test_an_empty_reply_is_reported_and_not_stored():
    agent = Agent(ScriptedModel(""))
    assert (agent.trigger("Hi").content, agent.stop_reason, roles(agent.messages)) == ("", "no_response", ["user"])


@pytest.mark.parametrize("finish", ["length", "content_filter", "refusal"])
def test_an_answer_that_was_cut_short_says_so(finish):
    agent = Agent(ScriptedModel(Reply(Message("assistant", "Part"), finish)))
    assert (agent.trigger("Hi").content, agent.stop_reason) == ("Part", finish)


def test_a_failed_request_takes_the_message_back(tools):
    agent = Agent(ScriptedModel(ProviderError("down"), "Up"), tools=tools)
    with pytest.raises(ProviderError, match="down"):
        agent.trigger("Hi")
    agent.trigger("Hi")
    assert roles(agent.messages) == ["user", "assistant"]


def test_a_failure_after_a_round_keeps_it_and_can_be_resumed(tools):
    agent = Agent(ScriptedModel(call("double", n=1), ProviderError("down"), "Two"), tools=tools)
    with pytest.raises(ProviderError):
        agent.trigger("Hi", 5)
    assert (roles(agent.messages), agent.unfinished) == (["user", "assistant", "tool"], True)
    assert (agent.resume().content, agent.unfinished) == ("Two", False)


def test_ids_that_a_provider_reuses_become_unique(tools):
    same = Reply(Message("assistant", calls=(ToolCall("call_0", "double", '{"n": 1}'),) * 2))
    agent = Agent(ScriptedModel(same, same, "Done"), tools=tools)
    agent.trigger("Go", 5)
    assert len({message.tool_call_id for message in agent.messages if message.role == "tool"}) == 4


def test_usage_per_turn_and_in_total(tools):
    def costing(message, prompt_tokens):
        return Reply(message, usage=Usage(prompt_tokens, 1))

    asking, answer = Message("assistant", calls=(call("double", n=1),)), Message("assistant", "Ok")
    agent = Agent(ScriptedModel(costing(asking, 10), costing(answer, 20), costing(answer, 40)), tools=tools)
    agent.trigger("One")
    assert agent.turn_usage.total_tokens == 32
    agent.trigger("Two")
    assert (agent.turn_usage.prompt_tokens, agent.usage.prompt_tokens, agent.usage.completion_tokens) == (40, 70, 3)


def test_a_stand_in_client_gets_only_the_promised_keywords(tools):
    seen = []

    class StandIn:
        def completion(self, model, messages, **keywords):
            seen.append(sorted(keywords))
            calls = [{"function": {"name": "double", "arguments": '{"n": 4}'}}] if len(seen) == 1 else None
            message = SimpleNamespace(content=messages[-1]["content"], tool_calls=calls)
            return SimpleNamespace(choices=[SimpleNamespace(message=message)])

    assert Agent(StandIn(), tools=tools).trigger("Go").content == "8"
    assert seen == [["timeout", "tools"], ["timeout"]]


@pytest.mark.parametrize(
    ("misuse", "fix"),
    [
        (lambda: Agent(None, tools={"roles": roles}), "list of functions"),
        (lambda: Agent(None, tools=[roles, roles]), "rename"),
        (lambda: Agent("http://127.0.0.1:1234/v1"), "Client"),
        (lambda: Agent(ScriptedModel()).stream(None, id="m1"), "user's message"),
        (lambda: Agent(None, conversation_id="c"), "store="),
        (lambda: Agent(None).trigger("Hi"), "Client"),
        (lambda: Agent(ScriptedModel()).trigger({"content": "Hi"}), "role"),
        (lambda: Agent(ScriptedModel()).trigger("\ud800"), "Unicode"),
        (lambda: Agent(ScriptedModel()).trigger("Hi", -1), "0 or more"),
        (lambda: Agent(ScriptedModel()).stream("Hi", -1), "0 or more"),
        (lambda: Agent(ScriptedModel()).resume(), "trigger"),
        (lambda: Agent(ScriptedModel()).approve("x"), "not pending"),
    ],
)
def test_misuse_names_the_fix(misuse, fix):
    with pytest.raises(UsageError, match=fix):
        misuse()


class TestEditing:
    def test_a_list_held_from_before_follows_the_turns(self):
        agent = Agent(ScriptedModel("One", "Two"))
        held = agent.get_messages()
        agent.trigger("1")
        agent.trigger("2")
        assert [message.content for message in held] == ["1", "One", "2", "Two"]

    def test_edits_at_any_depth_reach_the_next_request(self, provider, tools):
        provider.script(call("double", n=1), "Two", "Fine")
        agent = Agent(Client(provider.url), tools=tools)
        agent.trigger("Secret")
        agent.messages[0]["content"] = "Redacted"
        agent.messages[1].tool_calls[0].function.arguments["n"] = 7
        agent.messages.append({"role": "user", "content": "Aside"})
        agent.trigger("More")
        sent = json.dumps(provider.requests[-1]["messages"])
        assert ("Secret" in sent, "Redacted" in sent, "Aside" in sent, '\\"n\\":7' in sent) == (False, True, True, True)

    def test_set_messages_copies_and_keeps_the_system_prompt_in_front(self):
        model, given = ScriptedModel("Ok"), [{"role": "user", "content": "Earlier"}]
        agent = Agent(model, system_prompt="Rules")
        assert agent.set_messages(given) is None
        agent.trigger("Now")
        assert len(given) == 1
        assert [message.text for message in model.requests[0].messages] == ["Rules", "Earlier", "Now"]

    def test_a_list_saved_before_set_messages_can_be_put_back(self):
        agent = Agent(ScriptedModel("One"))
        agent.trigger("1")
        saved = agent.get_messages()
        agent.set_messages([])
        agent.set_messages(saved)
        assert [message.content for message in agent.messages] == ["1", "One"]

    def test_a_system_message_of_the_callers_stays(self):
        model = ScriptedModel("Ok", "Ok")
        agent = Agent(model, system_prompt="Ours")
        agent.trigger("Hi")
        agent.set_messages([{"role": "system", "content": "Theirs"}])
        agent.trigger("Hi")
        assert [message.text for message in model.requests[1].messages] == ["Theirs", "Hi"]

    @pytest.mark.parametrize("removed", [1, 2, 3])
    def test_cutting_through_a_round_leaves_a_valid_history(self, tools, removed):
        agent = Agent(ScriptedModel([call("double", n=1), call("double", n=2)], "Done", "Valid"), tools=tools)
        agent.trigger("Go")
        del agent.messages[removed]
        assert agent.trigger("Again").content == "Valid"

    def test_calls_that_were_pasted_in_are_not_run(self):
        ran, tools = [], ToolRegistry()
        tools.add("pay", "Pay", {}, ran.append)
        agent = Agent(ScriptedModel("Ok"), tools=tools)
        agent.messages = [{"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "pay"}}]}]
        agent.trigger("Hi")
        assert (ran, roles(agent.messages)) == ([], ["assistant", "tool", "user", "assistant"])

    def test_a_tool_can_read_and_edit_the_history(self):
        tools, model = ToolRegistry(), ScriptedModel(call("redact"), "Done")
        tools.add("redact", "Redact", {}, lambda _: agent.messages[0].update(content="***"))
        agent = Agent(model, tools=tools)
        agent.trigger("Secret")
        assert [message.text for message in model.requests[1].messages] == ["***", "", ""]


class TestStreaming:
    def test_events(self, provider, tools):
        provider.script(["Wait. ", call("double", n=2)], "<think>hm</think>Four it is")
        events = list(Agent(Client(provider.url), tools=tools).stream("Go"))
        kinds = list(dict.fromkeys(event.type for event in events))
        assert kinds == ["text", "tool_call", "tool_result", "thinking", "done"]
        assert "".join(event.text for event in events if event.type == "text").endswith("Four it is")
        assert events[-1].message.content == "Four it is"

    def test_leaving_a_stream_keeps_the_finished_rounds(self, tools):
        @tools.tool
        async def hang():
            await asyncio.Event().wait()

        agent = Agent(ScriptedModel(call("double", n=1), [call("hang"), call("nothing")], "Next"), tools=tools)
        for event in agent.stream("Go", 5):
            if event.type == "tool_call" and event.name == "hang":
                break
        assert roles(agent.messages) == ["user", "assistant", "tool", "assistant", "tool", "tool", "assistant"]
        assert "outcome unknown" in agent.messages[4].content
        assert agent.trigger("Again").content == "Next"

    def test_async(self, tools):
        async def consume():
            agent = Agent(ScriptedModel(call("double", n=2), "It is four"), tools=tools)
            return [event.text async for event in agent.stream_async("Go") if event.type == "text"]

        assert asyncio.run(consume()) == ["It ", "is ", "four"]

    def test_a_failure_is_raised_by_the_stream(self):
        with pytest.raises(ProviderError, match="down"):
            list(Agent(ScriptedModel(ProviderError("down"))).stream("Go"))


@dataclass
class Trip:
    city: str
    days: int


class TripDict(TypedDict):
    city: str
    days: int


class TripModel(pydantic.BaseModel):
    city: str
    days: int


class TestOutput:
    @pytest.mark.parametrize("kind", [Trip, TripDict, TripModel])
    def test_is_retried_with_the_validation_error(self, kind):
        model = ScriptedModel('{"city": "Oslo"}', 'Here:\n```json\n{"city": "Oslo", "days": 2}\n```')
        assert Agent(model).trigger("Plan", output=kind).output == kind(city="Oslo", days=2)
        assert "days" in model.requests[1].messages[-1].text
        assert model.requests[0].output_schema["required"] == ["city", "days"]

    def test_tools_stay_usable(self, tools):
        model = ScriptedModel(call("double", n=1), "[2]")
        assert Agent(model, tools=tools).trigger("Go", 5, output=list[int]).output == [2]
        assert model.requests[0].output_schema is None
        assert '"array"' in model.requests[0].messages[0].text

    def test_gives_up(self):
        agent = Agent(ScriptedModel("no", "no", "no", "Plain"))
        with pytest.raises(OutputError, match="3 tries"):
            agent.trigger("Plan", output=Trip)
        assert agent.trigger("Never mind").content == "Plain"


class TestBlocking:
    def test_inside_a_running_loop(self, provider):
        async def notebook():
            return Agent(Client(provider.url)).trigger("Hi").content

        provider.script("Hello")
        assert asyncio.run(notebook()) == "Hello"

    def test_turns_of_one_agent_from_many_threads_do_not_interleave(self):
        agent = Agent(ScriptedModel(*[lambda request: request.messages[-1].text] * 20))
        with ThreadPoolExecutor(8) as pool:
            assert [a.content for a in pool.map(agent.trigger, map(str, range(20)))] == list(map(str, range(20)))
        assert roles(agent.messages) == ["user", "assistant"] * 20

    @pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
    def test_after_a_fork(self, provider, tmp_path):
        provider.script("Parent", "Child", "Parent again")
        agent = Agent(Client(provider.url), store=tmp_path / "a.db")
        agent.trigger("1")
        if not (child := os.fork()):
            os._exit(0 if agent.trigger("2").content == "Child" else 1)
        assert os.waitpid(child, 0)[1] == 0
        agent.trigger("3")
        assert [message.content for message in agent.messages][1::2] == ["Parent", "Child", "Parent again"]

    @pytest.mark.parametrize("wrap", [lambda function: function, lambda function: _as_async(function)])
    def test_a_tool_can_trigger_another_agent(self, wrap):
        tools = ToolRegistry()
        tools.add("ask", "Ask", {}, wrap(lambda _: Agent(ScriptedModel("Inner")).trigger("Hi").content))
        assert Agent(ScriptedModel(call("ask"), echo), tools=tools).trigger("Go").content == "Inner"

    def test_a_tool_cannot_trigger_its_own_agent(self):
        tools = ToolRegistry()
        tools.add("again", "Again", {}, lambda _: agent.trigger("Loop"))
        agent = Agent(ScriptedModel(call("again"), echo), tools=tools)
        assert "cannot start a turn" in agent.trigger("Go").content

    def test_ctrl_c_that_reaches_another_thread_ends_the_wait(self):
        async def wait(_):
            await asyncio.sleep(0.05)
            signal.raise_signal(signal.SIGINT)
            await asyncio.Event().wait()

        tools = ToolRegistry()
        tools.add("wait", "Wait", {}, wait)
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with pytest.raises(KeyboardInterrupt):
                Agent(ScriptedModel(call("wait")), tools=tools).trigger("Go")
        finally:
            signal.signal(signal.SIGINT, earlier)

    def test_ctrl_c_in_a_tool_leaves_a_valid_history(self):
        def interrupt(_):
            assert threading.current_thread() is threading.main_thread()
            raise KeyboardInterrupt

        tools = ToolRegistry()
        tools.add("slow", "Slow", {}, interrupt)
        agent = Agent(ScriptedModel([call("slow"), call("slow")], "Next"), tools=tools)
        with pytest.raises(KeyboardInterrupt):
            agent.trigger("Go")
        assert [message.content[:22] for message in agent.messages[2:4]] == [
            "Error: outcome unknown",
            "Error: not run: the tu",
        ]
        assert agent.trigger("Again").content == "Next"


def _as_async(function):
    async def wrapped(arguments):
        return function(arguments)

    return wrapped
