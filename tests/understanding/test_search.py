import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.errors import ScriptRuntimeError
from cuecard.understanding.patterns import compile_pattern, regexes, search, tokenise

CONCEPTS = {"colour": ["red", "dark", "dark blue"], "loop": ["@loop"]}


def find(pattern, text, locale="en"):
    sentence, now = tokenise(text, locale), datetime(2031, 5, 14, tzinfo=UTC)
    return search(compile_pattern(pattern), sentence, now, lambda name: map(compile_pattern, CONCEPTS[name]))


@pytest.mark.parametrize(
    ("pattern", "fits", "misses"),
    [
        (
            "lost parcel",
            ["I have a LOST parcel!", "lost... parcel", "lost 😢 parcels"],
            ["lost my parcel", "parcel lost"],
        ),
        ("it be late", ["it is late", "it was late", "it’s late"], ["it late"]),
        ("cancel", ["cancelled", "canceling"], ["cancellation"]),
        ("can", ["I can"], ["I can't", "scan"]),
        ("hi | good (day | night)", ["hi", "good night"], ["good", "night"]),
        ("a _ z", ["a z", "a 1 2 3 4 5 z"], ["a 1 2 3 4 5 6 z"]),
        ("a [2] z", ["a b c z"], ["a b z", "a b c d z"]),
        ("a [1-2] z", ["a b z", "a b c z"], ["a z", "a b c d z"]),
        ("a [2+] z", ["a b c d e f g h z"], ["a b z"]),
        ("a big? z", ["a z", "a big z"], ["a big big z"]),
        ("a no[2+] z", ["a no no z", "a no, no, no z"], ["a no z", "a no x z"]),
        ("<x y z>", ["z y x", "y and x then z"], ["x y", "x x y"]),
        ("help '?'", ["help?", "help ?"], ["help", "help!"]),
        ('"red shoe"', ["a Red shoe"], ["red shoes", "red, shoe"]),
        ("'-3.5'", ["it is -3.5."], ["3.5", "-3.55"]),
        ("5", ["5.", "#5"], ["3.5", "55"]),
        ("check-in", ["checkin", "check-in", "check in"], ["check"]),
        ("won't", ["wont", "won't", "won’t", "won t"], ["won"]),
        ("o'clock", ["oclock", "o'clock", "o’clock"], ["clock"]),
        (r"ref /\d+-\d+/ ok", ["ref 12-34 ok"], ["ref x 12-34 ok", "ref 12 34 ok"]),
        (r"/ab\d/T", ["x AB1 y"], ["ab12", "ab 1"]),
        (r"/a\/b/", ["a/b"], ["ab"]),
        ("[Start] ok [End]", ["ok", "¡OK!"], ["not ok", "ok then"]),
        (".*", ["x", "?"], ["", "  "]),
        (r"^\d{3}$", ["123"], ["1234", "a 123"]),
        ("@colour bag", ["dark blue bag", "red bags"], ["blue bag"]),
        ("cafe creme", ["Café crème", "cafe\u0301 CRÈME"], []),
        ("łódź | straße", ["Lodz", "STRASSE"], []),
        ("привет | καλημέρα", ["ПРИВЕТ!", "ΚΑΛΗΜΕΡΑ"], ["приветствие"]),
        ("退款 | キャンセル | คืนเงิน", ["我要退款", "注文をキャンセルしたい", "ขอคืนเงินครับ"], ["退货"]),
        ("काम | مرحبا | 환불", ["मेरा काम", "مَرْحَبًا", "환불 해줘"], ["कम"]),
        ("👍", ["ok👍🏽"], ["👎"]),
    ],
)
def test_what_a_pattern_matches(pattern, fits, misses):
    assert [text for text in fits + misses if find(pattern, text)] == fits


@pytest.mark.parametrize(
    ("pattern", "text", "captures"),
    [
        ("call me [1+=name]", "Call me: Zoë van Dijk.", {"name": "Zoë van Dijk"}),
        ("[1+=x] z", "a z b z", {"x": "a z b"}),
        ("[1+?=x] z", "a z b z", {"x": "a"}),
        ("go [1-3?=x]", "go a b c", {"x": "a"}),
        ("a _[=x] z", "a b z c z", {"x": "b"}),
        ("((tea | milk)[=drink] hot?)[=all]", "Tea hot", {"drink": "Tea", "all": "Tea hot"}),
        ("(big)[=size]? cup", "cup", {}),
        ("no[2+=x]", "no, No, NO", {"x": "no, No, NO"}),
        (r"/#(?<id>\d+)/", "order #77.", {"id": "77"}),
        (r"/\d+/[=id]", "ab77cd", {"id": "77"}),
        ("@colour bag", "a Dark Blue bag", {"colour": "Dark Blue"}),
        ("[number] _ [number=b]", "1 to 2", {"number": ("number", 1, "1"), "b": ("number", 2, "2")}),
        ("[number] 个", "要3个", {"number": ("number", 3, "3")}),
    ],
)
def test_captures(pattern, text, captures):
    found = find(pattern, text).captures
    assert {name: one if isinstance(one, str) else one[:3] for name, one in found.items()} == captures


def test_lemmas_follow_the_locale():
    assert find("fiets", "twee fietsen", "nl_BE.FORMAL")
    assert not find("be", "is", "nl")
    assert not find("be", "is", "no such locale")


def test_a_match_by_spelling_loads_no_language_data():
    code = """from cuecard.understanding.patterns import *; import sys
assert search(compile_pattern("my _ parcel"), tokenise("where is my parcel", "en"), None, None)
assert not {"simplemma", "dateparser", "babel"} & sys.modules.keys()"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("", "character 1: a word or rule is missing"),
        ("a |", "character 4: a word or rule is missing"),
        ("a (b", "character 3: this `(` is never closed"),
        ("a b)", "character 4: `)` closes nothing"),
        ("a 'b", "character 3: this `'` is never closed"),
        ("a, b", "character 2: unexpected `,`"),
        ("[emial]", "did you mean `email`?"),
        ("a %NOUN", "character 3: part-of-speech tags such as `%NOUN` are unsupported"),
        ("a?[2]", "one `?` or one count"),
        ("[3-1]", "nothing fits"),
        ("a /(/", "character 3: the regex is not valid"),
        ("/((a{999}){999}){999}/", "counts multiply"),
        ("(a[999])[999]", "too large"),
        ("(" * 500, "nest more than"),
        ("<a b c d e f g h i>", "at most 8"),
    ],
)
def test_a_mistake_is_located(pattern, message):
    with pytest.raises(ScriptRuntimeError, match=re.escape(message)):
        compile_pattern(pattern)


def test_a_pattern_lists_what_check_needs():
    pattern = compile_pattern("[person] | [email] @colour")
    assert (pattern.unmatchable, pattern.concepts) == ({"person"}, {"colour"})
    assert not find("[person]", "Ada Lovelace")


def test_nested_repeats_stay_within_the_step_limit():
    assert not find("((a | a a | _)[1+])[1+] z z", "z " + "a " * 500)
    assert not find(r"/a\s/[1+] z", "z " + "a " * 2000)


def test_limits(monkeypatch):
    with pytest.raises(ScriptRuntimeError, match="too long"):
        find("a", "a" * 100_001)
    with pytest.raises(ScriptRuntimeError, match="refers to itself"):
        find("@loop", "a")
    monkeypatch.setattr(regexes, "MAX_SECONDS", 0.05)
    with pytest.raises(ScriptRuntimeError, match="took over"):
        find("/(a|aa)+$/", "a" * 200 + "!")
    monkeypatch.setattr(sys.modules[search.__module__], "MAX_STEPS", 1000)
    with pytest.raises(ScriptRuntimeError, match="1,000 steps"):
        find("[1-50] z", "z " + "a " * 100)


def _both(bml, re_):
    return lambda parts: (bml.format(*(part[0] for part in parts)), re_.format(*(part[1] for part in parts)))


RULES = st.recursive(
    st.sampled_from([("x", "x"), ("y", "y"), ("z", "z"), ("[1]", "."), ("_ x", ".{0,5}?x"), ("[1-2?]", ".{1,2}?")]),
    lambda rule: st.one_of(
        st.tuples(rule, rule).map(_both(*spelling))
        for spelling in [
            ("{} {}", "{}{}"),
            ("({} | {})", "(?:{}|{})"),
            ("({})? {}", "(?:{})?{}"),
            ("({})[1+]", "(?:{})+"),
            ("({})[2-3?]", "(?:{}){{2,3}}?"),
            ("<({0}) ({1})>", "(?:{0}.{{0,5}}?{1}|{1}.{{0,5}}?{0})"),
        ]
    ),
    max_leaves=6,
)


@settings(max_examples=200)
@given(RULES, st.text("xyz", max_size=9))
def test_tokens_match_as_letters_do_in_a_regex(rule, letters):
    found, wanted = find(rule[0], " ".join(letters), "none"), re.search(rule[1], letters)
    assert (found and (found.start // 2, (found.end + 1) // 2)) == (wanted and wanted.span())


PIECES = [*"ab_()<>|?[]'\"/@%=-+^ 1é退\\\u200b", "[2+]", "[=x]", "[time]", "[number]", "[End]", "/a*/", "/b/T"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), st.text(max_size=20))
def test_any_pattern_is_refused_or_matches_within_the_text(pattern, text):
    try:
        found = search(compile_pattern(pattern), tokenise(text, "en"), datetime(2031, 1, 1, tzinfo=UTC), lambda _: [])
    except ScriptRuntimeError as fault:
        assert "at character" in str(fault)
    else:
        assert not found or 0 <= found.start <= found.end <= len(text)
