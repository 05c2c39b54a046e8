"""The examples in the README and the manual run as they are written, against local stand-ins for their addresses."""

import io
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from cuecard import Client
from cuecard.cli import main
from cuecard.language.parser import parse
from cuecard.testing import call
from tests.support import mcp_shop

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    """The words after the language, and the text, of each fenced block."""
    return re.findall(rf"^```{language}\b ?(.*)\n((?s:.*?))^```", page.read_text("utf-8"), re.MULTILINE)


def with_blocks(language):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, language)], ids=lambda page: page.name)


def obliging(request):
    """A model that does what the examples ask of it."""
    asked = request.messages[-1]
    if asked.role == "user" and "refund" in asked.text:
        return call("refund", order=1042)
    return '{"item": "mug", "count": 2}' if "JSON Schema" in request.messages[0].text else "Certainly."


@with_blocks("python")
def test_python_examples_run(page, provider, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples/shop", tmp_path / "examples/shop")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.StringIO("Hello\n/usage\n"))
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    provider.script(*[obliging] * 20)
    names = {"__name__": __name__, "client": Client(provider.url), "token": "secret"}
    with mcp_shop.over_http() as shop:
        for _, code in blocks(page, "python"):
            code = code.replace("http://127.0.0.1:1234/v1", provider.url).replace("https://shop.example.com/mcp", shop)
            exec(compile(code, page.name, "exec"), names)


@with_blocks("elixir")
def test_scripts_parse_and_whole_bots_start(page, play):
    for _, script in blocks(page, "elixir"):
        if "dialog main" in script:
            assert play(script, "Hello!").start().said
        else:
            top_level = re.match(r"@|dialog|task|declare|test", script)
            assert parse(script if top_level else f"dialog main do\n{script}end", page.name)


def test_the_readmes_conversation(play):
    [(_, script)], [(_, conversation)] = blocks(PAGES[0], "elixir"), blocks(PAGES[0], "text")
    lines = [line.split(maxsplit=1) for line in conversation.splitlines()]
    greeting, closing = (text for speaker, text in lines if speaker == "model")
    chat = play(script, greeting, call("refund"), closing).start()
    heard = chat.said
    for speaker, text in lines:
        heard += [text, *chat.user(text).said] if speaker == "user" else []
    assert heard == [text for _, text in lines]


def test_the_tutorial(tmp_path, monkeypatch):
    page = ROOT / "docs/tutorial.md"
    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(main, ["new", "reception"]).exit_code == 0
    for file, text in blocks(page, "(?:csv|yaml|elixir)"):
        Path(file).write_text(text, "utf-8")
    [commands] = [text for marked, text in blocks(page, "sh") if marked == "run"]
    results = [CliRunner().invoke(main, shlex.split(command)[1:]) for command in commands.splitlines()]
    assert [result.exit_code for result in results] == [0, 0], [result.output for result in results]
    assert "Saturday's hours" in results[1].output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "``", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
