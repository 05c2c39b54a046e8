import pytest
from msgspec.structs import replace

from cuecard.errors import ProviderError
from cuecard.messages import Message, ToolCall
from tests.support.provider import Raw
from tests.support.provider_talk import HI, ask, client_of, results, said

THOUGHTFUL = said("", ToolCall("c", "add"), thinking="Hm")


def test_the_key_and_version_are_sent_and_three_places_are_cached(provider):
    ask(client_of(provider.script("ok"), "messages", api_key="secret"), Message("system", "Be brief."), HI, HI)
    [headers], [body] = provider.headers, provider.requests
    assert (headers["x-api-key"], headers["anthropic-version"], body["max_tokens"]) == ("secret", "2023-06-01", 16000)
    blocks = [*body["system"], *body["tools"], *body["messages"][0]["content"]]
    assert ["cache_control" in block for block in blocks] == [True, True, False, True]


@pytest.mark.parametrize(("before", "tools"), [([Message("system", "New.")], {}), ([], {"tools": []})])
def test_thinking_is_left_out_once_the_prompt_or_tools_change(provider, before, tools):
    client = client_of(provider.script(THOUGHTFUL, "ok"), "messages")
    ask(client, *before, HI, *results(ask(client)), **tools)
    assert len(provider.requests) == 2 and "Hm" not in str(provider.requests[1])


def test_refused_thinking_is_dropped_for_good_and_newer_thinking_is_kept(provider):
    client = client_of(provider.script(THOUGHTFUL, said("3", thinking="So"), "ok"), "messages", max_retries=0)
    history = [replace(HI, content="Edited"), *results(ask(client))]
    ask(client, *history, ask(client, *history).message, HI)
    sent = [("'Hm'" in str(body), "'So'" in str(body)) for body in provider.requests[1:]]
    assert sent == [(True, False), (False, False), (False, True)]


def test_blocks_go_back_in_order_without_blank_text(provider):
    sealed, text = {"type": "redacted_thinking", "data": "z"}, {"type": "text", "text": "Hi"}
    use = {"type": "tool_use", "id": "c", "name": "add", "input": {"a": 1}}
    blocks = [sealed, text, use, {"type": "text", "text": "\n"}, sealed | {"data": "y"}]
    client = client_of(provider.script(Raw({"content": blocks, "stop_reason": "tool_use"}), "ok"), "messages")
    ask(client, HI, ask(client).message, Message("tool", "Error: no", call_id="c", failed=True))
    assert provider.requests[1]["messages"][1]["content"] == blocks[:3] + blocks[4:]
    assert provider.model.requests[1].messages[-1].failed


def test_a_long_reply_is_streamed_unasked(provider):
    assert ask(client_of(provider.script("ok"), "messages"), max_tokens=64_000).message.text == "ok"
    assert provider.requests[0]["stream"]


def test_a_reply_that_failed_its_schema_is_discarded(provider):
    body = {"content": [{"type": "tool_use", "id": "c", "name": "add"}], "stop_reason": "schema_enforcement_failed"}
    with pytest.raises(ProviderError, match="schema_enforcement_failed"):
        ask(client_of(provider.script(Raw(body)), "messages", max_retries=0))


def test_a_schema_is_closed_or_else_put_into_words(provider):
    client, point = client_of(provider.script("[]", "1"), "messages"), {"type": "object", "properties": {}}
    ask(client, output_schema={"type": "array", "items": point})
    ask(client, output_schema={"type": "integer", "minimum": 1})
    closed, worded = provider.model.requests
    assert closed.output_schema["items"] == point | {"additionalProperties": False}
    assert worded.output_schema is None and '"minimum":1' in worded.messages[0].text
