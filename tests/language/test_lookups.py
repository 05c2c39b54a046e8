"""Data as people save it is found and ordered rightly, or the cause is named."""

from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuecard.bots.bot import check_bot
from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.values.operators import compare
from cuecard.language.project.loader import read_source

LAMPS = {"lamps.csv": "Name,Unit Price\ndesk lamp,12\n"}


@pytest.mark.parametrize("title", ["", "Lamps\n", "Lamps,\n,\n"])
def test_a_header_whose_first_cell_is_empty_is_not_dropped_as_a_title(title):
    [problem] = read_source({"t.csv": title + ",colour\nlamp,red\ndesk,blue\nbed,white\n"}).problems
    assert problem.severity == "error" and problem.message.startswith("`lamp` is in column 1, which the header")


def test_a_centred_title_is_still_a_title():
    assert read_source({"t.csv": ",Lamps,\na,b,c\nx,y,z\n"}).data["t"] == [{"a": "x", "b": "y", "c": "z"}]


@pytest.mark.parametrize(("written", "saved"), [(" ", "\u00a0"), ("\u00a0", " "), ("\u202f", "\u00a0")])
def test_a_translation_is_found_whatever_its_spaces_and_keeps_its_own(play, written, saved):
    files = {"translations.csv": f",fr\nTotal{saved}price,Prix\u00a0:\nOther,Autre\n"}
    source = f'dialog main, do: say _("Total{written}price") + _("Other")'
    play(source, files=files, locale="fr").start().bot("Prix\u00a0:Autre")


@pytest.mark.parametrize("typed", ["New York", "New\u00a0York"])
def test_a_key_is_found_whatever_its_spaces(play, typed):
    files = {"a.yaml": "fees: {New\u00a0York: 1}", "b.json": '{"New York": 2, "\u00a0": 3}'}
    source = 'dialog main, do: say "#{@a.fees[ask "?"]} #{@b[answer]} #{join(keys(@b), "|")}"'
    play(source, files=files).start().user(typed).bot("1 2 New York|\u00a0")


def test_a_lookup_finds_what_looks_the_same(play):
    files = {"t.csv": "full\u00a0name,n\ncafe\u0301\u00a0lamp\u200b,1\n", "u.yaml": "- {name: café\u00a0lamp}"}
    source = """dialog main do
      say @t[0]["full name"] == "café lamp"
      say length(@u[name: "café lamp"]) + length(filter(@t, %{"full name" => ask("?")}))
    end"""
    play(source, files=files).start().bot("true", "?").user("café\u00a0lamp").bot("2")


@pytest.mark.parametrize(
    "use",
    [
        "@lamps[unit_price: 12]",
        "filter(@lamps, _or: [unit_price: [_lt: 20]])",
        'pluck(@lamps, "unit_price")',
        "sort(@lamps, field: :unit_price)",
    ],
)
def test_a_column_in_another_spelling_is_named(play, use):
    chat = play(f"dialog main, do: say {use}", files=LAMPS, warns="unknown-column")
    chat.start().fails(1, "no item has the field `unit_price`; did you mean `Unit Price`?")


@pytest.mark.parametrize("use", ["say first(@lamps).name", "repeat _row in @lamps[Name: 1] do\nsay _row.name\nend"])
def test_check_names_the_column_that_a_row_lacks(play, use):
    [problem] = check_bot(play(f"dialog main do\n{use}\nend", files=LAMPS, warns="unknown-column").folder)
    assert problem.message == "lamps.csv has no column `name`; did you mean `Name`?"


def test_a_row_that_check_cannot_follow_names_its_column_when_it_is_read(play):
    source = "function price(row), do: return row.unit_price\ndialog main, do: say price(first(@lamps))"
    play(source, files=LAMPS).start().fails(1, "no item has the field `unit_price`; did you mean `Unit Price`?")


def test_texts_that_look_the_same_are_equal(play):
    chat = play('dialog main, do: say [[ask("?") == "New York", answer.text in ["New York"], answer != "New York"]]')
    chat.start().user("New\u00a0York").bot("[true,true,false]")


def test_a_bad_time_is_found_before_the_bot_runs(tmp_path):
    for time, found in [("2031-13-45", ["bad-time"]), ("tomorrow", ["bad-time"]), ("2031-12-24T09:00:00Z", [])]:
        (tmp_path / "main.bubble").write_text(f'dialog main, do: emit "x", 1, at: "{time}"')
        assert [problem.code for problem in check_bot(tmp_path)] == found


def test_a_field_that_all_items_lack_is_no_error(play):
    play("dialog main, do: say length([[a: 1]][sale: true])").start().bot("0")


def test_dates_from_a_spreadsheet_are_ordered_by_time(play):
    files = {"t.csv": "id,day\n1,03/04/2031\n2,25/12/2026\n3,01/01/2028\n"}
    source = """dialog main do
      say join(pluck(@t[day: [_gt: "2027-01-01"]], "id")) + " " + join(pluck(sort(@t, field: "day"), "id"))
      say @t[0].day < "2031-03-20"
    end"""
    chat = play(source, files=files, warns="data").start().fails(3, "whether the day or the month comes first")
    assert chat.said == ["13 231"]


LAYOUTS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y", "%Y/%m/%d", "%d %B %Y", "%d-%b-%y", "%b %d, %Y"]


@given(st.data(), st.sampled_from(LAYOUTS), st.sampled_from(["", " %H:%M", " %I:%M %p"]))
def test_two_dates_are_never_put_in_the_wrong_order(data, layout, clock):
    moments = st.datetimes(datetime(2001, 1, 1), datetime(2003, 1, 1))
    first, second = (data.draw(moments).strftime(layout + clock) for _ in range(2))
    left, right = (datetime.strptime(one, layout + clock) for one in (first, second))
    for other in (second, right.isoformat()):
        try:
            assert compare(first, other) == (left > right) - (left < right)
        except ScriptRuntimeError:
            assert layout[:2] in ("%d", "%m") and left.day <= 12


@pytest.mark.parametrize(
    "statement",
    [
        'emit "x", 1, in: %s',
        'ask "?", timeout: %s',
        'ask "?", delay: %s',
        'say "a", typing_indicator: %s',
        'show image("a"), delay: %s',
        'await event("x"), timeout: %s',
        "pause %s",
        "type %s",
        'KV.put(@db, "k", 1, ttl: %s)',
        'http_get "https://shop.test", timeout: %s',
        "_wait = %s; pause _wait",
    ],
)
def test_a_bad_duration_is_found_before_the_bot_runs(tmp_path, statement):
    (tmp_path / "integrations.yaml").write_text("- {provider: keyvalue_db, alias: db}")
    for duration, found in [('"5 minutes"', ["bad-duration"]), ("-1", ["bad-duration"]), ('"5m"', []), ("2", [])]:
        (tmp_path / "main.bubble").write_text(f"dialog main do\n{statement % duration}\nend")
        assert [problem.code for problem in check_bot(tmp_path)] == found
