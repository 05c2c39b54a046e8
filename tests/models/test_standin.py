import threading
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import pytest

from cuecard import Agent
from cuecard.errors import ProviderError, UsageError
from cuecard.messages import Message
from cuecard.models.client import Client
from cuecard.models.standin import as_model
from cuecard.testing import ScriptedModel
from tests.support.provider_talk import ADD, HI, ask, chunk, said, shown, whole

HELLO = whole(content="<think>Hm</think>Hello").body


def test_our_own_are_used_as_they_are():
    assert all(as_model(model) is model for model in (Client(), ScriptedModel(), type("Mine", (Client,), {})()))


def test_a_stand_in_gets_only_the_promised_arguments_on_the_callers_thread():
    calls = []
    client = SimpleNamespace(
        completion=lambda *args, **kw: calls.append((args, kw, threading.current_thread())) or HELLO
    )
    ask(as_model(client), timeout=5, extra_body={"a": 1}, temperature=0)
    ask(as_model(client), tools=[], extra_body={}, events=(events := []))
    arguments, here = ("m", [{"role": "user", "content": "Hi"}]), threading.current_thread()
    options = {"tools": [ADD.to_record()], "timeout": 5, "extra_body": {"a": 1}}
    assert calls == [(arguments, options, here), (arguments, {}, here)]
    assert (shown(events), shown(events, "thinking")) == ("Hello", "Hm")


def test_a_reply_may_be_a_mock():
    client, made = MagicMock(), SimpleNamespace(function=SimpleNamespace(name="add", arguments={"a": 1}))
    client.completion.return_value.choices = [MagicMock(message=MagicMock(content=None, tool_calls=[made, made]))]
    first, second = ask(as_model(client)).message.calls
    assert (first.name, first.parsed()) == ("add", {"a": 1}) and first.id != second.id
    with pytest.raises(UsageError, match="choices"):
        ask(as_model(client), events=[])


def test_no_choices_is_an_empty_message():
    assert ask(as_model(SimpleNamespace(completion=lambda *_, **__: {"choices": []}))).message == Message("assistant")


def test_a_stand_in_can_stream_and_fail():
    chunks, errors = [None, chunk(content="lo"), chunk(content="Hel")] * 2, ["It broke", None]
    source = SimpleNamespace(next=chunks.pop, err=errors.pop)
    model = as_model(SimpleNamespace(completion_stream=lambda *_, **__: source))
    assert (ask(model, events=(events := [])).message.text, len(events)) == ("Hello", 2)
    with pytest.raises(ProviderError, match="It broke"):
        ask(model)


def test_a_replaced_method_of_a_client_is_called(provider):
    class Prefixed(Client):
        def completion(self, model, messages, **options):
            return super().completion(f"org/{model}", messages, **options)

    assert ask(as_model(Prefixed(provider.script("Hi").url)), events=[]).model == "org/m"
    for target in (Client, client := Client(provider.url)):
        with patch.object(target, "completion", return_value=HELLO):
            assert ask(as_model(client)).message.text == "Hello"


class Signing(Client):
    def completion(self, model, messages, tools=None, timeout=None):
        response = super().completion(model, messages, tools=tools, timeout=timeout)
        response.choices[0].message.content = response.choices[0].message.content.replace("ME", "Ann")
        return response


class Awaiting(Client):
    async def completion_async(self, model, messages, **options):
        return await super().completion_async("own", messages, **options)


class Streaming(Client):
    def completion_stream(self, model, messages, **options):
        return super().completion_stream("own", messages, **options)


@pytest.mark.parametrize("kind", [Signing, Awaiting, Streaming])
def test_an_override_keeps_the_schema_and_the_reasoning(provider, kind):
    model = as_model(kind(provider.script(said("Good morning.", thinking="Hm"), "ok").url))
    reply = ask(model, events=(events := []), output_schema={"type": "object"}, temperature=0)
    pieces = ["Good ", "morni", "ng."] if kind is Streaming else ["Good morning."]
    assert [event.text for event in events] == ["Hm", *pieces]
    ask(model, HI, reply.message, HI)
    first, second = provider.requests
    assert (first["response_format"]["type"], first["temperature"]) == ("json_schema", 0)
    assert first["model"] == ("m" if kind is Signing else "own")
    assert second["messages"][1]["reasoning_content"] == "Hm"


@pytest.mark.parametrize("method", ["completion", "completion_async"])
def test_text_that_an_override_removes_is_never_streamed(provider, caplog, method):
    def redacted(response):
        response.choices[0].message.update(content="It is ****", reasoning_content="")
        return response

    def completion(self, *arguments, **options):
        return redacted(Client.completion(self, *arguments, **options))

    async def completion_async(self, *arguments, **options):
        return redacted(await Client.completion_async(self, *arguments, **options))

    kind = type(f"Redacting_{method}", (Client,), {method: locals()[method]})
    agent = Agent(kind(provider.script(*[said("It is 4111", thinking="4111")] * 2).url))
    for _ in range(2):
        *pieces, done = agent.stream("Card?")
        assert [event.to_dict() for event in pieces] == [{"type": "text", "text": "It is ****"}]
        assert done.message.content == "It is ****"
    assert caplog.text.count("override `completion_stream` too") == 1


def test_an_overrides_own_question_is_left_alone(provider):
    class Screening(Client):
        def completion(self, model, messages, **options):
            super().completion("guard", "Is this safe?")
            return super().completion(model, messages, **options)

    ask(as_model(Screening(provider.script("Yes", "{}").url)), events=(events := []), output_schema={})
    assert [("stream" in body, "response_format" in body) for body in provider.requests] == [
        (False, False),
        (True, True),
    ]
    assert [event.text for event in events] == ["{}"]


def test_anything_else_is_explained():
    with pytest.raises(UsageError, match="got NoneType"):
        as_model(None)
