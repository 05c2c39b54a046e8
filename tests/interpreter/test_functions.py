import copy
import json
import re
from pathlib import Path
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.bots.http_client import prepare
from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.matching import expected, labels, match, utterance
from cuecard.interpreter.registry import BUILTINS
from cuecard.interpreter.stdlib.dates import moment
from cuecard.interpreter.values.coerce import duration
from cuecard.interpreter.values.serialize import pack
from cuecard.interpreter.values.types import MAX_SIZE, Atom, Capture
from tests.support.builtins import Context, call

PURE_MODULES = r"\.(arithmetic|conversions|dates|intents|lists|matching|strings)$"
NAMES = [name for name, builtin in BUILTINS.items() if re.search(PURE_MODULES, builtin.function.__module__)]
DAY = "2032-01-31T09:05:07Z"


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("length", [None], 0),
        ("length", [utterance("héé")], 3),
        ("length", [{"a": 1}], 1),
        ("first", [[]], None),
        ("last", [[1, 2]], 2),
        ("item", [[1, 2], "1"], 2),
        ("item", [[1, 2], 5], None),
        ("slice", ["abcdef", -3, 2], "de"),
        ("slice", [[1, 2, 3], 1], [2, 3]),
        ("reverse", [[1, 2]], [2, 1]),
        ("flatten", [[1, [[2], []], 3]], [1, 2, 3]),
        ("uniq", [[1, True, 1.0, "1", {"a": 1, "b": 2}, {"b": 2, "a": 1}]], [1, True, "1", {"a": 1, "b": 2}]),
        ("sort", [[10, None, 9]], [9, 10, None]),
        ("pluck", [[{"a": 1}, {}], Atom("a")], [1, None]),
        ("keys", [["x", "y"]], [0, 1]),
        ("values", [{"a": 1}], [1]),
        ("merge", [{"a": 1, "b": 1}, {"b": 2}], {"a": 1, "b": 2}),
        ("merge", [None, []], {}),
        ("contains", [["a"], utterance("a")], True),
        ("contains", [utterance("my order"), "order"], True),
        ("contains", [{"a": 1}, "a"], True),
        ("contains", ["text", None], False),
        ("join", [[1, 2, 3], ", ", " or "], "1, 2 or 3"),
        ("join_and", [["a"]], "a"),
        ("join_and", [["a", "b", "c"]], "a, b and c"),
        ("split", ["a,,b", ","], ["a", "", "b"]),
        ("split", [" a  b "], ["a", "b"]),
        ("split", ["ab", ""], ["a", "b"]),
        ("replace", ["a.b.c", ".", 0], "a0b0c"),
        ("upcase", ["é"], "É"),
        ("downcase", ["É"], "é"),
        ("capitalize", ["oSLO"], "Oslo"),
        ("trim", ["\n a "], "a"),
        ("starts_with", [1042, 10], True),
        ("ends_with", ["a.pdf", ".png"], False),
        ("strip_emoji", ["Hi 👋🏽 No. 1© 👨‍👩‍👧🇳🇱1️⃣, a❤️b"], "Hi No. 1©, a b"),
        (
            "strip_markdown",
            ["# Hi\n\n**a** [b](http://c) `d` 2 * 3 snake_case\n- ~~e~~"],
            "Hi\na b d 2 * 3 snake_case\ne",
        ),
        ("number", [" 12 "], 12),
        ("number", ["-1.5e2"], -150.0),
        ("number", ["1,299.50"], 1299.5),
        ("number", ["123456789012345678901234567890"], 123456789012345678901234567890),
        *[("number", [bad], None) for bad in ("nan", "inf", "1e999", "12 apples", "", "9" * 5000, True, None)],
        ("round", [2.5], 3),
        ("round", [-2.675, 2], -2.68),
        ("round", [1250, -2], 1300),
        ("floor", [-1.5], -2),
        ("ceil", ["1.2"], 2),
        ("abs", [-2], 2),
        ("rem", [-7, 2], -1),
        ("min", [3, 2], 2),
        ("max", [[1, None, 5]], 5),
        ("sum", [[1, "2", None]], 3),
        ("sum", [[0.1] * 10], 1.0),
        ("string", [[Atom("a"), None]], '["a",null]'),
        ("inspect", [Atom("a")], ":a"),
        ("json_encode", ['"é'], '"\\"é"'),
        ("json_decode", ['{"a": [18446744073709551616123]}'], {"a": [18446744073709551616123]}),
        ("base64_encode", ["é?>"], "w6k/Pg=="),
        ("base64_decode", ["w6k_Pg"], "é?>"),
        ("url_encode", ["a b/é&"], "a%20b%2F%C3%A9%26"),
        ("is_string", [utterance("a")], True),
        ("is_number", [True], False),
        ("is_list", [{}], False),
        ("is_map", [{}], True),
        ("is_nil", [False], False),
        ("date_now", [], "2031-05-14T10:00:00+00:00"),
        ("date_add", [DAY, 1, Atom("months")], "2032-02-29T09:05:07+00:00"),
        ("date_add", [DAY, -1.5, "hour"], "2032-01-31T07:35:07+00:00"),
        ("date_diff", [DAY, "2000-02-01", "years"], 31),
        ("date_diff", ["2032-01-30", DAY, "days"], -1),
        ("date_diff", ["2032-01-31T11:05:07+02:00", DAY, "seconds"], 0),
        ("date_format", [DAY, "{WDshort} {D} {Mfull} {YYYY}, {h24}:{0m}"], "Sat 31 January 2032, 09:05"),
        ("date_format", [DAY, "{0M}/{M} {h12}:{m}:{s} {AM}"], "01/1 9:05:07 AM"),
        ("date_parse", ["2032-01-31"], "2032-01-31T00:00:00+00:00"),
        ("date_parse", ["Sat, 31 Jan 2032 09:05:07 +0100"], "2032-01-31T09:05:07+01:00"),
        ("date_parse", ["tomorrow at 5pm"], "2031-05-15T17:00:00+00:00"),
        ("date_parse", ["3 days ago"], "2031-05-11T10:00:00+00:00"),
        *[("date_parse", [bad], None) for bad in ("12", "a", "soon", "2031-02-30", "2031-13-01", None)],
    ],
    ids=lambda part: str(part)[:30],
)
def test_results(name, arguments, result):
    assert json.dumps(call(name, *arguments)) == json.dumps(result)


def test_options():
    rows = [{"n": 1, "id": "a"}, {"id": "b"}, {"n": 2, "id": "c"}, {"n": 1, "id": "d"}]
    assert call("pluck", call("sort", rows, field="n", direction=Atom("desc")), "id") == list("cadb")
    assert call("split", "a,b,c", ",", parts=2) == ["a", "b,c"]
    assert call("split", ",a,,b,c,", ",", trim=True) == ["a", "b", "c"]
    assert call("split", ",a,,b,c", ",", trim=True, parts=2) == ["a", "b,c"]


def test_the_locale_applies_to_people_and_not_to_data():
    dutch = Context("nl")
    assert dutch.call("date_format", DAY, "{WDfull} {D} {Mfull}") == "zaterdag 31 januari"
    assert (dutch.call("number", utterance("1.250")), dutch.call("number", "1.250")) == (1250, 1.25)


def test_chance_comes_from_the_context():
    def draws(seed):
        context, items = Context(seed=seed), list(range(1000))
        return context.call("uuid"), context.call("shuffle", items), context.call("random", items)

    assert draws(1) == draws(1)
    assert all(one != other for one, other in zip(draws(1), draws(2), strict=True))
    assert (UUID(draws(1)[0]).version, sorted(draws(1)[1])) == (4, list(range(1000)))


def test_durations():
    given = [5, 0.5, "90", "15m", "1h 30m", "2D", None, Atom("infinity")]
    assert [duration(value) for value in given] == [5, 0.5, 90, 900, 5400, 172_800, None, None]
    for bad in (-1, "soon", "5 months", "5ms", True, 1e30, []):
        with pytest.raises(ScriptRuntimeError, match="a duration is"):
            duration(bad)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("keys", [5], "`keys` needs a map, not 5"),
        ("sum", [["x"]], "`sum` needs a number, not 'x'"),
        ("sum", [[1e308, 1e308]], "too large"),
        ("rem", [1, 0], "zero"),
        ("json_decode", ["{"], "cannot read"),
        ("json_decode", ["1e999"], "cannot read"),
        ("json_decode", ["9" * 400], "too large"),
        ("json_decode", ["[" * 101 + "]" * 101], "nests"),
        ("json_decode", ["[" * 100_000], "cannot read"),
        ("base64_decode", ["/w=="], "UTF-8"),
        ("date_add", [DAY, 1, "eons"], ":years"),
        ("date_add", [DAY, 9000, "years"], "9999"),
        ("date_format", ["soon", ""], "date_parse"),
        ("date_format", [DAY, "{Mful}"], "did you mean `Mfull`"),
        ("replace", ["a" * 100_000, "a", "b" * 100_000], "limit"),
        ("join", [["a" * 100_000] * 100_000, ""], "limit"),
        ("join", [[""] * 100_000, "a" * 100_000], "limit"),
        ("flatten", [[[0] * (MAX_SIZE // 100)] * 1000], "limit"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_mistakes(name, arguments, message):
    with pytest.raises(ScriptRuntimeError, match=re.escape(message)):
        call(name, *arguments)


def test_every_function_is_documented():
    page = (Path(__file__).parents[2] / "docs/functions.md").read_text(encoding="utf-8")
    assert [name for name in NAMES if f"`{name}(" not in page] == []


TEXTS = st.text(max_size=8) | st.sampled_from(
    [DAY, "0001-01-01", "9999-12-31T23:59:59-23:00", "days", "years", "1e308", "[time]", "{D}", "http://a/", "a | b"]
)
KEYS = st.sampled_from(
    ["a", "_in", "_lt", "_has", "_or", "_not", "_regex", "_sim", "json", "headers", "params", "form"]
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from([10**308, -(10**400), 1.7e308])
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXTS
    | TEXTS.map(Atom)
    | TEXTS.map(utterance)
    | st.just(call("intent", match="a", label="A")),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2) | st.builds(Capture, value=inner)
    ),
    max_leaves=5,
)


@settings(max_examples=250)
@given(st.lists(VALUES, min_size=5, max_size=5), st.booleans())
def test_any_values_give_a_storable_value_or_an_error(values, with_options):
    before, context, (one, two, *_) = copy.deepcopy(values), Context(), values

    def attempt(function, *arguments, **options):
        try:
            return function(*arguments, **options)
        except ScriptRuntimeError:
            return None

    for name in NAMES:
        signature = BUILTINS[name].signature
        options = dict(zip(sorted(signature.options), values[1:], strict=False)) if with_options else {}
        for count in range(signature.least, signature.most + 1):
            json.dumps(pack(attempt(call, name, *values[:count], **options), {}), allow_nan=False)
    for function in (duration, moment, labels):
        attempt(function, one)
    for function in (match, expected):
        attempt(function, context, one, utterance(two))
    attempt(prepare, "post", one, two)
    attempt(prepare, "post", "http://example.org", one)
    assert values == before
