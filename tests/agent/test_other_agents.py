"""Agents as tools, and handoffs. Each step is taken by newly made agents, as after a restart."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from cuecard import Agent, Context, ToolRegistry, UsageLimits
from cuecard.errors import PendingApprovalError, ProviderError, UsageError
from cuecard.messages import Message, ToolCall, Usage
from cuecard.models.protocol import Reply
from cuecard.testing import ScriptedModel, call


def echo(request):
    return f"({request.messages[-1].text})"


@pytest.fixture
def bank():
    tools = ToolRegistry()
    tools.paid = []

    @tools.tool(approval=lambda args: args.amount > 100)
    def pay(context: Context[str], amount: int):
        tools.paid.append((context.value, context.user_id, amount))
        return "paid"

    return tools


@pytest.fixture(params=["stored", "in memory"])
def outer(request, tmp_path):
    """Gives the outer agent: a new one each time if it is stored."""
    made = []

    def make(model, *tools, **settings):
        if request.param == "stored":
            settings |= {"store": tmp_path / "a.db", "conversation_id": "c"}
            made.clear()
        made.append(made[0] if made else Agent(model, tools, context="db", user_id="u1", **settings))
        return made[0]

    return make


class TestAsTool:
    def test_each_call_is_a_new_conversation_and_its_tokens_count(self, outer):
        answer = Reply(Message("assistant", "Yes"), usage=Usage(1000, 0))
        expert = Agent(inner := ScriptedModel(answer, answer), system_prompt="Expert")
        model = ScriptedModel([call("ask", input="A?"), call("ask", input="B?")], echo)
        agent = outer(model, expert.as_tool("ask", "Ask the expert"))
        assert agent.trigger("Go").content == "(Yes)"
        seen = sorted([message.text for message in request.messages] for request in inner.requests)
        assert (seen, expert.messages) == ([["Expert", "A?"], ["Expert", "B?"]], [])
        assert 2000 < agent.usage.total_tokens < 2500
        assert [said.content for said in agent.transcript()] == ["Go", "(Yes)"]

    @pytest.mark.parametrize("depth", [1, 2])
    def test_approvals_are_asked_of_the_outer_agent(self, outer, bank, depth):
        payments = [call("pay", amount=amount) for amount in (1, 200, 300)]
        inner, middle = ScriptedModel(payments, echo), ScriptedModel(call("ask", input="Pay"), echo)
        model = ScriptedModel(call("ask", input="Pay"), echo)

        def agent():
            tool = Agent(inner, bank).as_tool("ask", "Ask")
            return outer(model, tool if depth == 1 else Agent(middle, [tool]).as_tool("ask", "Ask"))

        events = list(agent().stream("Go"))
        one, two = agent().pending
        assert [event.id for event in events if event.type == "approval"] == [one.id, two.id]
        assert (one.name, one.arguments, bank.paid) == ("pay", {"amount": 200}, [("db", "u1", 1)])
        with pytest.raises(PendingApprovalError):
            agent().trigger("Hello?")
        agent().approve(one.id)
        agent().resume()
        assert agent().pending == [two]
        agent().deny(two.id, "Too much")
        assert "did not run. Too much" in agent().resume().content
        assert ([amount for *_, amount in bank.paid], agent().unfinished) == ([1, 200], False)

    def test_an_approved_call_runs_ahead_of_a_new_message(self, outer, bank):
        inner, model = ScriptedModel(call("pay", amount=200), echo), ScriptedModel(call("ask", input="Pay"), "Ok")

        def agent():
            return outer(model, Agent(inner, bank).as_tool("ask", "Ask"), limits=UsageLimits(tool_calls=2))

        agent().trigger("Go")
        agent().approve(agent().pending[0].id)
        agent().trigger("Thanks")
        assert [message.text for message in model.requests[1].messages[2:]] == ["(paid)", "Thanks"]

    def test_a_denial_is_passed_on_ahead_of_a_new_message(self, outer, bank):
        inner, model = ScriptedModel(call("pay", amount=200), echo), ScriptedModel(call("ask", input="Pay"), "Ok")
        tool = Agent(inner, bank).as_tool("ask", "Ask")
        outer(model, tool).trigger("Go")
        outer(model, tool).deny(outer(model, tool).pending[0].id, "Too much")
        outer(model, tool).trigger("Well?")
        assert "did not run. Too much" in model.requests[1].messages[2].text

    def test_an_approval_does_not_cover_a_later_call_with_the_same_id(self, outer, bank):
        bank.add("read", "Read", {}, lambda _: "word " * 600)
        payment = ToolCall("call_0", "pay", '{"amount": 200}')
        steps = iter([payment, *[call("read")] * 6, payment, "Done"])
        inner = ScriptedModel(*[lambda request: next(steps) if request.tools else "Summary"] * 30)
        model = ScriptedModel(call("ask", input="Pay"), echo)
        tool = Agent(inner, bank, max_tokens=2000).as_tool("ask", "Ask")
        outer(model, tool).trigger("Go")
        [first] = outer(model, tool).pending
        outer(model, tool).approve(first.id)
        outer(model, tool).resume()
        outer(model, tool).resume()
        assert (outer(model, tool).pending, len(bank.paid)) == ([first], 1)

    def test_a_crash_repeats_none_of_the_inner_agents_calls(self, tmp_path, bank):
        def crash(_):
            with closing(sqlite3.connect(tmp_path / "a.db")) as old, closing(sqlite3.connect(tmp_path / "b.db")) as new:
                old.backup(new)
            return "Lost"

        def agent(file, model, inner):
            tool = Agent(inner, bank).as_tool("ask", "Ask")
            return Agent(model, [tool], store=tmp_path / file, conversation_id="c")

        agent(
            "a.db", ScriptedModel(call("ask", input="Pay"), echo), ScriptedModel(call("pay", amount=1), crash)
        ).trigger("Go")
        assert agent("b.db", ScriptedModel(echo), ScriptedModel(echo)).resume().content == "((paid))"
        assert len(bank.paid) == 1

    def test_a_failure_after_its_tools_ran_is_an_unknown_outcome(self, bank):
        tool = Agent(ScriptedModel(call("pay", amount=1), ProviderError("down")), bank).as_tool("ask", "Ask")
        assert "outcome unknown" in Agent(ScriptedModel(call("ask", input="Pay"), echo), [tool]).trigger("Go").content

    def test_an_agent_that_a_tool_triggers_cannot_lose_a_pending_call_in_silence(self, bank, caplog):
        def ask():
            return Agent(ScriptedModel(call("pay", amount=200)), bank).trigger("Pay").content

        answer = Agent(ScriptedModel(call("ask"), echo), [ask]).trigger("Go").content
        assert ("approval of `pay`, which has not run" in answer, "as_tool" in caplog.text) == (True, True)

    def test_a_tool_may_decide_for_the_agent_that_it_triggers(self, bank):
        def ask():
            inner = Agent(ScriptedModel(call("pay", amount=200), echo), bank)
            inner.trigger("Pay")
            inner.approve(inner.pending[0].id)
            return inner.resume().content

        assert Agent(ScriptedModel(call("ask"), echo), [ask]).trigger("Go").content == "((paid))"


class TestHandoffs:
    def test_the_other_agent_keeps_the_conversation_until_it_hands_it_back(self, outer, bank):
        first = ScriptedModel(call("transfer_to_billing"), "Anything else?")
        second = ScriptedModel(call("pay", amount=200), "Paid", "Still billing", call("transfer_to_desk"))

        def agent():
            billing = Agent(second, bank, "Billing")
            desk = outer(first, system_prompt="Desk", handoffs={"billing": billing})
            desk.handoffs["billing"].handoffs["desk"] = desk
            return desk

        agent().trigger("Refund")
        agent().approve(agent().pending[0].id)
        assert (agent().resume().content, bank.paid) == ("Paid", [("db", "u1", 200)])
        assert (agent().trigger("Who?").content, agent().handed_to) == ("Still billing", "billing")
        assert (agent().trigger("Bye").content, agent().handed_to) == ("Anything else?", None)
        assert [request.messages[0].text for request in first.requests] == ["Desk"] * 2
        assert [request.messages[0].text for request in second.requests] == ["Billing"] * 4
        assert [tool.name for tool in second.requests[0].tools] == ["pay", "transfer_to_desk"]

    def test_the_calls_beside_a_handoff_belong_to_the_agent_that_made_them(self, outer, bank):
        first = ScriptedModel([call("transfer_to_a"), call("transfer_to_b"), call("pay", amount=200)])
        others = {"a": Agent(second := ScriptedModel("A")), "b": Agent(None)}

        def agent():
            return outer(first, *bank.own.values(), system_prompt="Desk", handoffs=others)

        agent().trigger("Go")
        agent().approve(agent().pending[0].id)
        assert agent().resume().content == "A"
        assert [message.text[:5] for message in second.requests[0].messages] == ["Go", "", "The a", "Error", "paid"]

    def test_the_checks_of_both_agents_hold(self):
        other = Agent(ScriptedModel("Rude", "Long", "Good"), check=lambda text: text != "Long")
        desk = Agent(ScriptedModel(call("transfer_to_b")), handoffs={"b": other}, check=lambda text: text != "Rude")
        assert desk.trigger("Go").content == "Good"

    @pytest.mark.parametrize(("first", "second"), [(2, 9), (9, 2), (None, 2), (2, None)])
    def test_the_limits_of_both_agents_hold(self, bank, first, second):
        other = Agent(ScriptedModel(*[call("pay", amount=1)] * 9), bank, limits=UsageLimits(requests=second))
        desk = Agent(ScriptedModel(call("transfer_to_b")), handoffs={"b": other}, limits=UsageLimits(requests=first))
        desk.trigger("Go", max_iterations=20)
        assert (desk.stop_reason, len(bank.paid)) == ("limit", 1)

    def test_agents_cannot_pass_it_around_for_ever(self):
        model = ScriptedModel(*[lambda request: call("transfer_to_other") if request.tools else "Stop"] * 20)
        one = Agent(model, handoffs={"other": (two := Agent(model))})
        two.handoffs["other"] = one
        assert (one.trigger("Go").content, len(model.requests)) == ("Stop", 7)

    def test_an_emptied_history_starts_with_the_first_agent(self):
        others = {"billing": Agent(ScriptedModel("Billing"))}
        desk = Agent(ScriptedModel(call("transfer_to_billing"), "Desk"), handoffs=others)
        desk.trigger("Go")
        assert asyncio.run(desk.handed_to_async()) == "billing"
        desk.set_messages([])
        assert (desk.handed_to, desk.trigger("Hi").content) == (None, "Desk")

    def test_after_a_handoff_is_removed_the_first_agent_answers(self, tmp_path, caplog):
        stored = {"store": tmp_path / "a.db", "conversation_id": "c"}
        others = {"billing": Agent(ScriptedModel("Billing"), system_prompt="Billing")}
        Agent(ScriptedModel(call("transfer_to_billing")), handoffs=others, **stored).trigger("Go")
        agent = Agent(ScriptedModel(lambda request: request.messages[0].text), system_prompt="Desk", **stored)
        assert (agent.trigger("Hi").content, agent.handed_to, "`billing`" in caplog.text) == ("Desk", None, True)

    @pytest.mark.parametrize("handoffs", [{"a b": Agent(None)}, {"a": "b"}, [Agent(None)]])
    def test_a_wrong_one_is_refused(self, handoffs):
        with pytest.raises(UsageError, match="handoff"):
            Agent(None, handoffs=handoffs)
