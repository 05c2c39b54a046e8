"""What a provider's complaint means, and whether trying again can help."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from cuecard.errors import AuthenticationError, ContextOverflowError, ProviderError, RateLimitError

_THROTTLED = "rate.?limit|too many requests|throttl|resource_exhausted"
_NO_CREDIT = r"insufficient.(quota|balance|credits)|\b1113\b|spend(ing)?.(cap|limit)|usage limits|credit balance"
_BAD_KEY = "authentication_error|(invalid|incorrect).api.key|api key not valid|valid api key"
_FILTERED = "content.?(filter|policy)|moderation|flagged"
_OVERFLOW = (
    "context_length_exceeded|maximum context length|exceeds the context window|prompt (is )?too long|request_too_large"
    "|input token count.*exceeds the maximum|exceeds the available context size|greater than the context length"
    "|prompt exceeds max length|model_context_window_exceeded|maximum prompt length is|input is too long"
    "|reduce the length of the messages|longer than the model'?s context length|exceed context limit"
    "|too_many_prompt_tokens|is too large to process"
)


class Failure(Exception):
    """One failed attempt. With `transient`, the same request may succeed later, though not within `wait` seconds."""

    def __init__(
        self,
        text: str,
        kind: type[ProviderError] = ProviderError,
        *,
        status: int | None = None,
        transient: bool = False,
        refused: bool = False,
        wait: float = 0,
    ) -> None:
        self.text, self.kind, self.status, self.transient, self.wait = text, kind, status, transient, wait
        self.refused = refused or kind is ContextOverflowError
        self.blocked = False
        """Whether a firewall or the law stopped it, which may be for what it holds or for who sent it."""

    def repeated(self, wait: float) -> "Failure":
        """A copy without the traceback, which holds a whole request."""
        return Failure(self.text, self.kind, status=self.status, transient=self.transient, wait=wait)


def parse_error(body: Any, status: int | None = None, headers: Mapping[str, str] | None = None) -> Failure:
    """Classify an error: the body of a response with this status, or without one, an error sent inside a 200."""
    is_page = False
    if isinstance(body, bytes):
        try:
            body = msgspec.json.decode(body)
        except (ValueError, RecursionError):
            body = re.sub(r"<[^<>]*>", " ", body[:20_000].decode(errors="replace"))  # a proxy's page
            is_page = True
    failure = _classified(body, status, headers)
    failure.blocked = failure.status == 451 or (status == 403 and is_page)
    failure.refused &= not failure.blocked  # only another request can tell
    return failure


def _classified(body: Any, status: int | None, headers: Mapping[str, str] | None) -> Failure:
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    fields = body if isinstance(body, dict) else {}
    upstream = metadata.get("raw") if isinstance(metadata := fields.get("metadata"), dict) else None
    said = " ".join(f"{fields.get('message') or fields.get('detail') or body} {upstream or ''}"[:4000].split())
    evidence = f"{said} {fields.get('code')} {fields.get('type')} {fields.get('status')}"
    if status is None and re.fullmatch(r"[45]\d\d", str(fields.get("code"))):
        status = int(fields["code"])

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, evidence, re.I))

    text = f"{f'answered {status}' if status else 'reported an error'}: {said or 'no reason given'}"
    wait = _retry_after(headers or {}) or _retry_delay(fields.get("details"))
    if status == 402 or (status in (400, 429, None) and says(_NO_CREDIT)):
        return Failure(text, RateLimitError, status=status)
    if status == 429 or says(_THROTTLED):
        return Failure(text, RateLimitError, status=status, transient=True, wait=wait)
    if status == 413 or says(_OVERFLOW):
        return Failure(text, ContextOverflowError, status=status)
    if status in (403, None) and says(_FILTERED):
        return Failure(text, status=status, refused=True)
    if status in (401, 403) or says(_BAD_KEY):
        return Failure(text, AuthenticationError, status=status)
    transient = status in (408, 409) or status >= 500 if status else not says("invalid_")
    refused = status in (400, 422) if status else not transient
    return Failure(text, status=status, transient=transient, refused=refused, wait=wait)


def is_outage(error: ProviderError) -> bool:
    """Whether the fault is the provider's and not the request's, so that another provider may answer."""
    if error.refused or isinstance(error, AuthenticationError | ContextOverflowError):
        return False
    return isinstance(error, RateLimitError) or error.status in (None, 408, 409) or (error.status or 0) >= 500


def _retry_delay(details: Any) -> float:
    """The wait in Google's `RetryInfo`, such as `"17.5s"`."""
    for detail in details if isinstance(details, list) else ():
        if isinstance(detail, dict) and (delay := re.fullmatch(r"(\d+(?:\.\d+)?)s", str(detail.get("retryDelay")))):
            return float(delay[1])
    return 0


def _retry_after(headers: Mapping[str, str]) -> float:
    from email.utils import mktime_tz, parsedate_tz

    for name, unit in ("retry-after-ms", 0.001), ("retry-after", 1):
        with suppress(KeyError, ValueError):
            return max(0, float(headers[name]) * unit)
    date = parsedate_tz(headers.get("retry-after"))
    return max(0, mktime_tz(date) - time.time()) if date else 0
