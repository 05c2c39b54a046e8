"""A private answer reaches its script, and nothing else."""

import logging

import pytest

from cuecard import ToolRegistry
from cuecard.testing import call
from tests.support.bots import Bot, Forgetful

BANK = """
dialog main do
  branch_code = "4711"
  agentloop(LLM.prompt(text: "system: Help. {{ kept }}", tools: [%{type: "dialog", dialog: "unlock"}]))
end
declare dialog unlock, description: "Unlock a card"
dialog unlock do
  ask "Card?", expecting: "[number]"
  QUESTION
  perform check(pin: _pin)
  kept = "PIN #{_pin}"
  copies = [_pin, number(_pin)]
  say "Got #{_pin}."
  log "Got #{_pin}."
  ask "Unlock?", expecting: ["Yes", "No"]
  return _pin
end
"""
PIN = 'ask "PIN?", expecting: "[number]", private: true\n_pin = answer.number'
FORM = """ask "PIN?", expecting: input_method("form",
  schema: %{type: "object", properties: %{name: %{type: "string"}, pin: %{type: "string"}}},
  ui_schema: %{pin: %{"ui:widget" => "password"}})
_pin = answer.data.pin"""


@pytest.fixture(params=[Bot, Forgetful], ids=["steady", "restarted at every step"])
def bank(request, play, tmp_path):
    def bank(question=PIN):
        tools, checked = ToolRegistry(), []
        tools.add("check", "", {"pin": "string"}, lambda args: checked.append(str(args.pin)), idempotent=True)
        script, store = BANK.replace("QUESTION", question), tmp_path / "bank.db"
        chat = play(script, call("unlock"), tools=tools, store=store, kind=request.param, warns="endless-agentloop")
        chat.checked = checked
        return chat.start().user("12").bot("PIN?")

    return bank


def stored(chat, *tables):
    with chat.loaded.database.transaction(write=False) as connection:
        return repr([connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables])


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        (PIN, {"text": "it is 90210"}),
        ('_pin = ask "PIN?", private: true', {"text": "90210"}),
        (FORM, {"text": "Ann 90210", "data": {"name": "Ann", "pin": "90210"}}),
    ],
)
def test_it_is_masked_at_once_and_erased_when_its_dialog_ends(bank, question, reply, caplog):
    caplog.set_level(logging.INFO)
    chat = bank(question).user(**reply).bot("Got ••••.", "Unlock?")
    chat.model.script("It is safe.", "Done.")
    chat.user("is that safe?").bot("It is safe.", "Unlock?")
    assert "90210" not in stored(chat, "inbox", "actions", "messages")
    chat.user("Yes").bot("Done.")
    assert chat.checked == ["90210"]
    assert "90210" not in repr(chat.model.requests) + caplog.text + stored(chat, "conversations", "messages")
    chat.loaded.database.close()
    assert b"90210" not in chat.loaded.database.path.read_bytes()


def test_a_forms_other_fields_stay_in_the_transcript(bank):
    chat = bank(FORM).user("Sent", data={"name": "Ann", "pin": "90210"})
    assert '"name":"Ann"' in stored(chat, "actions")


@pytest.mark.parametrize("reply", ["90210 or 90211?", "nine oh two, I think, or not", "cancel 90210"])
def test_an_unclear_reply_goes_to_no_model(bank, reply):
    chat = bank().user(reply)
    assert (chat.said[-1], len(chat.model.requests)) == ("PIN?", 1)
    assert reply not in stored(chat, "inbox", "actions", "messages")


def test_the_customer_can_still_ask_and_back_out(bank):
    chat = bank()
    chat.model.script(call("answer_question", value="1111"), "On the letter.", call("cancel_dialog"), "Fine.")
    chat.user("where do I find it?").bot("On the letter.", "PIN?").user("never mind").bot("Fine.")
    assert chat.checked == []


def test_after_a_correction_it_is_asked_for_again(bank):
    chat = bank().user("90210")
    chat.model.script(call("change_answer", question=1, value="13"))
    chat.user("no, card 13").bot("PIN?")


def test_a_variable_that_already_held_the_same_text_is_left_alone(bank):
    chat = bank().user("4711")
    chat.model.script("Done.")
    variables = chat.user("Yes").conversation.status.variables
    assert (variables["branch_code"], variables["kept"]) == ("4711", "PIN ••••")


def test_the_caller_of_its_dialog_can_use_it_until_the_next_question(play):
    tools, checked = ToolRegistry(), []
    tools.add("check", "", {"pin": "string"}, lambda args: checked.append(args.pin))
    script = """dialog main do invoke get_pin; perform check(pin: pin); ask "More?"; say "[#{pin}]" end
    dialog get_pin, do: pin = ask "PIN?", private: true"""
    play(script, tools=tools).start().user("42").bot("More?").user("No").bot("[]")
    assert checked == ["42"]
