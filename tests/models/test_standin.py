import threading
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import pytest

from cuecard.errors import ProviderError, UsageError
from cuecard.messages import Message
from cuecard.models.client import Client
from cuecard.models.standin import as_model
from cuecard.testing import ScriptedModel
from tests.support.provider_talk import ADD, ask, chunk, shown, whole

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


def test_anything_else_is_explained():
    with pytest.raises(UsageError, match="got NoneType"):
        as_model(None)
