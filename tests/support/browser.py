"""Debian's Chromium under Playwright, and the web chat as its user sees it."""

import mimetypes
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.link import Link
from tests.support.programs import require

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@contextmanager
def chromium():
    path = require("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET.split(), "--disable-sync"])


@contextmanager
def over_slow_link(page, url):
    """Open `url` over a `Link` with 60 ms of latency, and give the link, which can be frozen and cut."""
    with Link(url) as link:
        page.goto(link.url)
        yield link


class Chat:
    """`page` is a page, or the frame that holds the chat."""

    def __init__(self, page):
        self.page, self.box = page, page.get_by_role("textbox", name="Message")
        self.bubbles, self.offers = page.locator("#log .bubble"), page.locator("#offers")

    def user(self, text):
        self.box.fill(text)
        self.box.press("Enter")
        return self

    def bot(self, text):
        expect(self.page.locator("#log .row").last).to_have_text(f"Assistant:{text}")
        return self

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        return self

    def upload(self, button, name, content):
        with self.page.expect_file_chooser() as chooser:
            self.click(button)
        chooser.value.set_files({"name": name, "mimeType": mimetypes.guess_type(name)[0], "buffer": content})
        return self

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)
        return self

    def links(self):
        return self.page.locator("#log a").evaluate_all("links => links.map(link => link.href)")
