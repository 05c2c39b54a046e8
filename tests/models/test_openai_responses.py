import pytest

from cuecard.errors import ContextOverflowError
from cuecard.messages import ToolCall
from tests.support.provider import Raw
from tests.support.provider_formats import Responses
from tests.support.provider_talk import HI, ask, client_of, results, said

THOUGHTFUL = said("Adding", ToolCall("c", "add"), thinking="Hm")


@pytest.mark.parametrize("events", [None, []])
def test_output_items_are_replayed_as_they_came(provider, events):
    client = client_of(provider.script(THOUGHTFUL, "ok"), "responses")
    ask(client, HI, *results(ask(client, events=events)))
    assert provider.requests[1]["input"][1:-1] == Responses().whole(THOUGHTFUL, {})["output"]


@pytest.mark.parametrize(("content", "requests"), [("from another account", 3), (None, 2)])
def test_unusable_reasoning_is_dropped_with_the_ids_that_depend_on_it(provider, content, requests):
    body = Responses().whole(THOUGHTFUL, {})
    body["output"][0]["encrypted_content"] = content
    client = client_of(provider.script(Raw(body), "ok"), "responses", max_retries=0)
    ask(client, HI, *results(ask(client)))
    assert len(provider.requests) == requests
    assert not any("id" in item for item in provider.requests[-1]["input"])


FAULT = {"code": "context_length_exceeded", "message": "Too much"}


@pytest.mark.parametrize(
    "event", [{"type": "error", **FAULT}, {"type": "response.failed", "response": {"error": FAULT}}]
)
def test_a_stream_can_end_in_an_error(provider, event):
    with pytest.raises(ContextOverflowError, match="Too much"):
        ask(client_of(provider.script(Raw([event])), "responses"), events=[])
