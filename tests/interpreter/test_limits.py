import asyncio
from functools import partial

import pytest

from cuecard import Bot
from cuecard.errors import ProviderError, UsageError
from cuecard.interpreter.limits import Limits


@pytest.fixture
def play(play):
    return partial(play, limits=Limits(steps=30_000))


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("repeat 1_000_000_000 do x = 1 end", "steps for one input"),
        ('repeat 1_000_000 do say "spam" end', "steps for one input"),
        ('ask "?", timeout: 0; goto main', "steps for one input"),
        ('await event("x"), timeout: 0; goto main', "steps for one input"),
        ('emit "x", in: 0; await event("x"); goto main', "steps for one input"),
        ("invoke main", "nested more than 1000 deep"),
        ("x = 1..10_000_001", "the limit is 10,000,000"),
        ("x[10_000_000] = 1", "the limit is 10,000,000"),
        ('x = "ab"; repeat 30 do x = x + x end', "the limit is 10,000,000"),
        ('x = 1..4000; repeat 12 do x = [x, x] end; ask "?"', "`x` cannot be kept"),
        ("repeat 5000 do x = [x] end", "nested more than 100 levels"),
        ("x = 2; repeat 20 do x = x * x end", "too large to be a number"),
        ('repeat 9 do x = x + "aaaa" end; extract_entity(x + "!", "/(a|a?)+(?=b)\\\\1/")', "regex"),
    ],
)
def test_a_limit_ends_in_an_error_with_its_place(play, statement, cause):
    play(f"\ndialog main do {statement} end").start().fails(2, cause)


def test_a_script_that_computes_lets_other_conversations_go_on(tmp_path):
    script = tmp_path / "count.bubble"
    script.write_text(
        'dialog main do\n if message == "long" do repeat 2000 do n = n + 1 end end\n say "#{n || 0}"\nend'
    )
    bot = Bot.load(script)
    bot.versions.current.limits = Limits(slice_seconds=0)

    async def replies():
        turns = [asyncio.create_task(bot.conversation().send_async(text)) for text in ("long", "short")]
        return [(await turn)[0].payload.message for turn in asyncio.as_completed(turns)]

    assert asyncio.run(replies()) == ["0", "2000"]


def test_scheduled_events_are_limited(play):
    chat = play('dialog main do\n repeat 25 do emit "x", in: "1d" end; ask "?"; goto main\nend').start()
    for _ in range(40):
        chat.user("more")
    chat.fails(2, "at most 1000 scheduled events")


def test_time_is_limited_where_steps_are_few_but_heavy(play):
    source = "dialog main do\n repeat 20_000 do x = 1..500_000 end\nend"
    play(source, limits=Limits(seconds=0.05)).start().fails(2, "computed for more than")


@pytest.mark.parametrize("statement", ["repeat 1_000_000_000 do x = 1 end", "invoke main"])
def test_the_error_handler_gets_to_speak(play, statement):
    source = f'dialog main do\n {statement}\n dialog __error__ do ask "Sorry. Again?" end\nend'
    play(source).start().bot("Sorry. Again?")


def test_a_handler_that_loops_too_is_stopped(play):
    play("dialog main do\n goto main\n dialog __error__, do: goto main\nend").start().fails(2, "steps for one input")


def test_a_guard_that_calls_itself(play):
    play("dialog main, do: f()\nfunction f() when f(), do: return 1").start().fails(2, "too deeply")


def test_each_input_has_its_own_steps(play):
    chat = play('dialog main do repeat 20_000 do x = 1 end; ask "?", timeout: 1; goto main end')
    chat.start().user("a").bot("?").wait(1).bot("?")


def test_a_message_too_long_to_match_is_refused_and_harms_nothing(play):
    chat = play('dialog main, do: say ask "?", expecting: ["a"]').start()
    with pytest.raises(UsageError, match="100000"):
        chat.user("a" * 100_001)
    chat.user("a").bot("a")


def test_time_that_passes_while_waiting_does_not_count(play):
    seconds = [0]

    def slow_failure(request):
        seconds[0] += 1000
        return ProviderError("down")

    source = 'dialog main, do: LLM.complete(LLM.prompt(text: "Go"))\ndialog __error__ when false, do: stop'
    with pytest.raises(ProviderError):
        play(source, slow_failure, limits=Limits(processor_time=lambda: seconds[0])).start()


@pytest.mark.parametrize("statement", ["y = x[a: 1]", "y = filter(x, a: 1)", "x[a: 1].b = 2", "unset x[a: 1]"])
def test_time_is_limited_within_a_query(play, statement):
    source = f"dialog main do x = [%{{a: 1}}]\n {statement} end"
    play(source, limits=Limits(query_seconds=-1)).start().fails(2, "this query computed for more than")


def test_a_value_may_be_exactly_as_deep_as_the_limit(play):
    chat = play('dialog main do\n repeat 100 do x = [x] end; ask "?"\n x = [x]; ask "!"\nend')
    chat.start().bot("?").restart().user("on").fails(3, "nested more than 100 levels")
