"""The examples in the README and the manual run as they are written, against local stand-ins for their addresses."""

import io
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from cuecard import Agent, Client
from cuecard.language.parser import parse
from cuecard.server import create_app
from cuecard.testing import call
from tests.support import mcp_shop
from tests.support.manual import blocks

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def with_blocks(language):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, language)], ids=lambda page: page.name)


class Examples:
    """Runs a page's Python blocks in order, in one namespace, whose names read as attributes."""

    def __init__(self, page, addresses, names, capsys):
        self.left = [code for _, code in blocks(page, "python")]
        self._page, self._addresses, self._names, self._capsys = page, addresses, names, capsys

    def run(self):
        """Run the next block, and give what it prints."""
        code = self.left.pop(0)
        for written, local in self._addresses.items():
            code = code.replace(written, local)
        exec(compile(code, self._page.name, "exec"), self._names)
        return self._capsys.readouterr().out

    def __getattr__(self, name):
        return self._names[name]


def examples_of(page):
    return pytest.mark.parametrize("examples", [ROOT / page], indirect=True, ids=[page])


@pytest.fixture
def examples(request, provider, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples/shop", tmp_path / "examples/shop")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    names = {"__name__": __name__, "client": Client(provider.url), "token": "secret"}
    with mcp_shop.over_http() as shop:
        addresses = {"http://127.0.0.1:1234/v1": provider.url, "https://shop.example.com/mcp": shop}
        yield (page := Examples(request.param, addresses, names, capsys))
    assert not page.left, "the page has a Python example that its test does not run"
    assert not provider.model.replies, "the examples left a scripted reply unused"


def repeat_result(request):
    """A model that answers with the result of its last call."""
    assert request.messages[-1].role == "tool"
    return f"Result: {request.messages[-1].text}"


def test_every_page_with_python_examples_has_a_test():
    tested = re.findall(r'^@examples_of\("(.*)"\)', Path(__file__).read_text("utf-8"), re.MULTILINE)
    assert {ROOT / page for page in [*tested, "docs/recipes.md"]} == {page for page in PAGES if blocks(page, "python")}


@examples_of("README.md")
def test_the_readmes_agent_calls_its_tool_and_is_stored(examples, provider):
    provider.script(call("order_status", number=1044), repeat_result)
    assert examples.run() == "Result: It ships tomorrow.\n"
    stored = Agent(None, store="chats.db", conversation_id="c1")
    assert [message.role for message in stored.messages] == ["user", "assistant", "tool", "assistant"]


@examples_of("docs/python-start.md")
def test_a_first_agent_calls_its_tool_is_stored_and_is_tested(examples, provider):
    provider.script(call("order_status", number=1044), repeat_result)
    assert examples.run() == "Result: Order 1044 ships tomorrow.\n"

    provider.script("Hello.", lambda request: f"You said: {request.messages[0].text}")
    assert examples.run().splitlines() == [
        "user: Hello, I am Ada.",
        "assistant: Hello.",
        "user: What is my name?",
        "assistant: You said: Hello, I am Ada.",
    ]

    examples.run()
    assert not examples.model.replies


@examples_of("docs/agent.md")
def test_an_agent_calls_streams_gives_a_type_and_waits_for_approval(examples, provider):
    provider.script(call("stock", item="mug"), repeat_result)
    assert examples.run() == "Result: 4\n"
    [stock] = provider.model.requests[0].tools
    assert (stock.description, stock.parameters["required"]) == ("Count what is on the shelf.", ["item"])
    assert stock.parameters["properties"]["item"]["description"] == "The product's name."

    provider.script("Four of those, too.")
    assert examples.run() == "Four of those, too."
    assert provider.requests[-1]["stream"]

    examples.run()
    provider.script([call("discount", percent=50), call("discount", percent=5)], "Done.")
    examples.agent.trigger("A discount, please.")
    refused, given = (message.content for message in examples.agent.messages[-3:-1])
    assert (refused, given) == ("Error: Expected a value <= 30 - at `$.percent`", "5% off for 7 days")

    Path("mug.png").write_bytes(b"\x89PNG")
    provider.script(call("photo", item="mug"), "It is.")
    examples.run()
    asked, _, shown, _ = examples.agent.messages[-4:]
    assert asked.content[1].image_url.url == "https://example.com/cup.jpg"
    assert shown.content[1].image_url.url.startswith("data:image/png")

    provider.script('{"item": "mug", "count": 2}')
    examples.run()
    assert examples.order == examples.Order("mug", 2)

    provider.script('{"item": "mug", "count": 9}', '{"item": "mug", "count": 4}')
    examples.run()
    assert examples.order == examples.Order("mug", 4)

    provider.script(call("refund", order=1042), repeat_result)
    assert examples.run() == "Result: Refunded.\n"
    assert (examples.call.name, examples.call.arguments) == ("refund", {"order": 1042})
    assert not examples.agent.unfinished


@examples_of("docs/knowledge.md")
def test_an_agent_answers_from_articles_with_a_source(examples, provider):
    provider.script(call("knowledge_search", query="Canada"), "Yes, and to Mexico.")
    passage = "Shipping > Countries\n\nWe ship to the United States, Canada and Mexico."
    assert examples.run() == f"{passage}\nShipping https://shop.example/help/shipping\n"


@examples_of("docs/web-apps.md")
def test_a_request_gets_its_users_orders_and_the_transcript(examples, provider):
    provider.script(call("my_orders"), repeat_result)
    assert examples.run() == "user: What have I ordered?\nassistant: Result: [1042]\n"


@examples_of("docs/guardrails.md")
def test_middleware_meters_and_redacts(examples, provider):
    provider.script("With 4111111111111234.")
    assert re.fullmatch(r"\d+ tokens\nWith \*{12}1234.\n", examples.run())


@examples_of("docs/multi-agent.md")
def test_the_desk_hands_over_to_billing_which_asks_a_lawyer(examples, provider):
    provider.script(call("transfer_to_billing"), call("ask_lawyer", input="Is it due?"), "No.", repeat_result)
    assert examples.run() == "Result: No.\nbilling\n"


@examples_of("docs/bots-in-python.md")
def test_a_bot_greets_and_answers(examples, provider):
    provider.script(call("order_status", number=1043), repeat_result)
    welcome, question, answer = examples.run().splitlines()
    assert welcome.startswith("Welcome to the shop.")
    assert question == "How can I help?"
    assert answer.startswith("Result: Order 1043 (")


@examples_of("docs/cli.md")
def test_the_console_shows_its_banner_an_answer_and_a_command(examples, provider, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("Hello\n/usage\n"))
    provider.script("Good morning.")
    assert examples.run() == f"Harbour desk\nGood morning.\n{examples.agent.usage.total_tokens}\n"
    assert examples.agent.usage.total_tokens > 0


@examples_of("docs/mcp.md")
def test_an_agent_uses_two_servers(examples, provider):
    calls = [call("shop__stock", product="blue mug"), call("clock__get_current_time", timezone="Europe/Lisbon")]
    provider.script(calls, "Yes, and it is late.")
    assert examples.run() == "Yes, and it is late.\n"
    stock, time = (json.loads(message.content) for message in examples.agent.messages if message.role == "tool")
    assert (stock, time["timezone"]) == ({"left": 12}, "Europe/Lisbon")
    provider.script(call("shop__reserve", product="teapot"))
    examples.agent.trigger("Keep me a teapot.")
    assert [pending.name for pending in examples.agent.pending] == ["shop__reserve"]
    names, left = examples.run().splitlines()
    assert "'shop__stock'" in names
    assert left == "{'left': 12}"


@examples_of("docs/memory.md")
def test_a_memory_recalls_and_gives_an_agent_its_preferences(examples, provider, monkeypatch):
    assert examples.run() == "Moved the office to Porto in May\n"
    assert examples.agent.system_prompt.endswith("\n- Wants invoices in Portuguese")
    monkeypatch.setenv("CUECARD_BASE_URL", provider.url)
    assert examples.run() == "Moved to Berlin\n"
    assert examples.run() == "dark\n"


@examples_of("docs/providers.md")
def test_clients_are_made_without_a_request_and_a_scripted_model_answers(examples, provider):
    examples.run()
    assert (examples.local.base_url, examples.claude.base_url) == (provider.url, "https://api.anthropic.com/v1")
    assert not provider.requests
    provider.script("Porto")
    assert examples.run() == "Porto\n"
    examples.run()
    assert [message.role for message in examples.model.requests[-1].messages] == ["user", "assistant", "tool"]


@examples_of("docs/server.md")
def test_a_served_agent_takes_the_pages_requests_and_a_mounted_bot_serves_its_chat(examples, provider):
    examples.run()
    provider.script("It ships tomorrow.")
    posts = re.findall(r"curl localhost:8000(\S+) --json '(.*)'", (ROOT / "docs/server.md").read_text("utf-8"))
    (start, opening), (messages, message), (ratings, rating) = [(path, json.loads(body)) for path, body in posts]
    with TestClient(create_app(examples.make_agent, key="k"), "http://localhost") as http:
        http.headers["Authorization"] = "Bearer k"
        id = http.post(start, json=opening).json()["id"]
        [answer] = http.post(messages.replace("$ID", id), json=message).json()["actions"]
        assert answer["payload"]["message"] == "It ships tomorrow."
        assert http.post(ratings.replace("$ID", id), json=rating | {"action": answer["id"]}).status_code == 204

    examples.run()
    with TestClient(examples.app, base_url="https://www.example.com") as browser:
        page = browser.get("/chat/")
        assert (page.status_code, page.headers["content-type"]) == (200, "text/html; charset=utf-8")
        assert browser.get("/chat/", headers={"Host": "other.example.com"}).is_client_error


@with_blocks("elixir")
def test_scripts_parse_and_whole_bots_start(page, play):
    for file, script in blocks(page, "elixir"):
        if "dialog main" in script and not file:
            assert play(script, "Hello!").start().said
        else:
            top_level = re.match(r"@|dialog|task|declare|test", script)
            assert parse(script if top_level else f"dialog main do\n{script}end", page.name)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "``", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = re.findall(r"\]\(([\w-]+\.md)\)", index.read_text("utf-8"))
    assert set(listed) == {page.name for page in ROOT.glob("docs/*.md") if page != index}
