"""Actions as a Python program reads them."""

import pytest

from cuecard.actions import ContentAction, TextAction


def test_an_action_reads_by_attribute_and_as_its_json(play):
    [said] = play('dialog main, do: say "Hi", class: "big"').start().actions
    assert isinstance(said, TextAction)
    assert (said.type, said.payload.message, said.payload.quick_replies) == ("text", "Hi", None)
    assert said.to_dict() == {
        "id": 1,
        "type": "text",
        "payload": {"message": "Hi", "class": "big"},
        "time": "2030-03-17T17:46:40.000+00:00",
        "delay": 0,
        "sender": "bot",
    }
    assert (said["payload"]["class"], said.get("input"), dict(said)) == ("big", None, said.to_dict())


@pytest.mark.parametrize("statement", ['say "Hi"', 'show image("u")', 'emit "e"'])
def test_a_misspelt_field_raises(play, statement):
    [action] = play(f"dialog main, do: {statement}").start().actions
    with pytest.raises(AttributeError, match="mesage"):
        _ = action.payload.mesage
    with pytest.raises(AttributeError, match="paylod"):
        _ = action.paylod


@pytest.mark.parametrize("type", ["text", "hologram"])
def test_content_of_a_scripts_own_making_is_stored_and_read_whole(play, type):
    chat = play(f'dialog main do\n_it = image("u")\n_it.type = "{type}"\nshow _it\nend')
    [shown] = chat.conversation.send("Hi", id="1")
    assert isinstance(shown, ContentAction)
    assert (shown.type, shown.payload.url, shown.payload.caption) == (type, "u", None)
    assert chat.restart().conversation.send("Hi", id="1") == [shown]
