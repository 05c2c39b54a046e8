"""Markdown that arrives in pieces, at a cost in proportion to its length."""

from io import StringIO

from markdown_it import MarkdownIt
from rich.markdown import Markdown

PREVIEW = 3000
"""How many characters of an unfinished block are drawn."""

# Rich would leave out HTML, the definitions of links and the addresses of images, so they stay text.
_parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable(["reference", "image"])


def markdown(text: str) -> Markdown:
    """As chats read Markdown: a line break is kept, and a link shows where it leads."""
    rendered = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    rendered.parsed = _parser.parse(text)
    for token in rendered.parsed:
        for child in token.children or ():
            child.type = "hardbreak" if child.type == "softbreak" else child.type
    return rendered


class Blocks:
    """Holds the text that has not been drawn for good."""

    def __init__(self) -> None:
        self._text, self._searched = StringIO(), 0

    def add(self, text: str) -> None:
        self._text.write(text.replace("\r", ""))

    def take_finished(self) -> str:
        """Give up the blocks that no later text can change: all but the last."""
        size = self._text.tell()
        if size > PREVIEW and size < self._searched * 1.25:  # a long block is searched ever more rarely
            return ""
        lines = self.rest().split("\n")
        starts = [token.map[0] for token in _parser.parse("\n".join(lines[:-1])) if token.map and not token.level]
        cut = starts[-1] if len(starts) > 1 else 0
        self._text = StringIO()
        self._searched = self._text.write("\n".join(lines[cut:]))
        return "\n".join(lines[:cut])

    def preview(self) -> tuple[str, bool]:
        """The end of the text, and whether that is all of it."""
        start = self._text.seek(max(0, self._text.tell() - PREVIEW))
        return self._text.read(), not start

    def rest(self) -> str:
        return self._text.getvalue()
