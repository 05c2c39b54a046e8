import pytest

from cuecard.errors import ProviderError
from cuecard.messages import Message
from cuecard.testing import ScriptedModel, call
from tests.support.provider_talk import HI, ask, round_of


def test_each_form_of_reply():
    model = ScriptedModel("Hello there", ["Adding", call("add", name="x")]).script(
        lambda request: request.model, KeyError()
    )
    ask(model, events=(events := []))
    assert [event.text for event in events] == ["Hello ", "there"]
    message = ask(model).message
    assert (message.text, message.calls[0].name, message.calls[0].parsed()) == ("Adding", "add", {"name": "x"})
    assert ask(model).message.text == "m"
    with pytest.raises(KeyError):
        ask(model)
    with pytest.raises(ProviderError, match="no reply left for request 5, which ends in the user message 'Hi'"):
        ask(model)
    assert [request.messages for request in model.requests] == [[HI]] * 5


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        (round_of("a", "b")[:-1], "`b` has no result"),
        ([round_of("a")[0], HI, round_of("a")[1]], "`a` has no result"),
        (round_of("a")[1:], "follows no open call"),
        (round_of("a") * 2, "used twice"),
        ([Message("assistant", "Hello")], "does not end in a user or tool message"),
    ],
)
def test_what_a_strict_provider_refuses_is_refused(rest, words):
    with pytest.raises(ProviderError, match=words):
        ask(ScriptedModel("ok"), HI, *rest)
