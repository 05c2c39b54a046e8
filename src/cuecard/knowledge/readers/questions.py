"""A table of questions and answers, in which each row is an article."""

import re
from pathlib import Path

from cuecard.errors import Diagnostic
from cuecard.knowledge.articles import Article, Block, warning
from cuecard.knowledge.readers.decoding import visible_text
from cuecard.language.diagnostics import error
from cuecard.language.project.tables import Table, read_table
from cuecard.text import folded_name

NAMES = {
    "question": ("question", "questions", "q", "title"),
    "answer": ("answer", "answers", "a", "body", "text"),
    "url": ("url", "link"),
    "locale": ("locale", "language", "lang"),
}
_MARKUP = re.compile(r"</(p|a|b|i|li|div|span|strong|em)>|<br ?/?>", re.IGNORECASE)


def read(path: Path, file: str, problems: list[Diagnostic]) -> list[Article]:
    table = read_table(visible_text(path, file), file)
    if not table.header.cells:
        return []
    columns, articles = _columns(table), []
    for row in table.rows:
        cells = {name: row.cells.get(index, "") for name, index in columns.items()}
        if missing := [name for name in ("question", "answer") if not cells[name]]:
            problems.append(warning(file, f"this row has no {missing[0]}, so it is left out", row.line))
            continue
        blocks = [Block(cells["question"], level=1), *_answer(cells["answer"], file)]
        articles.append(Article(blocks, "", cells.get("url", ""), cells.get("locale", ""), row.line))
    return articles


def _columns(table: Table) -> dict[str, int]:
    header = {folded_name(name): index for index, name in table.header.cells.items()}
    columns = {}
    for column, names in NAMES.items():
        if name := next((name for name in names if name in header), None):
            columns[column] = header[name]
    if not {"question", "answer"} <= columns.keys():
        found = ", ".join(table.header.cells.values())
        raise error(table.place(table.header), f"it needs the columns `question` and `answer`, and has: {found:.200}")
    return columns


def _answer(cell: str, file: str) -> list[Block]:
    """Help desks export their answers as HTML."""
    if not _MARKUP.search(cell):
        return [Block(cell)]
    from cuecard.knowledge.readers.html import read_fragment

    return [Block(block.text, block.level and block.level + 1) for block in read_fragment(cell, file)]
