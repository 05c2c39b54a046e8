"""Limits on what one message may cost, and the middleware that holds a turn to them."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct

from cuecard.agent.state import Spent
from cuecard.agent.tools import idempotency_key
from cuecard.errors import UsageError, UsageLimitError
from cuecard.events import Event, Reset, Text, Thinking
from cuecard.messages import ToolCall, count_tokens
from cuecard.middleware import AskModel, Middleware, watching
from cuecard.models.protocol import Reply, Request

_COUNTED = {"requests": "model requests", "tokens": "tokens", "tool_calls": "tool calls"}


class UsageLimits(Struct, frozen=True, kw_only=True):
    """The most that one message may take, with all that its tools and inner agents do. `None` is no limit."""

    requests: int | None = None
    tokens: int | None = None
    tool_calls: int | None = None

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if (limit := getattr(self, name)) is not None and (type(limit) is not int or limit < 0):
                raise UsageError(f"the limit on `{name}` is a whole number of 0 or more, not {limit!r}")


def checked_limits(limits: UsageLimits | None) -> UsageLimits | None:
    if not isinstance(limits, UsageLimits | None):
        raise UsageError(f"`limits` takes a cuecard.UsageLimits, not {limits!r:.60}")
    return limits


def strictest(one: UsageLimits | None, other: UsageLimits | None) -> UsageLimits | None:
    if not (one and other) or one is other:
        return one or other
    lowest = {}
    for name in UsageLimits.__struct_fields__:
        given = {getattr(one, name), getattr(other, name)} - {None}
        lowest[name] = min(given, default=None)
    return UsageLimits(**lowest)


class Limiter(Middleware):
    """Counts in `spent`. A request is charged by estimate before it is sent, so one that fails or breaks off counts."""

    def __init__(self, limits: UsageLimits, spent: Spent, setting: str = "UsageLimits.{}") -> None:
        self.spent, self._limits, self._setting = spent, limits, setting

    async def model_request(self, request: Request, proceed: AskModel) -> Reply:
        spent = self.spent
        self._check("tool_calls", len(spent.calls))  # the turn ends once a call has been refused
        self._check("requests", spent.requests + 1)
        self._check("tokens", spent.tokens + 1)
        attempts = _Attempts(spent, request.tokens if self._limits.tokens else 0)
        with watching(attempts.add):
            reply = await proceed(request)
        attempts.settle(reply)
        return reply

    async def tool_call(self, call: ToolCall, proceed: Callable[[], Awaitable[Any]]) -> Any:
        is_counted = self._limits.tool_calls is not None and call.id  # a script's own call has no id
        if is_counted and (key := idempotency_key()) not in self.spent.calls:
            self.spent.calls.append(key)
            self._check("tool_calls", len(self.spent.calls))
        return await proceed()

    def _check(self, name: Literal["requests", "tokens", "tool_calls"], needed: int) -> None:
        if (limit := getattr(self._limits, name)) is not None and needed > limit:
            setting = self._setting.format(name)
            raise UsageLimitError(f"one message took too many {_COUNTED[name]} (`{setting}` is {limit:,})", name)


class _Attempts:
    """The cost of one request. A stream that breaks off and begins again is paid for twice."""

    def __init__(self, spent: Spent, prompt_tokens: int) -> None:
        self._spent, self._prompt_tokens = spent, prompt_tokens
        self._begin()

    def add(self, event: Event) -> None:
        if isinstance(event, Reset):
            self._broken = True
        elif isinstance(event, Text | Thinking):
            if self._broken:
                self._begin()
            self._charge(self._charged + count_tokens(event.text))

    def settle(self, reply: Reply) -> None:
        if self._broken:
            self._begin()
        self._charge(reply.usage_or_estimate(self._prompt_tokens).total_tokens)

    def _begin(self) -> None:
        self._spent.requests += 1
        self._charged, self._broken = 0, False
        self._charge(self._prompt_tokens)

    def _charge(self, total: int) -> None:
        self._spent.tokens += total - self._charged
        self._charged = total
