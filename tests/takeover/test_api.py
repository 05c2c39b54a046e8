"""The operator's routes, on real servers: two of them where the store is PostgreSQL."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import jwt
import pytest

from cuecard.server.tokens import Tokens
from cuecard.testing import call
from tests.support.postgres import new_database
from tests.support.provider import Provider
from tests.support.serving import Served, events, until

SECRET, KEY = "s" * 32, "k" * 32
BOT = """
declare dialog refund, description: "Refund"
declare task whoami, description: "Who"

dialog main do
  user.name = "Ann"
  user.salary = "plenty"
  ask "Yes?"
  if answer == "person" do
    tag "billing"
    transfer_to_operator "Asked for a person"
    close
  end
  if answer == "buttons" do
    buttons "Lamp" do
      "Buy" -> event("buy")
    end
    ask "More?"
  end
  tools = [%{type: "dialog", dialog: "refund"}, %{type: "task", task: "whoami"}]
  agentloop(LLM.prompt(text: "system: Help.", tools: tools))
end

task whoami do
  return "You are #{user.id}"
end

dialog refund do
  ask "Refund it?", expecting: ["Yes", "No"]
  say "You chose #{answer}."
end
"""


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


SAM, KIM = (bearer(Tokens(SECRET).sign_operator(name, 3600)) for name in ("Sam", "Kim"))
TRUSTED = bearer(KEY)


class Desk:
    """The customer's server is `front`, and the operators' is `back`."""

    def __init__(self, provider, servers):
        self.provider, self.servers = provider, servers
        self.front, self.back = servers[0].http, servers[-1].http

    def open(self, *messages):
        """Gives the conversation's id, and its handle."""
        id = self.front.post("/conversations").json()["id"]
        for text in messages:
            self.send(id, text)
        return id, self.inbox("all")["conversations"][0]["id"]

    def send(self, id, text, wait=True):
        response = self.front.post(f"/conversations/{id}/messages?wait={wait}", json={"text": text})
        assert response.is_success, response.text
        return response.json()["actions"]

    def do(self, who, handle, what, **body):
        return self.back.post(f"/conversations/{handle}/{what}", json=body, headers=who)

    def inbox(self, view, who=SAM):
        return self.back.get("/operator/inbox", params={"view": view}, headers=who).json()

    def texts(self, id):
        actions = self.front.get(f"/conversations/{id}/actions").json()["actions"]
        return [(one.get("operator", "bot"), one["payload"]["message"]) for one in actions if one["type"] == "text"]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def desk(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    (folder / "main.bubble").write_text(BOT)
    is_cluster = request.param == "postgres"
    store = new_database(request.getfixturevalue("server_url")) if is_cluster else str(folder / "cuecard.db")
    with Provider() as provider, ExitStack() as stack:
        env = {"CUECARD_DB": store, "CUECARD_BASE_URL": provider.url, "CUECARD_MODEL": "m"}
        env |= {"CUECARD_TOKEN_SECRET": SECRET, "CUECARD_SERVER_KEY": KEY}
        yield Desk(provider, [stack.enter_context(Served(folder, "--public", env=env)) for _ in range(1 + is_cluster)])


def test_from_the_queue_to_the_release(desk):
    id, handle = desk.open("person")
    [waiting] = desk.inbox("waiting")["conversations"]
    assert (waiting["id"], waiting["reason"], waiting["tags"]) == (handle, "Asked for a person", ["billing"])
    assert (waiting["state"], waiting["last_message"]["text"]) == ("waiting", "person")

    with ThreadPoolExecutor() as threads:
        attempts = [(desk.front, SAM), (desk.back, KIM)]
        answers = threads.map(lambda one: one[0].post(f"/conversations/{handle}/takeover", headers=one[1]), attempts)
        won, lost = sorted(answers, key=lambda response: response.status_code)
    name = won.json()["actions"][0]["operator"]
    assert (won.status_code, lost.status_code, lost.json()["operator"]) == (200, 409, name)
    holder, other = (SAM, KIM) if name == "Sam" else (KIM, SAM)
    assert (desk.inbox("mine", holder)["mine"], desk.inbox("mine", other)["conversations"]) == (1, [])
    assert [desk.do(other, handle, what).status_code for what in ("release", "close", "renew")] == [409] * 3

    first, again = (desk.do(holder, handle, "reply", text="Hello", id="r1", name="Boss") for _ in range(2))
    assert first.json() == again.json() and len(first.json()["actions"]) == 1
    assert desk.do(other, handle, "notes", text="Gold customer", id="r1").status_code == 200
    assert desk.do(holder, handle, "notes", text="Greeted", id="r1").json()["actions"][0]["type"] == "note"
    assert desk.do(holder, handle, "reply", text="Hello", id="r1").json() == first.json()
    assert desk.do(TRUSTED, id, "reply", text="From the back end").status_code == 200
    assert desk.do(holder, handle, "renew").json()["until"] > time.time() + 800
    assert desk.do(holder, handle, "release").status_code == 200

    assert desk.texts(id) == [("bot", "Yes?"), (name, "Hello"), (name, "From the back end")]
    customers = desk.front.get(f"/conversations/{id}/actions")
    presence = [one["payload"] for one in customers.json()["actions"] if one["type"] == "presence"]
    assert presence == [{"state": "waiting"}, {"state": "operator", "name": name}, {"state": "bot"}]
    assert "Gold" not in customers.text and "Asked for" not in customers.text
    assert "Gold customer" in desk.back.get(f"/operator/conversations/{handle}/actions", headers=SAM).text


def test_a_hung_model_in_a_handoff_and_a_kill(desk):
    asked, answering = threading.Event(), threading.Event()

    def hang(_):
        asked.set()
        answering.wait(60)
        return "Too late."

    desk.provider.script(call("refund"), hang, "Done.")
    id, handle = desk.open("Refund please")
    desk.send(id, "What would that mean for my points?", wait=False)
    assert asked.wait(60)
    assert desk.do(SAM, handle, "takeover").status_code == 200
    answering.set()
    desk.do(SAM, handle, "reply", text="You keep them. All right?")
    assert desk.send(id, "yes") == []
    desk.servers[0].restart()
    assert desk.do(KIM, handle, "takeover").status_code == 409
    with desk.back.stream(
        "GET", f"/operator/conversations/{handle}/actions", headers=SAM | {"Accept": "text/event-stream"}
    ) as stream:
        assert desk.do(SAM, handle, "release").status_code == 200
        assert any(data.get("payload") == {"state": "bot"} for _, data in events(stream))
    until(lambda: len(desk.texts(id)) == 4)
    desk.send(id, "No")
    texts = ["Yes?", "Refund it?", "You keep them. All right?", "Refund it?", "You chose No.", "Done."]
    assert [text for _, text in desk.texts(id)] == texts


def test_a_note_during_a_request_leaves_the_customer_their_answer(desk):
    id, handle = desk.open()
    desk.provider.script(lambda _: f"Status {desk.do(SAM, handle, 'notes', text='Watching').status_code}")
    assert [action["payload"] for action in desk.send(id, "Hello")] == [{"message": "Status 200"}]


def test_the_bots_buttons_do_nothing_meanwhile(desk):
    id, handle = desk.open("buttons")
    desk.do(SAM, handle, "takeover")
    assert desk.front.post(f"/conversations/{id}/events/buy").status_code == 409
    desk.do(SAM, handle, "release")
    assert desk.front.post(f"/conversations/{id}/events/buy").status_code == 200


def test_an_operator_learns_neither_the_visitors_password_nor_variables(desk):
    desk.provider.script(call("whoami"), lambda request: request.messages[-1].text)
    id, handle = desk.open("Who am I?")
    assert desk.texts(id)[-1] == ("bot", f"You are {id}")
    paths = ["inbox?view=all", f"conversations/{handle}", f"conversations/{handle}/actions"]
    inbox, details, actions = (desk.back.get(f"/operator/{path}", headers=SAM) for path in paths)
    assert not any(id in response.text or "plenty" in response.text for response in (inbox, details, actions))
    assert details.json()["customer"] == {"name": "Ann", "frontend": "web", "locale": "en", "timezone": "UTC"}
    assert details.json()["tools"] == [
        {"name": "whoami", "arguments": {}, "result": f"You are {handle}", "failed": False}
    ]
    assert desk.front.get(f"/conversations/{handle}/actions").status_code == 404


def test_a_repair_that_took_effect_is_not_listed_as_open(desk):
    desk.provider.script(call("refund"), call("cancel_dialog"), "Fine.")
    _, handle = desk.open("My money, please", "Let us do something else")
    tools = desk.back.get(f"/operator/conversations/{handle}", headers=SAM).json()["tools"]
    assert {use["name"]: bool(use["result"]) for use in tools} == {"refund": True, "cancel_dialog": True}


def test_each_kind_of_caller_has_its_own_routes(desk):
    id, _ = desk.open()
    customer = bearer(Tokens(SECRET).sign("ann", {"operator": "Sam", "role": "operator"}, 60))
    claims = {"sub": "Sam", "exp": time.time() + 60}
    signed_as_customer = bearer(jwt.encode(claims, SECRET, headers={"kid": "cuecard-operator"}))
    actions = ("takeover", "renew", "reply", "notes", "release", "close")
    theirs = {f"/conversations/{{id}}/{action}" for action in actions}
    for path, methods in desk.back.get("/openapi.json").json()["paths"].items():
        url = path.format(id=id, name="approve", upload="a", table="summary")
        for method in methods:
            if path in theirs or path.startswith(("/operator/", "/insights")):
                for who in ({}, customer, signed_as_customer):
                    assert desk.back.request(method, url, headers=who).status_code == 401, path
            elif path not in ("/healthz", "/picture"):
                assert desk.back.request(method, url, headers=SAM).status_code == 403, path
    assert desk.back.get("/operator/me", headers=SAM).json()["name"] == "Sam"


def test_bad_requests_name_their_cause(desk):
    _, handle = desk.open()
    for who, what, body, status, cause in [
        (TRUSTED, "takeover", {}, 400, "`name`"),
        (TRUSTED, "takeover", {"name": "a" * 61}, 400, "60 characters"),
        (SAM, "takeover", {"lease": 0}, 400, "lease"),
        (SAM, "reply", {"text": " "}, 400, "blank"),
        (SAM, "reply", {"text": "a" * 16_001}, 400, "16,000"),
        (SAM, "reply", {"text": "Hi"}, 409, "take it over first"),
    ]:
        response = desk.do(who, handle, what, **body)
        assert (response.status_code, cause in response.json()["error"]) == (status, True), response.text
    assert desk.do(SAM, f"{handle.split('-')[0]}-00000000", "takeover").status_code == 404


def test_conversations_are_filtered(desk):
    began = time.time()
    (waiting, _), (held, _), (closed, _), (open, _) = (*(desk.open("person") for _ in range(3)), desk.open())
    for id, what in [(held, "takeover"), (closed, "takeover"), (closed, "close")]:
        desk.do(TRUSTED, id, what, name="Ola")

    def listed(query):
        response = desk.back.get(f"/conversations?{query}", headers=TRUSTED)
        return [one["id"] for one in response.json()["conversations"]] if response.is_success else response.text

    until(lambda: listed(f"since={began}&state=closed") == [closed])
    for state, id in {"waiting": waiting, "with_operator": held, "open": open}.items():
        assert listed(f"since={began}&state={state}") == [id]
    assert listed(f"since={began}&tag=billing") == [closed, held, waiting]
    assert listed("tag=other") == listed("until=2020-01-31T09:00Z") == listed("state=failed") == []
    for query, cause in [("tags=a", "tags"), ("state=new", "state"), ("since=today", "since"), ("tag=a&tag=b", "once")]:
        assert cause in listed(query)
    desk.do(TRUSTED, waiting, "takeover", name="Ola")


def test_the_command_makes_an_operators_token():
    def token(*arguments):
        command, env = [sys.executable, "-m", "cuecard", "token", *arguments], {"CUECARD_TOKEN_SECRET": SECRET}
        return subprocess.run(command, env=os.environ | env, capture_output=True, check=False)

    caller = Tokens(SECRET).verify(token("--operator", "Zoë").stdout.strip())
    assert (caller.operator, caller.trusted, caller.customer) == ("Zoë", False, None)
    assert b"either --user" in token("--operator", "Sam", "--user", "ann").stderr
