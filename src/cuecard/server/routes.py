"""The routes of the HTTP API. Their docstrings and shapes are also its OpenAPI description."""

import re
from collections.abc import AsyncGenerator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response

from cuecard.actions import Envelope
from cuecard.conversations.engine import Status
from cuecard.conversations.service import Identity
from cuecard.errors import UsageError
from cuecard.server.auth import unauthorized
from cuecard.server.context import RETRYING, ServerContext, caller_of
from cuecard.server.operations import parsed, route
from cuecard.server.responses import event_stream, events_of, json, upload_response
from cuecard.storage.conversations import checked_id
from cuecard.storage.operators import tags
from cuecard.storage.operators.overview import StateName
from cuecard.storage.ratings import Rating
from cuecard.understanding.locales import canonical
from cuecard.understanding.timezones import find_zone
from cuecard.workers.feed import FeedItem

Count = Annotated[int, Meta(ge=0, le=2**62)]
LanguageTag = Annotated[str, Meta(max_length=100, description="A tag such as nl-BE.")]
Id = Annotated[str, Meta(min_length=1, max_length=500)]

Time = Annotated[str, Meta(description="For `updated_at`: seconds since 1970, or ISO 8601, which is UTC by default.")]


Seen = Annotated[Count, Meta(description="The id of the last action that the sender had been shown.")]


class Opening(Struct, forbid_unknown_fields=True):
    user_id: Id | None = None
    frontend: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,40}$")] = "web"
    locale: LanguageTag | None = None
    timezone: Annotated[str, Meta(max_length=100, description="A name such as Europe/Amsterdam.")] | None = None
    languages: Annotated[list[LanguageTag], Meta(max_length=20, description="The user's languages, best first.")] = []


class Message(Struct, forbid_unknown_fields=True):
    text: str
    id: Id | None = None
    seen: Seen | None = None


class Event(Struct, forbid_unknown_fields=True):
    payload: Any = None
    id: Id | None = None
    seen: Seen | None = None


class Input(Struct, forbid_unknown_fields=True):
    type: Literal["user_message", "user_event", "user_attachment", "user_location"]
    payload: dict[str, Any]
    id: Id | None = None
    seen: Seen | None = None
    reply_to: Annotated[Count, Meta(description="For a tap, the id of the action that has the control.")] | None = None
    restart: Annotated[bool, Meta(description="Whether it starts an ended conversation afresh.")] = True


class Rated(Struct, forbid_unknown_fields=True):
    action: Annotated[int, Meta(ge=1, le=2**62, description="The id of one of the bot's messages.")]
    rating: Rating | None


class Waiting(Struct):
    wait: bool = True


class Resuming(Struct):
    after: Count = 0
    keepalive: Annotated[int, Meta(ge=1, le=3600, description="The most seconds between signs of life.")] = 3600


class Listing(Struct, forbid_unknown_fields=True):
    user_id: Id | None = None
    state: StateName | None = None
    tag: Annotated[str, Meta(min_length=1, max_length=tags.MAX_CHARACTERS)] | None = None
    since: Time | None = None
    until: Time | None = None
    below: Count = 2**62
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class Reply(Struct):
    id: str
    actions: list[dict[str, Any]]
    closed: bool


@route("POST", "/conversations", body=Opening, query=Waiting, reply=Reply)
async def start(server: ServerContext, request: Request, body: Opening, query: Waiting) -> Response:
    """Start a conversation. Its id grants access to it, but a customer's also needs their token.

    Only a trusted caller may give a user_id. Without a locale, it gets the first of the languages that the bot speaks.
    """
    if body.user_id and not caller_of(request).trusted:
        raise unauthorized()
    spoken = filter(server.service.host.speaks, filter(None, map(canonical, body.languages)))
    locale, timezone = canonical(body.locale or "") or next(spoken, None), body.timezone
    if not (caller_of(request).trusted or find_zone(timezone)):
        timezone = None  # a browser may know a zone that this server does not, and the bot's own then serves
    identity = Identity(user_id=body.user_id, frontend=body.frontend, locale=locale, timezone=timezone)
    row = await server.open(request, identity)
    if not query.wait:
        return json(Reply(row.id, [], False), 202)
    return await _reply(row.id, server.feed.answer(caller_of(request), row, live=False))


@route("POST", "/conversations/{id}/messages", body=Message, query=Waiting, reply=Reply)
async def send_message(server: ServerContext, request: Request, id: str, body: Message, query: Waiting) -> Response:
    """Send a message, and get the bot's actions up to its next wait. A repeated message id is not handled again."""
    return await deliver(server, request, id, Input("user_message", {"text": body.text}, body.id, body.seen), query)


@route("POST", "/conversations/{id}/events/{name}", body=Event, query=Waiting, reply=Reply)
async def send_event(
    server: ServerContext, request: Request, id: str, name: str, body: Event, query: Waiting
) -> Response:
    """Deliver an event. A visitor can send only one that a button offered."""
    return await deliver(
        server, request, id, Input("user_event", {"name": name, "payload": body.payload}, body.id, body.seen), query
    )


@route("POST", "/conversations/{id}/inputs", body=Input, query=Waiting, reply=Reply)
async def deliver(server: ServerContext, request: Request, id: str, body: Input, query: Waiting) -> Response:
    """Deliver any input: a message with a widget's data, an event, an attachment or a location."""
    arrival = await server.receive(
        request, id, body.type, body.payload, body.id, body.seen, reply_to=body.reply_to, restart=body.restart
    )
    if not query.wait:
        await arrival.post()
        await server.worker.schedule(id)
        return json(Reply(id, [], False), 202)
    with arrival.trying_directly() as may_try:
        if may_try and (answer := await server.worker.answer(arrival)):
            return _response(id, answer)
        posted = await arrival.post()
    return await _reply(id, server.feed.answer(caller_of(request), posted, live=False))


async def _reply(id: str, answer: AsyncGenerator[FeedItem]) -> Response:
    return _response(id, [item async for item in answer if isinstance(item, Envelope | Status)])


def _response(id: str, answer: Sequence[FeedItem]) -> Response:
    match answer:
        case [*_, Status("deleted")]:
            raise HTTPException(404, "the conversation has been deleted")
        case [*actions, Status() as status] if status.state != "error":
            return json({"id": id, "actions": actions, "closed": status.closed})
    return json({"error": RETRYING, "id": id}, 503, {"Retry-After": "2"})


@route("GET", "/conversations/{id}/actions", query=Resuming, reply=Reply, streams=True)
async def read_actions(server: ServerContext, request: Request, id: str, query: Resuming) -> Response:
    """The actions past number `after`. With `Accept: text/event-stream`, live, resuming from `Last-Event-ID`."""
    caller, after = caller_of(request), resumed_after(request, query)
    row = await server.service.find(caller, id)
    if "text/event-stream" in request.headers.get("accept", ""):
        followed = server.feed.follow(caller, row, min(after, row.action_count), quiet_seconds=query.keepalive)
        return event_stream(events_of(caller, followed))
    actions = await server.service.actions(row, min(after, row.action_count), row.action_count)
    closed = (await server.service.status(row)).closed
    return json({"id": id, "actions": list(filter(caller.may_see, actions)), "closed": closed})


def resumed_after(request: Request, query: Resuming) -> int:
    last = request.headers.get("last-event-id")
    return parsed({"after": last}, Resuming).after if last else query.after


@route("GET", "/conversations/{id}/uploads/{upload}", reply=bytes)
async def read_upload(server: ServerContext, request: Request, id: str, upload: str) -> Response:
    """The file of an attachment whose `url` is `uploads/{upload}`. Only common media are shown in place."""
    return upload_response(await server.service.upload(caller_of(request), id, upload))


@route("POST", "/conversations/{id}/ratings", body=Rated)
async def rate(server: ServerContext, request: Request, id: str, body: Rated) -> Response:
    """Rate one of the bot's messages up or down, or with null take the rating back. The bot is not told."""
    await server.rate(request, id, body.action, body.rating)
    return Response(status_code=204)


@route("GET", "/conversations/{id}/ratings", reply=dict[str, Rating])
async def read_ratings(server: ServerContext, request: Request, id: str) -> Response:
    """The ratings, by the id of the action."""
    return json(await server.service.ratings(caller_of(request), id))


@route("DELETE", "/conversations/{id}")
async def erase(server: ServerContext, request: Request, id: str) -> Response:
    """Erase a conversation."""
    await server.service.delete(caller_of(request), id)
    await server.worker.schedule(id)
    return Response(status_code=204)


@route("GET", "/conversations", query=Listing, reply=dict[str, list[dict[str, Any]]])
async def list_conversations(server: ServerContext, request: Request, query: Listing) -> Response:
    """Conversations, newest first, for trusted callers. To read on, give the last one's `key` as `below`."""
    if not caller_of(request).trusted:
        raise unauthorized()
    user_id = query.user_id and checked_id("user_id", query.user_id)
    for name in request.query_params:
        if len(request.query_params.getlist(name)) > 1:
            raise UsageError(f"the filter `{name}` can be given only once")
    times = {"since": _seconds("since", query.since), "until": _seconds("until", query.until)}
    filters = msgspec.structs.asdict(query) | times | {"user_id": user_id}
    return json({"conversations": await server.service.listed(caller_of(request), **filters)})


def _seconds(name: str, written: str | None) -> float | None:
    if written is None:
        return None
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", written):
        return float(written)
    try:
        time = datetime.fromisoformat(written)
    except ValueError:
        raise UsageError(f"`{name}` is seconds since 1970, or like 2030-01-31T09:00Z; not {written!r:.60}") from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


@route("POST", "/ag-ui", body=dict[str, Any], streams=True)
async def run_ag_ui(server: ServerContext, request: Request, body: dict[str, Any]) -> Response:
    """One run of the AG-UI protocol. The body is its RunAgentInput, whose threadId names the conversation."""
    from cuecard.server import agui  # Pydantic is slow to import

    return event_stream(await agui.run(server, request, body))


@route("GET", "/about", reply=dict[str, str])
async def about(server: ServerContext, request: Request) -> Response:
    """The bot's `title`, with its `color` and the address of its `picture` if it has them."""
    color, picture = server.service.host.appearance()
    if isinstance(picture, Path):
        picture = f"{request.scope.get('root_path', '')}/picture"
    shown = {"color": color, "picture": picture}
    return json({"title": server.service.host.title} | {name: value for name, value in shown.items() if value})


@route("GET", "/picture", reply=bytes)
async def read_picture(server: ServerContext, request: Request) -> Response:
    """The bot's picture, if that is a file in its folder. It needs no key."""
    if not isinstance(picture := server.service.host.appearance().picture, Path):
        raise HTTPException(404, "the bot has no picture of its own")
    return FileResponse(picture, headers={"Content-Security-Policy": "sandbox"})


@route("GET", "/healthz", reply=dict[str, str])
async def health(server: ServerContext, request: Request) -> Response:
    """Whether the store takes writes and is undamaged. It needs no key."""
    await server.service.health.check()
    return json({"status": "ok"})
