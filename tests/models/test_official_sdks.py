"""The outside check: the vendors' packages read our test server, and our requests fit their parameter types."""

from collections.abc import Iterator

import pytest
from pydantic import TypeAdapter

from cuecard.messages import Message, ToolCall
from tests.support.provider_talk import APIS, HI, IMAGE, ask, client_of, round_of, said

REPLY = said("Let me add", ToolCall("c1", "add", '{"a":1}'), thinking="Sums again")
QUESTION = [{"role": "user", "content": "Hi"}]


@pytest.fixture
def openai(provider):
    from openai import OpenAI

    with OpenAI(base_url=provider.script(REPLY, REPLY).url, api_key="x", _strict_response_validation=True) as sdk:
        yield sdk


def test_openai_reads_our_chat_completions(openai):
    with openai.chat.completions.stream(model="m", messages=QUESTION) as stream:
        streamed = stream.get_final_completion()
    for completion in streamed, openai.chat.completions.create(model="m", messages=QUESTION):
        message = completion.choices[0].message
        assert (message.content, message.tool_calls[0].function.arguments) == ("Let me add", '{"a":1}')


def test_openai_reads_our_responses(openai):
    with openai.responses.stream(model="m", input=QUESTION, store=False) as stream:
        assert "".join(event.delta for event in stream if event.type == "response.output_text.delta") == "Let me add"
        streamed = stream.get_final_response()
    for response in streamed, openai.responses.create(model="m", input=QUESTION, store=False):
        assert (response.output_text, response.output[2].arguments) == ("Let me add", '{"a":1}')


def test_anthropic_reads_our_messages(provider):
    from anthropic import Anthropic

    url = provider.script(REPLY, REPLY).url.removesuffix("/v1")
    question = {
        "model": "m",
        "max_tokens": 9,
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
    }
    with Anthropic(base_url=url, api_key="x", _strict_response_validation=True) as sdk:
        with sdk.messages.stream(**question) as stream:
            streamed = stream.get_final_message()
        for message in streamed, sdk.messages.create(**question):
            thought, text, use = message.content
            assert (thought.thinking, text.text, use.input) == ("Sums again", "Let me add", {"a": 1})
            assert message.usage.output_tokens == 5


def parameters(api):
    if api == "chat":
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Parameters
    elif api == "responses":
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Parameters
    else:
        from anthropic.types.message_create_params import MessageCreateParamsStreaming as Parameters
    return TypeAdapter(Parameters)


def exhausted(value):
    """Validation of an `Iterable` is lazy."""
    if isinstance(value, dict):
        return {key: exhausted(item) for key, item in value.items()}
    return [exhausted(item) for item in value] if isinstance(value, list | Iterator) else value


@pytest.mark.parametrize("api", APIS)
def test_our_requests_fit_the_parameter_types(provider, api):
    first = said("Let me add", *REPLY.message.calls) if api == "chat" else REPLY  # OpenAI itself has no such reasoning
    client, system = client_of(provider.script(first, "ok"), api), Message("system", "Be brief.")
    pictured = [{"type": "text", "text": "Look"}, IMAGE]
    history = [system, HI, ask(client, system, HI).message, Message("tool", pictured, call_id="c1", failed=True)]
    history += [*round_of("a", "b"), Message("assistant", "6"), Message("user", pictured)]
    ask(client, *history, events=[], max_tokens=9, output_schema={"type": "object", "properties": {}})
    adapter, body = parameters(api), provider.requests[1]
    assert exhausted(adapter.validate_python(body)) == body  # validation drops the keys that it does not know
