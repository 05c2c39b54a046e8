"""What the routes of one server share."""

from typing import Any

import msgspec
from msgspec.structs import replace
from starlette.requests import Request

from cuecard.conversations.arrivals import Arrival
from cuecard.conversations.rates import HOUR, Rate, pseudonym
from cuecard.conversations.rights import Caller, Customer
from cuecard.conversations.service import Identity
from cuecard.conversations.takeover.service import OperatorService
from cuecard.conversations.validation import is_data_url
from cuecard.errors import LimitError, TooLargeError
from cuecard.server.access import Limits
from cuecard.server.auth import client_address
from cuecard.storage.conversations import ConversationRow
from cuecard.storage.ratings import Rating
from cuecard.understanding.locales import canonical
from cuecard.understanding.timezones import find_zone
from cuecard.workers.base import Worker
from cuecard.workers.feed import Feed

RETRYING = "the bot cannot answer just now; what you sent is stored, and will be answered"


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


def _as_customer(identity: Identity, customer: Customer) -> Identity:
    """What a token says outweighs what the browser does, where it makes sense."""
    locale, timezone = customer.claims.get("locale"), customer.claims.get("timezone")
    return replace(
        identity,
        user_id=customer.user_id,
        locale=(canonical(locale) if isinstance(locale, str) else None) or identity.locale,
        timezone=timezone if find_zone(timezone) else identity.timezone,
    )


class ServerContext:
    def __init__(self, worker: Worker, limits: Limits) -> None:
        self.service, self.worker, self.limits = worker.service, worker, limits
        self.operators = OperatorService(self.service)
        self.feed = Feed(worker, limits.keepalive_seconds)
        self._messages = Rate("messages", limits.messages_per_minute, "messages_per_minute")
        self._conversations = Rate("new conversations", limits.conversations_per_minute, "conversations_per_minute")
        self._uploads = Rate("uploads", limits.upload_bytes_per_hour, "upload_bytes_per_hour", HOUR)

    async def open(self, request: Request, identity: Identity) -> ConversationRow:
        if customer := caller_of(request).customer:
            identity = _as_customer(identity, customer)
        caller = self._admit(request, self._conversations)
        await self._check_tokens(caller, None)
        return await self.service.open(caller, identity, self.limits.greeting_seconds)

    async def receive(
        self,
        request: Request,
        id: str,
        type: str,
        payload: dict[str, Any],
        input_id: str | None,
        seen: int | None,
        *,
        reply_to: int | None = None,
        restart: bool = True,
    ) -> Arrival:
        caller = self._admit(request, self._messages)
        await self._check_tokens(caller, id)
        if not caller.trusted:
            url = payload["url"] if type == "user_attachment" and is_data_url(payload.get("url")) else ""
            self._check_length(payload | {"url": ""} if url else payload)
            if url:
                self._uploads.spend(client_address(request.scope), len(url) * 3 // 4)  # as Base64 decodes
        return self.service.receive(caller, id, type, payload, input_id, seen, reply_to=reply_to, restart=restart)

    async def rate(self, request: Request, id: str, action_id: int, rating: Rating | None) -> None:
        """A rating counts as a message, but asks no model, so it needs no tokens."""
        if not (caller := caller_of(request)).trusted:
            self._messages.spend(client_address(request.scope))
        await self.service.rate(caller, id, action_id, rating)

    def _admit(self, request: Request, rate: Rate) -> Caller:
        """Count a visitor's request."""
        if (caller := caller_of(request)).trusted:
            return caller
        address = client_address(request.scope)
        rate.spend(address)
        return replace(caller, visitor=pseudonym(address))

    async def _check_tokens(self, caller: Caller, id: str | None) -> None:
        """Refuse a visitor whose turn could not ask a model. Writing to a person costs no tokens."""
        if caller.trusted:
            return
        try:
            self.service.tokens.check(caller.visitor)
        except LimitError:
            if not (id and await self.service.is_with_operators(caller, id)):
                raise

    def _check_length(self, payload: dict[str, Any]) -> None:
        """A script can pass any part of an input to a model, so all parts count."""
        limit = self.limits.message_characters
        parts = [part if isinstance(part, str) else msgspec.json.encode(part).decode() for part in payload.values()]
        if (length := sum(map(len, parts))) > limit:
            raise TooLargeError(f"this message has {length:,} characters (`message_characters` is {limit:,})")
