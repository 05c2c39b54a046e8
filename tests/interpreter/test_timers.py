import pytest

from cuecard.errors import ScriptError
from tests.support.bots import EPOCH

ASKING = 'dialog main do say "Got #{ask "?", expecting: ["a"], timeout: "1m", default: "none"}"; ask "Next?" end'


def test_a_question_times_out_after_a_restart(play):
    chat = play(ASKING).start()
    assert chat.conversation.status.wake_at == EPOCH + 60
    chat.restart().wait(59).bot().restart().wait(1).bot("Got none", "Next?").wait(999).bot()


def test_an_answer_cancels_the_timeout_and_a_repeat_restarts_it(play):
    chat = play(ASKING).start().wait(50).user("b").bot("Please choose one of these: a.", "?")
    chat.wait(50).bot().user("a").bot("Got a", "Next?").wait(99).bot()


def test_a_late_answer_comes_after_the_timeout_even_if_nothing_woke_the_bot(play):
    chat = play(ASKING).start()
    chat.now += 61
    chat.user("a").bot("Got none", "Next?", "Next?")


def test_ask_timeout_is_the_default(play):
    play('@ask_timeout 5\ndialog main do say inspect(ask "?") end').start().wait(5).bot("nil")


def test_scheduled_events_fire_in_order_after_a_restart(play):
    chat = play("""dialog main do
      emit "ring", "late", at: date_add(date_now(), 2, :hours)
      emit "ring", "soon", in: "1h"
      emit "ring", "now", to: :self
      say is_string(schedule_id)
    end
    dialog event: "ring", do: say event.payload""")
    chat.start().bot("true", "now").restart().wait(3599).bot().wait(9999).bot("soon", "late").wait(1).bot()


def test_the_conversation_expires_counting_from_the_last_input(play):
    chat = play('@timeout "15m"\ndialog main, do: prompt "Hi"\ndialog __timeout__, do: say "Too slow"')
    chat.start().wait(800).user("x").wait(800).bot().restart().wait(100).bot("Too slow")
    assert chat.conversation.closed


def test_an_expiry_fires_once_even_if_it_fails(play):
    source = (
        '@timeout 5\ndialog main, do: ask "?"\ndialog __timeout__ when 1 / 0, do: stop\ndialog __error__, do: say "!"'
    )
    play(source).start().wait(5).bot("!").wait(5).bot()


def test_a_timeout_that_is_no_duration_stops_the_load(play):
    with pytest.raises(ScriptError, match=r"main.bubble:1:10: a duration is"):
        play('@timeout "soon"\ndialog main, do: say "Hi"', warns="constant")


def test_stop_cancels_the_conversations_own_reminders(play):
    script = """
    dialog main, do: say "Hello."
    dialog trigger: "bye" do
      emit "own", nil, in: "1h"
      emit "own", nil, to: user.id, in: "1h"
      emit "theirs", nil, to: "u2", in: "1h"
      stop
    end
    dialog event: ["own", "theirs"], do: say event.name
    """
    chat = play(script).switch(id="c2", user_id="u2").start()
    chat.switch(id="c1", user_id="u1").start().user("bye").user("Hi").bot("Hello.")
    chat.wait(3600).bot().wait().bot()
    chat.switch(id="c2", user_id="u2").wait().bot("theirs")
