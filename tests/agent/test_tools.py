import asyncio
import datetime
import enum
import functools
import json
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import jsonschema_rs
import pydantic
import pytest

import scriptling.ai as ai
from cuecard import Agent, ToolRegistry, idempotency_key
from cuecard.errors import UsageError
from cuecard.messages import ToolCall
from cuecard.testing import ScriptedModel, call


@pytest.fixture
def tools():
    return ToolRegistry()


def results(tools, *calls):
    agent = Agent(ScriptedModel(list(calls), "Done"), tools=tools)
    assert agent.trigger("Go").content == "Done"
    return [message.content for message in agent.messages if message.role == "tool"]


def test_a_registry_builds_chat_completions_tools(tools):
    tools.add("find", "Old", {}, print)
    tools.add("find", "Find parts", {"name": "str", "limit": "int?"}, print)
    properties = {"name": {"type": "string"}, "limit": {"type": "integer"}}
    parameters = {"type": "object", "properties": properties, "required": ["name"]}
    function = {"name": "find", "description": "Find parts", "parameters": parameters}
    assert tools.build() == [{"type": "function", "function": function}]
    assert tools.get_handler("find") is print


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda tools: tools.add("a", "", {"x": "text"}, print), "`text`"),
        (lambda tools: tools.add("a b", "", {}, print), "tool name"),
        (lambda tools: tools.add("a", "", {}, "print"), "function"),
        (lambda tools: tools.add("a", "", {}, print, timeout=0), "positive"),
        (lambda tools: tools.add("a", "", {}, print, aproval=True), "did you mean `approval`"),
        (lambda tools: tools.tool(lambda: 1), "tool name"),
        (lambda tools: tools.tool(lambda *names: 1, name="a"), "by name"),
        (lambda tools: tools.tool("name"), "takes a function"),
        (lambda tools: tools.get_handler("a"), "no tool named"),
    ],
)
def test_misuse_registers_nothing(tools, misuse, cause):
    with pytest.raises(UsageError, match=cause):
        misuse(tools)
    assert tools.build() == []


def test_a_schema_is_kept_untouched_and_its_name_taken(tools):
    schema = {"type": "object", "oneOf": [{"required": ["a"]}], "x-note": 1}
    tools.add_schema("t", "T", schema, print)
    assert tools.build()[0].function.parameters == schema
    with pytest.raises(UsageError, match="already"):
        tools.add_schema("t", "T", schema, print)


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ("as is", "as is"),
        (None, ""),
        (True, "True"),
        (1.5, "1.5"),
        ({"a": (1, "é")}, '{"a":[1,"é"]}'),
        ({"on": datetime.date(2031, 5, 17), 1: range(2)}, '{"on":"2031-05-17","1":[0,1]}'),
        ("caf\udce9", "caf?"),
    ],
)
def test_results_become_text(tools, result, text):
    tools.add("t", "T", {}, lambda _: result)
    assert results(tools, call("t")) == [text]


def test_each_bad_call_gets_an_error_and_the_others_still_run(tools):
    tools.add("divide", "Divide", {"by": "number", "note": "str?"}, lambda args: 1 / args["by"])
    calls = [call("divid"), ToolCall("", "divide", '{"by":'), ToolCall("", "divide", "[1]"), call("divide")]
    unknown, broken, listed, missing, raised, fine = results(tools, *calls, call("divide", by=0), call("divide", by=2))
    assert unknown == "Error: unknown tool `divid`; did you mean `divide`?"
    assert broken.startswith("Error: the arguments") and listed.startswith("Error: the arguments")
    assert missing == "Error: missing required parameter by; `divide` takes by, note"
    assert (raised, fine) == ("Error: division by zero", "0.5")


def test_garbled_names_are_forgiven(tools):
    tools.add("read", "Read", {"path": "str"}, lambda args: args.path)
    calls = [
        {"name": "{fs:read}", "arguments": {"{path}": "a"}},
        {"name": "function_name_read", "arguments": {"path": "b"}},
    ]
    assert [message.content for message in ai.execute_tool_calls(tools, calls)] == ["a", "b"]


def test_a_loop_of_ones_own_cannot_skip_approval(tools):
    tools.add("pay", "Pay", {}, lambda _: "paid", approval=True)
    assert "needs approval" in ai.execute_tool_calls(tools, [{"name": "pay"}])[0].content


def test_a_tool_added_later_is_offered(tools):
    model = ScriptedModel("Ok")
    agent = Agent(model, tools=tools)
    assert agent.tool_schemas == []
    tools.add("late", "Late", {}, print)
    agent.trigger("Hi")
    assert [spec.name for spec in model.requests[0].tools] == [agent.tool_schemas[0].function.name] == ["late"]


class Size(enum.Enum):
    SMALL = "small"


@dataclass
class Line:
    sku: str
    size: Size
    parts: list["Line"] = field(default_factory=list)


class Street(pydantic.BaseModel):
    number: int = pydantic.Field(gt=0)


class Address(pydantic.BaseModel):
    street: Street


class TestTypedFunctions:
    def test_the_schema_comes_from_the_signature_and_the_docstring(self, tools):
        @tools.tool
        def forecast(city: str, days: int = 1, unit: Literal["C", "F"] | None = None) -> str:
            """Weather outlook.

            Args:
                city: Where.
            """
            return f"{city} {days} {unit}"

        function = tools.build()[0].function
        assert (function.name, function.description) == ("forecast", "Weather outlook.")
        assert function.parameters.required == ["city"]
        assert function.parameters.properties.city == {"type": "string", "description": "Where."}
        assert forecast("Oslo") == "Oslo 1 None"
        good, coerced, *bad = results(
            tools,
            call("forecast", city="Oslo"),
            call("forecast", city="Oslo", days="3"),
            call("forecast", city="Oslo", days="many"),
            call("forecast", city="Oslo", unit="K"),
            call("forecast", city="Oslo", dayz=1),
        )
        assert (good, coerced) == ("Oslo 1 None", "Oslo 3 None")
        for error, name in zip(bad, ["days", "unit", "dayz"], strict=True):
            assert error.startswith("Error: ") and name in error

    def test_dataclasses_and_pydantic_models_go_in_and_out(self, tools):
        @tools.tool
        def ship(line: Line, to: list[Address]):
            assert isinstance(line.parts[0].size, Size) and isinstance(to[0].street, Street)
            return {"line": line.parts[0], "to": to[0]}

        part, address = {"sku": "b", "size": "small", "parts": []}, {"street": {"number": 1}}
        good = {"line": {"sku": "a", "size": "small", "parts": [part]}, "to": [address]}
        bad = good | {"to": [{"street": {"number": 0}}]}
        shipped, refused = results(tools, call("ship", **good), call("ship", **bad))
        assert json.loads(shipped) == {"line": part, "to": address}
        assert "greater than 0" in refused
        schema = jsonschema_rs.validator_for(json.loads(json.dumps(tools.build()[0].function.parameters)))
        assert (schema.is_valid(good), schema.is_valid(bad)) == (True, False)

    def test_what_a_partial_fixes_is_out_of_the_models_reach(self, tools):
        def orders(user: str, limit: int):
            return f"{user} {limit}"

        tools.tool(functools.partial(orders, user="u1"))
        own, other = results(tools, call("orders", limit=1), call("orders", limit=1, user="u2"))
        assert (own, other.startswith("Error: ")) == ("u1 1", True)

    def test_a_type_without_a_json_form_is_refused(self, tools):
        def wait(event: threading.Event): ...

        with pytest.raises(UsageError, match="Event"):
            tools.tool(wait)


class TestRunning:
    def test_plain_tools_run_in_order_on_the_callers_thread(self, tools):
        seen = []
        tools.add("note", "Note", {"n": "int"}, lambda args: seen.append((args.n, threading.current_thread())))
        results(tools, *(call("note", n=n) for n in range(3)))
        assert seen == [(n, threading.current_thread()) for n in range(3)]

    def test_plain_tools_do_not_block_the_loop(self, tools):
        started, released = threading.Event(), threading.Event()
        tools.add("wait", "Wait", {}, lambda _: started.set() or released.wait(30))

        model = ScriptedModel(call("wait"), lambda request: request.messages[-1].text)

        async def main():
            turn = asyncio.create_task(Agent(model, tools=tools).trigger_async("Go"))
            await asyncio.to_thread(started.wait)
            released.set()
            return (await turn).content

        assert asyncio.run(main()) == "True"

    def test_async_tools_overlap_and_their_results_keep_the_order(self, tools):
        second_ran = asyncio.Event()
        tools.add("plain", "Plain", {}, lambda _: "plain")

        @tools.tool(timeout=30)
        async def first():
            return await second_ran.wait() and "first"

        @tools.tool
        async def second():
            return second_ran.set() or "second"

        assert results(tools, call("first"), call("plain"), call("second")) == ["first", "plain", "second"]

    def test_timeouts(self, tools):
        never = threading.Event()
        tools.add("plain", "Plain", {}, lambda _: never.wait(), timeout=0.01)

        @tools.tool(timeout=0.01)
        async def awaited():
            await asyncio.Event().wait()

        assert all("timed out after 0.01 s" in result for result in results(tools, call("plain"), call("awaited")))
        never.set()

    def test_each_call_has_its_own_idempotency_key(self, tools):
        tools.add("key", "Key", {}, lambda _: idempotency_key())
        same_id = ToolCall("call_0", "key")
        assert len({*results(tools, same_id, call("key")), *results(tools, same_id)}) == 3
        with pytest.raises(UsageError, match="inside a tool"):
            idempotency_key()


def test_an_exit_in_an_async_tool_reaches_the_caller_and_later_turns_still_run():
    async def leave(_):
        raise SystemExit(3)

    tools = ToolRegistry()
    tools.add("leave", "", {}, leave)
    with pytest.raises(SystemExit, match="3"):
        Agent(ScriptedModel(call("leave")), tools).trigger("Go")
    assert Agent(ScriptedModel("Still here")).trigger("Go").content == "Still here"


@pytest.mark.parametrize("timeout", [None, 60])
def test_an_exit_on_another_thread_fails_the_call(timeout):
    tools = ToolRegistry()
    tools.add("leave", "", {}, lambda _: sys.exit(3), timeout=timeout)
    agent = Agent(ScriptedModel(call("leave"), "Sorry"), tools)
    asyncio.run(agent.trigger_async("Go"))
    assert agent.messages[2].content == "Error: SystemExit(3)"


def test_cancelling_again_and_again_leaves_no_call_running():
    running = []

    async def work(args):
        running.append(args.steps)
        try:
            await asyncio.Future()
        finally:
            for _ in range(args.steps):  # cleaning up, as a commit does, whatever comes
                with suppress(asyncio.CancelledError):
                    await asyncio.sleep(0)
            running.remove(args.steps)

    async def main():
        tools = ToolRegistry()
        tools.add("work", "", {"steps": "int"}, work)
        model = ScriptedModel([call("work", steps=0), call("work", steps=100)])
        turn = asyncio.create_task(Agent(model, tools).trigger_async("Go"))
        while not turn.done():
            await asyncio.sleep(0)
            if running:
                turn.cancel()
        assert (turn.cancelled(), running) == (True, [])

    asyncio.run(main())


@pytest.mark.parametrize(("depth", "result"), [(100, "ran"), (101, "Error: "), (900, "Error: "), (100_000, "Error: ")])
def test_arguments_that_nest_too_deep_fail_only_their_call(depth, result):
    tools = ToolRegistry()
    tools.add("take", "", {}, lambda _: "ran")
    arguments = '{"wide": [], "deep": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
    agent = Agent(ScriptedModel(ToolCall("c", "take", arguments), "Done"), tools, max_tokens=0)
    assert agent.trigger("Go").content == "Done"
    assert agent.messages[2].content.startswith(result)
