"""Answers that act as numbers, and numbers as people write them."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.values.operators import BINARY
from cuecard.interpreter.values.types import Capture
from tests.support.builtins import Context, call

DATA = """
@items [%{id: 1, name: "cup"}, %{id: 2, name: "pot"}, %{id: "2", name: "lid"}]
function half(_n :: %{type: "integer"}, _as :: %{type: "string"}), do: return _n / 2
"""
WITH_TWO = {
    "[answer == 2, 2.0 == answer, answer != 2, answer == 3, answer == true]": "[true,true,false,false,false]",
    '[answer == "2", answer in 1..5, answer in [3], contains([2], answer)]': "[true,true,false,true]",
    '[answer < 10, answer < "10", answer >= 2, answer > nil]': "[true,true,true,true]",
    '(branch answer do 1 -> "one"; 2 -> "two" end)': "two",
    "pluck(@items[id: answer], :name)": '["pot","lid"]',
    "pluck(@items[id: [_lt: answer]], :name)": '["cup"]',
    '[["a", "b", "c"][answer], %{2 => "x"}[answer], answer in %{2 => "x"}]': '["c","x",true]',
    "[answer + 1, 1 + answer, answer * 3, -answer, answer - 1, sum([answer, 1])]": "[3,3,6,-2,1,3]",
    "[1..answer, [1, 2] -- [answer], number(answer), max(answer, 10)]": "[[1,2],[1],2,10]",
    "[written_list, written_map, fresh]": '[[0,0,9],{"2":9},{"2":9}]',
}


def script(question, expressions):
    lines = "\n".join(f"say string({expression})" for expression in expressions)
    return f"""{DATA}dialog main do
      {question}
      written_list = [0, 0, 0]; written_map = %{{2 => 0}}
      written_list[answer] = 9; written_map[answer] = 9; fresh[answer] = 9
      await event("never"), timeout: 1
      {lines}
    end"""


@pytest.mark.parametrize(
    ("expecting", "reply"),
    [('"[number]"', "2"), ('"[number]"', "two"), ('"[number] people"', "2 people"), ("[1, 2, 3]", "2"), ("nil", "2")],
)
def test_the_answer_is_two(play, expecting, reply):
    chat = play(script(f'ask "How many?", expecting: {expecting}', WITH_TWO)).start().user(reply)
    chat.restart().wait(1).bot(*WITH_TWO.values())


def test_an_asked_number_is_a_number_except_beside_text(play):
    shown = [
        '"for " + answer',
        "answer.value",
        "nil + answer",
        "[1] + answer",
        "min(answer, 5)",
        "is_number(answer)",
        "half(answer, answer)",
        'answer == "two"',
        "length(uniq([answer, 2]))",
    ]
    chat = play(script('ask "How many?", expecting: "[number]"', shown)).start().user("two").wait(1)
    chat.bot("for two", "2", "2", "[1,2]", "2", "true", "1.0", "true", "1")


@pytest.mark.parametrize(
    ("expecting", "first", "second", "said"),
    [
        ('"[number]"', "nine", "10", '[true,false,19,"nine"]'),
        ('"[number]"', "0042", "42", '[false,true,84,"0042"]'),
        ("8..12", "9", "10", '[true,false,19,"9"]'),
        ("nil", "9", "10", '[true,false,"910","9"]'),
        ("nil", "0042", "42", '[false,false,"004242","0042"]'),
        ("nil", "pear", "10", '[false,false,"pear10","10"]'),
    ],
)
def test_two_answers_beside_each_other(play, expecting, first, second, said):
    asking = f'ask "?", expecting: {expecting}'
    chat = play(f"dialog main do\na = {asking}\nb = {asking}\nsay string([a < b, a == b, a + b, sort([a, b])[0]])\nend")
    chat.start().user(first).user(second).bot(said)


def test_zeros_in_front_stay_in_the_text(play):
    source = 'dialog main, do: say "#{ask "?", expecting: "[number]"} #{[answer == 742, answer == "00742"]}"'
    play(source).start().user("00742").bot("00742 [true,true]")


@pytest.mark.parametrize(("locale", "said"), [("nl", "[true,2500]"), ("en", "[false,2.5]")])
def test_a_plain_answer_is_read_in_the_locale(play, locale, said):
    source = 'dialog main, do: say string([ask("?") == 1250, answer * 2])'
    play(source, locale=locale).start().user("1.250").bot(said)


def test_arithmetic_is_decimal(play):
    shown = "[19.90 * 3, 0.1 + 0.2 == 0.3, 1.1 - 1, 0.3 / 0.1, sum([0.1, 0.2]), rem(1, 0.1), 1 / 3 * 3]"
    play(f"dialog main, do: say string({shown})").start().bot("[59.7,true,0.1,3.0,0.3,0.0,1.0]")


@settings(derandomize=True, deadline=None)
@given(st.integers(-(10**8), 10**8), st.integers(-(10**8), 10**8), st.integers(0, 9999))
def test_sums_of_money_are_right_to_the_cent(price, discount, count):
    total = BINARY["-"](BINARY["*"](price / 100, count), discount / 100)
    assert Decimal(str(total)) == Decimal(price * count - discount) / 100


@pytest.mark.parametrize(
    ("locale", "arguments", "shown"),
    [
        ("en", ("format_number", 1234567.1234), "1,234,567.1234"),
        ("en", ("format_number", 5.0), "5"),
        ("en", ("format_number", 1e30, 1), "1" + ",000" * 10 + ".0"),
        ("nl.FORMAL", ("format_number", 1234.5, 2), "1.234,50"),
        ("en_IN", ("format_number", 1234566.5, 0), "12,34,567"),
        ("en", ("format_money", 2.665, "usd"), "$2.67"),
        ("en", ("format_money", -0.001, "USD"), "$0.00"),
        ("en", ("format_money", 1234.5, "JPY"), "¥1,235"),
        ("de", ("format_money", "1234.5", "EUR"), "1.234,50\xa0€"),
        ("en", ("format_money", Capture(value=5, extra={"currency": "GBP"})), "£5.00"),
    ],
)
def test_formats_follow_the_locale(locale, arguments, shown):
    assert Context(locale).call(*arguments) == shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("format_money", 5), "code of a currency"),
        (("format_money", 5, "dollars"), "code of a currency"),
        (("format_money", "five-ish", "USD"), "needs a number"),
        (("format_number", 5, 21), "from 0 to 20"),
    ],
)
def test_a_format_refuses_what_it_cannot_show(arguments, cause):
    with pytest.raises(ScriptRuntimeError, match=cause):
        call(*arguments)
