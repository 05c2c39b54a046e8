import pytest

from cuecard import Agent, ToolRegistry
from cuecard.errors import ConflictError, ContextOverflowError, ProviderError
from cuecard.messages import Message, Reasoning, Usage
from cuecard.models.protocol import Reply
from cuecard.testing import ScriptedModel, call

HEADING = "[Previous conversation summary]\n"


def words(name, tokens):
    return f"{name} ".ljust(tokens * 4, "x")


def chatted(model, turns=4, **options):
    agent = Agent(model, system_prompt="Rules", **{"max_tokens": 1000} | options)
    history = [
        {"role": role, "content": words(f"{role}{n}", 100)} for n in range(turns) for role in ("user", "assistant")
    ]
    agent.set_messages([{"role": "system", "content": "Rules"}, *history])
    return agent


@pytest.fixture
def tools():
    registry = ToolRegistry()
    registry.add("fetch", "Fetch", {"tokens": "int"}, lambda args: words("start", args.tokens) + "end")
    return registry


def test_the_history_becomes_system_summary_and_tail():
    model = ScriptedModel("<think>hm</think>They chatted.", "Answer")
    agent = chatted(model, extra_body={"seed": 1})
    assert "compaction" in [event.type for event in agent.stream("Now")]
    asked = model.requests[0]
    assert ([message.role for message in asked.messages], asked.extra_body) == (["system", "user"], {"seed": 1})
    assert words("user0", 100) in asked.messages[1].text
    starts = [message.content[:10] for message in agent.messages]
    assert starts == ["Rules", HEADING[:10], "assistant2", "user3 xxxx", "assistant3", "Now", "Answer"]
    assert agent.messages[1].content == HEADING + "They chatted."


@pytest.mark.parametrize("options", [{"max_tokens": 0}, {"compaction_threshold": 0}, {"max_tokens": 1200}])
def test_off_or_under_the_threshold(options):
    agent = chatted(ScriptedModel("Answer"), **options)
    assert (agent.trigger("Now").content, len(agent.messages)) == ("Answer", 11)


def test_the_current_request_and_whole_rounds_survive(tools):
    def reply(request):
        if not request.tools:
            return "Summary"
        rounds.append(request)
        return [call("fetch", tokens=100), call("fetch", tokens=100)] if len(rounds) < 12 else "Done"

    rounds, model = [], ScriptedModel(*[reply] * 30)
    assert Agent(model, tools=tools, max_tokens=1500).trigger("The request", 20).content == "Done"
    assert all(Message("user", "The request") in request.messages for request in rounds)
    assert all(sum(message.tokens for message in request.messages) < 1200 for request in rounds)
    assert 1 <= len(model.requests) - len(rounds) <= 4


def test_an_earlier_summary_goes_in_whole():
    summary = words("summary", 300)
    model = ScriptedModel(summary, words("long", 3000), "Short", "Answer")
    agent = chatted(model)
    agent.trigger("One")
    agent.trigger("Two")
    question = model.requests[2].messages[1]
    assert summary in question.text and "[truncated" in question.text and question.tokens < 950


@pytest.mark.parametrize("failure", [ProviderError("down"), "", Reply(Message("assistant", "Half a summ"), "length")])
def test_a_failed_summary_loses_nothing_and_is_not_tried_again_that_turn(tools, failure, caplog):
    agent = chatted(ScriptedModel(failure, call("fetch", tokens=1), "Answer"), tools=tools)
    assert (agent.trigger("Now", 5).content, len(agent.messages)) == ("Answer", 13)
    assert "could not be compacted" in caplog.text


def test_a_turn_that_is_put_off_at_its_summary_is_not_sent_whole():
    model = ScriptedModel(ConflictError("no room"), "Answer")
    with pytest.raises(ConflictError):
        chatted(model).trigger("Now")
    assert len(model.requests) == 1


def test_an_oversized_result_is_cut_with_a_mark(tools):
    model = ScriptedModel([call("fetch", tokens=50_000), call("fetch", tokens=10)], "Answer")
    Agent(model, tools=tools, max_tokens=1000).trigger("Go", 5)
    large, small = model.requests[1].messages[-2:]
    assert large.text.startswith("start") and "[truncated" in large.text and large.text.endswith("end")
    assert (large.tokens <= 400, small.text) == (True, words("start", 10) + "end")


def test_a_lone_summary_is_not_summarised_again(tools):
    model = ScriptedModel(words("summary", 900), call("fetch", tokens=1), "Answer")
    agent = chatted(model, tools=tools)
    agent.trigger(words("huge", 900), 5)
    assert [bool(request.tools) for request in model.requests] == [False, True, True]


def test_the_providers_count_is_used_when_it_is_higher():
    model = ScriptedModel(Reply(Message("assistant", "Ok"), usage=Usage(9000, 1)), "Summary", "Answer")
    agent = chatted(model, max_tokens=10_000)
    agent.trigger("One")
    assert agent.trigger("Two").content == "Answer"
    assert agent.messages[1].content == HEADING + "Summary"


def test_reasoning_is_dropped_with_what_it_was_bound_to():
    thought = Reply(Message("assistant", "Ok", reasoning=Reasoning("somewhere", "signed")))
    model = ScriptedModel(thought, "Fine", "Summary", "Answer")
    agent = chatted(model, turns=3)
    agent.trigger("One")
    agent.trigger("Two")
    assert any(message.reasoning for message in model.requests[1].messages)
    agent.trigger(words("Three", 150))
    assert [message.reasoning for message in model.requests[3].messages if message.text == "Ok"] == [None]


class TestOverflow:
    def test_is_met_by_compacting_and_trying_again(self):
        agent = chatted(ScriptedModel(ContextOverflowError("too long"), "Summary", "Answer"), max_tokens=32000)
        assert agent.trigger("Now").content == "Answer"

    def test_only_once(self):
        model = ScriptedModel(ContextOverflowError("too long"), "Summary", ContextOverflowError("still too long"))
        with pytest.raises(ContextOverflowError, match="still"):
            chatted(model, max_tokens=32000).trigger("Now")

    @pytest.mark.parametrize("options", [{"max_tokens": 0}, {"turns": 0}])
    def test_is_raised_if_the_history_may_not_or_cannot_shrink(self, options):
        with pytest.raises(ContextOverflowError):
            chatted(ScriptedModel(ContextOverflowError("too long")), **options).trigger("Now")
