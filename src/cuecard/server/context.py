"""What the routes of one server share."""

from typing import Any

from starlette.requests import Request

from cuecard.conversations.rights import Caller
from cuecard.conversations.service import Identity, Posted
from cuecard.server.access import Limits, Rate
from cuecard.server.auth import client_address
from cuecard.storage.conversations import ConversationRow
from cuecard.workers.base import Worker
from cuecard.workers.feed import Feed

RETRYING = "the bot cannot answer just now; what you sent is stored, and will be answered"


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


class ServerContext:
    def __init__(self, worker: Worker, limits: Limits) -> None:
        self.service, self.worker, self.limits = worker.service, worker, limits
        self.feed = Feed(worker, limits.keepalive_seconds)
        self._messages = Rate("messages", limits.messages_per_minute)
        self._conversations = Rate("new conversations", limits.conversations_per_minute)

    async def open(self, request: Request, identity: Identity) -> ConversationRow:
        _count(self._conversations, request)
        return await self.service.open(caller_of(request), identity, self.limits.greeting_seconds)

    async def post(
        self, request: Request, id: str, type: str, payload: dict[str, Any], input_id: str | None, seen: int | None
    ) -> Posted:
        _count(self._messages, request)
        return await self.service.post(caller_of(request), id, type, payload, input_id, seen)


def _count(rate: Rate, request: Request) -> None:
    if not caller_of(request).trusted:
        rate.spend(client_address(request.scope))
