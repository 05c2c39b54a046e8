"""What hosted providers refuse, or send, beyond their formats' common ground."""

import dataclasses
import json
import re
from typing import Literal

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard import Agent, ToolRegistry
from cuecard.errors import ProviderError
from cuecard.messages import Message, ToolSpec, Usage
from cuecard.models.formats.tool_specs import completed, wire_name
from cuecard.testing import call
from tests.support.provider import Raw
from tests.support.provider_formats import check_schema
from tests.support.provider_talk import APIS, HI, ask, client_of, error, results, shown, whole

every_api = pytest.mark.parametrize("api", APIS)
streamed_or_not = pytest.mark.parametrize("streamed", [False, True])


@every_api
def test_loose_schemas_are_completed(provider, api):
    tools = ToolRegistry()
    tools.add("simple", "", {"rows": "list", "options": "dict?"}, print)
    tools.add_schema("bare", "", {"type": "object"}, print)
    tools.add_schema("empty", "", {}, print)

    @tools.tool
    def typed(rows: list, size: Literal["s", "m"], point: tuple[int, int], more: list[dict] | None = None): ...

    assert Agent(client_of(provider.script("ok"), api), tools).trigger("Hi").content == "ok"
    assert tools.build()[1].function.parameters == {"type": "object"}


DATA = st.recursive(
    st.sampled_from([None, True, 1, 1.5, "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "enum"]), inner),
    max_leaves=5,
)
SCHEMAS = st.recursive(
    st.sampled_from([{"type": "array"}, {"type": ["object", "null"]}, {"enum": ["a"]}, {"enum": [1, 1.5, True, None]}]),
    lambda inner: st.one_of(
        st.builds(lambda one: {"type": "array", "items": one}, inner),
        st.builds(lambda one: {"type": "array", "prefixItems": [one], "items": False}, inner),
        st.builds(lambda one, two: {"type": "object", "properties": {"type": one, "enum": two}}, inner, inner),
        st.builds(lambda one: {"type": "object", "additionalProperties": one}, inner),
        st.builds(lambda one, two: {"anyOf": [one, two]}, inner, inner),
    ),
    max_leaves=4,
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(SCHEMAS, st.lists(DATA, max_size=8))
def test_a_completed_schema_is_accepted_and_allows_the_same_data(schema, samples):
    check_schema(sent := completed(schema))
    before, after = jsonschema_rs.validator_for(schema), jsonschema_rs.validator_for(sent)
    assert list(map(before.is_valid, samples)) == list(map(after.is_valid, samples))


@every_api
@streamed_or_not
def test_names_are_mapped_out_and_back(provider, api, streamed):
    names = ["shipped?", "shipped!", "orders.find", "orders_find", "2fa", "größe", "x" * 70 + "a", "x" * 70 + "b"]
    tools = [ToolSpec(name, "", {}) for name in names]
    client = client_of(provider.script(lambda request: [call(tool.name) for tool in request.tools], "ok"), api)
    reply = ask(client, tools=tools, events=[] if streamed else None)
    assert [made.name for made in reply.message.calls] == names
    ask(client, HI, *results(reply), tools=tools)
    second = provider.model.requests[1]
    assert [made.name for made in second.messages[1].calls] == [tool.name for tool in second.tools]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.sets(st.text(max_size=80), max_size=5))
def test_any_names_become_distinct_plain_ones(names):
    assert len(sent := set(map(wire_name, names))) == len(names)
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.A) for name in sent)


@every_api
def test_a_choice_of_tool_follows_its_name_and_goes_only_with_tools(provider, api):
    tools = ToolRegistry()
    tools.add("orders.find", "", {}, lambda _: "found")
    choice = {"tool_choice": {"type": "function", "function": {"name": "orders.find"}}, "parallel_tool_calls": False}
    client = client_of(provider.script(lambda request: call(request.tools[0].name), "ok"), api)
    agent = Agent(client, tools, extra_body=choice)
    assert (agent.trigger("Hi").content, agent.messages[2].content) == ("ok", "found")
    assert provider.requests[0]["tool_choice"]["function"]["name"] == provider.model.requests[0].tools[0].name


@pytest.mark.parametrize(("name", "requests"), [("deepseek", 1), ("openai", 2)])
def test_a_greeting_has_reasoning_for_deepseek_and_behind_a_gateway(provider, name, requests):
    provider.thinks = True
    assert (
        ask(client_of(provider.script("ok"), "chat", name), Message("assistant", "Welcome."), HI).message.text == "ok"
    )
    assert len(provider.requests) == requests


@pytest.mark.parametrize(
    ("api", "complaint"),
    [
        ("messages", "`{}` is deprecated for this model."),
        ("responses", "Unsupported parameter: '{}' is not supported with this model."),
        (
            "chat",
            "Unsupported value: '{}' does not support 0 with this model.",
        ),
    ],
)
def test_refused_sampling_is_left_out_and_logged_once(provider, api, complaint, caplog):
    provider.refuses = {name: complaint.format(name) for name in ("temperature", "top_p")}
    client = client_of(provider.script("a", "b", "c"), api, temperature=0, top_p=0.5, max_retries=0)
    assert [client.ask(api, "Hi"), client.ask(api, "Hi"), len(provider.requests)] == ["a", "b", 4]
    assert client_of(provider, api).ask(api, "Hi", extra_body={"temperature": 0}) == "c"
    assert [re.findall("`(.*)`", record.message) for record in caplog.records] == [["temperature"], ["top_p"]]


def test_only_the_setting_that_must_go_is_left_out(provider):
    provider.refuses = {"top_p": "`temperature` and `top_p` cannot both be specified for this model."}
    ask(client_of(provider.script("ok"), "messages"), temperature=0, top_p=0.5)
    assert provider.requests[-1]["temperature"] == 0
    provider.refuses = {"temperature": "temperature: Input should be less than or equal to 1"}
    with pytest.raises(ProviderError, match="less than"):
        ask(client_of(provider, "messages"), temperature=7)


@pytest.mark.parametrize(
    "complaint", ["", "Schema is too complex for compilation.", "The compiled grammar is too large"]
)
def test_a_schema_that_claude_cannot_compile_is_put_into_words(provider, complaint):
    schema = {"type": "object", "properties": {f"p{n}": {"type": "string"} for n in range(1 if complaint else 25)}}
    provider.refuses = {"output_config": complaint} if complaint else {}
    ask(client_of(provider.script("{}"), "messages", max_retries=0), output_schema=schema)
    assert len(provider.requests) == 2 and '"p0"' in provider.model.requests[-1].messages[0].text


def test_an_older_claude_gets_a_lower_default_limit(provider):
    refusal = error(400, "max_tokens: 16000 > 8192, which is the maximum allowed number of output tokens for m")
    ask(client_of(provider.script(refusal, "ok"), "messages", max_retries=0))
    assert [body["max_tokens"] for body in provider.requests] == [16000, 4096]


@pytest.mark.parametrize(("api", "name"), [("chat", "azure"), ("chat", "deepseek"), ("responses", "openai")])
def test_an_answer_that_may_be_null_is_not_forced_to_be_an_object(provider, api, name):
    kind = dataclasses.make_dataclass("Order", [("number", int)])
    assert Agent(client_of(provider.script("null"), api, name)).trigger("Hi", output=kind | None).output is None
    assert not re.search("json_(schema|object)", json.dumps(provider.requests))


def test_thinking_that_only_the_total_counts(provider):
    reply = whole(content="ok")
    reply.body["usage"] = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
    assert ask(client_of(provider.script(reply))).usage == Usage(10, 105)


@streamed_or_not
def test_an_item_of_the_servers_own_tools_is_passed_over(provider, streamed):
    search = {"type": "tool_search_call", "call_id": None, "arguments": {"paths": ["shop"]}}
    made = {"type": "function_call", "call_id": "c", "name": "add", "arguments": {"a": 1}}
    body = {"status": "completed", "output": [search, made]}
    client = client_of(
        provider.script(Raw([{"type": "response.completed", "response": body}] if streamed else body)), "responses"
    )
    assert [one.parsed() for one in ask(client, events=[] if streamed else None).message.calls] == [{"a": 1}]


SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "mugs"}}
PAUSED = [{"type": "text", "text": "Looking. "}, SEARCH]


def part(blocks, reason, streamed):
    message = {"content": blocks, "stop_reason": reason, "usage": {"input_tokens": 10, "output_tokens": 5}}
    if not streamed:
        return Raw(message)
    events = [{"type": "message_start", "message": message | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(blocks):
        blank = {"text": ""} if "text" in block else {"input": {}}
        delta = {"text": block["text"]} if "text" in block else {"partial_json": json.dumps(block["input"])}
        events.append({"type": "content_block_start", "index": index, "content_block": block | blank})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
    return Raw([*events, {"type": "message_delta", "delta": {"stop_reason": reason}}, {"type": "message_stop"}])


@streamed_or_not
def test_a_paused_turn_is_continued(provider, streamed):
    rest = [{"type": "text", "text": "Found."}, {"type": "tool_use", "id": "c", "name": "add", "input": {"a": 1}}]
    provider.script(part(PAUSED, "pause_turn", streamed), part(rest, "tool_use", streamed))
    reply = ask(client_of(provider, "messages"), events=(events := []) if streamed else None)
    assert (reply.message.text, reply.usage) == ("Looking. Found.", Usage(20, 10))
    assert [made.parsed() for made in reply.message.calls] == [{"a": 1}]
    assert provider.requests[1]["messages"][1:] == [{"role": "assistant", "content": PAUSED}]
    assert not streamed or shown(events) == "Looking. Found."


def test_a_turn_that_stays_paused_ends_as_cut_short(provider):
    provider.script(*[part(PAUSED, "pause_turn", False)] * 12)
    assert (ask(client_of(provider, "messages")).finish, len(provider.requests)) == ("length", 11)
