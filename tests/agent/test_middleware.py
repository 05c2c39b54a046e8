"""Middleware, and the limits on what a message may cost."""

import pytest
from msgspec.structs import replace

from cuecard import Agent, Client, Middleware, ToolRegistry, UsageLimits
from cuecard.errors import ProviderError, UsageError
from cuecard.events import Reset, Text
from cuecard.messages import Message, Usage
from cuecard.models.protocol import Reply
from cuecard.testing import ScriptedModel, call
from tests.support.provider import DROP, Raw


def look() -> str:
    return "card 4111"


def shown(events):
    """What a reader is left with."""
    text = ""
    for event in events:
        text = "" if event.type == "reset" else text + (event.text if event.type == "text" else "")
    return text


class Logging(Middleware):
    def __init__(self, name, log):
        self.name, self.log = name, log

    async def model_request(self, request, proceed):
        self.log.append(f"{self.name} request")
        return await proceed(request)

    async def tool_call(self, call, proceed):
        self.log.append(f"{self.name} {call.name}")
        return (await proceed()).replace("4111", "****")


class TestMiddleware:
    def test_wraps_requests_and_calls_in_order_and_once_each_for_inner_agents(self):
        log = []
        a, b = Logging("a", log), Logging("b", log)
        inner = Agent(ScriptedModel(call("look"), lambda request: request.messages[-1].text), [look], middleware=[b])
        agent = Agent(ScriptedModel(call("ask", input="?"), "Done"), [inner.as_tool("ask", "Ask")], middleware=[a, b])
        agent.trigger("Go")
        steps = ["request", "ask", "request", "look", "request", "request"]
        assert (log, agent.messages[2].content) == ([f"{name} {step}" for step in steps for name in "ab"], "card ****")

    def test_text_is_held_back_until_it_has_been_checked(self):
        class Redacting(Middleware):
            async def check_text(self, text):
                return text.replace("4111", "****")

        model = ScriptedModel(["Is it 4111? ", call("look")], "<think>4111</think>It is 4111.")
        agent = Agent(model, [look], middleware=[Redacting()])
        events = [event for event in agent.stream("Card?") if event.type != "tool_result"]
        assert ("4111" in repr(events), shown(events)) == (False, "Is it ****? It is ****.")
        assert agent.messages[-1].content == "It is ****."

    def test_a_check_that_raises_lets_nothing_out(self):
        class Refusing(Middleware):
            async def check_text(self, text):
                raise PermissionError(text)

        agent, events = Agent(ScriptedModel("Secret words"), middleware=[Refusing()]), []
        with pytest.raises(PermissionError):
            events.extend(agent.stream("Hi"))
        assert (events, agent.messages) == ([], [])

    def test_a_check_may_ask_another_agent(self):
        class Judged(Middleware):
            async def check_text(self, text):
                verdict = await Agent(ScriptedModel("rude")).trigger_async(text)
                return "Sorry." if verdict.content == "rude" else text

        assert Agent(ScriptedModel("Go away"), middleware=[Judged()]).trigger("Hi").content == "Sorry."

    def test_other_middleware_leaves_text_streaming(self):
        events = list(Agent(ScriptedModel("One two"), middleware=[Logging("a", [])]).stream("Hi"))
        assert events[:-1] == [Text("One "), Text("two")]

    @pytest.mark.parametrize("asks", [0, 1, 2])
    def test_a_stream_ends_in_the_reply_that_middleware_gives(self, asks):
        class Replacing(Middleware):
            async def model_request(self, request, proceed):
                for _ in range(asks):
                    await proceed(replace(request, temperature=0))
                return Reply(Message("assistant", "Ours"))

        assert shown(Agent(ScriptedModel("One", "Two"), middleware=[Replacing()]).stream("Hi")) == "Ours"


class TestLimits:
    @pytest.mark.parametrize(
        ("limits", "requests", "calls"),
        [({"requests": 2}, 2, 4), ({"tokens": 250}, 3, 6), ({"tool_calls": 3}, 2, 3), ({"requests": 0}, 0, 0)],
    )
    def test_end_the_turn_and_begin_again_with_the_next(self, limits, requests, calls):
        ran, tools = [], ToolRegistry()
        tools.add("look", "Look", {}, ran.append)
        model = ScriptedModel(*[Reply(Message("assistant", calls=(call("look"),) * 2), usage=Usage(90, 10))] * 20)
        agent = Agent(model, tools, limits=UsageLimits(**limits))
        for turns in (1, 2):
            assert (agent.trigger("Go", 50).content, agent.stop_reason, agent.unfinished) == ("", "limit", False)
            assert (len(model.requests), len(ran)) == (requests * turns, calls * turns)

    def test_a_connection_that_breaks_in_a_stream_counts(self, provider):
        provider.script(Raw([{"choices": [{"index": 0, "delta": {"content": "Half"}}]}, DROP]), call("look"))
        agent = Agent(Client(provider.url, retry_backoff=0.001), [look], limits=UsageLimits(requests=2))
        assert (list(agent.stream("Go", 5))[-1].stop_reason, len(provider.requests)) == ("limit", 2)

    def test_a_turn_that_just_fits_is_done(self):
        agent = Agent(ScriptedModel(call("look"), "Ok"), [look], limits=UsageLimits(requests=2, tool_calls=1))
        assert (agent.trigger("Go", 5).content, agent.stop_reason) == ("Ok", "done")

    @pytest.mark.parametrize("by_hand", [False, True])
    def test_inner_agents_count(self, by_hand):
        inner = Agent(inner_model := ScriptedModel(*[call("look")] * 20), [look])

        def ask(input: str):
            return inner.trigger(input, 50).content

        tool = ask if by_hand else inner.as_tool("ask", "Ask")
        agent = Agent(ScriptedModel(call("ask", input="?")), [tool], limits=UsageLimits(requests=4))
        agent.trigger("Go", 5)
        assert (agent.stop_reason, len(inner_model.requests)) == ("limit", 3)

    def test_the_count_outlives_the_process_and_includes_failed_requests(self, tmp_path):
        model = ScriptedModel(call("look"), ProviderError("down"))

        def agent():
            return Agent(model, [look], limits=UsageLimits(requests=2), store=tmp_path / "a.db", conversation_id="c")

        with pytest.raises(ProviderError):
            agent().trigger("Go", 5)
        assert (list(agent().stream(None))[-1].stop_reason, len(model.requests)) == ("limit", 2)

    @pytest.mark.parametrize("limits", [{"requests": 2}, {"tokens": 1000}])
    def test_a_stream_that_broke_off_counts(self, limits):
        class Breaking(ScriptedModel):
            async def reply(self, request, emit=None):
                emit(Text("word " * 1000))
                emit(Reset())
                return await super().reply(request, emit)

        agent = Agent(Breaking(call("look")), [look], limits=UsageLimits(**limits))
        assert list(agent.stream("Go", 5))[-1].stop_reason == "limit"


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: UsageLimits(requests=-1),
        lambda: UsageLimits(tokens="9"),
        lambda: Agent(None, limits={"requests": 1}),
        lambda: Agent(None, middleware=[Middleware]),
        lambda: Agent(None, middleware=Middleware()),
    ],
)
def test_misuse_is_refused(misuse):
    with pytest.raises(UsageError, match=r"limit|middleware"):
        misuse()
