import json

import pytest

from tests.support.cli import Shell


def test_errors_are_listed_with_paths_from_here_and_fail_the_command(tmp_path):
    shell = Shell(tmp_path)
    shell.write("bots/a/main.bubble", "dialog main do\n  invoke gret\nend\ndialog greet, do: say nobody\n")
    result = shell.run("cuecard", "check", "bots/a")
    assert result.returncode == 1
    assert result.stdout.startswith("bots/a/main.bubble:2:10: no dialog named `gret`; did you mean `greet`?\n")
    assert result.stdout.endswith("1 error, 1 warning\n")

    result = shell.run("cuecard", "check", "bots/a/main.bubble", "--json")
    first = json.loads(result.stdout)[0]
    assert (result.returncode, first.pop("message")[:9]) == (1, "no dialog")
    assert first == {
        "file": "bots/a/main.bubble",
        "line": 2,
        "column": 10,
        "severity": "error",
        "code": "unknown-dialog",
    }


def test_warnings_alone_pass(tmp_path):
    shell = Shell(tmp_path)
    shell.write("a.bubble", "dialog main, do: say nobody\n")
    result = shell.run("cuecard", "check", "a.bubble")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "1 warning")


@pytest.mark.parametrize("command", [["check"], ["serve", "--port", "0", "--db", "db"]])
def test_a_mistake_in_python_has_its_file_and_line_and_no_traceback(tmp_path, command):
    shell = Shell(tmp_path)
    shell.write("bot/main.bubble", "dialog main, do: say 1\n")
    shell.write("bot/app.yaml", "tools: tools")
    shell.write("bot/tools.py", "import os\n\ndef price(item: 'os.nothing'): ...\n")
    shell.write("desk.py", "import sys\nsys.exit(0)\n")
    for target, start in [
        ("bot", "bot/tools.py:3:1: in the tool `price`: AttributeError: module 'os' has no attribute 'nothing'\n"),
        ("desk:make", "desk.py:2:1: SystemExit: the code calls `sys.exit(0)`\n    sys.exit(0)\n"),
    ]:
        result = shell.run("cuecard", *command, target)
        assert result.returncode == 1
        assert (result.stdout + result.stderr).startswith(start)


def test_a_broken_prompts_file_is_the_only_error(tmp_path):
    shell = Shell(tmp_path)
    shell.write("main.bubble", "dialog main, do: say LLM.complete(@prompts.desk)\n")
    shell.write("prompts.yaml", "- id: desk\n  text: system: Help.\n")
    problems = json.loads(shell.run("cuecard", "check", ".", "--json").stdout)
    assert [(problem["file"], problem["line"]) for problem in problems] == [("prompts.yaml", 2)]
