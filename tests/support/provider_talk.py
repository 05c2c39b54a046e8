"""Short ways to write requests and hand-made replies."""

from cuecard import blocking
from cuecard.events import Reset
from cuecard.messages import Message, ToolCall, ToolSpec
from cuecard.models.client import Client
from cuecard.models.protocol import Reply, Request
from tests.support.provider import Raw

ADD = ToolSpec("add", "Add two numbers.", {"type": "object", "properties": {"a": {"type": "integer"}}})
HI = Message("user", "Hi")
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
APIS = ["chat", "responses", "messages"]


def client_of(provider, api="chat", provider_name="", **options):
    name = provider_name or ("claude" if api == "messages" else "openai")
    return Client(provider.url, **{"provider": name, "api": api, "retry_backoff": 0, **options})


def ask(model, *messages, events=None, **settings):
    """The reply to these messages, streamed if there is a list for the events."""
    request = Request("m", messages or [HI], **{"tools": [ADD], **settings})
    return blocking.run(model.reply(request, None if events is None else events.append))


def shown(events, kind="text"):
    """What a screen holds after these events."""
    start = max((at + 1 for at, event in enumerate(events) if event == Reset()), default=0)
    return "".join(event.text for event in events[start:] if event.type == kind)


def said(text="", *calls, **fields):
    return Reply(Message("assistant", text, calls), **{"finish": "tool_calls" if calls else "stop", **fields})


def round_of(*ids, arguments="{}", name="add"):
    calls = tuple(ToolCall(id, name, arguments) for id in ids)
    return [Message("assistant", calls=calls), *(Message("tool", "3", call_id=id) for id in ids)]


def results(reply):
    return [reply.message, *(Message("tool", "3", call_id=call.id) for call in reply.message.calls)]


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def stream(*deltas, finish="stop"):
    return Raw([*(chunk(**delta) for delta in deltas), chunk(finish), "[DONE]"])


def whole(finish="stop", **message):
    return Raw({"choices": [{"index": 0, "message": message, "finish_reason": finish}]})


def error(status, message="no", headers=None, **fields):
    return Raw({"error": {"message": message, **fields}}, status, headers or {})
