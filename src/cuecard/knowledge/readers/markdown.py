"""Markdown, with front matter in YAML or TOML. It is read as the page that it would become."""

import re
import tomllib
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.common.html_blocks import block_names
from markdown_it.token import Token

from cuecard.errors import Diagnostic, Location
from cuecard.knowledge.articles import Article
from cuecard.knowledge.readers.decoding import visible_text
from cuecard.knowledge.readers.html import read_fragment
from cuecard.language.diagnostics import error
from cuecard.language.project.data import read_yaml
from cuecard.text import folded_name

_FRONT_MATTER = re.compile(r"(\s*+(---|\+\+\+)[^\S\n]*\n(?:.*?\n)??)(?:\2|\.\.\.)[^\S\n]*(?:\n|\Z)", re.DOTALL)
_FIELD = re.compile(r"^[^\S\n]*[\"']?\w[\w -]*[\"']?[^\S\n]*[:=]", re.MULTILINE)
_UNCLOSED = re.compile(r"\s*+(---|\+\+\+)\s*\n\s*(title|url|locale|draft)\s*[:=]", re.IGNORECASE)
_MDX_CODE = re.compile(r"\A(?:\s*+import .*(?:\n[ \t}].*)*+)++|\{/\*(?s:(?!\{/\*).)*?\*/\}")
"""The imports at the top of an MDX file, and its comments."""
_FOOTNOTE = re.compile(r"^(?=\[\^[\w-]+\]:)", re.MULTILINE)
"""CommonMark has none, and would take a short one for a link's address."""
_TAG = re.compile(r"</?([A-Za-z][\w-]*)")
_KNOWN_TAG = re.compile(
    "|".join(block_names) + "|a|abbr|audio|b|big|br|button|cite|code|del|em|font|i|img|ins|kbd|mark|noscript|picture"
    "|pre|q|s|samp|script|small|source|span|strike|strong|style|sub|sup|svg|template|tt|u|var|video|wbr",
    re.IGNORECASE,
)


def _inline_html(_: object, tokens: Sequence[Token], index: int, *__: object) -> str:
    """A placeholder such as `<your order number>` is text, where a browser would drop it."""
    tag = _TAG.match(content := tokens[index].content)
    return escape(content) if tag and not _KNOWN_TAG.fullmatch(tag[1]) else content


def _block_html(renderer: object, tokens: Sequence[Token], index: int, *_: object) -> str:
    content = tokens[index].content
    return content if "\n" in content.strip() else _inline_html(renderer, tokens, index)


_parser = MarkdownIt("commonmark").enable(["strikethrough", "table"])
_parser.add_render_rule("html_inline", _inline_html)
_parser.add_render_rule("html_block", _block_html)


def read(path: Path, file: str, problems: list[Diagnostic]) -> list[Article]:
    fields, body = _split(visible_text(path, file), file)

    def field(*names: str) -> str:
        value = next((fields[name] for name in names if fields.get(name) is not None), "")
        if isinstance(value, dict | list):
            raise error(Location(file, 1, 1), f"its `{names[0]}` must be text; put it in quotes")
        return str(value).strip()

    if field("draft").lower() in ("true", "yes") or field("published").lower() in ("false", "no"):
        raise error(Location(file, 1, 1), "its front matter says that it is a draft")
    if file.lower().endswith(".mdx"):
        body = _MDX_CODE.sub("", body)
    blocks = read_fragment(_parser.render(_FOOTNOTE.sub(r"\\", body)), file)
    return [Article(blocks, field("title"), field("url"), field("locale", "lang", "language"))]


def _split(text: str, file: str) -> tuple[dict[str, Any], str]:
    """The front matter by folded name, and the rest. Rules with no field between them are only rules."""
    found = _FRONT_MATTER.match(text)
    if not found and _UNCLOSED.match(text):
        raise error(Location(file, 1, 1), "its front matter has no end; add a line like the one that opens it")
    if not found or not _FIELD.search(found[1]):
        return {}, text
    matter = found[1].replace(found[2], "", 1)  # its line stays, so that errors have the file's line numbers
    try:
        fields = tomllib.loads(matter) if found[2] == "+++" else read_yaml(matter, file, typed=False).value
    except tomllib.TOMLDecodeError as reason:
        raise error(Location(file, 1, 1), f"its front matter is not TOML: {reason}") from None
    if not isinstance(fields, dict):
        raise error(
            Location(file, 1, 1), "its front matter is not lines of `name: value`, with a space after the colon"
        )
    return {folded_name(name): value for name, value in fields.items()}, text[found.end() :]
