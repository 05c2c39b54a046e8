from contextlib import contextmanager

import pytest
from starlette.testclient import TestClient

from cuecard import Agent, Bot, ToolRegistry
from cuecard.conversations.agent_engine import AgentHost
from cuecard.errors import ProviderError
from cuecard.memory import Memory
from cuecard.server import create_app
from cuecard.server.access import Limits
from cuecard.storage import open_database
from cuecard.testing import ScriptedModel, call
from tests.support.serving import until

SCRIPT = """
dialog main do
  header = "Bearer #{bot.tokens.shop}"
  ask "Hello."
  agentloop(LLM.prompt(text: "system: Use #{header}.", tools: [%{type: "dialog", dialog: "order"}]))
end

declare dialog order, description: "Order"

dialog order do
  _size = ask "Size?"
  ask "Colour?"
  invoke pay
end

dialog pay, do: await event("paid")
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "main.bubble").write_text(SCRIPT)
    (tmp_path / "app.yaml").write_text("tokens: {shop: s3cret-token}")
    return tmp_path


class Inspected:
    def __init__(self, http):
        self.http, self.id = http, http.post("/conversations").json()["id"]

    def user(self, text):
        self.http.post(f"/conversations/{self.id}/messages", json={"text": text})
        return self.seen()

    def seen(self, after=0):
        return self.http.get(f"/inspector/conversations/{self.id}", params={"after": after}).json()


@contextmanager
def serving(host, **options):
    with host, TestClient(create_app(host, **options), "http://127.0.0.1", client=("127.0.0.1", 1)) as http:
        yield http


def bot(path, *replies):
    return Bot.load(path, client=ScriptedModel(*replies), model="m")


def test_it_shows_the_floor_the_stack_and_the_variables(folder):
    with serving(bot(folder, "Hi.", call("order")), dev=True) as http:
        chat = Inspected(http)
        assert chat.seen()["floor"]["holder"] == "script"
        assert chat.user("hi")["floor"]["holder"] == "model"
        chat.user("a lamp")
        seen = chat.user("large")
        assert seen["floor"]["holder"] == "handoff"
        assert [(one["name"], one.get("line")) for one in seen["stack"]] == [
            ("order", 12),
            ("order", None),
            ("agentloop", None),
            ("main", 5),
        ]
        top = seen["stack"][0]
        assert top["source"][top["line"] - top["first"]] == '  ask "Colour?"'
        assert seen["variables"]["_size"] == "large"
        assert chat.user("red")["floor"]["detail"].endswith("waits for the event paid.")


def test_it_lists_a_conversations_own_requests_and_no_secret(folder):
    with serving(bot(folder, ProviderError("s3cret-token is wrong"), call("order")), dev=True) as http:
        chat, other = Inspected(http), Inspected(http)
        chat.user("a lamp")
        failed, answered = until(lambda: len(requests := chat.seen()["requests"]) == 2 and requests)
        assert failed["error"] == "[secret] is wrong"
        assert answered["messages"][0]["text"] == "Use Bearer [secret]."
        assert (answered["tools"], answered["reply"]["calls"]) == (["order"], ["order({})"])
        assert chat.seen()["variables"]["header"] == "Bearer [secret]"
        assert chat.seen(after=failed["number"])["requests"] == [answered]
        assert other.seen()["requests"] == []
        http.delete(f"/conversations/{chat.id}")
        assert chat.seen()["requests"] == []


def test_it_shows_repairs_and_masks_private_answers(tmp_path):
    (tmp_path / "main.bubble").write_text("""
    dialog main, do: agentloop(LLM.prompt(text: "system: Help.", tools: [%{type: "dialog", dialog: "unlock"}]))
    declare dialog unlock, description: "Unlock a card"
    dialog unlock do
      pin = ask "PIN?", private: true
      _copy = "It is #{pin}"
      ask "Unlock?", expecting: ["Yes", "No"]
    end""")
    with serving(Bot.load(tmp_path, client=ScriptedModel(call("unlock"), "It is safe.")), dev=True) as http:
        chat = Inspected(http)
        chat.user("90210")
        seen = chat.user("Is that safe?")
        assert seen["repairs"] == [{"kind": "side_answer", "dialog": "unlock", "detail": ""}]
        assert (seen["variables"]["pin"], seen["variables"]["_copy"]) == ("••••", "It is ••••")
        assert "90210" not in str(seen)


def test_it_sees_summaries_merges_of_memories_and_agents_inside_tools(tmp_path):
    model, tools = ScriptedModel(), ToolRegistry()
    memory = Memory(open_database(":memory:"), model, "judge")

    @tools.tool
    def consult() -> str:
        memory.remember("Likes green tea in the morning")
        memory.remember("Likes black tea in the morning")
        return Agent(model, model="inner").trigger("Well?").content

    script = 'dialog main do\nrepeat 3 do ask "More?" end\nLLM.compact()\nsay perform consult\nask "So?"\nend'
    (tmp_path / "main.bubble").write_text(script)
    model.script("A summary.", '{"action": "keep"}', "Inner answer.")
    with serving(Bot.load(tmp_path, client=model, model="outer", tools=tools), dev=True) as http:
        chat = Inspected(http)
        chat.user("one"), chat.user("two")
        assert [request["model"] for request in chat.user("three")["requests"]] == ["outer", "judge", "inner"]


def test_what_it_keeps_of_an_agents_requests_is_bounded():
    model, limits = ScriptedModel(*["Yes."] * 21), Limits(inspected_requests=3)
    with serving(AgentHost(lambda: Agent(model, model="m"), ":memory:"), dev=True, limits=limits) as http:
        chat = Inspected(http)
        for number in range(20):
            chat.user(f"Is it {number}?")
        *earlier, last = chat.user("x" * 5000)["requests"]
        assert (len(earlier), len(last["messages"])) == (2, 30)
        assert last["omitted"] == len(model.requests[-1].messages) - 30
        assert last["messages"][-1]["text"] == "x" * 4000 + "…"


@pytest.mark.parametrize("name", ["", "main.bubble"])
def test_a_save_reloads_the_bot_unless_it_breaks_it(folder, name):
    def save(text):
        (folder / "swap").write_text(text)
        (folder / "swap").replace(folder / "main.bubble")

    def greeting():
        return http.post("/conversations").json()["actions"][0]["payload"]["message"]

    def problem(text):
        return until(lambda: any(text in one["text"] for one in chat.seen()["problems"]))

    with serving(bot(folder / name), dev=True, watch=folder / name) as http:
        chat = Inspected(http)
        save("dialog main do\n  invoke nothing\nend")
        problem("main.bubble:2:10: no dialog named `nothing`")
        (folder / "main.bubble").unlink()
        problem("there is no bot")
        assert greeting() == "Hello."
        save(SCRIPT.replace("Hello.", "Welcome."))
        problem("no tool can end this `agentloop`")
        assert [one["severity"] for one in chat.seen()["problems"]] == ["warning"]
        assert greeting() == "Welcome."


@pytest.mark.parametrize(("options", "status"), [({}, 404), ({"dev": True, "public": True}, 401)])
def test_it_is_only_for_the_developer(folder, options, status):
    with serving(bot(folder), **options) as http:
        for path in ("", "inspector.js", f"conversations/{Inspected(http).id}"):
            assert http.get(f"/inspector/{path}").status_code == status
