"""A web page, without its menus and scripts."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from selectolax.lexbor import LexborHTMLParser, LexborNode

from cuecard.errors import Diagnostic, Location
from cuecard.knowledge.articles import Article, Block, web_address
from cuecard.knowledge.readers.decoding import visible_text
from cuecard.language.diagnostics import error

MAX_TAGS_DEEP = 100
MAX_COLUMNS = 100
MAX_REPEATED = 200
"""The characters of a merged cell or a column's name that are said again in each row."""

_LEFT_OUT = "script, style, template, noscript, svg, iframe, select, nav, [role=navigation], del, s, strike"
_PAGE = ":is(body, body > div:only-of-type)"
_PAGE_FRAME = f"{_PAGE} > header:not(:has(h1)), {_PAGE} > footer, body > aside, [role=banner], [role=contentinfo]"
_LEVELS = {"h1": 1, "h2": 2, "h3": 3, "h4": 4, "h5": 5, "h6": 6, "summary": 7, "dt": 7}
_BLOCK = re.compile(
    "address|article|aside|blockquote|caption|center|dd|details|div|dl|fieldset|figcaption|figure|footer|form|header"
    "|hr|legend|main|ol|p|section|table|td|th|tr|ul"
)


def read(path: Path, file: str, problems: list[Diagnostic]) -> list[Article]:
    page = LexborHTMLParser(visible_text(path, file))
    for node in reversed(page.css(_PAGE_FRAME)):
        node.decompose()
    main = page.css("main, [role=main]") or page.css("article:has(h1)")
    blocks = blocks_of(main[0] if len(main) == 1 else page.body, file)
    title = page.css_first("head > title")
    return [
        Article(
            blocks,
            title=next((block.text for block in blocks if block.level == 1), title.text() if title else ""),
            url=_attribute(page, "link[rel=canonical]", "href")
            or _attribute(page, 'meta[property="og:url"]', "content"),
            locale=_attribute(page, "html", "lang"),
        )
    ]


def read_fragment(html: str, file: str) -> list[Block]:
    return blocks_of(LexborHTMLParser(f"<body>{html}").body, file)


def blocks_of(root: LexborNode | None, file: str) -> list[Block]:
    if root is None:
        return []
    for node in reversed(root.css(_LEFT_OUT)):
        node.decompose()
    return _Writer(file, 0).blocks_in(root)


def _attribute(page: LexborHTMLParser, selector: str, name: str) -> str:
    node = page.css_first(selector)
    return (node.attributes.get(name) or "").strip() if node else ""


def _number(node: LexborNode, attribute: str) -> int:
    value = (node.attributes.get(attribute) or "").strip()
    return int(value) if re.fullmatch("[0-9]{1,9}", value) else 1


class _Writer:
    """Turns elements into paragraphs of plain text, which keep the marks of lists and the addresses of links."""

    def __init__(self, file: str, depth: int) -> None:
        self._file, self._depth = file, depth
        self._blocks: list[Block] = []
        self._line: list[str] = []

    def blocks_in(self, node: LexborNode) -> list[Block]:
        self._children(node)
        self._end_paragraph()
        return self._blocks

    def _text_in(self, node: LexborNode, between: str = " ") -> str:
        return between.join(block.text for block in _Writer(self._file, self._depth).blocks_in(node))

    def _children(self, node: LexborNode) -> None:
        self._depth += 1
        if self._depth > MAX_TAGS_DEEP:
            raise error(Location(self._file, 1, 1), f"its tags are nested more than {MAX_TAGS_DEEP} deep")
        for child in node.iter(include_text=True):
            self._write(child)
        self._depth -= 1

    def _write(self, node: LexborNode) -> None:
        tag = node.tag or ""
        if node.is_text_node:
            self._line.append(re.sub(r"\s+", " ", node.text_content or ""))
        elif tag == "br":
            self._line.append("\n")
        elif tag == "img":
            self._line.append(node.attributes.get("alt") or "")
        elif tag in _LEVELS:
            self._add(self._text_in(node).strip(" ¶"), _LEVELS[tag])
        elif tag == "pre":
            self._add(node.text())
        elif tag in ("ul", "ol") and not node.css_first(", ".join(_LEVELS)):
            self._add(self._list(node))
        elif tag == "table" and not node.css_first(f"td table, {', '.join(_LEVELS)}"):  # else it is a page's layout
            self._add(self._table(node))
        elif tag == "li" or _BLOCK.fullmatch(tag):
            self._end_paragraph()
            self._children(node)
            self._end_paragraph()
        elif tag == "a":
            self._link(node)
        else:
            self._line.append("^" if tag == "sup" else "")
            self._children(node)

    def _link(self, node: LexborNode) -> None:
        target, label = node.attributes.get("href") or "", node.text().strip()
        if target.startswith("#") and label in ("#", "¶"):  # a heading's link to itself
            return
        self._children(node)
        if target.startswith(("mailto:", "tel:")):
            target = urlsplit(target).path
        elif not web_address(target):
            return
        if label and target not in label:
            self._line.append(f" ({target})")

    def _list(self, node: LexborNode) -> str:
        number = _number(node, "start")
        lines = []
        for item in node.iter(include_text=True):
            text = (item.text_content or "").strip() if item.is_text_node else self._text_in(item, "\n")
            text = text.replace("\n", "\n  ")
            if item.tag == "li":
                lines.append(f"{number}. {text}" if node.tag == "ol" else f"- {text}")
                number += 1
            elif text:
                lines.append(f"  {text}")
        return "\n".join(lines)

    def _table(self, node: LexborNode) -> str:
        """A line for each row, with each cell under its column's name, so that a row makes sense in any passage."""
        lines = [self._text_in(caption) for caption in node.css("caption")]
        rows = [[cell for cell in row.iter() if cell.tag in ("td", "th")] for row in node.css("tr")]
        grid = self._grid(rows)
        has_names = len(rows) > 1 and all(cell.tag == "th" for cell in rows[0])
        names = grid.pop(0) if has_names and max(map(len, grid[0].values()), default=0) <= MAX_REPEATED else None
        for row in grid:
            if names is None:
                lines.append(" | ".join(row.values()))
            else:
                named = (f"{names[at]}: {cell}" if names.get(at) else cell for at, cell in row.items() if cell)
                lines.append(" | ".join(named))
        return "\n".join(lines)

    def _grid(self, rows: list[list[LexborNode]]) -> list[dict[int, str]]:
        """Each row's texts by column. A merged cell stands in every place that it covers."""
        grid: list[dict[int, str]] = []
        from_above: dict[int, tuple[str, int]] = {}
        for number, cells in enumerate(rows):
            row = {column: text for column, (text, until) in from_above.items() if number < until}
            column = 0
            for cell in cells:
                while column in row:
                    column += 1
                text, until = self._text_in(cell), number + _number(cell, "rowspan")
                for covered in range(column, min(column + _number(cell, "colspan"), MAX_COLUMNS)):
                    row[covered] = text[:MAX_REPEATED]
                    from_above[covered] = row[covered], until
                row[column] = text
            grid.append(dict(sorted(row.items())))
        return grid

    def _add(self, text: str, level: int = 0) -> None:
        self._end_paragraph()
        if text.strip():
            self._blocks.append(Block(text, level))

    def _end_paragraph(self) -> None:
        lines = [" ".join(line.split()) for line in "".join(self._line).split("\n")]
        self._line = []
        if text := "\n".join(filter(None, lines)):
            self._blocks.append(Block(text))
