"""Playing the operator in a `test` block and at the terminal."""

import json

import pytest
from click.testing import CliRunner

from cuecard.cli import main
from tests.bots.test_manual import examples


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "main.bubble").write_text(*examples("operators.md"))
    return tmp_path


def test_the_manuals_tests_pass_and_a_wrong_one_fails(folder):
    result = CliRunner().invoke(main, ["test", str(folder)])
    assert (result.exit_code, "2 passed" in result.output) == (0, True), result.output
    wrong = 'test "a" do\n  say "Hi"\n  expect_transfer\nend\ntest "b" do\n  operator_says "Hi"\nend\n'
    (folder / "more.bubble").write_text(wrong)
    output = CliRunner().invoke(main, ["test", str(folder)]).output
    assert "expected a transfer to an operator" in output and "first add `operator_takes_over" in output


def test_the_terminal_plays_both_sides(folder):
    typed = "a person\nHello?\n/reply\n/reply Here I am.\n/release\n"
    result = CliRunner().invoke(main, ["chat", str(folder), "--db", ":memory:"], input=typed)
    shown = ["Asked for a person", "/reply TEXT", "Operator: Here I am.", "[released]", "How can I help?"]
    positions = [result.output.rindex(part) for part in shown]
    assert positions == sorted(positions) and "not blank" in result.output

    result = CliRunner().invoke(main, ["chat", str(folder), "--db", ":memory:", "--json"], input=typed)
    actions = [json.loads(line) for line in result.stdout.splitlines()]
    assert [action["sender"] for action in actions if action["type"] == "text"] == ["bot", "operator", "bot"]
