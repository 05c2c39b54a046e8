"""An upload is kept once, apart from its conversation's actions and state."""

import base64
import json
from urllib.parse import parse_qs

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard import Bot, ToolRegistry
from cuecard.cli import main
from cuecard.errors import NotFoundError, UsageError
from cuecard.storage import open_database
from cuecard.storage.copying import copy
from tests.support.postgres import empty_store

PHOTO = bytes(range(256)) * 1000
URL = f"data:image/png;base64,{base64.b64encode(PHOTO).decode()}"
KEEPING = """
dialog attachment: :image do
  user.photo = attachment.url
  remember user.photo
  say attachment.url
end
dialog __unknown__, do: perform keep(photo: user.photo)
"""


@pytest.fixture
def load(tmp_path):
    def load(store, source=KEEPING):
        tools = ToolRegistry()
        tools.add("keep", "Keep a photo", {"photo": "string"}, lambda arguments: load.kept.append(arguments.photo))
        (tmp_path / "bot.bubble").write_text(f"dialog main, do: started = true\n{source}")
        return Bot.load(tmp_path / "bot.bubble", store=store, tools=tools)

    load.kept = []
    return load


def attach(conversation, url=URL):
    return conversation.deliver("user_attachment", {"type": "image", "url": url})[0].payload.message


def stored_bytes(database, table, column):
    with database.transaction(write=False) as connection:
        return connection.execute(f"SELECT coalesce(sum(length({column})), 0) FROM {table}").fetchone()[0]


def test_it_is_stored_once_and_nowhere_else(load, database):
    conversation = load(database).conversation()
    (url,) = {attach(conversation) for _ in range(3)}
    assert conversation.upload(url).content == PHOTO
    assert stored_bytes(database, "uploads", "content") == len(PHOTO)
    for table, column in ("actions", "body"), ("inbox", "body"), ("conversations", "state"), ("entries", "value"):
        assert stored_bytes(database, table, column) < 2000


def test_a_task_gets_the_content_in_any_conversation_of_its_user(load, database):
    bot = load(database)
    url = attach(bot.conversation(user_id="ann"))
    bot.conversation(user_id="ann").send("Keep it")
    assert load.kept == [URL]
    for other in bot.conversation(user_id="bob"), bot.conversation():
        other.start()
        with pytest.raises(NotFoundError):
            other.upload(url)


def test_a_back_end_gets_the_content_where_a_whole_value_is_the_address(load):
    source = """
    dialog attachment: :image do
      http_post "https://shop.test/", json: %{photo: attachment.url, link: "https://chat.test/c/#{attachment.url}"}
      http_post "https://shop.test/", form: %{photo: attachment.url, size: 1}
      http_post "https://shop.test/", body: attachment.url
      say attachment.url
    end"""

    class Backends:
        async def fetch(self, request):
            bodies.append(request.body)
            return {"status_code": 200, "headers": {}, "body": ""}

    bot, bodies = load(None, source), []
    bot.backends = Backends()
    url = attach(bot.conversation())
    assert json.loads(bodies[0]) == {"photo": URL, "link": f"https://chat.test/c/{url}"}
    assert (parse_qs(bodies[1]), bodies[2]) == ({"photo": [URL], "size": ["1"]}, URL)


@pytest.mark.parametrize("erasing", [["delete", "chat"], ["erase-user", "ann"]])
def test_it_is_exported_and_erased_with_its_conversation(load, location, erasing):
    def run(*arguments):
        result = CliRunner().invoke(main, ["conversations", *arguments, "--db", location], input="y\n")
        assert result.exit_code == 0, result.output
        return result.stdout

    url = attach(load(location).conversation("chat", user_id="ann"))
    assert json.loads(run("export"))["uploads"] == {url: URL}
    run(*erasing)
    assert stored_bytes(open_database(location), "uploads", "content") == 0


def test_it_is_copied_to_postgres(load, tmp_path, server_url):
    source, target = open_database(tmp_path / "chats.db"), open_database(empty_store(server_url))
    url = attach(load(source).conversation("chat"))
    copy(source, target)
    assert load(target).conversation("chat").upload(url).content == PHOTO


def test_any_content_comes_back_as_it_was_sent(load):
    conversation = load(None).conversation()

    @settings(max_examples=25)
    @given(st.binary(max_size=50))
    def check(content):
        encoded = base64.encodebytes(content).decode(), "".join(f"%{byte:02x}" for byte in content)
        for url in f"DATA:audio/webm;codecs=opus;base64,{encoded[0]}", f"data:audio/webm,{encoded[1]}":
            upload = conversation.upload(attach(conversation, url))
            assert (upload.content_type, upload.content) == ("audio/webm", content)

    check()
    assert conversation.upload(URL).content == PHOTO  # as storage format 1 has it


@pytest.mark.parametrize("url", ["data:image/png", "data:image/png;base64,A", "data:;base64,!!!!"])
def test_a_broken_data_url_is_refused(load, url):
    with pytest.raises(UsageError, match="user_attachment cannot be taken"):
        attach(load(None).conversation(), url)
