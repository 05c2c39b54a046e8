"""What makes a bot under `--dev` load again, and what does not."""

import os
import shutil
import sys
from contextlib import contextmanager

import pytest

from cuecard import Bot
from tests.support.inspecting import Inspected, serving
from tests.support.serving import until

TOOLS = """
import prices
from parts import tax

calls = []

def quote():
    import late
    calls.append(1)
    return f"{prices.KETTLE} {tax.RATE} {late.WORD} #{len(calls)}"
"""
FILES = {
    "app.yaml": "tools: tools.py",
    "main.bubble": 'dialog main do\n  quote = perform quote\n  ask "#{@words.hello} #{quote}"\nend',
    "words.json": '{"hello": "Hi"}',
    "tools.py": TOOLS,
    "prices.py": "KETTLE = 35",
    "parts/tax.py": "RATE = 21",
    "late.py": "WORD = 'a'",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


class Followed:
    def __init__(self, folder, http, bot):
        self.folder, self.http, self.bot, self.chat = folder, http, bot, Inspected(http)

    def greeting(self):
        return self.http.post("/conversations").json()["actions"][0]["payload"]["message"]

    @contextmanager
    def reloads(self):
        before = self.bot.versions.current
        yield
        until(lambda: self.bot.versions.current is not before and not self.problems())

    def save(self, name, text):
        """As if in the same second as the last save."""
        before = (self.folder / name).stat()
        (self.folder / name).write_text(text)
        os.utime(self.folder / name, ns=(before.st_atime_ns, before.st_mtime_ns))

    def problems(self):
        return "\n".join(problem["text"] for problem in self.chat.seen()["problems"])


@pytest.fixture
def follow(monkeypatch):
    monkeypatch.setattr("cuecard.server.inspector.reloading.POLL_SECONDS", 0.01)
    monkeypatch.setattr("cuecard.server.inspector.reloading.SETTLE_SECONDS", 0.01)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)

    @contextmanager
    def follow(folder, **options):
        bot = Bot.load(folder, **options)
        with serving(bot, dev=True, watch=folder) as http:
            yield Followed(folder, http, bot)

    return follow


@pytest.fixture
def dev(follow, tmp_path):
    with follow(write(tmp_path / "bot", FILES)) as dev:
        yield dev


def test_each_module_that_the_tools_import_is_followed_past_its_bytecode(dev):
    for name, text, greeting in [
        ("prices.py", "KETTLE = 36", "Hi 36 21 a #1"),
        ("parts/tax.py", "RATE = 19", "Hi 36 19 a #1"),
        ("late.py", "WORD = 'b'", "Hi 36 19 b #1"),
        ("tools.py", TOOLS.replace("#", "@"), "Hi 36 19 b @1"),
    ]:
        with dev.reloads():
            dev.save(name, text)
        assert dev.greeting() == greeting


def test_the_tools_keep_their_state_when_only_scripts_and_data_change(dev):
    with dev.reloads():
        dev.save("words.json", '{"hello": "Yo"}')
    assert dev.greeting() == "Yo 35 21 a #2"


def test_what_the_bot_does_not_read_causes_no_reload(dev):
    version = dev.bot.versions.current
    unread = {"cache.json": "[1]", "out/rows.csv": "a\n1", "scratch.py": "1 +", ".a.bubble": "?", "chats.db": "?"}
    write(dev.folder, FILES | unread | {"app.yaml": "tools: tools.py # the same"})
    (dev.folder / "broken.json").write_text("{")  # this is heard of, and so marks that all before it was seen
    until(lambda: "broken.json:1:" in dev.problems())
    assert dev.bot.versions.current is version

    dev.save("broken.json", "{}")
    until(lambda: not dev.problems())
    version = dev.bot.versions.current
    write(dev.folder, {"cache.json": "[2]"})
    for _ in range(100):
        assert dev.chat.seen() and dev.bot.versions.current is version


def test_a_missing_module_is_reported_until_it_is_written(dev):
    dev.save("prices.py", "from stock import KETTLE")
    until(lambda: "prices.py:1:1: ModuleNotFoundError: No module named 'stock'" in dev.problems())
    assert dev.greeting() == "Hi 35 21 a #2"
    with dev.reloads():
        write(dev.folder, {"stock.py": "KETTLE = 40"})
    assert dev.greeting() == "Hi 40 21 a #1"


@pytest.mark.parametrize("kind", ["SystemExit", "KeyboardInterrupt", "GeneratorExit", "StopIteration"])
def test_no_exception_ends_reloading(dev, kind):
    dev.save("prices.py", f"\nraise {kind}")
    until(lambda: f"prices.py:2:1: {kind}" in dev.problems())
    with dev.reloads():
        dev.save("prices.py", "KETTLE = 1")


def test_a_folder_that_is_removed_or_a_link_that_is_turned_is_followed(follow, tmp_path):
    (link := tmp_path / "current").symlink_to(write(tmp_path / "one", FILES))
    with follow(link) as dev:
        shutil.rmtree(tmp_path / "one")
        until(lambda: "there is no bot" in dev.problems())
        write(tmp_path / "two", FILES | {"prices.py": "KETTLE = 2"})
        with dev.reloads():
            link.unlink()
            link.symlink_to(tmp_path / "two")
        assert dev.greeting() == "Hi 2 21 a #1"


def test_a_setting_that_needs_a_restart_says_so(dev):
    dev.save("app.yaml", "tools: tools.py\nmodel: other")
    until(lambda: dev.problems() == "app.yaml: restart the server for the new `model`")


def test_the_tools_that_a_program_gave_outlast_a_reload(follow, tmp_path):
    def given():
        return "Given"

    script = 'dialog main do\n  word = perform given\n  ask "#{word}."\nend'
    with follow(write(tmp_path, {"main.bubble": script}), tools=[given]) as dev:
        with dev.reloads():
            dev.save("main.bubble", script.replace(".", "!"))
        assert dev.greeting() == "Given!"


def test_two_bots_each_import_their_own_module_of_one_name(tmp_path):
    folders = [write(tmp_path / str(price), FILES | {"prices.py": f"KETTLE = {price}"}) for price in (1, 2)]
    for price, bot in enumerate([Bot.load(folder) for folder in folders], 1):
        with serving(bot) as http:
            assert http.post("/conversations").json()["actions"][0]["payload"]["message"] == f"Hi {price} 21 a #1"


def test_a_saved_or_added_article_is_searched_and_an_empty_one_is_named(follow, tmp_path):
    script = 'dialog main, do: say join(pluck(Knowledge.search("cost"), "text"), " ")'
    with follow(write(tmp_path / "bot", {"main.bubble": script, "help/a.md": "It costs $9."})) as dev:

        def found():
            return dev.http.post("/conversations").json()["actions"][-1]["payload"]["message"]

        with dev.reloads():
            dev.save("help/a.md", "It costs $4.")
        assert found() == "a\n\nIt costs $4."
        write(dev.folder, {"help/more/b.txt": ""})
        until(lambda: "help/more/b.txt:1:1: warning: the file gives no text" in dev.problems())
