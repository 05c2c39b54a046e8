"""The console as an operator sees it."""

from playwright.sync_api import expect

from cuecard.server.tokens import Tokens

SECRET = "a-secret-that-is-long-enough-for-tokens"


def operator_token(name, seconds=3600):
    return Tokens(SECRET).sign_operator(name, seconds)


class Console:
    def __init__(self, page):
        self.page, self.entries = page, page.locator("#entries a")
        self.bubbles = page.locator("#log .bubble")
        self.reply_box = page.get_by_role("textbox", name="Reply to the customer")
        self.note_box = page.get_by_role("textbox", name="Note for operators")

    def enter(self, text, label="Operator token"):
        self.page.get_by_label(label).fill(text)
        self.page.keyboard.press("Enter")
        return self

    def sign_in(self, url, name):
        self.page.goto(f"{url.rstrip('/')}/console/")
        return self.enter(operator_token(name)).shows("#operator", name)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def click(self, name):
        self.button(name).click()
        return self

    def view(self, name):
        self.page.locator("#views").get_by_role("button", name=name).click()
        return self

    def open(self, text):
        self.entries.filter(has_text=text).click()
        expect(self.bubbles.first).to_be_visible()
        return self

    def take_over(self):
        return self.click("Take over").shows("#holder", "With you")

    def reply(self, text):
        self.reply_box.fill(text)
        self.reply_box.press("Enter")
        return self

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text, use_inner_text=True)
        return self

    def poll(self):
        """Have the page ask the server now, as it does when the network is back, and not at its next tick."""
        self.page.evaluate("dispatchEvent(new Event('online'))")
        return self
