"""One behaviour, whichever format the provider speaks and whether or not it streams."""

from itertools import pairwise

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from cuecard.errors import ContextOverflowError, EmptyReplyError, ProviderError
from cuecard.events import Reset
from cuecard.messages import Message, ToolCall, ToolSpec, Usage
from cuecard.models.formats.base import Listener
from cuecard.models.http.retry import FORMATS
from cuecard.models.http.transport import EventStream
from cuecard.models.providers import Provider as Profile
from cuecard.testing import call
from tests.support import provider_formats
from tests.support.provider import DROP, Provider, Raw, event
from tests.support.provider_talk import ADD, APIS, HI, IMAGE, ask, client_of, results, round_of, said, shown

pytestmark = pytest.mark.parametrize("api", APIS)
RICH = said("Zwölf 🌍\n\ndata: x", ToolCall("c1", "add", '{"a":" é  b"}'), ToolCall("c2", "add"), thinking="Hm, sums.")


@pytest.fixture(params=["whole", "streamed"])
def events(request):
    return [] if request.param == "streamed" else None


def events_of(api, reply=RICH):
    wire = provider_formats.FORMATS[f"/{FORMATS[api].path}"]
    return wire.events(reply, {"messages": [], "stream_options": True})


def test_a_reply_arrives_whole(provider, api, events):
    provider.script(replace(RICH, usage=Usage(100, 7, 60), model="m-1"))
    reply = ask(client_of(provider, api), events=events)
    assert replace(reply.message, reasoning=None) == RICH.message
    assert (reply.finish, reply.thinking, reply.usage, reply.model) == (
        "tool_calls",
        "Hm, sums.",
        Usage(100, 7, 60),
        "m-1",
    )
    assert events is None or (shown(events), shown(events, "thinking")) == (RICH.message.text, RICH.thinking)


def test_the_provider_reads_what_was_asked(provider, api):
    history = [Message("system", "Be brief."), HI, *round_of("a", "b"), Message("assistant", "6"), HI]
    ask(client_of(provider.script("ok"), api, top_p=0.5, max_tokens=5), *history, temperature=0, max_tokens=9)
    [seen] = provider.model.requests
    assert (seen.messages, seen.tools, seen.temperature, seen.top_p, seen.max_tokens) == (history, [ADD], 0, 0.5, 9)


def test_nothing_unset_is_sent_and_extra_body_wins(provider, api):
    ask(client_of(provider.script("ok"), api), tools=[], extra_body={"model": "other", "seed": 1})
    [body] = provider.requests
    expected = {"chat": {"messages"}, "responses": {"input", "store"}, "messages": {"messages", "max_tokens"}}[api]
    assert (body.keys(), body["model"]) == ({"model", "seed"} | expected, "other")


def test_system_messages_are_joined_and_the_user_speaks_first_and_last(provider, api):
    history = [Message("system", "One."), Message("assistant", "Hello"), Message("system", "Two.")]
    ask(client_of(provider.script("ok"), api), *history)
    seen = provider.model.requests[0].messages
    assert [message.role for message in seen] == ["system", "user", "assistant", "user"]
    assert seen[0].text == "One.\n\nTwo."


def test_images_reach_the_model_from_users_and_tools(provider, api):
    content = [{"type": "text", "text": "Look"}, IMAGE]
    asked, _, second = round_of("a", "b")
    history = [Message("user", content), asked, Message("tool", content, call_id="a"), second]
    ask(client_of(provider.script("ok"), api), *history)
    seen = provider.model.requests[0].messages
    assert seen[0].content == content
    assert [message.role for message in seen[2:4]] == ["tool", "tool"]
    assert IMAGE in seen[4 if api == "chat" else 2].content


def test_a_request_without_tools_still_shows_the_results(provider, api):
    asked, _ = round_of("a", arguments='{"a":41}')
    ask(client_of(provider.script("ok"), api), HI, asked, Message("tool", "forty-two", call_id="a"), tools=[])
    [body] = provider.requests
    assert "tools" not in body and "41" in str(body) and "forty-two" in str(body)


TEXTS = st.sampled_from(["", " ", "Hi", 'a"b\n', "\udc80"])
TURNS = st.one_of(
    st.builds(Message, st.sampled_from(["system", "user", "assistant"]), TEXTS).map(lambda message: [message]),
    st.just([Message("user", [IMAGE])]),
    st.tuples(
        st.lists(st.sampled_from(["c", "functions.add:", "x" * 99]), min_size=1, max_size=3),
        st.sampled_from(["{}", '{"a":', "[1]"]),
        st.sampled_from(["add", "{ns:add}", ""]),
        TEXTS | st.just([IMAGE]),
    ),
)


@settings(max_examples=50)
@given(turns=st.lists(TURNS, max_size=7), tools=st.sampled_from([[], [ADD]]))
def test_any_history_is_accepted_at_once(provider, api, turns, tools):
    history = [Message("system")]
    for turn in turns:
        if isinstance(turn, tuple):
            ids = [f"{id}{len(history)}{at}" for at, id in enumerate(turn[0])]
            asked, *answers = round_of(*ids, arguments=turn[1], name=turn[2])
            turn = [asked, *(replace(answer, content=turn[3]) for answer in answers)]
        history += turn
    provider.alternate = True
    provider.requests.clear()
    client = client_of(provider.script("ok"), api, {"chat": "mistral", "responses": "azure"}.get(api, "claude"))
    assert ask(client, *history, tools=tools).message.text == "ok"
    assert len(provider.requests) == 1


def test_reasoning_survives_storage_and_returns_only_to_its_maker(provider, api, events):
    reply = ask(client_of(provider.script(RICH, "ok"), api), events=events)
    history = msgspec.json.decode(msgspec.json.encode([HI, *results(reply)]), type=list[Message])
    ask(client_of(provider, api), *history)
    assert len(provider.requests) == 2 and "Hm, sums." in str(provider.requests[1])
    with Provider() as other:
        for other_api in APIS:
            ask(client_of(other.script("ok"), other_api), *history)
        assert len(other.requests) == 3 and "sums" not in str(other.requests)


def test_an_edited_message_is_sent_as_edited(provider, api):
    client = client_of(provider.script(said("Secret", thinking="Hm"), "ok"), api)
    ask(client, HI, replace(ask(client).message, content="Redacted"), HI)
    assert provider.model.requests[1].messages[1].text == "Redacted"


def test_missing_and_repeated_ids_become_unique(provider, api, events):
    provider.script(said("", *(ToolCall(id, "add", f'{{"a":{at}}}') for at, id in enumerate(["x", "x", ""]))))
    calls = ask(client_of(provider, api), events=events).message.calls
    assert [made.parsed()["a"] for made in calls] == [0, 1, 2]
    assert len({made.id for made in calls} - {""}) == 3


@pytest.mark.parametrize("finish", ["length", "content_filter", "refusal"])
def test_a_reply_cut_short_says_so_and_has_no_calls(provider, api, events, finish):
    provider.script(said("I can", ToolCall("c", "add", '{"a":'), finish=finish), said(finish="length", thinking="Hm"))
    reply = ask(client := client_of(provider, api), events=events)
    expected = "refusal" if (api, finish) == ("messages", "content_filter") else finish
    assert (reply.finish, reply.message) == (expected, Message("assistant", "I can"))
    assert ask(client, events=events).finish == "length"


def test_empty_replies_are_retried_twice(provider, api, events):
    client = client_of(provider.script("", "<think>Hm</think>", "At last", "", " \n", "", "unused"), api)
    assert ask(client, events=events).message.text == "At last"
    with pytest.raises(EmptyReplyError, match="empty reply"):
        ask(client, events=events)
    assert len(provider.requests) == 6


@pytest.mark.parametrize(
    "ending", [[], [DROP], [b'data: {"ty'], [{"type": "error", "error": {"message": "Overloaded"}}]]
)
def test_a_stream_that_fails_midway_starts_again_and_shows_nothing_twice(provider, api, ending):
    broken = Raw([*events_of(api, said("Once upon a time there was"))[:5], *ending])
    provider.script(broken, "Hello there", broken)
    assert ask(client_of(provider, api), events=(events := [])).message.text == "Hello there"
    assert (events.count(Reset()), shown(events)) == (1, "Hello there")
    with pytest.raises(ProviderError):
        ask(client_of(provider, api, max_retries=0), events=[])


def test_an_error_inside_a_200_is_classified(provider, api, events):
    body = {"error": {"message": "The prompt is too long"}}
    client = client_of(provider.script(Raw(body), Raw([body])), api)
    for _ in range(2):
        with pytest.raises(ContextOverflowError, match="prompt is too long"):
            ask(client, events=events)


def test_a_server_may_ignore_whether_a_stream_was_asked_for(provider, api, events):
    body = provider_formats.FORMATS[f"/{FORMATS[api].path}"].whole(said("Hi"), {"messages": []})
    client = client_of(provider.script(Raw(body), Raw(events_of(api, said(" you")))), api)
    assert [ask(client, events=events).message.text for _ in range(2)] == ["Hi", " you"]
    assert events is None or shown(events) == "Hi you"


def test_an_output_schema_is_passed_on(provider, api):
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}}
    client = client_of(provider.script("{}", "{}"), api)
    ask(client, output_schema=schema)
    ask(client, output_schema={})
    assert provider.model.requests[0].output_schema.items() >= schema.items()
    assert "a JSON object" in str(provider.requests[1])


def test_a_union_at_the_top_of_a_tool_schema_is_still_told(provider, api):
    tool = ToolSpec("find", "Find.", {"type": "object", "oneOf": [{"required": ["isbn"]}]})
    reply = ask(client_of(provider.script(call("find")), api), tools=[tool])
    assert reply.finish == "tool_calls" and "isbn" in str(provider.requests[0])


def test_a_request_only_appends_to_the_one_before(provider, api):
    client = client_of(provider.script(call("add"), "ok"), api, prompt_caching=False)
    ask(client, HI, *results(ask(client)))
    first, second = provider.requests
    turns = "input" if api == "responses" else "messages"
    assert str(second | {turns: second[turns][:1]}) == str(first)


def decode(api, pieces):
    codec, events = FORMATS[api](Profile(), Listener()), EventStream()
    for piece in pieces:
        for data in events.feed(piece):
            codec.read_event(data)
    return codec.reply()


@given(data=st.data(), newline=st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_splitting_a_stream_anywhere_changes_nothing(api, data, newline):
    plain = b"".join(map(event, events_of(api)))
    noisy = plain.replace(b"\n\n", b"\n\n: keep-alive\n\n").replace(b'data: {"', b'data:{\ndata: "')
    noisy = b"\xef\xbb\xbf" + noisy.replace(b"\n", newline)
    cuts = data.draw(st.sets(st.integers(1, len(noisy) - 1), max_size=60) | st.just(range(1, len(noisy))))
    cuts = [0, *sorted(cuts), len(noisy)]
    reply = decode(api, [noisy[start:end] for start, end in pairwise(cuts)])
    assert reply == decode(api, [plain])
    assert replace(reply.message, reasoning=None) == RICH.message
