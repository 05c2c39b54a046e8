"""What a browser may keep of the chat's own files, and how it learns of them."""

import re

import pytest
from starlette.testclient import TestClient

from cuecard import Bot
from cuecard.server import create_app

SHOP = "https://shop.test"


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    (script := tmp_path_factory.mktemp("bot") / "main.bubble").write_text('dialog main, do: say "Hello."')
    with (
        Bot.load(script) as bot,
        TestClient(create_app(bot, key="k" * 32, allow_origins=[SHOP]), "http://localhost") as http,
    ):
        yield http


@pytest.mark.parametrize("path", ["/", "/console/", "/erase.html", "/widget.js"])
def test_the_files_that_a_page_names_are_kept_for_good_and_need_no_key(http, path):
    page = http.get(path)
    assert page.headers["cache-control"] == ("no-cache" if path.endswith(".js") else "no-store")
    addresses = re.findall(r'"(?:\.\./)?(assets/[^"]+)"', page.text)
    assert addresses
    for address in addresses:
        file = http.get(address)
        assert (file.status_code, file.headers["cache-control"]) == (200, "public, max-age=31536000, immutable")
        assert "Origin" in file.headers["vary"]  # or the frame's copy would be used for the host page


def test_another_releases_page_gets_files_that_it_does_not_keep(http):
    file = http.get("/assets/0123456789abcdef/chat.js")
    assert (file.text, file.headers["cache-control"]) == (http.get("/chat.js").text, "no-store")


def test_the_widget_is_checked_at_each_use_and_sent_once(http):
    first = http.get("/widget.js", headers={"Accept-Encoding": "identity"})
    again = http.get("/widget.js", headers={"If-None-Match": first.headers["etag"]})
    older = http.get("/widget.js", headers={"If-None-Match": 'W/"older"'})
    assert (again.status_code, again.content) == (304, b"")
    assert (older.status_code, older.text, older.headers["content-encoding"]) == (200, first.text, "gzip")
    assert "content-encoding" not in first.headers


@pytest.mark.parametrize("name", ["index.html", "inspector/inspector.js", "%2e%2e/assets.py", "missing.js"])
def test_only_the_chats_scripts_and_styles_are_assets(http, name):
    refusal = http.get(f"/assets/1/{name}")
    assert (refusal.status_code, refusal.headers["cache-control"]) == (404, "no-store")


def test_nothing_of_a_conversation_is_kept(http):
    key = {"Authorization": f"Bearer {'k' * 32}"}
    opened = http.post("/conversations", json={}, headers=key)
    actions = http.get(f"/conversations/{opened.json()['id']}/actions", headers=key)
    for response in (opened, actions, http.get("/about", headers=key), http.get("/about")):
        assert response.headers["cache-control"] == "no-store"
