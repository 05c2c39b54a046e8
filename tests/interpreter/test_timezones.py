"""Dates and timers follow the conversation's time zone."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.errors import ScriptError, UsageError
from tests.support.builtins import Context
from tests.support.cli import Shell

LOS_ANGELES = "America/Los_Angeles"
CLOCK = 'dialog main, do: say "#{user.timezone} #{date_now()}"'
TOKYO = {"app.yaml": "timezone: Asia/Tokyo"}


def test_the_zone_is_the_users_or_else_the_conversations_or_else_the_bots(play):
    play(CLOCK).start().bot(" 2030-03-17T17:46:40+00:00")
    play(CLOCK, files=TOKYO).start().bot("Asia/Tokyo 2030-03-18T02:46:40+09:00")
    script = (
        CLOCK
        + """
    dialog __unknown__ do
      user.timezone = message
      remember user.timezone
      invoke main
    end"""
    )
    chat = play(script, files=TOKYO, timezone=LOS_ANGELES).start().bot(f"{LOS_ANGELES} 2030-03-17T10:46:40-07:00")
    chat.restart().user("Asia/Kathmandu").bot("Asia/Kathmandu 2030-03-17T23:31:40+05:45")
    chat.switch(id="c2").start().bot("Asia/Kathmandu 2030-03-17T23:31:40+05:45")


@pytest.mark.parametrize("name", ["Mars/Olympus", "America", "../UTC", "+02:00", "zone.tab", "A" * 5000, "", 2])
def test_an_unknown_zone_is_refused_when_a_conversation_is_named(play, name):
    with pytest.raises(UsageError, match="there is no time zone named"):
        play(CLOCK, timezone=name)


def test_an_unknown_zone_is_an_error_where_it_is_written(play):
    for statement in (
        'user.timezone = "Europe/Amsterdm"',
        'user = user + %{timezone: "Europe/Amsterdm"}',
        'say date_format(date_now(), "{D}", timezone: "Europe/Amsterdm")',
    ):
        play(f"dialog main do\n{statement}\nend").start().fails(2, "did you mean `Europe/Amsterdam`?")
    with pytest.raises(ScriptError, match=r"app.yaml:1:\d+: .*there is no time zone named `Amsterdam`"):
        play(CLOCK, files={"app.yaml": "timezone: Amsterdam"}, warns="settings")


@pytest.mark.parametrize(
    ("expression", "shown"),
    [
        ('date_format("2031-03-08T17:00:00Z", "{D} {h24}:{m}")', "8 09:00"),
        ('date_format("2031-03-08", "{D} {h24}:{m}")', "8 00:00"),
        ('date_format("2031-03-08T17:00:00Z", "{D} {h24}:{m}", timezone: "Asia/Tokyo")', "9 02:00"),
        ('date_parse("2031-07-01 09:00")', "2031-07-01T09:00:00-07:00"),
        ('date_parse("tomorrow at 9am")', "2030-03-18T09:00:00-07:00"),
        ('date_add("2031-03-08T09:00:00-08:00", 1, :days)', "2031-03-09T09:00:00-07:00"),
        ('date_add("2031-03-08T09:00:00-08:00", 24, :hours)', "2031-03-09T10:00:00-07:00"),
        ('date_add("2031-03-08T02:30", 1, :days)', "2031-03-09T03:30:00-07:00"),
        ('date_add("2031-11-02T01:30", 1, :hours)', "2031-11-02T01:30:00-08:00"),
        ('date_add("2031-11-02T01:30:00-08:00", 0, :days)', "2031-11-02T01:30:00-08:00"),
        ('date_add("2031-03-01T02:00:00Z", 1, :months)', "2031-03-28T18:00:00-07:00"),
        ('date_diff("2031-03-09T09:00", "2031-03-08T09:00", :days)', "1"),
        ('date_diff("2031-03-09T09:00", "2031-03-08T09:00", :hours)', "23"),
        ('date_diff("2031-04-01T16:00:00Z", "2031-03-01T17:00:00Z", :months)', "1"),
        ('date_now() > "2030-03-17T17:00:00Z"', "true"),
    ],
)
def test_dates_in_los_angeles(play, expression, shown):
    play(f"dialog main, do: say string({expression})", timezone=LOS_ANGELES).start().bot(shown)


def test_with_no_zone_a_date_keeps_its_offset(play):
    play('dialog main, do: say date_format("2031-03-08T17:00:00+02:00", "{h24}")').start().bot("17")


def test_a_timer_fires_by_the_local_clock(play):
    script = 'dialog main, do: emit "ring", at: "2030-11-04T09:00"\ndialog event: "ring", do: say date_now()'
    chat = play(script, timezone=LOS_ANGELES).start()
    due = datetime(2030, 11, 4, 17, tzinfo=UTC).timestamp()
    chat.restart().wait(due - chat.now - 1).bot().wait(1).bot("2030-11-04T09:00:00-08:00")


def test_a_prompt_has_the_conversations_clock(play):
    dates = " ".join(f"{{{{ {date} | date: '%d %H:%M' }}}}" for date in ("'now'", "due", "86400", "'soon'", "nothing"))
    script = (
        f'dialog main do\ndue = "2031-03-08T17:00:00Z"\nnothing = nil\nLLM.complete(LLM.prompt(text: "{dates}"))\nend'
    )
    assert play(script, "Yes.", timezone=LOS_ANGELES).start().sent() == [("user", "17 10:46 08 09:00 01 16:00 soon ")]


@settings(derandomize=True, deadline=None)
@given(
    st.integers(1_800_000_000, 2_000_000_000),
    st.integers(-500, 500),
    st.sampled_from(["minutes", "hours"]),
    st.sampled_from([LOS_ANGELES, "Australia/Lord_Howe", "Europe/Dublin"]),
)
def test_the_difference_is_what_was_added(seconds, count, unit, zone):
    call = Context(now=datetime.fromtimestamp(seconds, ZoneInfo(zone))).call
    start = call("date_now")
    assert call("date_diff", call("date_add", start, count, unit), start, unit) == count


@pytest.mark.parametrize(
    ("machine", "app", "zone"),
    [("Asia/Tokyo", "", "Asia/Tokyo"), ("Asia/Tokyo", "timezone: Europe/Oslo", "Europe/Oslo")],
)
def test_the_terminal_uses_the_machines_zone_unless_the_bot_has_one(tmp_path, machine, app, zone):
    shell = Shell(tmp_path)
    shell.write("bot/main.bubble", CLOCK)
    shell.write("bot/app.yaml", app)
    shell.env["TZ"] = machine
    assert shell.run("cuecard", "chat", "bot").stdout.startswith(f"{zone} ")
