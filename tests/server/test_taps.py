"""What the server makes of taps, postbacks and messages that cross the goodbye."""

import asyncio

import pytest

from cuecard.conversations.rights import TRUSTED
from cuecard.conversations.service import ConversationService
from cuecard.errors import StaleTapError
from cuecard.testing import call
from tests.support.postgres import empty_store, server_url  # noqa: F401
from tests.support.serving import Served

SCRIPT = """
dialog main do
  _add = %{title: "Add", event: "add", payload: 7}
  show template("card", %{title: "Kettle", buttons: [_add, %{title: "Note", event: "note"}], data: %{event: "hidden"}})
  ask "Wrap it?", expecting: ["Yes", "No"]
  ask "Insure it?", expecting: ["Yes", "No"]
  say "Insured: #{answer}."
  close
end
dialog event: "add", do: say "Added."
dialog event: "note", do: log "noted"
dialog event: "hurry", do: ask "Express?", expecting: ["Yes", "No"]
dialog event: "chat", do: ask "Your name?"
"""
CARD, WRAP = 1, 2


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taps")
    (folder / "bot.bubble").write_text(SCRIPT)
    with Served(folder / "bot.bubble", "--db", folder / "db", "--public", env={"CUECARD_SERVER_KEY": "k"}) as server:
        yield server


class Visitor:
    """Each input gives the bot's texts, or else the status of its refusal."""

    def __init__(self, server):
        self.http = server.http
        self.path = "/conversations/" + self.http.post("/conversations").json()["id"]

    def send(self, type, payload, headers=None, **fields):
        body = {"type": type, "payload": payload, **fields}
        response = self.http.post(f"{self.path}/inputs", json=body, headers=headers)
        if not response.is_success:
            return response.status_code
        return [one["payload"]["message"] for one in response.json()["actions"] if one["type"] == "text"]

    def say(self, text, **fields):
        return self.send("user_message", {"text": text}, **fields)

    def press(self, name, payload=None, **fields):
        return self.send("user_event", {"name": name, "payload": payload}, **fields)

    def back_end(self, name):
        return self.press(name, headers={"Authorization": "Bearer k"})

    def record(self):
        return self.http.get(f"{self.path}/actions").json()


@pytest.fixture
def visitor(server):
    return Visitor(server)


def test_a_quick_reply_answers_once_and_its_request_can_be_repeated(visitor):
    assert visitor.say("Yes", reply_to=WRAP, id="first") == ["Insure it?"]
    assert visitor.say("Yes", reply_to=WRAP, id="first") == ["Insure it?"]
    assert visitor.say("Yes", reply_to=WRAP) == 409
    assert visitor.say("Yes", reply_to=99) == 400
    assert visitor.say("No", reply_to=4) == ["Insured: No."]
    assert visitor.say("No", reply_to=4) == 409


def test_a_tap_is_refused_once_other_choices_have_replaced_its_own(visitor):
    assert visitor.back_end("hurry") == ["Express?"]
    assert visitor.say("Yes", reply_to=WRAP) == 409


def test_a_tap_is_no_answer_to_a_later_question_without_choices(visitor):
    assert visitor.back_end("chat") == ["Your name?"]
    assert visitor.say("Yes", reply_to=WRAP, seen=99) == ["Your name?"]


def test_a_button_works_again_once_the_reply_to_it_has_been_seen(visitor):
    assert visitor.press("add", 7, reply_to=CARD, seen=WRAP) == ["Added.", "Wrap it?"]
    assert visitor.press("add", 7, reply_to=CARD, seen=WRAP) == 409
    assert visitor.press("add", 7, reply_to=CARD, seen=5) == ["Added.", "Wrap it?"]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_of_taps_that_arrive_at_once_only_one_is_stored(play, request, kind):
    store = empty_store(request.getfixturevalue("server_url")) if kind == "postgres" else None
    chat = play(SCRIPT, store=store).start().conversation
    service = ConversationService(chat.host)

    async def refusals(type, payload, reply_to):
        taps = [service.receive(TRUSTED, chat.id, type, payload, reply_to=reply_to).post() for _ in range(6)]
        return [isinstance(one, StaleTapError) for one in await asyncio.gather(*taps, return_exceptions=True)]

    assert sum(asyncio.run(refusals("user_event", {"name": "add", "payload": 7}, CARD))) == 5
    assert sum(asyncio.run(refusals("user_message", {"text": "Yes"}, WRAP))) == 5
    assert [one.payload.message for one in chat.wake()] == ["Added.", "Wrap it?", "Insure it?"]


def test_a_map_is_a_button_without_a_type_only_where_buttons_stand(visitor):
    assert visitor.press("note") == ["Wrap it?"]
    assert [visitor.press("hidden"), visitor.press("add", 8)] == [403, 403]


def test_a_message_that_is_not_to_restart_is_only_recorded_after_the_goodbye(visitor):
    assert visitor.say("Yes", restart=False) + visitor.say("No", restart=False) == ["Insure it?", "Insured: No."]
    assert visitor.say("Thanks!", restart=False, seen=4) == []
    record = visitor.record()
    assert record["closed"]
    assert [(one["payload"]["text"], one.get("seen")) for one in record["actions"] if one["sender"] == "user"] == [
        ("Yes", None),
        ("No", None),
        ("Thanks!", 4),
    ]
    assert visitor.say("Hello") == ["Wrap it?"]


def test_a_message_that_waited_for_the_agent_does_not_restart_either(play):
    chat = play(
        """
        dialog main do
          say "Hello."
          agentloop(LLM.prompt(text: "system: Sell.", repair: false, tools: [%{type: "dialog", dialog: "leave"}]))
        end
        declare dialog leave, description: "Leave"
        dialog leave do
          ask "Sure?", expecting: ["Yes", "No"]
          close
        end
        """,
        call("leave"),
    ).start()
    conversation = chat.conversation
    service = ConversationService(conversation.host)
    for text, seen in [("Thanks for the help!", 0), ("Yes", None)]:
        arrival = service.receive(TRUSTED, conversation.id, "user_message", {"text": text}, seen=seen, restart=False)
        asyncio.run(arrival.post())
    chat.wait().bot("Sure?")
    assert conversation.closed


@pytest.mark.parametrize("question", ['ask "Name?"', 'ask "Name?", private: true', 'ask "Name?", expecting: ["yes"]'])
def test_a_postback_goes_to_the_triggers_and_answers_no_question(play, question):
    chat = play(f"""
        dialog main do
          {question}
          say "Answered."
        end
        dialog trigger: "TRACK", do: say "On its way."
    """).start()
    chat.bot("Name?").deliver("user_message", text="TRACK", input_type="postback", title="Track")
    chat.bot("On its way.", "Name?").deliver("user_message", text="yes", input_type="postback", title="Agree")
    chat.bot("Name?")
