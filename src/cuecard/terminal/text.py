"""Text for the console: shortened, or in colour."""

import re
from typing import Self

from cuecard.errors import UsageError

PRIMARY, SECONDARY, ERROR, DIM, USER, TEXT = "primary", "secondary", "error", "dim", "user", "text"
COLORS = {PRIMARY: "cyan", SECONDARY: "purple", ERROR: "red", DIM: "dim", USER: "bold cyan", TEXT: "default"}


def excerpt(text: str, length: int) -> str:
    """The start of a text, on one line."""
    start = " ".join(text[:length].split())
    return f"{start}..." if len(text) > length else start


class Styled(str):
    """Text with colours. They travel beside the characters, so no text can pass itself off as a colour."""

    spans: list[tuple[str, str]]

    def __add__(self, other: str) -> str:
        return from_spans([*self.spans, *spans(other)])

    def __radd__(self, other: str) -> str:
        return from_spans([*spans(other), *self.spans])


class Quoting(str):
    """Markdown that repeats a user's words. Its `parts` are in turn Markdown, and words that are shown as typed."""

    parts: list[str]

    def __new__(cls, parts: list[str]) -> Self:
        text = super().__new__(cls, "".join(parts))
        text.parts = parts
        return text


def spans(text: str) -> list[tuple[str, str]]:
    """Each piece of a text with its colour."""
    return text.spans if isinstance(text, Styled) else [(text, "")]


def from_spans(pieces: list[tuple[str, str]]) -> Styled:
    text = Styled("".join(piece for piece, _ in pieces))
    text.spans = pieces
    return text


def styled(color: str, text: str) -> str:
    """Text in a colour, for `add_message`. The colour is `#rrggbb` or one of the console's constants."""
    if color not in COLORS and not re.fullmatch("#[0-9a-fA-F]{6}", color):
        raise UsageError(f"a colour is `#rrggbb` or one of {', '.join(COLORS)}, not {color!r}")
    return from_spans([(str(text), COLORS.get(color, color))])
