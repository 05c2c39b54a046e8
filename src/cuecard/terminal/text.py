"""Other people's text, made fit for a terminal."""

import re

# Control characters but for tab and newline, lone surrogates, and the marks that reorder the text around them.
_ACTIVE = re.compile("[\0-\b\v-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """The text with nothing in it that a terminal would obey."""
    return _ACTIVE.sub("\ufffd", text.replace("\r", ""))
