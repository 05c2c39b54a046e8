"""What becomes the answer: after the last round, as a type, and past a check."""

import json
from dataclasses import dataclass

import msgspec
import numpy as np
import pydantic
import pytest

from cuecard import Agent, Client, ToolRegistry
from cuecard.errors import OutputError
from cuecard.testing import ScriptedModel, call


@dataclass
class Order:
    count: int


class Complaint(pydantic.BaseModel):
    about: str


def stock() -> int:
    return 4


def test_no_request_without_tools_has_settings_about_them(provider):
    provider.script(call("stock"), "Four. " * 100, "Summary", "Ok")
    extra = {"tool_choice": "auto", "parallel_tool_calls": False, "seed": 1}
    agent = Agent(Client(provider.url), [stock], extra_body=extra)
    agent.trigger("How many?")
    agent.max_tokens = 100
    agent.trigger("Thanks")
    sent = [(body.keys() & {"tools", *extra}) for body in provider.requests]
    assert sent == [{"tools", *extra}, {"seed"}, {"seed"}, {"tools", *extra}]


def test_a_retry_keeps_the_tools_and_leaves_no_trace(tmp_path):
    model = ScriptedModel("A few", call("stock"), '{"count": 4}')
    agent = Agent(model, [stock], store=tmp_path / "a.db")
    assert agent.trigger("How many?", 5, output=Order).output == Order(4)
    assert [len(request.tools) for request in model.requests] == [1, 1, 1]
    seen = model.requests[2].messages[1:]
    assert [message.role for message in seen] == ["user", "assistant", "user", "assistant", "tool"]
    assert (seen[1].text, "not valid" in seen[2].text) == ("A few", True)
    assert [message.content for message in agent.messages] == ["How many?", "", "4", '{"count": 4}']


def test_retries_are_counted_across_an_approval():
    tools = ToolRegistry()
    tools.tool(stock, approval=True)
    agent = Agent(ScriptedModel("no", "no", call("stock"), "no"), tools)
    agent.trigger("How many?", 5, output=Order)
    assert [message.role for message in agent.messages] == ["user", "assistant"]
    agent.approve(agent.pending[0].id)
    with pytest.raises(OutputError):
        agent.resume(output=Order)


@pytest.mark.parametrize("text", ["Plain {words}.", '"Quoted"', "42"])
def test_text_as_the_type(text):
    model = ScriptedModel(text)
    assert Agent(model).trigger("Hi", output=str).output == text
    assert [message.role for message in model.requests[0].messages] == ["user"]


@pytest.mark.parametrize(
    ("kind", "answer", "value"),
    [
        (Order | Complaint, '{"count": 2}', Order(2)),
        (Order | Complaint, '{"about": "late"}', Complaint(about="late")),
        (Order | None, "null", None),
        (Order | str, '{"count": 2}', Order(2)),
        (Order | str, "Which mug?", "Which mug?"),
    ],
)
def test_a_union(kind, answer, value):
    model = ScriptedModel(answer)
    assert Agent(model).trigger("Hi", output=kind).output == value
    assert model.requests[0].output_schema is None  # providers enforce only an object's


def in_stock(order):
    if order.count > 4:
        raise ValueError("only 4 are left")


async def in_stock_async(order):
    in_stock(order)


@pytest.mark.parametrize("check", [in_stock, in_stock_async])
def test_a_checks_complaint_goes_to_the_model_and_the_text_is_held_back(check):
    model = ScriptedModel('{"count": 9}', '{"count": 4}')
    *events, done = Agent(model).stream("Mugs", output=Order, check=check)
    assert ([event.text for event in events], done.message.output) == (['{"count": 4}'], Order(4))
    assert "only 4 are left" in model.requests[1].messages[-1].text


def test_an_agents_own_check_gets_the_text_and_may_say_false():
    agent = Agent(ScriptedModel("Dunno", "Four", *["Dunno"] * 3), check=lambda text: text != "Dunno")
    assert agent.trigger("How many?").content == "Four"
    with pytest.raises(OutputError, match="check"):
        agent.trigger("And teapots?")
    assert [message.content for message in agent.messages] == ["How many?", "Four"]


def test_a_check_may_compare_numpys_numbers():
    agent = Agent(ScriptedModel("No", "Certainly"), check=lambda text: np.float64(len(text)) > 5)
    assert agent.trigger("Well?").content == "Certainly"


def test_events_serialise_with_their_type():
    tools = ToolRegistry()
    tools.tool(stock, approval=True)
    agent = Agent(ScriptedModel(call("stock"), '{"about": "stock"}'), tools)
    approval, stopped = agent.stream("Go", 5)
    assert msgspec.to_builtins(approval) == {"type": "approval", "id": approval.id, "name": "stock", "arguments": {}}
    assert stopped.stop_reason == "approval"
    agent.approve(approval.id)
    events = json.loads(json.dumps([event.to_dict() for event in agent.stream(None, output=Complaint)]))
    assert list(dict.fromkeys(event["type"] for event in events)) == ["tool_call", "tool_result", "text", "done"]
    assert events[-1]["message"]["output"] == {"about": "stock"}
    assert (events[-1]["stop_reason"], events[-1]["usage"]) == ("done", agent.turn_usage)


def test_a_message_that_got_no_valid_answer_fails_again_when_it_is_sent_again():
    agent = Agent(ScriptedModel(call("stock"), "No", "No", "No"), [stock])
    for _ in range(2):
        with pytest.raises(OutputError):
            agent.trigger("Two", output=Order, id="m1")
