"""A message that the provider refuses for good, and replies that are not whole."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.errors import ProviderError
from cuecard.testing import ScriptedModel, call
from tests.support.provider import Raw
from tests.support.provider_talk import client_of, error, whole

REFUSED = "Sorry, I cannot answer that message. Please put it another way."
TOO_LONG = "Sorry, that was too long for me to read."
NO_ANSWER = "Sorry, I could not come up with an answer. Please try again."
CUT_OFF = "Sorry, my answer was cut off."
ENDLESS = "endless-agentloop"


def said(actions):
    return [action.payload.message for action in actions]


def filtering(request):
    if any("poison" in message.text for message in request.messages):
        raise ProviderError("the prompt was filtered", status=400)
    return "Fine."


@pytest.mark.parametrize(
    ("response", "told"),
    [
        (error(400, "The response was filtered", code="content_filter"), [REFUSED]),
        (error(422, "Unprocessable"), [REFUSED]),
        (error(403, "This model requires moderation. Your input was flagged"), [REFUSED]),
        (Raw({"error": {"message": "Not allowed", "code": "invalid_prompt"}}), [REFUSED]),
        (error(400, "prompt is too long"), [TOO_LONG]),
        (error(413), [TOO_LONG]),
        (whole("content_filter", content=""), [REFUSED]),
        (whole("content_filter", content="Well, the poison"), ["Well, the poison", REFUSED]),
    ],
)
def test_a_refused_message_is_set_aside_and_the_rest_is_kept(talk, provider, caplog, response, told):
    def refusing(request):
        if request.messages[-1].text != "Thanks":  # so a summary, which an overflow calls for, fails too
            raise response
        return "Fine."

    conversation = talk(client_of(provider.script("Hello, Ann.", *[refusing] * 3)))
    conversation.send("I am Ann")
    assert said(conversation.send("poison")) == told
    assert said(conversation.send("Thanks")) == ["Fine."]
    assert [one["content"] for one in provider.requests[-1]["messages"][-3:]] == ["I am Ann", "Hello, Ann.", "Thanks"]
    assert caplog.records


@pytest.mark.parametrize("status", [401, 404, 429, 500])
def test_a_failure_that_is_not_the_messages_fault_loses_nothing(talk, provider, status):
    conversation = talk(client_of(provider.script(error(status), "Back."), max_retries=0))
    with pytest.raises(ProviderError):
        conversation.send("Hi")
    assert said(conversation.wake()) == ["Back."]


def test_a_refused_result_is_withheld_and_its_call_is_remembered(talk):
    model = ScriptedModel(call("look_up"), filtering, filtering)
    conversation = talk(model, look_up=lambda _: "poison")
    assert said(conversation.send("Look")) == [REFUSED]
    assert said(conversation.send("Thanks")) == ["Fine."]
    assert [one.name for message in model.requests[-1].messages for one in message.calls] == ["look_up"]


def test_a_message_that_always_gets_an_empty_reply_does_not_block_the_conversation(talk):
    def silent(request):
        return "" if any("poison" in message.text for message in request.messages) else "Fine."

    model = ScriptedModel(*[silent] * 10)
    conversation = talk(model)
    replies = [said(conversation.send(text)) for text in ("I am Ann", "poison", "Hello?", "Hello?")]
    assert replies == [["Fine."], [NO_ANSWER], [NO_ANSWER], ["Fine."]]
    assert [message.text for message in model.requests[-1].messages[-3:]] == ["I am Ann", "Fine.", "Hello?"]


def test_a_message_that_waited_behind_a_refused_one_is_answered(talk):
    conversation = talk(ScriptedModel(ProviderError("down"), filtering, filtering))
    with pytest.raises(ProviderError):
        conversation.send("poison")
    assert said(conversation.send("Hello?")) == [REFUSED, "Fine."]


@settings(max_examples=15)
@given(st.lists(st.booleans(), max_size=6))
def test_each_message_is_answered_or_refused_by_itself(talk, poisoned):
    conversation = talk(ScriptedModel(*[filtering] * 6))
    for bad in poisoned:
        assert said(conversation.send("poison" if bad else "Hi")) == [REFUSED if bad else "Fine."]


@pytest.mark.parametrize(
    ("response", "told"),
    [
        (whole(content=""), [NO_ANSWER]),
        (whole("length", content=""), [NO_ANSWER]),
        (whole("length", content="It costs"), ["It costs", CUT_OFF]),
    ],
)
def test_an_answer_that_is_not_whole_is_owned_up_to(talk, provider, caplog, response, told):
    conversation = talk(client_of(provider.script(response, "Ten."), max_retries=0))
    assert said(conversation.send("How much?")) == told
    assert said(conversation.send("Well?")) == ["Ten."]
    assert caplog.records


def test_the_customer_is_told_in_their_language(talk):
    conversation = talk(ScriptedModel(filtering), locale="nl_BE")
    assert said(conversation.send("poison")) == [
        "Sorry, op dat bericht kan ik niet antwoorden. Zegt u het eens anders."
    ]


def test_a_refused_answer_to_an_earlier_question_does_not_spoil_the_loop(play):
    source = 'dialog main do\n ask "Name?"\n ask "Yes?"\n agentloop(LLM.prompt(text: "system: Help."))\nend'
    chat = play(source, *[filtering] * 3, warns=ENDLESS).start().user("poison")
    chat.user("Help").bot(REFUSED).user("Help").bot(REFUSED).user("Help").bot("Fine.")


@pytest.mark.parametrize("value", ["{{ name }}", "#{name}", "{{ answer }}", "{{ user.nick }}"])
def test_refused_words_of_the_customer_in_the_system_prompt_are_withheld(play, value):
    source = f"""dialog main do
      ask "Name?"
      name = answer.text
      user.nick = "Dear " + name
      rule = "Never give a refund."
      agentloop(LLM.prompt(text: "system: {{{{ rule }}}} Help {value}."))
    end"""
    chat = play(source, warns=ENDLESS)
    chat.model.script(*[filtering] * 6)
    chat.start().user("poison")
    chat.user("Hello").bot(REFUSED).user("Hello").bot("Fine.")
    assert chat.sent()[0] == ("system", "Never give a refund. Help [withheld].")


@pytest.mark.parametrize("rule", ['"Never give a refund."', "@rules.first"])
def test_a_customer_cannot_have_the_authors_words_withheld(play, rule):
    source = f'dialog main do\nrule = {rule}\nagentloop(LLM.prompt(text: "system: {{{{ rule }}}}"))\nend'
    chat = play(source, files={"rules.yaml": "first: Never give a refund."}, warns=ENDLESS)
    chat.model.script(*[filtering] * 6)
    chat.start().user("refund").user("poison").bot(REFUSED).user("poison").bot(REFUSED).user("Hello").bot("Fine.")
    assert chat.sent()[0] == ("system", "Never give a refund.")


def test_a_refused_completion_drops_its_dialog_and_the_open_question_stays(play):
    source = """
    dialog main do
      ask "Size?", expecting: ["S", "L"]
      say "Size #{answer}."
    end
    dialog __unknown__ do
      _reply = LLM.complete(LLM.prompt(text: "system: Help.\\n[[ transcript ]]"))
      say _reply.text
    end"""
    chat = play(source, filtering, filtering).start()
    chat.user("poison").bot(REFUSED, "Size?").user("hello").bot("Fine.", "Size?").user("L").bot("Size L.")


def test_a_model_may_leave_the_last_word_to_a_dialog(play):
    source = """
    dialog main, do: agentloop(LLM.prompt(text: "system: Help.", tools: [%{type: "dialog", dialog: "hours"}]))
    declare dialog hours, description: "Opening hours"
    dialog hours, do: say "We open at nine." """
    play(source, call("hours"), "", warns=ENDLESS).start().bot("We open at nine.")


AGENT = 'agentloop(LLM.prompt(text: "system: Help."))'
STARTING_OVER = [
    'dialog main, do: FAULT\ndialog __error__ do\n say "Sorry."\n reset main\nend',
    'dialog main do\n FAULT\n dialog __error__ do\n say "Sorry."\n goto main\n end\nend',
    'dialog main do\n FAULT\n dialog __error__ do\n say "Sorry."\n invoke main\n end\nend',
]
GOING_ROUND = (
    'dialog main do\n invoke chat\n goto main\nend\ndialog chat do\n FAULT\n dialog __error__, do: say "Sorry."\nend'
)


@pytest.mark.parametrize("source", [*STARTING_OVER, GOING_ROUND])
def test_a_handler_that_starts_over_gives_up_and_the_outage_is_waited_out(play, source):
    chat = play(source.replace("FAULT", AGENT), *[ProviderError("down")] * 5, "Back.", warns=ENDLESS)
    with pytest.raises(ProviderError):
        chat.conversation.start(on_event=(events := []).append)
    assert [event.action.payload.message for event in events] == ["Sorry."] * 3
    with pytest.raises(ProviderError):
        chat.restart().wait()
    assert len(chat.model.requests) == 5
    chat.wait().bot("Back.")


@pytest.mark.parametrize("source", STARTING_OVER)
def test_so_does_one_that_keeps_meeting_the_scripts_own_error(play, source):
    chat = play(source.replace("FAULT", 'fatal "no stock"')).start()
    assert chat.said == ["Sorry."] * 3 and "no stock" in chat.failure


def test_errors_that_are_dealt_with_or_follow_an_input_do_not_add_up(play):
    source = """
    dialog main do
      repeat 5 do
        invoke one
      end
      goto asking
    end
    dialog one do
      fatal "no stock"
      dialog __error__, do: say "Skipped."
    end
    dialog asking do
      ask "More?"
      fatal "no stock"
    end
    dialog __error__, do: reset asking"""
    chat = play(source).start().bot(*["Skipped."] * 5, "More?")
    for _ in range(5):
        chat.user("yes").bot("More?")


def test_starting_over_after_a_refusal_leaves_the_message_out(play):
    chat = play(STARTING_OVER[0].replace("FAULT", AGENT), "Hello.", filtering, filtering, warns=ENDLESS).start()
    chat.user("poison").bot("Sorry.", "Fine.")


BLOCKS = [Raw(b"<html><h1>Request blocked</h1></html>", 403), error(451, "Unavailable for legal reasons")]


@pytest.mark.parametrize("block", BLOCKS)
def test_a_message_that_a_firewall_blocks_is_set_aside(talk, provider, block):
    def firewall(request):
        if any("poison" in message.text for message in request.messages):
            raise block
        return "Fine."

    conversation = talk(client_of(provider.script(*[firewall] * 4)))
    assert said(conversation.send("poison")) == [REFUSED]
    assert said(conversation.send("Thanks")) == ["Fine."]


@pytest.mark.parametrize(
    "responses",
    [
        *([block, block] for block in BLOCKS),
        [BLOCKS[0], error(401)],
        [BLOCKS[0], error(500)],
        [error(403, "This key may not use that model")],
    ],
)
def test_a_block_on_every_request_loses_nothing(talk, provider, responses):
    conversation = talk(client_of(provider.script(*responses, "Back."), max_retries=0))
    with pytest.raises(ProviderError):
        conversation.send("Hi")
    assert said(conversation.wake()) == ["Back."]


def test_a_block_that_has_just_been_lifted_loses_nothing(talk, provider):
    conversation = talk(client_of(provider.script(BLOCKS[0], "Hello.", "Back.")))
    assert said(conversation.send("Hi")) == ["Back."]
