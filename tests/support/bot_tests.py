"""Running `cuecard test` in this process."""

from click.testing import CliRunner

from cuecard.cli import main


def cuecard(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_test(folder, script, body, *options, **files):
    """Run one test against a script. Its first statement is on line 2 of tests.bubble."""
    files = {f"{name}.yaml" if name != "tools" else "tools.py": text for name, text in files.items()}
    for name, text in ({"main.bubble": script, "tests.bubble": f'test "it" do\n{body}\nend\n'} | files).items():
        (folder / name).write_text(text, "utf-8")
    return cuecard("test", folder, *options)
