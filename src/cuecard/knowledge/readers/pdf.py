"""The text of a PDF. It has no headings as such, so a line in larger type than most of the text counts as one."""

import math
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from cuecard.errors import Diagnostic, Location
from cuecard.knowledge.articles import Article, Block, warning
from cuecard.language.diagnostics import error
from cuecard.language.project.settings import MAX_FILE_BYTES

MAX_BYTES = 50_000_000
MAX_PAGES = 2000
HEADING_RATIO = 1.1

_pdfium = threading.Lock()
"""PDFium must not be called from two threads at once, even for different documents."""


class Line(NamedTuple):
    text: str
    size: float


def read(path: Path, file: str, problems: list[Diagnostic]) -> list[Article]:
    place = Location(file, 1, 1)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise error(place, f"it is larger than {MAX_BYTES:,} bytes")
        data = path.read_bytes()
        with _pdfium, closing(pypdfium2.PdfDocument(data)) as document:
            lines = _lines(document, place, problems)
    except (OSError, pypdfium2.PdfiumError) as reason:
        raise error(place, f"it cannot be read as a PDF: {reason}") from None
    return [Article(_blocks(lines))]


def _lines(document: pypdfium2.PdfDocument, place: Location, problems: list[Diagnostic]) -> list[Line]:
    if len(document) > MAX_PAGES:
        raise error(place, f"it has more than {MAX_PAGES:,} pages")
    lines: list[Line] = []
    scans, size = [], 0
    for number, page in enumerate(document, 1):
        with closing(page), closing(page.get_textpage()) as text:
            if (size := size + text.count_chars()) > MAX_FILE_BYTES:
                raise error(place, f"it has more than {MAX_FILE_BYTES:,} characters")
            found = list(_page_lines(text))
            if not found and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                scans.append(str(number))
            lines += found
    if not lines:
        raise error(place, "if it is a scan, run text recognition (OCR) on it first")
    if scans:
        problems.append(warning(place.file, f"these pages are pictures, and give no text: {', '.join(scans):.200}"))
    return lines


def _page_lines(text: pypdfium2.PdfTextPage) -> Iterator[Line]:
    """Read by character, so that a position in the string is also the index that PDFium knows it by."""
    codes = [raw.FPDFText_GetUnicode(text, index) for index in range(text.count_chars())]
    characters = "".join(chr(code) if code <= 0x10FFFF else " " for code in codes)
    for line in re.finditer(r"\S(?:[^\r\n]*\S)?", characters):
        size = min(_type_size(text, line.start()), _type_size(text, line.end() - 1))
        joined = line[0].encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        yield Line(joined.replace("\x02", ""), size)  # PDFium's mark for a hyphen at the end of a line


def _type_size(text: pypdfium2.PdfTextPage, index: int) -> float:
    """Many programs write every font in size 1, and scale it."""
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text, index, matrix)
    return round(float(raw.FPDFText_GetFontSize(text, index)) * math.hypot(matrix.c, matrix.d), 1)


def _blocks(lines: list[Line]) -> list[Block]:
    characters = Counter[float]()
    for line in lines:
        characters[line.size] += len(line.text)
    usual = characters.most_common(1)[0][0]
    larger = sorted((size for size in characters if size > usual * HEADING_RATIO), reverse=True)
    levels = {size: level for level, size in enumerate(larger, 1)}
    return [
        Block("\n".join(line.text for line in run), level)
        for level, run in groupby(lines, key=lambda line: levels.get(line.size, 0))
    ]
