"""What a customer is told when a model's answer does not come, or is not whole. The words are in `understanding`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cuecard.agent.loop import Answer
from cuecard.errors import ContextOverflowError, ProviderError, UsageLimitError
from cuecard.messages import COLLEAGUE, Message

if TYPE_CHECKING:
    from cuecard.understanding.phrases import Notice

FILTERED = ("content_filter", "refusal")


def for_error(error: BaseException) -> Notice | None:
    """There is none for an error that waiting or a change of settings may cure."""
    if isinstance(error, UsageLimitError):
        return "too_many_tokens" if error.limit == "tokens" else "too_many_requests"
    if isinstance(error, ContextOverflowError):
        return "too_long"
    return "refused" if isinstance(error, ProviderError) and error.refused else None


def for_answer(answer: Answer, last: Message) -> Notice | None:
    """`last` ends the history. A model may well add nothing to a dialog that has had the last word."""
    if answer.stop_reason in FILTERED:
        return "refused"
    if answer.message.text.strip():
        return "cut_off" if answer.stop_reason == "length" else None
    lines = f"\n{last.text}"
    last_word = max(lines.rfind("\nBot: "), lines.rfind(f"\n{COLLEAGUE} "))
    return None if last.transcript and last_word > lines.rfind("\nUser: ") else "no_answer"


def sets_aside(answer: Answer, messages: Sequence[Message]) -> bool:
    """Some providers refuse with an empty reply, and do so for as long as the message is in the history."""
    if answer.stop_reason in FILTERED:
        return True
    return not answer.message.content and [message.role for message in messages[-2:]] == ["user", "user"]


def wording(notice: Notice, locale: str) -> str:
    from cuecard.understanding.phrases import phrase  # which loads the readers of replies

    return phrase(notice, locale)
