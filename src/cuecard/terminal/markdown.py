"""Markdown that arrives in pieces, at a cost in proportion to its length."""

from io import StringIO
from urllib.parse import unquote

import regex
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token
from rich.markdown import Markdown

PREVIEW = 3000
"""How many characters of an unfinished block are drawn."""

# The web chat has the same rules for asterisks, in server/web/markdown/parser.js.
_UNSPACED = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Hangul}\p{sc=Thai}\uff00-\uffef]"
_WORD = rf"(?:(?!{_UNSPACED})[\p{{L}}\p{{N}}])"
_MASK = regex.compile(rf"\*{{4}}|\*{{3}}@|(?<={_WORD})(?:\*|\*{{3}}){_WORD}")  # ****1234, j***@, 2*3
_NO_OPENING = regex.compile(rf"(?<={_WORD})\*+{_WORD}|\*{{3}}[.)-]")  # 2**3, ***-**-1234
_BESIDE_UNSPACED = regex.compile(rf"(?<={_UNSPACED})|\*+{_UNSPACED}")
_STAND_IN = regex.compile("\ufdd0([0-9]{1,6})\ufdd1")
"""While a text is parsed, each of the user's parts is its number between two of Unicode's noncharacters."""


def _emphasis(state: StateInline, silent: bool) -> bool:
    """The usual rule, except that asterisks which mask or multiply are text, and Chinese needs no spaces."""
    source, start, known = state.src, state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    if source[start] != "*":
        return True
    can_open, can_close = state.delimiters[-1].open, state.delimiters[-1].close
    if _MASK.match(source, start):
        can_open = can_close = False
    elif _NO_OPENING.match(source, start):
        can_open = False
    elif _BESIDE_UNSPACED.match(source, start):
        can_open, can_close = bool(source[state.pos : state.pos + 1].strip()), bool(source[start - 1 : start].strip())
    for delimiter in state.delimiters[known:]:
        delimiter.open, delimiter.close = can_open, can_close
    return True


# Rich would leave out HTML, the definitions of links and the addresses of images, so they stay text.
_parser = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable(["reference", "image"])
_parser.inline.ruler.at("emphasis", _emphasis)


def markdown(*parts: str) -> Markdown:
    """As chats read Markdown: a line break is kept, and a link shows where it leads. Each second part stays as is."""
    rendered = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    rendered.parsed = _parser.parse("".join(f"\ufdd0{at}\ufdd1" if at % 2 else part for at, part in enumerate(parts)))
    for block in rendered.parsed:
        for token in (block, *(block.children or ())):
            token.type = "hardbreak" if token.type == "softbreak" else token.type
            if len(parts) > 1:
                _restore(token, parts)
    return rendered


def _restore(token: Token, parts: tuple[str, ...]) -> None:
    def typed(found: regex.Match[str]) -> str:
        return parts[int(found[1])] if int(found[1]) < len(parts) else found[0]

    token.content = _STAND_IN.sub(typed, token.content)
    if _STAND_IN.search(address := unquote(str(token.attrs.get("href", "")))):
        token.attrs["href"] = _STAND_IN.sub(typed, address)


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
