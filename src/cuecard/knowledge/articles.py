"""An article as a reader finds it, and the passages into which it is cut."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from msgspec import Struct

from cuecard.errors import Diagnostic, Location, inert
from cuecard.messages import Passage
from cuecard.text import as_typed, without_control_tokens

MAX_TEXT = 1200
"""The characters of a passage below its headings. With them it stays within what a small embedding model reads."""
MAX_HEADINGS = 300
MAX_TITLE = 200
MAX_URL = 2000

_BREAKS = (r"\n\n", r"\n", r"(?<=[.!?])\s|(?<=[。！？])", r"\s")
"""Where a long text may be cut, best first."""


class Block(Struct):
    """A paragraph, or with a `level` from 1 up a heading."""

    text: str
    level: int = 0


class Article(Struct):
    blocks: list[Block]
    title: str = ""
    url: str = ""
    locale: str = ""
    line: int = 1
    """Where it starts in its file."""


def warning(file: str, message: str, line: int = 1) -> Diagnostic:
    return Diagnostic(Location(file, line, 1), "article", message, "warning")


def web_address(url: str) -> str | None:
    """The address if it is safe to show as a link: `http` or `https`, and nothing that a terminal would obey."""
    url = url.strip().replace(" ", "%20")
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    is_safe = parts.scheme in ("http", "https") and parts.hostname and url.isprintable() and len(url) <= MAX_URL
    return url if is_safe else None


def split(article: Article, source: str, default_title: str) -> Iterator[Passage]:
    """The passages of an article. Each begins with a line of the title and the headings that it stands under."""
    blocks = [Block(text, block.level) for block in article.blocks if (text := _cleaned(block.text))]
    first_heading = next((block.text for block in blocks[:1] if block.level), "")
    title = _shortened(_cleaned(article.title) or first_heading or _cleaned(default_title), MAX_TITLE)
    url, source = web_address(article.url), _cleaned(source)
    for headings, body in _sections(blocks):
        trail = list(dict.fromkeys([title, *(_shortened(heading, MAX_TITLE) for heading in headings)]))
        if not body and len(trail) == 1:
            continue
        while len(" > ".join(trail)) > MAX_HEADINGS and len(trail) > 2:
            del trail[1]
        too_long = [heading for heading in headings[-1:] if len(heading) > MAX_TITLE]
        for piece in _pieces("\n\n".join([*too_long, body]).strip()):
            yield Passage(source, title, f"{' > '.join(trail)}\n\n{piece}".rstrip(), url)


def _sections(blocks: list[Block]) -> Iterator[tuple[list[str], str]]:
    """Each text with the headings above it. A heading with nothing below it is a section too."""
    headings: list[Block] = []
    body: list[str] = []
    for block in [*blocks, Block("", level=1)]:
        if not block.level:
            body.append(block.text)
            continue
        if body or (headings and block.level <= headings[-1].level):
            yield [heading.text for heading in headings], "\n\n".join(body)
        headings = [*(heading for heading in headings if heading.level < block.level), block]
        body = []


def _pieces(text: str) -> Iterator[str]:
    """The text in pieces of at most `MAX_TEXT`, each cut at the best break in its second half."""
    start = 0
    while len(text) - start > MAX_TEXT:
        window = text[start + MAX_TEXT // 2 : start + MAX_TEXT]
        ends = next((found for pattern in _BREAKS if (found := list(re.finditer(pattern, window)))), None)
        stop = start + (MAX_TEXT // 2 + ends[-1].end() if ends else MAX_TEXT)
        yield text[start:stop].strip()
        start = stop
    yield text[start:].strip()


def _cleaned(text: str) -> str:
    return without_control_tokens(as_typed(inert(text, mark=" "))).strip()


def _shortened(text: str, length: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[: length - 1]}…"
