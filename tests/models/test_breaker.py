"""All requests to a provider back off together."""

import asyncio

import pytest

from cuecard.errors import ProviderError, RateLimitError
from cuecard.models.http import breaker
from cuecard.models.protocol import Request
from tests.support.provider import Provider, Raw
from tests.support.provider_talk import HI, ask, client_of, error


def throttled(seconds):
    return error(429, "Slow down", headers={"retry-after": str(seconds)})


def together(provider, count, **options):
    async def main():
        replies = [client_of(provider, **options).reply(Request("m", [HI])) for _ in range(count)]
        return await asyncio.gather(*replies, return_exceptions=True)

    return asyncio.run(main())


@pytest.fixture
def later(monkeypatch):
    """Moves the breakers' clock on."""

    def later(seconds):
        clock = breaker.monotonic
        monkeypatch.setattr(breaker, "monotonic", lambda: clock() + seconds)

    return later


def test_one_retry_after_holds_back_every_client_and_then_one_request_goes_first(provider, later):
    provider.script(throttled(300), throttled(300), *["ok"] * 20)
    for _ in range(20):
        with pytest.raises(RateLimitError, match=r"429: Slow down \(try again in \d+ s\)"):
            ask(client_of(provider))
    assert len(provider.requests) == 1
    later(301)
    assert {type(outcome) for outcome in together(provider, 20)} == {RateLimitError}
    assert len(provider.requests) == 2
    later(301)
    assert [reply.message.text for reply in together(provider, 20)] == ["ok"] * 20


def test_a_short_pause_is_waited_out(provider):
    with pytest.raises(RateLimitError):
        ask(client_of(provider.script(throttled(0.05), *["ok"] * 5), max_retries=0))
    assert [reply.message.text for reply in together(provider, 5)] == ["ok"] * 5


def test_a_pause_spares_other_keys_and_models_and_goes_to_the_fallback(provider):
    with Provider() as second:
        provider.script(throttled(300), "Other key", "Other model")
        client = client_of(provider, fallback=client_of(second.script("One", "Two")))
        assert [client.ask("m", "Hi"), client.ask("m", "Hi")] == ["One", "Two"]
        assert client_of(provider, api_key="another").ask("m", "Hi") == "Other key"
        assert client.ask("n", "Hi") == "Other model"


@pytest.mark.parametrize("failure", [error(503), error(429), error(429, code="insufficient_quota")])
def test_a_provider_that_keeps_failing_is_left_alone_for_a_while(provider, later, failure):
    client = client_of(provider.script(*[failure] * 10, "ok"), max_retries=0, retry_backoff=60)
    for _ in range(30):
        with pytest.raises(ProviderError, match=str(failure.status)):
            ask(client)
    assert len(provider.requests) == 10
    later(61)
    assert ask(client).message.text == "ok"


def test_a_firewall_that_blocks_everything_is_left_alone_too(provider, later):
    client = client_of(provider.script(*[Raw(b"<html>Blocked</html>", 403)] * 20, "ok"), retry_backoff=60)
    for _ in range(30):
        with pytest.raises(ProviderError, match="403") as caught:
            ask(client)
        assert not caught.value.refused
    assert len(provider.requests) == 20  # ten, each with its trial
    later(61)
    assert ask(client).message.text == "ok"


def test_refused_requests_hold_back_nobody(provider):
    client = client_of(provider.script(*[error(400)] * 20, "ok"), retry_backoff=60)
    for _ in range(20):
        with pytest.raises(ProviderError):
            ask(client)
    assert ask(client).message.text == "ok"
