"""Finding a value in what a customer wrote earlier, such as the order in "Refund order 1042, it leaks"."""

import re
from collections.abc import Collection
from datetime import datetime

from cuecard.understanding.doubts import doubts
from cuecard.understanding.entities import find_entities
from cuecard.understanding.reply import Reply, Span, parse
from cuecard.understanding.terms import CLAUSE_MARKS

_WHOLE_VALUES = ("number", "time", "email", "url", "code")


def mentions(value: str, kinds: Collection[str], text: str, locale: str, now: datetime) -> list[str]:
    """The parts of the text that may be this value: each entity of these kinds, and the value's own words.

    A fragment of a longer value is not among them, nor anything that the text denies, doubts or goes on to correct.
    """
    spans = [found.span for kind in kinds for found in find_entities(kind, text, locale, now)]
    wholes = spans + [found.span for kind in _WHOLE_VALUES for found in find_entities(kind, text, locale, now)]
    for found in re.finditer(rf"(?<!\w){re.escape(value)}(?!\w)", text, re.IGNORECASE) if value else ():
        if found.span() in wholes or not any(_cuts(found.span(), whole) for whole in wholes):
            spans.append(found.span())
    reply = parse(text, locale)
    return [text[start:end] for start, end in spans if _is_stated(reply, (start, end))]


def takes_back(value: str, text: str, locale: str) -> bool:
    """Whether a later text, in which the value is not stated, corrects something or names the value to deny it."""
    corrects = any(kind == "correction" for kind, _ in doubts(parse(text, locale)))
    return corrects or value.casefold() in text.casefold()


def _cuts(span: Span, whole: Span) -> bool:
    return whole[0] < span[0] < whole[1] or whole[0] < span[1] < whole[1]


def _is_stated(reply: Reply, span: Span) -> bool:
    marks = [token for token in reply.tokens if token.key in CLAUSE_MARKS]
    clause_start = max((mark.end for mark in marks if mark.end <= span[0]), default=0)
    clause_end = min((mark.end for mark in marks if mark.start >= span[1]), default=len(reply.text))
    for kind, term in doubts(reply, [span]):
        if kind == "correction":
            if term.start >= span[1]:
                return False
        elif clause_start <= term.start < clause_end:
            return False
    return True
