"""The client of a provider: one path for every request, with its retries, deadline and fallback."""

from __future__ import annotations

import asyncio
import random
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from urllib.parse import urlsplit

from msgspec.structs import replace

from cuecard.errors import AuthenticationError, ProviderError, ProviderTimeoutError, RateLimitError, UsageError
from cuecard.events import Emit
from cuecard.models.chat_completions import ChatCompletions
from cuecard.models.exchange import Exchange, Listener
from cuecard.models.failures import Failure
from cuecard.models.protocol import EmptyReplyError, Reply, Request
from cuecard.models.providers import OPENAI, Api, Provider, adapted, locate
from cuecard.models.thinking import ThinkingFilter

if TYPE_CHECKING:
    from cuecard.models.transport import Endpoint

DEFAULT_TIMEOUT = 600
LONGEST_BACKOFF = 30
LONGEST_RETRY_AFTER = 120
FORMATS: dict[str, type[Exchange]] = {"chat": ChatCompletions}


class Client:
    """A provider of models. Making one does no I/O, and it never needs closing."""

    def __init__(
        self,
        base_url: str = "",
        *,
        provider: str = OPENAI,
        api_key: str = "",
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        headers: Mapping[str, str] | None = None,
        max_retries: int = 3,
        retry_backoff: float = 1.0,
        retry_on_rate_limit: bool = True,
        retry_on_server_error: bool = True,
        tool_calls: Literal["native", "guided"] = "native",
        fallback: Client | tuple[Client, str] | None = None,
    ) -> None:
        self._provider = locate(provider, base_url)
        self._guided = tool_calls == "guided"
        self._headers = {"content-type": "application/json"} | (
            {"authorization": f"Bearer {api_key}"} if api_key else {}
        )

    async def reply(self, request: Request, emit: Emit | None = None) -> Reply:
        if self._guided:
            from cuecard.models.guided import guided_reply

            return await guided_reply(self._native_reply, request, emit)
        return await self._native_reply(request, emit)

    async def _native_reply(self, request: Request, emit: Emit | None = None) -> Reply:
        from cuecard.models.transport import Endpoint

        exchange = ChatCompletions(self._provider, listener := ThinkingFilter(emit))
        try:
            async with asyncio.timeout(request.timeout or DEFAULT_TIMEOUT):
                await Endpoint(self._provider.url, exchange.path, self._headers).send(
                    exchange.encode(request), exchange
                )
            return listener.finish(exchange.reply())
        except Failure as failure:
            raise failure.kind(f"{self._provider.url} {failure.text}", status=failure.status) from None
        except TimeoutError:
            raise ProviderTimeoutError(f"{self._provider.url} timed out") from None
