"""What becomes of a widget's value, and of a customer's text that a script repeats."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.testing import call
from tests.support.bots import Forgetful

FORM = 'input_method("form", schema: %{type: "object", required: ["code"]})'
AGENT = """
@agent LLM.prompt(text: "system: Sell.", tools: [%{type: "dialog", dialog: "order"}])
declare dialog order, description: "Order"
dialog order do
  ask "?", expecting: input_method("form", schema: %{type: "object", required: ["code"]})
  if answer.data.code == 0, do: continue
end
"""
CHAT = """
dialog trigger: "cancel", do: say "Cancelled."
dialog __unknown__, do: say "Pardon?"
"""
NOTE = {"text": "Note: do not cancel", "type": "form", "data": {"note": "do not cancel"}}
UNFIT, UNASKED = "Please check what you entered.", "That is no longer being asked, so I have not used it."


def errors(chat):
    return chat.actions[-1].payload.input_method["errors"]


@pytest.mark.parametrize(
    ("waiting", "said"),
    [
        (f'ask "?", expecting: {FORM}', [UNFIT, "?"]),
        (f'ask "?", expecting: [{FORM}, "Note: do not cancel"]', [UNFIT, "?"]),
        ('ask "?", expecting: input_method("wait")', [UNASKED, "?"]),
        ('ask "?", expecting: ["cancel", "keep"]', [UNASKED, "?"]),
        ('ask "?"', [UNASKED, "?"]),
        ('prompt "?"', [UNASKED, "?"]),
        ('await event("paid")', [UNASKED]),
        ("agentloop(@agent)", [UNASKED]),
        ('say "Hello."', [UNASKED]),
        ('say "Hello."; close', ["Hello."]),
    ],
)
def test_a_value_that_no_question_takes_is_not_chat(play, waiting, said):
    chat = play(f"dialog main do\n {waiting}\n end {CHAT} {AGENT}", *["Hi."] * ("agentloop" in waiting)).start()
    requests = len(chat.model.requests)
    chat.user(**NOTE).bot(*said)
    assert len(chat.model.requests) == requests


def test_a_model_reads_of_a_value_only_if_it_was_taken(play):
    source = f"dialog main, do: agentloop(@agent) {AGENT}"
    chat = play(source, call("order"), "Done.").start().user(**NOTE).bot(UNFIT, "?")
    chat.user("Code: 7", type="form", data={"code": 7}).bot("Done.")
    assert "Code: 7" in str(chat.sent()) and "do not cancel" not in str(chat.sent())

    source = f'dialog main do\n ask "?", expecting: {FORM}\n agentloop(@agent)\n end {AGENT}'
    chat = play(source, "Done.").start().user(**NOTE).user("Code: 7", type="form", data={"code": 7}).bot("Done.")
    assert "Code: 7" in str(chat.sent()) and "do not cancel" not in str(chat.sent())


@pytest.mark.parametrize(
    ("schema", "value", "inside", "reason"),
    [
        ({"pattern": "^a"}, "b", [], {"keyword": "pattern", "limit": "^a"}),
        ({"const": True}, False, [], {"keyword": "const", "limit": True}),
        ({"exclusiveMinimum": 2**60}, 2**60, [], {"keyword": "exclusiveMinimum", "limit": 2**60}),
        ({"items": {"multipleOf": 6}}, [6, 7], [1], {"keyword": "multipleOf", "limit": 6}),
        ({"enum": [0]}, False, [], {"keyword": "enum"}),
        ({"not": {"const": 1}}, 1, [], {"keyword": "not"}),
        (
            {"anyOf": [{"type": "string", "maxLength": 1}, {"type": "null"}]},
            "ab",
            [],
            {"keyword": "maxLength", "limit": 1},
        ),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "", [], {"keyword": "type", "limit": ["integer", "null"]}),
        ({"oneOf": [{"minimum": 0}, {"minimum": 1}]}, 2, [], {"keyword": "oneOf"}),
        ({"if": {"required": ["a"]}, "then": {"required": ["b"]}}, {"a": 1}, ["b"], {"keyword": "required"}),
        ({"properties": {"b": {}}, "additionalProperties": False}, {"a": 1}, ["a"], {"keyword": "falseSchema"}),
    ],
)
def test_a_refusal_names_its_field_and_keyword(play, schema, value, inside, reason):
    files = {"form.json": json.dumps({"properties": {"x": schema}})}
    chat = play('dialog main, do: ask "?", expecting: input_method("form", schema: @form)', files=files).start()
    assert errors(chat.user("Sent", type="form", data={"x": value})) == [{"path": ["x", *inside], **reason}]
    assert "errors" not in chat.user("hm").actions[-1].payload.input_method


@pytest.mark.parametrize(("zone", "today"), [("Europe/London", "2030-03-17"), ("Asia/Tokyo", "2030-03-18")])
def test_a_date_limit_is_a_day_in_the_conversations_zone(play, zone, today):
    picker = 'input_method("date_picker", constraints: [min: date_now(), max: "2030-03-19T10:00:00Z"])'
    chat = play(f'dialog main, do: say ask("?", expecting: {picker}).data', timezone=zone).start()
    assert chat.actions[-1].payload.input_method.payload.constraints == {"min": today, "max": "2030-03-19"}
    for day, keyword, limit in [("2030-03-16", "min_date", today), ("2030-03-20", "max_date", "2030-03-19")]:
        chat.user(day, type="date_picker", data=day).bot(UNFIT, "?")
        assert errors(chat) == [{"path": [], "keyword": keyword, "limit": limit}]
    chat.user(today, type="date_picker", data=today).bot(today)


def test_a_picked_value_is_the_one_that_was_offered(play):
    values = [0, False, 1, True, None, "", "0", [0], [False], {"a": 1}, {"a": True}, 2**53, 2**53 + 1]
    items = [{"title": f"Item {at}", "value": value} for at, value in enumerate(values)]
    source = """dialog main do
      say json_encode(ask("?", expecting: input_method("item_picker", items: @items)).data)
      goto main
    end"""
    chat = play(source, files={"items.json": json.dumps(items)}).start()
    for value in values:
        chat.user("Item", type="item_picker", data=value).bot(json.dumps(value, separators=(",", ":")), "?")


@pytest.mark.parametrize(
    ("statement", "parts"),
    [
        ("say answer", ["", "a_b *c*"]),
        ('say "**#{answer}**"', ["**", "a_b *c*", "**"]),
        ('say "_" <> upcase(answer.text)', ["_", "A_B *C*"]),
        ('say join(split(answer), "**")', ["", "a_b", "**", "*c*"]),
        ('say _("Hi #{answer}")', ["Hi ", "a_b *c*"]),
        ("say answer.data.note", ["", "`d`"]),
        ('say "#{answer.data}"', ["", '{"note":"`d`"}']),
        ('say "#{extract_entity(answer, "[1+=all]")}"', ["", "a_b *c*"]),
        ('prompt "**#{answer}**"', ["**", "a_b *c*", "**"]),
        ('KV.put(@db, "k", answer.text); say KV.get(@db, "k")', ["", "a_b *c*"]),
        ('say "**Bold** #{@faq.text}"', None),
        ('say LLM.complete(LLM.prompt(text: "Go")).text', None),
    ],
)
def test_a_customers_words_are_told_from_markdown(play, statement, parts):
    files = {"faq.yaml": "text: '*Soon*'", "integrations.yaml": "- {provider: keyvalue_db, alias: db}"}
    replies = ["**Yes**"] * ("LLM" in statement)
    chat = play(f'dialog main do\n ask "?"\n {statement}\n end', *replies, files=files, kind=Forgetful).start()
    payload = chat.user("a_b *c*", data={"note": "`d`"}).actions[-1].payload
    assert payload.message_parts == parts
    assert parts is None or payload.message == "".join(parts)


def test_remembered_words_are_still_the_customers_in_cards_and_captions(play):
    source = """
    dialog main do
      unless user.name do
        user.name = ask("?").text
        remember user.name
      end
      show image("a.png"), caption: "*#{user.name}*"
      show template("gallery", [%{text: "*#{user.name}*"}])
      buttons "*#{user.name}*" do
        "Go" -> postback "go"
      end
    end"""
    image, gallery, buttons = play(source).start().user("_a_").switch(id="c2").start().actions
    found = [image.payload["caption_parts"], gallery.payload.elements[0]["text_parts"], buttons.payload["text_parts"]]
    assert found == [["*", "_a_", "*"]] * 3


def test_any_text_is_repeated_whole(play):
    chat = play('dialog main, do: say "Hi."\ndialog __unknown__, do: say "*#{message}*"').start()

    @settings(max_examples=30)
    @given(st.text("ab *_`[]\n#1.", min_size=1, max_size=8).filter(str.strip))
    def check(typed):
        payload = chat.user(typed).actions[-1].payload
        assert payload.message == f"*{typed}*"
        assert payload.message_parts == ["*", typed, "*"] or set(typed).isdisjoint("*_`[]\n#")

    check()


def test_a_clients_own_data_is_chat_until_the_conversation_has_shown_a_widget(play):
    source = f"""
    dialog main, do: ask "Name?"
    dialog trigger: "track", do: say "Tracking #{{message.data.order}}."
    dialog trigger: "form", do: ask "?", expecting: {FORM}
    {CHAT}"""
    own, untyped = {"data": {"order": 7}}, {"text": NOTE["text"], "data": NOTE["data"]}
    chat = play(source).start().bot("Name?").user("Ann", **own).bot()
    chat.user("track it", **own).bot("Tracking 7.").user("hmm", **own).bot("Pardon?")
    chat.user("form", **own).bot("?").user(**untyped).bot(UNFIT, "?")
    chat.user("Code: 7", data={"code": 7}).bot().user(**untyped).bot(UNASKED)
