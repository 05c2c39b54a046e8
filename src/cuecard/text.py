"""Cleaning text that comes from files, programs and models."""

import re

_FENCED = re.compile(r"```(?:json)?\s*+(.*?)```", re.DOTALL)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")


def strip_bom(text: str) -> str:
    """The text without the byte order mark that some editors and shells put first."""
    return text.removeprefix("\ufeff")


def replace_surrogates(text: str) -> str:
    """The text with `?` for each lone surrogate, which cannot be stored or sent. File names can hold them."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def one_line(text: str) -> str:
    """The text with line breaks and other control characters as escapes, so that it cannot forge a line of a log."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def extract_json(reply: str) -> str:
    """The JSON in a model's reply: all of it, or else its first code fence, or else its outermost braces."""
    reply = reply.strip()
    if reply[:1] + reply[-1:] in ("{}", "[]", '""'):
        return reply
    if fenced := _FENCED.search(reply):
        return fenced[1]
    start, end = reply.find("{"), reply.rfind("}")
    return reply[start : end + 1] if 0 <= start < end else reply
