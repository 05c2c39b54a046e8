"""Errors, retries, deadlines and the fallback."""

import asyncio
import json
import threading
import time
import traceback
from email.utils import formatdate

import pytest

from cuecard.errors import (
    AuthenticationError,
    ContextOverflowError,
    ProviderError,
    ProviderTimeoutError,
    RateLimitError,
    UsageError,
)
from cuecard.models.client import Client
from cuecard.models.protocol import Request
from tests.support.provider import DROP, Provider, Raw
from tests.support.provider_talk import APIS, HI, ask, chunk, client_of, error, shown

RETRY_INFO = [{"violations": []}, {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "3600.2s"}]
OVERFLOWS = [
    "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
    "Please reduce the length of the messages or completion.",
    "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
    "input length and `max_tokens` exceed context limit: 190000 + 16000 > 200000",
    "Input is too long for requested model.",
    "context_length_exceeded",
    "This model's Maximum Context Length is 8192 tokens",
    "Your input exceeds the context window",
    "prompt is too long: 210000 tokens",
    "The input token count (9) exceeds the maximum",
    "request exceeds the available context size",
    "the prompt is greater than the context length",
    "prompt too long",
    "Prompt exceeds max length",
]


@pytest.fixture
def waits(monkeypatch):
    """The pauses between attempts, which are not really taken."""
    seconds, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda wait: sleep(0, seconds.append(wait)))
    return seconds


@pytest.mark.parametrize(
    ("response", "kind", "words", "attempts"),
    [
        (Raw({"error": "no such model"}, 404), ProviderError, "404: no such model.*base URL", 1),
        (Raw({"object": "error", "message": "bad role"}, 422), ProviderError, "422: bad role", 1),
        (Raw('[{"error": {"message": "API key not valid"}}]', 400), AuthenticationError, "not valid", 1),
        (Raw("<html><h1>Bad\x1b gateway</h1></html>", 502), ProviderError, "502: Bad  gateway$", 2),
        (Raw("<html>Sign in</html>"), ProviderError, "unreadable reply", 2),
        (Raw('{"choices": ' + "[" * 100_000), ProviderError, "unreadable reply", 2),
        (Raw({"error": {"message": "Slow down", "code": 429}}), RateLimitError, "Slow down", 2),
        (Raw(DROP), ProviderError, "broke the connection", 2),
        (error(400, "Upstream", metadata={"raw": "prompt is too long"}), ContextOverflowError, "too long", 1),
        (error(400, type="too_many_prompt_tokens"), ContextOverflowError, "400", 1),
        (Raw(json.dumps([error(429, details=RETRY_INFO).body]), 429), RateLimitError, "try again in 3600 s", 1),
        (error(413, type="request_too_large"), ContextOverflowError, "413", 1),
        (error(429, "Too many tokens for the maximum context length"), RateLimitError, "Too many", 2),
        (error(429, code="1113"), RateLimitError, "429", 1),
        (error(429, code="insufficient_quota"), RateLimitError, "429", 1),
        (error(402), RateLimitError, "402", 1),
        (error(429, headers={"retry-after": "3600"}), RateLimitError, "try again in 3600 s", 1),
        *[(error(status), ProviderError, str(status), 2) for status in (408, 409, 500, 529)],
        *[(error(400, words), ContextOverflowError, "400", 1) for words in OVERFLOWS],
    ],
)
def test_a_failure_has_its_type_and_the_providers_words(provider, response, kind, words, attempts):
    with pytest.raises(ProviderError, match=f"^{provider.url} .*{words}") as raised:
        ask(client_of(provider.script(response, response), max_retries=1))
    assert (type(raised.value), len(provider.requests)) == (kind, attempts)


def test_backoff_doubles_with_jitter_up_to_a_cap(provider, waits):
    retry = Client(provider.script(*[error(500)] * 3, "ok").url, retry_backoff=10).completion("m", "Hi").retry
    assert all(0.75 * full <= wait < full for wait, full in zip(waits, [10, 20, 30], strict=True))
    assert retry == {"attempts": 4, "rate_limit_hit": False, "total_backoff": sum(waits)}


def test_retry_after_is_honoured_in_each_form(provider, waits):
    forms = [
        {"retry-after": "7"},
        {"retry-after-ms": "250"},
        {"retry-after": formatdate(time.time() + 110, usegmt=True)},
    ]
    provider.script(*(error(429, headers=headers) for headers in forms), "ok")
    assert Client(provider.url).completion("m", "Hi").retry.rate_limit_hit
    assert waits[:2] == [7, 0.25] and 10 < waits[2] <= 110


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"max_retries": 0}, 500),
        ({"max_retries": -1}, 429),
        ({"retry_on_rate_limit": False}, 429),
        ({"retry_on_server_error": False}, 500),
    ],
)
def test_retries_can_be_switched_off(provider, options, status):
    with pytest.raises(ProviderError) as raised:
        ask(client_of(provider.script(error(status), "ok"), **options))
    assert raised.value.status == status


def test_a_wait_that_would_pass_the_deadline_is_not_begun(provider):
    with pytest.raises(RateLimitError):
        ask(client_of(provider.script(error(429, headers={"retry-after": "100"}))), timeout=50)


def test_the_deadline_covers_a_stream_that_has_begun(provider):
    provider.script(Raw([chunk(content="Hi"), b": alive\n\n", never := threading.Event()]))
    with pytest.raises(ProviderTimeoutError, match=r"timed out after 0\.1 s"):
        ask(client_of(provider), events=[], timeout=0.1)
    never.set()


def test_an_answer_that_falls_silent_is_given_up(provider):
    provider.script(Raw([chunk(content="Hi"), never := threading.Event()]))
    with pytest.raises(ProviderTimeoutError, match=r"fell silent for 0\.1 s"):
        ask(client_of(provider), events=[], stall=0.1)
    never.set()


@pytest.mark.parametrize("waiting", [False, True])
def test_cancelling_ends_a_request_or_its_wait(provider, waiting):
    provider.script(Raw([chunk(content="Hi"), DROP if waiting else (never := threading.Event())]))

    async def main():
        def emit(event):
            if event.type == ("reset" if waiting else "text"):
                task.cancel()

        task = asyncio.create_task(client_of(provider, retry_backoff=30).reply(Request("m", [HI]), emit))
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(main()) and len(provider.requests) == 1
    if not waiting:
        never.set()


@pytest.mark.parametrize("api", APIS)
def test_a_wrong_key_is_explained_and_never_shown(provider, api):
    provider.key = "the-right-key"
    assert ask(client_of(provider.script("ok"), api, api_key=" the-right-key\n")).message.text == "ok"
    client = client_of(provider, api, api_key="sk-" + "wrong")
    with pytest.raises(AuthenticationError, match=r"401: Incorrect API key provided: \*\*\* \(check the key") as raised:
        ask(client)
    assert "sk-wrong" not in f"{traceback.format_exception(raised.value)} {raised.value.__context__!r} {vars(client)}"


def test_a_key_with_a_line_break_is_refused_unshown():
    with pytest.raises(UsageError, match="one line") as raised:
        Client(api_key="sk-one\ntwo")
    assert "sk-one" not in str(raised.value)


def test_the_fallback_answers_when_the_first_stays_down(provider):
    with Provider() as second:
        half = Raw([chunk(content="Half")])
        provider.script(half, half, error(503), error(503), error(400))
        client = client_of(
            provider, max_retries=1, fallback=(client_of(second.script("One", "Two"), "messages"), "other")
        )
        assert (ask(client, events=(events := [])).model, shown(events)) == ("other", "One")
        assert client.ask("m", "Hi") == "Two"
        with pytest.raises(ProviderError, match="400"):
            ask(client)
        assert len(second.requests) == 2


@pytest.mark.parametrize("fault", [TimeoutError, ValueError, ConnectionResetError])
def test_an_error_of_the_listener_comes_out_as_it_is(provider, fault):
    def emit(event):
        raise fault("mine")

    with pytest.raises(fault, match=r"^mine$"):
        asyncio.run(client_of(provider.script("Hi")).reply(Request("m", [HI]), emit))
