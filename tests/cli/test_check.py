import json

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
