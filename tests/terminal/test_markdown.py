from io import StringIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from cuecard.terminal.markdown import PREVIEW, Blocks, markdown

LINES = ["", "", "text", "# head", "===", "- item", "  more", "1. one", "```", "> quote", "| a |", "|---|", "    code"]


def meaning(text):
    return [(token.type, token.content.strip()) for token in markdown(text).parsed]


def streamed(text, size):
    blocks, parts = Blocks(), []
    for at in range(0, len(text), size):
        blocks.add(text[at : at + size])
        parts.append(blocks.take_finished())
        assert len(blocks.preview()[0]) <= PREVIEW
    return [*filter(None, parts), blocks.rest()]


@given(st.lists(st.sampled_from(LINES), max_size=20), st.integers(1, 9))
def test_blocks_taken_early_mean_what_they_do_in_the_whole(lines, size):
    text = "\n".join(lines)
    assert [token for part in streamed(text, size) for token in meaning(part)] == meaning(text)


def test_finished_blocks_leave_and_a_long_one_is_parsed_a_bounded_number_of_times(monkeypatch):
    assert streamed("one\n\ntwo\n\nthree\n", 2) == ["one\n", "two\n", "three\n"]
    parsed, parse = [], MarkdownIt.parse
    monkeypatch.setattr(MarkdownIt, "parse", lambda self, text: parsed.append(len(text)) or parse(self, text))
    text = "```\n" + "a line of code\n" * 10_000
    assert streamed(text, 100) == [text]
    assert sum(parsed) < 6 * len(text)


def drawn(*parts):
    console = Console(width=100, file=StringIO())
    console.print(markdown(*parts))
    return "\n".join(line.strip() for line in console.file.getvalue().strip().splitlines())


@pytest.mark.parametrize("text", ["j***n@a.test and k***e@b.test", "***-**-1234, ****1234 and 5678****", "2*3*4"])
def test_asterisks_that_mask_or_multiply_are_text(text):
    assert drawn(f"**注意：**请 *a {text} b*") == f"注意：请 a {text} b"


def test_a_users_words_stay_as_typed():
    assert drawn("**", "_a_ `b`", "** `", "*c*", "` [d](https://a.test/", "e_f", ")") == (
        "_a_ `b` *c* d (https://a.test/e_f)"
    )
