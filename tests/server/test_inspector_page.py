"""The inspector in a browser, beside `cuecard serve --dev`."""

import os
import shutil
import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from cuecard.messages import Message
from cuecard.models.protocol import Reply
from cuecard.testing import call
from tests.support.browser import Chat
from tests.support.serving import Served

LOOP = """dialog main do
  ask "Hello."
  log "Asked for #{answer}"
  agentloop(@prompts.clerk)
end
"""
PROMPTS = """prompts:
  - id: clerk
    text: |
      system: Sell.
      {{ answer }}
    tools: [{type: task, task: price}, {type: task, task: stock}]
"""
TOOLS = """def price(item: str) -> int:
    return {"name": item}["price"]

def stock(item: str) -> int:
    return 3
"""
SHOP = {"app.yaml": "tools: tools", "main.bubble": LOOP, "prompts.yaml": PROMPTS, "tools.py": TOOLS}
COUNTING = """import json
from pathlib import Path

HERE = Path(__file__).parent
word = (HERE / "word.txt").read_text()
history = json.loads((HERE / "history.json").read_text())
calls = []

def count():
    calls.append(1)
    (HERE / "history.json").write_text(json.dumps(history + calls))
    return f"{word} {len(calls)}"
"""
AGENT = """from cuecard import Agent, ToolRegistry
from cuecard.testing import ScriptedModel, call
import wording

tools = ToolRegistry()
tools.add("refund", "", {"order": "int"}, lambda _: "Refunded", approval=True)

def answer(request):
    return call("refund", order=7) if request.messages[-1].text == "Refund" else wording.REPLY

async def make():
    return Agent(ScriptedModel(answer, answer), tools)
"""


class Dev(Chat):
    """The inspector's page, with the `chat` in it and the `folder` that is served."""

    def __init__(self, page, folder):
        super().__init__(page)
        self.folder, self.chat = folder, Chat(page.frame_locator("iframe"))

    def save(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        return self

    def is_mended(self):
        expect(self.page.locator("#problems .error")).to_have_count(0)
        return self

    def unfold(self, text):
        self.page.locator("summary", has_text=text).first.click()
        return self


@pytest.fixture
def serve(browser, provider, tmp_path):
    with ExitStack() as stack:

        def serve(files, agent=None):
            page, errors = stack.enter_context(browser.new_context()).new_page(), []
            page.on("pageerror", lambda error: errors.append(error))
            dev = Dev(page, tmp_path / "bot").save(files)
            options = "--dev", "--db", tmp_path / "db", "--base-url", provider.url, "--model", "m"
            server = Served(agent or dev.folder, *options, cwd=dev.folder if agent else None)
            dev.server = stack.enter_context(server)
            stack.callback(lambda: errors and pytest.fail(str(errors)))
            page.goto(f"{server.url}/inspector/")
            return dev

        yield serve


def test_no_mistake_in_the_tools_ends_reloading_recording_or_the_server(serve, provider):
    dev = serve(SHOP)
    dev.chat.bot("Hello.")
    for text, problem in [
        (TOOLS.replace("stock(item: str)", 'stock(item: "list[str")'), "tools.py:4:1: in the tool `stock`: Syntax"),
        ("import sys\nsys.exit(2)", "tools.py:2:1: SystemExit"),
        ("\n\ndef price(:", "tools.py:3:11: SyntaxError"),
    ]:
        dev.save({"tools.py": text}).shows("#problems", problem)
        assert problem in dev.server.log
    provider.script(call("stock", item="kettle"), "Plenty.")
    dev.save({"tools.py": TOOLS.replace("3", "44")}).is_mended().chat.user("Kettles?").bot("Plenty.")
    dev.shows("#requests", "stock44")


def test_it_shows_exceptions_failed_calls_the_log_and_how_a_request_goes_and_ends(serve, provider):
    def slowly(_):
        answered.wait(60)
        return Reply(Message("assistant", "It costs"), "length")

    answered = threading.Event()
    provider.script([call("price", item="kettle"), call("nothing"), call("stock", item="kettle")], slowly)
    dev = serve(SHOP)
    dev.chat.bot("Hello.").user("a kettle")
    try:
        dev.shows("#requests", "KeyError: 'price'").shows(".exception h3", "tools.py:2")
        dev.shows(".traceback", 'return {"name": item}["price"]').shows(".log", "Asked for a kettle")
        dev.shows("#running", "Under way").shows("#running", "price failed").shows("#running", "unknown tool `nothing`")
    finally:
        answered.set()
    dev.shows("#requests", "Cut off at the limit on tokens (length)").shows("#requests", "nothing failed")
    expect(dev.page.locator("#running")).to_be_empty()
    assert "tools.py" not in str(provider.requests) + dev.chat.page.locator("body").inner_text()


def test_a_served_agent_shows_approvals_and_a_failing_factory_and_is_reloaded(serve):
    dev = serve({"desk.py": AGENT, "wording.py": "REPLY = 'Done.'"}, agent="desk:make")
    dev.shows("#floor", "The agent has the floor.").chat.user("Refund")
    dev.shows("#approvals", 'refund({"order":7})').click("Approve").chat.bot("Done.")

    dev.save({"desk.py": AGENT.replace("return Agent", "raise SystemExit('no key') or Agent")})
    dev.shows("#program", "Reloaded").chat.user("Hello")
    dev.shows(".exception", "SystemExit: no key").shows(".exception h3", "desk.py:12")
    dev.save({"wording.py": "REPLY = 'Mended."}).shows("#problems", "wording.py:1:9: SyntaxError")
    dev.save({"desk.py": AGENT, "wording.py": "REPLY = 'Mended.'"}).chat.bot("Mended.")


def test_a_tools_own_file_causes_no_reload_but_one_that_its_author_saves_does(serve):
    script = "dialog main do\n  repeat 9 do\n    counted = perform count\n    ask counted\n  end\nend"
    files = {"app.yaml": "tools: tools", "main.bubble": script, "history.json": "[]", "word.txt": "Call"}
    dev = serve(files | {"tools.py": COUNTING})
    dev.chat.bot("Call 1")
    dev.save({"other.bubble": "dialog other do"}).shows("#problems", "other.bubble").shows("#program", "when you save")
    dev.save({"other.bubble": ""}).is_mended().chat.user("Again").bot("Call 2")
    dev.save({"word.txt": "Count", "other.bubble": "@a = 1\n@a = 2"}).shows("#problems", "other.bubble")
    dev.save({"other.bubble": ""}).is_mended().chat.user("Again").bot("Count 1")


def test_a_moved_subfolder_a_replaced_folder_a_title_and_a_quick_second_save_are_picked_up(serve, tmp_path):
    script = "dialog main do\n  repeat 9, do: invoke talk\nend"
    talk = "dialog talk do\n  word = perform word\n  ask word\nend"
    files = {"app.yaml": "tools: tools", "main.bubble": script, "parts/talk.bubble": talk}
    dev = serve(files | {"tools.py": "def word(): return 'One'"})
    dev.chat.bot("One")
    (dev.folder / "parts").rename(tmp_path / "parts")
    dev.shows("#problems", "no dialog named `talk`")

    first = (dev.folder / "tools.py").stat()
    dev.save({"tools.py": "def word(): return 'Two'"})
    os.utime(dev.folder / "tools.py", ns=(first.st_atime_ns, first.st_mtime_ns))
    (tmp_path / "parts").rename(dev.folder / "parts")
    dev.is_mended().chat.user("Next").bot("Two")

    shutil.copytree(dev.folder, tmp_path / "new")
    (tmp_path / "new" / "app.yaml").write_text("tools: tools\ntitle: Kettle shop")
    dev.folder.rename(tmp_path / "old")
    (tmp_path / "new").rename(dev.folder)
    dev.chat.shows("#title", "Kettle shop")
    dev.save({"main.bubble": "dialog main do"}).shows("#problems", "main.bubble:1:")


def test_messages_sent_are_whole_and_as_the_provider_got_them(serve, provider):
    text = f"system: {'Sell. ' * 1000}The end.\\nassistant: Welcome."
    provider.script("Hi.")
    dev = serve({"main.bubble": f'dialog main, do: ask LLM.complete(LLM.prompt(text: "{text}")).text'})
    dev.chat.bot("Hi.")
    sent = [message["content"] for message in provider.requests[0]["messages"]]
    assert "(The conversation begins.)" in sent
    expect(dev.unfold("Messages sent").page.locator("#requests details .said p")).to_have_text(sent)


def test_variables_show_captures_and_data_and_stay_unfolded(serve):
    dev = serve(
        {
            "main.bubble": """dialog main do
              big = 9007199254740993
              size = ask "Which?", expecting: input_method("item_picker", items: [%{title: "Large", value: "XL-42"}])
              repeat 9 do
                count = ask "How many?", expecting: entity(match: "[number]")
              end
            end"""
        }
    )
    dev.chat.click("Large").bot("How many?").user("three please")
    dev.shows("#variables", '"data":"XL-42"').shows("#variables", "9007199254740993")
    count = dev.page.locator(".variable", has=dev.page.get_by_text("count", exact=True))
    count.locator("summary").click()
    expect(count.locator("pre")).to_contain_text('"number": 3')
    dev.chat.user("four please")
    expect(count.locator("pre")).to_contain_text('"number": 4')
    expect(count.locator("pre")).to_be_visible()


def test_a_failed_save_is_in_view_when_scrolled_down_and_names_the_right_line(serve):
    many = "".join(f"  v{number} = {number}\n" for number in range(60))
    dev = serve(SHOP | {"main.bubble": LOOP.replace("do\n", f"do\n{many}")})
    for width, mistake, problem in [
        (1280, "    model: a: b\n", "prompts.yaml:7:13: this is not YAML"),
        (360, "    model: [a\n", "prompts.yaml:7:12: this is not YAML"),
    ]:
        dev.page.set_viewport_size({"width": width, "height": 700})
        dev.page.locator(".variable", has_text="v59").scroll_into_view_if_needed()
        dev.save({"prompts.yaml": PROMPTS + mistake}).shows("#problems", problem)
        expect(dev.page.locator("#problems .error")).to_have_count(1)
        expect(dev.page.locator("#problems .error")).to_be_in_viewport()
    dev.save({"prompts.yaml": PROMPTS.replace("answer", "answer | upcas")}).shows("#warnings", "prompts.yaml:5:19")
