"""Which calls need approval, and that an approved one is never lost."""

import asyncio

import pytest

from cuecard import Agent, ToolRegistry
from cuecard.agent.registry import execute_tool_calls
from cuecard.errors import PendingApprovalError, ProviderError
from cuecard.testing import ScriptedModel, call


def bank(approval=True):
    tools = ToolRegistry()
    tools.paid = []

    @tools.tool(approval=approval)
    def pay(amount: int = 500):
        tools.paid.append(amount)
        return "paid"

    return tools


def test_an_approved_call_runs_ahead_of_a_new_message(tmp_path):
    tools, model = bank(), ScriptedModel([call("pay", amount=1), call("pay", amount=2)], "Both")

    def agent():
        return Agent(model, tools, store=tmp_path / "a.db", conversation_id="c")

    agent().trigger("Pay")
    one, two = agent().pending
    agent().approve(two.id)
    with pytest.raises(PendingApprovalError):
        agent().trigger("Hello?")
    agent().deny(one.id)
    assert (agent().trigger("Thanks").content, tools.paid) == ("Both", [2])
    assert [message.text[:5] for message in model.requests[1].messages] == ["Pay", "", "Error", "paid", "Thank"]


def test_its_result_stays_when_that_message_fails():
    tools = bank()
    agent = Agent(ScriptedModel(call("pay"), ProviderError("down"), "Ok"), tools)
    agent.trigger("Pay")
    agent.approve(agent.pending[0].id)
    with pytest.raises(ProviderError):
        agent.trigger("Thanks")
    agent.trigger("Thanks")
    assert (tools.paid, [message.content for message in agent.messages]) == ([500], ["Pay", "", "paid", "Thanks", "Ok"])


async def is_large(args):
    await asyncio.sleep(0)
    return args.amount > 100


@pytest.mark.parametrize("rule", [lambda args: args.amount > 100, is_large])
@pytest.mark.parametrize(
    ("arguments", "waits"), [({"amount": 5}, False), ({"amount": "5"}, False), ({"amount": "101"}, True), ({}, True)]
)
def test_a_rule_sees_what_the_function_would_get(rule, arguments, waits, caplog):
    tools = bank(rule)
    agent = Agent(ScriptedModel(call("pay", **arguments), "Done"), tools)
    agent.trigger("Pay")
    assert (bool(agent.pending), bool(tools.paid), caplog.text) == (waits, not waits, "")


def test_a_rule_that_fails_asks_for_approval(caplog):
    agent = Agent(ScriptedModel(call("pay", amount=1)), bank(lambda args: args.amuont > 100))
    agent.trigger("Pay")
    assert (agent.stop_reason, "TypeError" in caplog.text) == ("approval", True)


def test_a_rule_that_changes_its_mind_does_not_release_a_pending_call():
    tools = bank(lambda _, answers=iter([True, False]): next(answers))  # noqa: B008
    agent = Agent(ScriptedModel(call("pay")), tools)
    agent.trigger("Pay")
    agent.resume()
    assert (len(agent.pending), tools.paid) == (1, [])


def test_a_loop_of_ones_own_follows_the_rule():
    calls = [{"name": "pay", "arguments": {"amount": amount}} for amount in (5, 500)]
    small, large = execute_tool_calls(bank(is_large), calls)
    assert (small.content, "needs approval" in large.content) == ("paid", True)


@pytest.mark.parametrize(("options", "reason"), [({}, "approval"), ({"approval": False}, "max_iterations")])
def test_a_name_that_is_registered_again_keeps_its_approval(options, reason):
    tools = bank()
    tools.add("pay", "Pay", {}, str, **options)
    agent = Agent(ScriptedModel(call("pay"), "Done"), tools)
    agent.trigger("Pay")
    assert agent.stop_reason == reason


def test_an_abandoned_turn_runs_nothing():
    tools = bank()
    agent = Agent(ScriptedModel(call("pay"), "Next"), tools)
    agent.trigger("Pay")
    agent.abandon()
    assert (agent.pending, agent.unfinished, agent.trigger("Hi").content, tools.paid) == ([], False, "Next", [])
