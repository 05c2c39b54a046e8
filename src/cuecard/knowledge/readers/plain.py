"""Plain text. A heading is a line that is underlined, or that starts with `#`."""

import re
from pathlib import Path

from cuecard.errors import Diagnostic
from cuecard.knowledge.articles import Article, Block
from cuecard.knowledge.readers.decoding import visible_text

_HEADING = re.compile(r"^(?:(#{1,6}) +(\S.*)|(\S.*)\n *(?:(={3,})|-{3,}))$", re.MULTILINE)


def read(path: Path, file: str, problems: list[Diagnostic]) -> list[Article]:
    text = "\n".join(line.rstrip() for line in visible_text(path, file).splitlines())
    blocks: list[Block] = []
    start = 0
    for heading in _HEADING.finditer(text):
        hashes, after_hashes, underlined, double_line = heading.groups()
        level = len(hashes) if hashes else 1 if double_line else 2
        blocks += [*_paragraphs(text[start : heading.start()]), Block(after_hashes or underlined, level)]
        start = heading.end()
    return [Article([*blocks, *_paragraphs(text[start:])])]


def _paragraphs(text: str) -> list[Block]:
    return [Block(paragraph) for paragraph in re.split(r"\n{2,}", text)]
