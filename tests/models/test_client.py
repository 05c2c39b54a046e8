"""The record API, and choosing a provider."""

import threading
from types import SimpleNamespace

import pytest

from cuecard.errors import AuthenticationError, ProviderError, UsageError
from cuecard.messages import ToolCall
from cuecard.models.client import Client, connect
from cuecard.models.completions import collect_stream, estimate_tokens, text, thinking, tool_calls
from cuecard.models.http.transport import Endpoint
from tests.support.provider import Raw
from tests.support.provider_talk import ADD, APIS, IMAGE, chunk, client_of, error, said, stream, whole

REPLY = said("<think>Hm</think>Adding", ToolCall("c", "add", '{"a": 1, "b": "x  y"}'))
CALL = {"id": "c", "type": "function", "function": {"name": "add", "arguments": {"a": 1, "b": "x  y"}}}


@pytest.mark.parametrize("api", APIS)
def test_a_completion_has_one_shape_and_can_be_sent_back(provider, api):
    client, tools = client_of(provider.script(REPLY, "3"), api), [ADD.to_record()]
    response = client.completion("m", "Hi", system_prompt="Be brief.", tools=tools)
    message = {"role": "assistant", "content": REPLY.message.text, "tool_calls": [CALL]}
    assert response.choices == [{"index": 0, "finish_reason": "tool_calls", "message": message}]
    assert response.usage == {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    assert (response.object, response.retry) == ("chat.completion", None)
    assert (text(response), thinking(response), tool_calls(response)) == ("Adding", ["Hm"], [CALL])
    history = [{"role": "user", "content": "Hi"}, message, {"role": "tool", "tool_call_id": "c", "content": "3"}]
    assert client.ask("m", history, tools=tools) == "3"
    assert [sent.text for sent in provider.model.requests[0].messages] == ["Be brief.", "Hi"]


@pytest.mark.parametrize("api", APIS)
def test_a_stream_collects_to_the_same(provider, api):
    source, events = client_of(provider.script(REPLY), api).completion_stream("m", "Hi"), []
    assert collect_stream(source, 60, on_event=events.append) == {
        "content": "Adding",
        "reasoning": "Hm",
        "tool_calls": [CALL],
        "finish_reason": "tool_calls",
        "timed_out": False,
        "assistant_message": {
            "role": "assistant",
            "content": "<thinking>\nHm\n</thinking>\n\nAdding",
            "tool_calls": [CALL],
        },
    }
    assert "".join(event.content for event in events if event.type == "content") == "Adding"
    assert [event.tool_call for event in events if event.type == "tool_call"][-1] == CALL
    assert (events[-1].chunk.choices, events[-1].chunk.usage.total_tokens) == ([], 15)
    assert (source.next(), source.err(), source.retry()) == (None, None, None)


def test_only_missing_usage_is_estimated_and_odd_endings_show(provider):
    client = client_of(provider.script(whole("novel", content="Fine"), whole(refusal="No"), Raw({"choices": []})))
    response = client.completion("m", "Good day")
    assert (response.usage.total_tokens, response.choices[0].finish_reason) == (11, "novel")
    assert client.completion("m", "Hi").choices[0].message.refusal == "No"
    assert client.ask("m", "Hi") == ""


def test_a_stream_retries_only_until_it_has_shown_something(provider):
    source = client_of(provider.script(error(500), Raw([chunk(content="Half")]), "unused")).completion_stream("m", "Hi")
    assert (source.next().choices[0].delta.content, source.next()) == ("Half", None)
    assert "middle of its reply" in source.err() and source.retry().attempts == 2


@pytest.mark.parametrize("drain", [collect_stream, list])
def test_draining_a_failed_stream_raises(provider, drain):
    with pytest.raises(AuthenticationError):
        drain(client_of(provider.script(error(401))).completion_stream("m", "Hi"))


def test_silence_ends_a_stream_without_its_half_made_call(provider):
    start = chunk(tool_calls=[{"index": 0, "id": "c", "function": {"name": "add", "arguments": "{"}}])
    source = client_of(provider.script(Raw([start, never := threading.Event()]))).completion_stream("m", "Hi")
    result = collect_stream(source, chunk_timeout=0.05, first_chunk_timeout=60)
    never.set()
    assert (result.timed_out, result.tool_calls, source.next()) == (True, [], None) and "timed out" in result.error


def test_an_error_in_on_event_comes_out(provider):
    with pytest.raises(ZeroDivisionError):
        collect_stream(
            client_of(provider.script(stream({"content": "Hi"}))).completion_stream("m", "Hi"), on_event=lambda _: 1 / 0
        )


def test_models_and_embeddings(provider):
    client = client_of(
        provider.script(Raw({"data": [{"id": "m"}]}), Raw({"data": [{"embedding": [0.5]}]}), Raw({"error": "no"})),
        max_retries=0,
    )
    assert client.models() == {"object": "list", "data": [{"id": "m"}]}
    assert client.embedding("e", ["Hi"]).data[0].embedding == [0.5]
    assert (provider.paths, provider.requests) == (
        ["/v1/models", "/v1/embeddings"],
        [None, {"model": "e", "input": ["Hi"]}],
    )
    with pytest.raises(ProviderError, match="no"):
        client.models()


def test_calls_are_read_from_any_shape():
    flat = {"call_id": "c", "type": "function_call", "name": "add", "arguments": '{"a": 1, "b": "x  y"}'}
    message = SimpleNamespace(tool_calls=[SimpleNamespace(id="c", function=SimpleNamespace(**CALL["function"]))])
    words = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
    for shape in [flat], {"output": [words, flat]}, message, SimpleNamespace(choices=[{"message": message}]):
        assert tool_calls(shape) == [CALL]
    assert (tool_calls(None), tool_calls({"choices": []}), text({"choices": [{}]}), text({"output": [words]})) == (
        [],
        [],
        "",
        "Hi",
    )
    assert [made.function.arguments for made in tool_calls([{"name": "f"}, {"name": "f", "arguments": "{"}])] == [
        {},
        "{",
    ]


def test_token_estimates():
    assert estimate_tokens("Good day", whole(content="Hello").body) == {
        "prompt_tokens": 10,
        "completion_tokens": 2,
        "total_tokens": 12,
    }
    assert estimate_tokens({"messages": [{"role": "user", "content": [IMAGE]}]}).total_tokens == 4 + 3 + 1 + 85
    assert estimate_tokens(None).total_tokens == 0


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda url: Client(provider="claud"), "did you mean `claude`"),
        (lambda url: Client("localhost:1234"), "full http or https address"),
        (lambda url: Client(provider="azure"), "openai.azure.com"),
        (lambda url: Client(tool_calls="auto"), "native"),
        (lambda url: Client(url, provider="claude").embedding("m", "Hi"), "no embeddings"),
        (lambda url: Client(url).completion("m", [{"content": "Hi"}]), "role"),
        (lambda url: Client(url).completion_stream("m", [{"role": "user"}], system_prompt="x"), "system_prompt"),
    ],
)
def test_misuse_is_explained(provider, misuse, words):
    with pytest.raises(UsageError, match=words):
        misuse(provider.url)


@pytest.mark.parametrize(
    ("name", "given", "used"),
    [
        ("openai", "http://box:1/", "http://box:1"),
        ("claude", "https://box", "https://box/v1"),
        ("claude", "https://box/gateway/", "https://box/gateway"),
        ("gemini", "", "https://generativelanguage.googleapis.com/v1beta/openai"),
        ("ollama", "http://box:11434", "http://box:11434/v1"),
        ("ollama", "http://box:11434/v1/", "http://box:11434/v1"),
    ],
)
def test_base_urls(name, given, used):
    assert Client(given, provider=name).base_url == used


KEYS = {f"{name}_API_KEY": name.lower() for name in ["CUECARD", "OPENAI", "ANTHROPIC", "GEMINI", "AZURE_OPENAI"]}
AZURE = "https://shop.openai.azure.com"


@pytest.mark.parametrize(
    ("model", "base_url", "name", "url", "key"),
    [
        ("gpt", "", "gpt", "https://api.openai.com/v1/responses", "Bearer openai"),
        ("anthropic:opus", "", "opus", "https://api.anthropic.com/v1/messages", "anthropic"),
        (
            "google_ai:g",
            "",
            "g",
            "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions",
            "Bearer gemini",
        ),
        ("microsoft_openai:d", "", "d", f"{AZURE}/openai/v1/chat/completions", "azure_openai"),
        ("ollama:qwen3:8b", "", "qwen3:8b", "http://localhost:11434/v1/chat/completions", None),
        ("qwen3:8b", "http://box/v1", "qwen3:8b", "http://box/v1/chat/completions", "Bearer cuecard"),
        ("mistral:7b", "http://box/v1", "mistral:7b", "http://box/v1/chat/completions", "Bearer cuecard"),
    ],
)
def test_connect(monkeypatch, model, base_url, name, url, key):
    client, found = connect(model, base_url, environ=KEYS | {"AZURE_OPENAI_ENDPOINT": AZURE})
    assert (found, *destination(client, monkeypatch)) == (name, url, key)


@pytest.mark.parametrize("base_url", ["https://box/v1", "http://api.openai.com/v1", "https://api.openai.com@box/v1"])
def test_a_providers_key_goes_to_no_other_address(monkeypatch, base_url):
    assert destination(connect("openai:gpt", base_url, environ={"OPENAI_API_KEY": "k"})[0], monkeypatch)[1] is None


@pytest.mark.parametrize(
    ("endpoint", "base_url", "key"),
    [
        ("https://shop.services.ai.azure.com", "", "k"),
        ("https://westeurope.api.cognitive.microsoft.com/", "", "k"),
        ("https://shop.openai.azure.us/openai/v1", "", "k"),
        ("https://gateway.example.com/ai", "", "k"),
        ("", "https://shop.services.ai.azure.com/openai/v1", "k"),
        ("http://gateway.example.com", "", None),
        (AZURE, "https://gateway.example.com", None),
        (AZURE, "https://shop.services.ai.azure.com.example.com", None),
    ],
)
def test_azures_key_goes_to_its_hosts_and_to_the_endpoint_that_is_set_with_it(monkeypatch, endpoint, base_url, key):
    client, _ = connect("azure:d", base_url, environ={"AZURE_OPENAI_API_KEY": "k", "AZURE_OPENAI_ENDPOINT": endpoint})
    assert destination(client, monkeypatch)[1] == key


def destination(client, monkeypatch):
    """Where a request would go and with which key. It is stopped before it is sent."""

    def stop(self, base_url, path, headers):
        raise LookupError(
            f"{base_url}/{path}", next((headers[name] for name in headers if "key" in name or "auth" in name), None)
        )

    monkeypatch.setattr(Endpoint, "__init__", stop)
    with pytest.raises(LookupError) as stopped:
        client.ask("m", "Hi")
    return stopped.value.args
