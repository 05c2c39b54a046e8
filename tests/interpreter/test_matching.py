import pytest

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.matching import expected, labels, match, utterance
from cuecard.interpreter.values.types import Capture, text
from tests.support.builtins import Context, call

AGREE = call("intent", match=["yes", "sure"], label="Go ahead")
LARGE = call("entity", match="large | big", label="XL", **{"return": 3})
CONTEXT = Context(constants={"large": LARGE, "agree": AGREE})


def test_a_match_enriches_a_copy_of_the_message():
    message = utterance("sure, mail ada@example.org", id="m1")
    found = match(CONTEXT, ["never", AGREE], message)
    assert (found["intent"], found["id"], message["intent"]) == (AGREE, "m1", None)
    email = match(CONTEXT, "mail [email]", message)["captures"]["email"]
    assert (type(email), email["kind"], text(email)) == (Capture, "email", "ada@example.org")
    assert match(CONTEXT, "never", message) is None


def test_an_entity_returns_its_value():
    assert match(CONTEXT, LARGE, utterance("a big one"))["return"] == 3
    captures = match(CONTEXT, "@agree _ @large", utterance("Sure, a BIG one"))["captures"]
    assert (captures["agree"], captures["large"]["value"], captures["large"]["raw"]) == ("Sure", 3, "BIG")
    assert call("extract_entity", "big", LARGE)["value"] == 3
    assert call("extract_entity", "7 days", call("entity", duckling="number"))["value"] == 7


def test_a_label_matches_though_the_pattern_does_not():
    assert expected(CONTEXT, [AGREE, LARGE], utterance("go ahead"))["intent"] == AGREE
    assert expected(CONTEXT, ["Ahead", AGREE], utterance("Go ahead"))["intent"] == AGREE


@pytest.mark.parametrize(
    ("choices", "typed", "meant"),
    [
        (["Yes", "No"], "yes please", "Yes"),
        (["Yes", "No"], " YES! ", "Yes"),
        (["Yes", "No"], "no thanks", "No"),
        (["Yes", "No"], "no, not yes", None),
        (["Yes", "No"], "yes and no", None),
        (["Yes", "No"], "yesterday", None),
        (["Yes", "No"], "", None),
        (["Refund", "Swap"], "I don't want a refund", None),
        (["Refund", "Swap"], "I don't care, a refund", None),
        (["Happy", "Not happy"], "I am not happy", "Not happy"),
        (["Tea", "Green tea"], "some green tea", "Green tea"),
        (["Tea", "Green tea"], "green tea or tea", None),
        (["Yes, please", "No"], "oh yes please", "Yes, please"),
        (["Why?", "Fine"], "hello", None),
        (["Yes 👍", "No 👎"], "yes thanks", "Yes 👍"),
        (["Yes 👍", "No 👎"], "👎", "No 👎"),
        (["C", "C++", "C#"], "c++", "C++"),
        (["Shoe", "Shoes"], "shoes!", "Shoes"),
        (["Crème brûlée"], "creme brulee", "Crème brûlée"),
        (["$5", "$10"], "€5", None),
        (["5", "10"], "-5", None),
        ([1, 2], "2", "2"),
        (["1", "2"], "1.5", None),
        (["Skip", "[email]"], "a@example.org", "a@example.org"),
    ],
)
def test_a_list_of_choices(choices, typed, meant):
    answer = expected(CONTEXT, choices, utterance(typed))
    assert (answer and answer["text"]) == meant


def test_what_was_typed_is_kept():
    assert expected(CONTEXT, ["Yes"], utterance("yes please"))["raw"] == "yes please"
    assert expected(CONTEXT, "yes", utterance("yes please"))["text"] == "yes please"


def test_quick_replies():
    assert labels(["Yes, please", 2, "ok | fine", AGREE, call("intent", match="x")]) == ["Yes, please", "2", "Go ahead"]
    assert (labels(LARGE), labels("yes"), labels(None)) == (["XL"], [], [])


def test_mistakes():
    with pytest.raises(ScriptRuntimeError, match="never closed"):
        call("intent", match=["fine", "(oops"])
    with pytest.raises(ScriptRuntimeError, match="needs a pattern"):
        call("entity")
    with pytest.raises(ScriptRuntimeError, match="no such constant"):
        match(CONTEXT, "@missing", utterance("x"))
    with pytest.raises(ScriptRuntimeError, match="not by 5"):
        match(CONTEXT, 5, utterance("x"))
