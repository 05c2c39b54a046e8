"""Where a mistake in a bot's Python or in its lists of prompts, schemas and intents is reported."""

import random

import pytest

from cuecard.bots.bot import check_bot

MAIN = "dialog main do\n  x = 1\n  say LLM.complete(@prompts.desk)\nend\n"
PROMPTS = "prompts:\n  - id: other\n    text: Hi {{ x }}\n  - id: desk\n"
TEXT = PROMPTS + "    text: |\n      system: Help {{ x }}.\n"
REGISTRY = "from cuecard import ToolRegistry\ntools = ToolRegistry()\n"


def problems(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return [(problem.place.file, problem.place.line, problem.message) for problem in check_bot(folder)]


@pytest.mark.parametrize(
    ("tools", "file", "line", "words"),
    [
        ("\nimport not_installed", "tools.py", 2, "ModuleNotFoundError: No module named 'not_installed'"),
        ("\nif x\n  pass", "tools.py", 2, "SyntaxError: expected ':'"),
        ("import broken_helper", "broken_helper.py", 3, "IndentationError"),
        ("import json\njson.loads('')", "tools.py", 2, "JSONDecodeError"),
        ("\nexit()", "tools.py", 2, "SystemExit: the code calls `sys.exit()`"),
        ("raise KeyboardInterrupt", "tools.py", 1, "KeyboardInterrupt"),
        ("class Odd(BaseException):\n  __str__ = None\nraise Odd", "tools.py", 3, "Odd"),
        ("def again(): again()\nagain()", "tools.py", 1, "RecursionError"),
        ("\ndef f(a: 'list[int'): ...", "tools.py", 2, "in the tool `f`: SyntaxError"),
        ("\ndef f(a: 'Missing'): ...", "tools.py", 2, "name 'Missing' is not defined"),
        ("\ndef f(a: 'int | 3'): ...", "tools.py", 2, "in the tool `f`: TypeError"),
        ("\ndef f(*a): ...", "tools.py", 2, "cannot take `*a`"),
        (REGISTRY + "@tools.tool\ndef f(a: '1 / 0'): ...", "tools.py", 3, "ZeroDivisionError"),
        ("int('s3cret' + '-token')", "tools.py", 1, "with base 10: '[secret]'"),
    ],
)
def test_a_mistake_in_the_tools(tmp_path, tools, file, line, words):
    files = {"main.bubble": "dialog main, do: perform f", "app.yaml": "tools: tools\ntokens: {a: s3cret-token}"}
    (found,) = problems(tmp_path, files | {"tools.py": tools, "broken_helper.py": "a = 1\n\n  b = 2"})
    assert found[:2] == (file, line)
    assert words in found[2]


def test_tools_that_do_not_exist_are_blamed_on_the_setting(tmp_path):
    found = problems(tmp_path, {"main.bubble": "dialog main, do: say 1", "app.yaml": "title: A\ntools: toolz.py"})
    assert found == [("app.yaml", 2, "ModuleNotFoundError: No module named 'toolz'")]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (PROMPTS + "    text: system: Help.", 5, "not YAML"),
        (PROMPTS + '    text: "Help.\n    model: "m"', 5, "close the quote"),
        (TEXT.replace("id: desk", "id:desk"), 4, "space after the colon"),
        (TEXT.replace("id: desk", "name: desk"), 4, "needs an `id`"),
        (TEXT.replace("prompts:", "promts:"), 1, "under `prompts:`"),
        (TEXT + "user: Hello", 7, "`user` stands outside `prompts`"),
        (TEXT + "      {{ x | upcas }}", 7, "unknown filter"),
        (TEXT + "      {% if x %}\n      Yes", 7, "expected tag endif"),
        (TEXT + "      {% if x == %}{% endif %}", 7, "end of expression"),
        (TEXT + "      Use [it](urn:tool_call:find).", 7, "links to `find`"),
        (TEXT + "    tools:\n      - {type: task, task: find}", 8, "the task `find`"),
        (TEXT + "    tools:\n      - type: task\n        task: find\n        when: now", 10, "has no `when`"),
        (TEXT + "    response_json_schema: {type: strng}", 7, "no type named"),
        (PROMPTS + "    text:\n      $i18n: true\n      en: Hi\n      nl: '{{ x | no }}'", 8, "unknown filter"),
    ],
)
def test_a_mistake_in_the_prompts_is_reported_once_and_on_its_line(tmp_path, text, line, words):
    (found,) = problems(tmp_path, {"main.bubble": MAIN, "prompts.yaml": text})
    assert found[:2] == ("prompts.yaml", line)
    assert words in found[2]


def test_broken_liquid_is_found_in_a_text_of_any_style(tmp_path):
    rng = random.Random(18)
    for _ in range(40):
        lines = rng.choices(["Say no more.", "Say {{ x }} or no.", "", "Go {% if x %}on{% endif %}"], k=6)
        lines.insert(at := rng.randrange(7), rng.choice(["So {{ x | no }}", "So {% no %}", "So {{ x | }}"]))
        opening, closing = rng.choice([("|", ""), (">-", ""), ('"', '"'), ("'", "'"), ("", "")])
        text = f"{PROMPTS}    text: {opening}\n" + "\n".join(f"      {line}" for line in lines) + closing
        found = problems(tmp_path, {"main.bubble": MAIN, "prompts.yaml": text})
        assert [problem[:2] for problem in found] == [("prompts.yaml", 6 + at)], text


@pytest.mark.parametrize(("file", "name"), [("schemas.yaml", "@schemas.order"), ("intents.yaml", "@greeting")])
def test_a_name_from_another_broken_list_is_not_also_unknown(tmp_path, file, name):
    found = problems(tmp_path, {"main.bubble": f"dialog main, do: say {name}", file: "a: b: c"})
    assert [problem[0] for problem in found] == [file]


def test_a_broken_prompts_file_hides_no_other_unknown_constant(tmp_path):
    found = problems(tmp_path, {"main.bubble": "dialog main, do: say @nothing", "prompts.yaml": "a: b: c"})
    assert [problem[0] for problem in found] == ["main.bubble", "prompts.yaml"]
