import json
from xml.etree import ElementTree

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.bot_tests import cuecard, run_test

SCRIPT = """dialog main do
  log "began"
  ask "Name?", quick_replies: ["None"]
  invoke greet
  dialog trigger: "help", do: say "Type it."
end
dialog greet when false, do: say "Never"
dialog greet, do: say "Hello\\n#{answer}"
test "Another", do: expect "name"
"""


def test_a_failure_shows_its_place_the_transcript_and_what_was_not_reached(tmp_path):
    result = run_test(tmp_path, SCRIPT, 'say "Me"\nexpect "goodbye"')
    assert result.exit_code == 1
    assert result.output.splitlines() == [
        "ok   Another",
        "FAIL it",
        f'{tmp_path / "tests.bubble"}:3:1: expected the bot to say "goodbye"',
        '    expect "goodbye"',
        "    ^",
        "     bot: Name? [None]",
        "     log: began",
        "    user: Me",
        "     bot: Hello",
        "          Me",
        "",
        "",
        "Dialogs never reached:",
        '  main.bubble:5:3: dialog trigger: "help", do: say "Type it."',
        '  main.bubble:7:1: dialog greet when false, do: say "Never"',
        "",
        "1 passed, 1 failed",
    ]


def test_titles_filter(tmp_path):
    result = run_test(tmp_path, SCRIPT, 'fail "no"', "-k", "anOTHER")
    assert (result.exit_code, result.output) == (0, "ok   Another\n\n1 passed, 0 failed\n")
    result = cuecard("test", tmp_path, "-k", "absent")
    assert result.exit_code == 1
    assert 'none has "absent" in its title' in result.stderr


def test_a_bot_with_no_tests_or_with_errors_fails(tmp_path):
    for source, message in [('say "Hi"', "there are no tests"), ('expect "Hi"', "only for `test` blocks")]:
        (file := tmp_path / "one.bubble").write_text(f"dialog main, do: {source}")
        result = cuecard("test", file)
        assert result.exit_code == 1
        assert message in result.stderr


@settings(max_examples=15)
@given(st.text(st.characters(codec="utf-8")))
@example("\x00\x1b[2J ]]> <a> & \uffff \x0c")
def test_junit_is_well_formed_and_the_terminal_safe_whatever_the_text(tmp_path, said):
    (tmp_path / "said.json").write_text(json.dumps(said))
    result = run_test(tmp_path, SCRIPT, "say @said; fail @said", "--junit", file := tmp_path / "out" / "junit.xml")
    suite = ElementTree.parse(file).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [(case.get("name"), len(case)) for case in suite] == [("Another", 0), ("it", 1)]
    assert "bot: Name?" in suite.find("testcase/failure").text
    assert "\x1b" not in result.output


def test_an_unwritable_report_is_an_error(tmp_path):
    result = run_test(tmp_path, SCRIPT, 'expect "name"', "--junit", tmp_path / "main.bubble" / "junit.xml")
    assert result.exit_code == 1
    assert "cannot write" in result.stderr
