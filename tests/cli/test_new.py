import re
from pathlib import Path

import pytest

from cuecard.bots.bot import check_bot
from tests.support.bot_tests import cuecard


def test_a_new_bot_passes_its_tests_and_the_one_in_the_manual(tmp_path):
    result = cuecard("new", folder := tmp_path / "bots" / "my bot")
    assert f"cuecard test '{folder}'" in result.output
    manual = (Path(__file__).parents[2] / "docs" / "testing.md").read_text("utf-8")
    (folder / "manual.bubble").write_text(re.search(r"(?s)```elixir\n(.*?)```", manual)[1])
    assert check_bot(folder) == []
    assert cuecard("test", folder, "--restart-everywhere").output.endswith("says goodbye\n\n3 passed, 0 failed\n")


def test_a_fresh_repository_counts_as_empty(tmp_path):
    (tmp_path / ".git").mkdir()
    assert cuecard("new", tmp_path).exit_code == 0


@pytest.mark.parametrize(("name", "message"), [(".", "is not empty"), ("tests.bubble", "cannot write")])
def test_nothing_is_overwritten(tmp_path, name, message):
    (tmp_path / "tests.bubble").write_text("mine")
    result = cuecard("new", tmp_path / name)
    assert result.exit_code == 1
    assert message in result.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"tests.bubble": "mine"}
