"""What servers really send and demand under the name of Chat Completions."""

import pytest

from cuecard.errors import ContextOverflowError, EmptyReplyError, ProviderError
from cuecard.messages import Message, Usage
from cuecard.testing import call
from tests.support.provider import DROP, Raw
from tests.support.provider_talk import HI, ask, chunk, client_of, error, results, round_of, said, shown, stream, whole


def delta(index, id, name, arguments, **extra):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}, **extra}


A, B = '{"a": 1}', '{"b": 2}'
PARALLEL = {
    "interleaved": [(0, "x", "f", ""), (1, "y", "f", '{"b":'), (0, None, None, A), (1, None, None, " 2}")],
    "one index": [(0, "x", "f", A), (0, "y", "f", '{"b":'), (0, None, None, " 2}")],
    "no index": [(None, "x", "f", '{"a":'), (None, "y", "f", '{"b":'), (None, "", "", " 2}"), (None, "x", "", " 1}")],
    "repeated heads": [(0, "x", "f", '{"a":'), (0, "x", "f", " 1}"), (1, "y", "f", B), (1, "y", "f", "")],
    "one id": [(0, "x", "f", A), (1, "x", "f", '{"b":'), (1, "x", None, " 2}")],
    "one index, no id": [(0, "", "f", A), (0, "", "f", B)],
    "late id": [(0, None, "f", A), (0, "x", None, None), (1, "y", "f", B)],
    "objects": [(0, "x", "f", {"a": 1}), (1, "y", "f", {"b": 2})],
}


@pytest.mark.parametrize("deltas", PARALLEL.values(), ids=PARALLEL)
def test_parallel_calls_are_told_apart(provider, deltas):
    provider.script(stream(*({"tool_calls": [delta(*fields)]} for fields in deltas)))
    reply = ask(client_of(provider), events=[])
    assert [(made.name, made.parsed()) for made in reply.message.calls] == [("f", {"a": 1}), ("f", {"b": 2})]
    assert reply.finish == "tool_calls"


@pytest.mark.parametrize(("sent", "kept"), [("", "{}"), (None, "{}"), ("null", "{}"), ('{"a":', '{"a":'), ([1], "[1]")])
def test_odd_arguments_are_kept_but_go_back_as_an_object(provider, sent, kept):
    client = client_of(provider.script(whole(tool_calls=[delta(0, "x", "f", sent)]), "ok"))
    reply = ask(client)
    ask(client, HI, *results(reply))
    assert reply.message.calls[0].arguments == kept
    assert provider.model.requests[1].messages[1].calls[0].arguments == "{}"


def test_every_field_is_optional_and_the_last_usage_counts(provider):
    usage = [{"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": spent}} for spent in (1, 2)]
    filters = [{"id": "", "choices": []}, {"choices": [{"finish_reason": None}], "usage": None}]
    provider.script(Raw([filters[0], chunk(content="Hi"), usage[0], chunk("length"), usage[1], filters[1], "[DONE]"]))
    reply = ask(client_of(provider), events=[])
    assert (reply.message.text, reply.finish, reply.usage) == ("Hi", "length", Usage(9, 2))


@pytest.mark.parametrize("ending", [["[DONE]"], [b"data: [DONE]"], [chunk("stop")], [chunk("stop"), DROP]])
def test_a_finish_reason_or_done_is_enough(provider, ending):
    provider.script(Raw([chunk(content="Hi"), *ending]))
    assert ask(client_of(provider, max_retries=0), events=[]).message.text == "Hi"


@pytest.mark.parametrize(
    ("reason", "text", "kind"),
    [
        ("novel", "", EmptyReplyError),
        ("error", "Half", ProviderError),
        ("model_context_window_exceeded", "", ContextOverflowError),
    ],
)
def test_other_finish_reasons_are_no_success(provider, reason, text, kind):
    with pytest.raises(kind, match=reason):
        ask(client_of(provider.script(whole(reason, content=text)), max_retries=0))


def echoed(provider, reply, **options):
    client = client_of(provider.script(reply, Raw(whole(content="ok").body)), **options)
    first = ask(client, events=[])
    ask(client, HI, *results(first), HI)
    return first, provider.requests[-1]["messages"][1]


@pytest.mark.parametrize("fields", [["reasoning"], ["reasoning_content"], ["reasoning_content", "reasoning"]])
def test_reasoning_is_read_once_and_echoed_under_its_name(provider, fields):
    reply, sent = echoed(
        provider, stream(dict.fromkeys(fields, "H"), dict.fromkeys(fields, "m"), {"content": "\n\nHi"})
    )
    assert (reply.thinking, sent) == ("Hm", {"role": "assistant", "content": "Hi", fields[0]: "Hm"})


def test_thinking_parts_are_merged(provider):
    def thought(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    deltas = [[thought("H")], [thought("m"), {"type": "text", "text": "H"}], "i"]
    reply, sent = echoed(provider, stream(*({"content": content} for content in deltas)))
    assert (reply.thinking, sent["content"]) == ("Hm", [thought("Hm"), {"type": "text", "text": "Hi"}])


def test_reasoning_details_are_joined_in_order(provider):
    text, sealed = {"type": "reasoning.text", "index": 0}, {"type": "reasoning.encrypted", "index": 0, "data": "z"}
    fragments = [text | {"text": "H", "signature": None}, text | {"text": "m"}, text | {"signature": "s"}, sealed]
    _, sent = echoed(
        provider, stream(*({"reasoning_details": [fragment]} for fragment in fragments), {"content": "Hi"})
    )
    assert sent["reasoning_details"] == [text | {"text": "Hm", "signature": "s"}, sealed]


def test_gemini_gets_its_signature_back_or_the_placeholder(provider):
    signed = {"google": {"thought_signature": "s"}}
    calls = [delta(0, "x", "f", A, extra_content=signed), delta(0, "y", "f", B)]
    _, sent = echoed(provider, stream({"tool_calls": calls}), provider_name="gemini")
    assert [made.get("extra_content") for made in sent["tool_calls"]] == [signed, None]
    ask(client_of(provider.script("ok"), provider_name="gemini"), HI, *round_of("a", "b"))
    first, second = provider.requests[-1]["messages"][1]["tool_calls"]
    assert "skip_thought_signature_validator" in str(first) and "extra_content" not in second


def test_deepseek_gets_reasoning_with_every_call(provider):
    ask(
        client_of(provider.script("ok"), provider_name="deepseek"), HI, *round_of("a"), output_schema={"type": "object"}
    )
    [body] = provider.requests
    assert (body["messages"][2]["reasoning_content"], body["response_format"]) == ("", {"type": "json_object"})


@pytest.mark.parametrize(("name", "field"), [("azure", "max_completion_tokens"), ("ollama", "max_tokens")])
def test_the_limit_has_the_providers_name(provider, name, field):
    ask(client_of(provider.script("ok"), provider_name=name, max_tokens=5))
    assert {key: value for key, value in provider.requests[0].items() if "max" in key} == {field: 5}


def test_a_template_that_demands_alternation_is_obeyed_from_then_on(provider):
    provider.alternate = True
    client, history = client_of(provider.script("ok", "ok")), [HI, HI, *round_of("call_1"), HI]
    ask(client, *history)
    ask(client, *history)
    assert len(provider.requests) == 3
    seen = provider.model.requests[-1].messages
    assert [message.role for message in seen] == ["user", "assistant", "tool", "assistant", "user"]
    assert seen[0].text == "Hi\n\nHi"


@pytest.mark.parametrize(
    ("complaint", "gone", "new"),
    [
        ("Unknown parameter: stream_options", "stream_options", "stream"),
        ("Unsupported parameter. Use 'max_completion_tokens' instead.", "max_tokens", "max_completion_tokens"),
        ("property 'reasoning_content' is unsupported", "reasoning_content", "tool_calls"),
        ("Function call is missing a thought_signature", "never", "skip_thought_signature_validator"),
        ("Function tools with reasoning_effort are not supported. Use /v1/responses.", "messages", "input"),
        ("This response_format type is unavailable now", "json_schema", "json_object"),
    ],
)
def test_a_refused_form_is_changed(provider, complaint, gone, new):
    client = client_of(
        provider.script(said("", call("add"), thinking="Hm"), error(400, complaint), "ok"), max_retries=0
    )
    history = [HI, *results(ask(client)), *round_of("b")]
    assert ask(client, *history, events=[], max_tokens=5, output_schema={"type": "object"}).message.text == "ok"
    assert f"'{gone}'" not in str(provider.requests[-1]) and f"'{new}'" in str(provider.requests[-1])


def test_a_refusal_that_no_change_helps_is_reported_and_teaches_nothing(provider):
    client = client_of(provider.script(*[error(400, "stream_options, maybe")] * 2, "ok"))
    with pytest.raises(ProviderError, match="maybe"):
        ask(client, events=[])
    ask(client, events=[])
    assert ["stream_options" in body for body in provider.requests] == [True, False, True]


def test_a_callers_keys_are_sent_and_our_own_are_not(provider):
    asked, _ = round_of("a")
    history = [Message("user", "Hi", extra={"name": "ann"}), asked, Message("tool", "no", call_id="a", failed=True)]
    ask(client_of(provider.script("ok")), *history)
    first, _, last = provider.requests[0]["messages"]
    assert (first["name"], last) == ("ann", {"role": "tool", "content": "no", "tool_call_id": "a"})


def test_a_block_opened_by_the_template_can_be_declared(provider):
    reply = ask(
        client_of(provider.script("Let me see.\n</think>\n\nHi"), think_tag_in_prompt=True), events=(events := [])
    )
    assert (reply.message.text, reply.thinking, shown(events)) == ("Hi", "Let me see.", "Hi")
    assert "reset" not in [event.type for event in events]
