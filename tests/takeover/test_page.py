"""The web chat while a person has the conversation."""

from playwright.sync_api import expect

from cuecard import Bot
from cuecard.server import create_app
from tests.support.browser import Chat, mounted, strict_page

SCRIPT = """
dialog main do
  ask "Refund it?", expecting: ["Yes", "No"]
  transfer_to_operator "Refund"
  ask "Anything else?"
end
"""


def test_the_customer_sees_who_is_there(browser, tmp_path):
    (tmp_path / "main.bubble").write_text(SCRIPT)
    with (
        Bot.load(tmp_path) as bot,
        mounted(create_app(bot)) as url,
        strict_page(browser) as page,
    ):
        page.goto(url)
        chat = Chat(page).bot("Refund it?")
        [listed] = page.request.get(f"{url}operator/inbox?view=all").json()["conversations"]

        def operator(what, **body):
            assert page.request.post(f"{url}conversations/{listed['id']}/{what}", data={"name": "<b>Sam"} | body).ok

        operator("takeover")
        chat.shows("#log", "You are now talking to <b>Sam.")
        expect(chat.offers).to_be_empty()
        operator("notes", text="Internal")
        operator("reply", text="Is it the lamp?")
        expect(page.locator("#log .row.operator")).to_have_text("<b>SamIs it the lamp?")
        chat.user("yes").shows("#log .row.user", "yes")
        operator("release")
        chat.bot("Refund it?").click("Yes").shows("#log", "You are waiting for a person.")
        page.reload()
        notices = [
            "You are now talking to <b>Sam.",
            "You are back with the assistant.",
            "You are waiting for a person.",
        ]
        expect(page.locator(".presence")).to_have_text(notices)
        expect(page.locator("#log")).not_to_contain_text("Internal")
