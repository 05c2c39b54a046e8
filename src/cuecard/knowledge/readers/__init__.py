"""One file of a help centre, as passages. A format's library is imported when the first such file is read."""

from importlib import import_module
from pathlib import Path, PurePosixPath

from msgspec import Struct

from cuecard.errors import Diagnostic, ScriptError
from cuecard.knowledge.articles import Article, split, warning, web_address
from cuecard.messages import Passage
from cuecard.understanding.locales import canonical

READERS = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".mdx": "markdown",
    ".txt": "plain",
    ".html": "html",
    ".htm": "html",
    ".pdf": "pdf",
    ".csv": "questions",
    ".tsv": "questions",
}
"""The module for each suffix. Its `read(path, file, problems)` gives articles, or raises `ScriptError`."""


class Contents(Struct, array_like=True):
    """All that a file gives."""

    passages: list[Passage] = []
    locales: list[str] = []
    """One for each passage, or "" if its article names none."""
    problems: list[Diagnostic] = []


def read_file(path: Path, file: str) -> Contents:
    """`file` is the path within the folder. What is wrong with it becomes a warning, so the others still serve."""
    name, contents = PurePosixPath(file), Contents()
    if not (reader := READERS.get(name.suffix.lower())):
        return Contents(problems=[warning(file, "the file gives no text; save it as Markdown, text, HTML, PDF or CSV")])
    try:
        articles: list[Article] = import_module(f"{__name__}.{reader}").read(path, file, contents.problems)
    except ScriptError as error:
        causes = [warning(file, f"the file gives no text: {one.message}", one.place.line) for one in error.problems]
        return Contents(problems=causes)
    for article in articles:
        if article.url and not web_address(article.url):
            message = f"the url {article.url!r:.80} is left out; give a whole address that starts with https://"
            contents.problems.append(warning(file, message, article.line))
        if article.locale and not canonical(article.locale):
            message = f"the locale {article.locale!r:.40} is left out; a locale looks like `nl` or `en_US`"
            contents.problems.append(warning(file, message, article.line))
        passages = list(split(article, file, name.stem.replace("-", " ").replace("_", " ")))
        contents.passages += passages
        contents.locales += [canonical(article.locale) or ""] * len(passages)
    if not contents.passages:
        contents.problems.append(warning(file, "the file gives no text"))
    return contents
