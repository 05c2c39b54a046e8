"""A customer in the web chat and two operators in the console, on real servers that are killed."""

import json
from contextlib import ExitStack

from playwright.sync_api import expect

from cuecard.testing import call
from tests.support.browser import Chat, strict_page
from tests.support.console import SECRET, Console
from tests.support.provider import Provider
from tests.support.serving import Served

SCRIPT = """
dialog main do
  ask "How can I help?"
  _tools = [%{type: "dialog", dialog: "refund"}, %{type: "dialog", dialog: "person"}]
  agentloop(LLM.prompt(text: "system: Help.", tools: _tools))
end

declare dialog person, description: "Get a person"
dialog person, do: transfer_to_operator "Wants a person"

declare dialog refund, description: "Refund an order"
dialog refund do
  _order = ask "Which order?", expecting: "[number]"
  ask "Refund order #{_order}?", expecting: ["Yes", "No"]
  say "Order #{_order}: #{answer}."
end
"""

BEFORE_THE_CRASH = [
    *["How can I help?", "A person, please", "Is anyone there?", "Sam here.", "Anything else?"],
    *["A refund", "Which order?", "1042", "Refund order 1042?", "Kim here. Is it the lamp?", "Yes"],
]
DURING_THE_CRASH = ["Is it broken?", "It flickers"]
AFTER_THE_CRASH = ["We will repair it.", "Refund order 1042?", "No", "Order 1042: No.", "Goodbye."]


def test_a_transfer_a_takeover_in_a_handoff_a_crash_and_a_release(browser, location, tmp_path):
    (tmp_path / "bot.bubble").write_text(SCRIPT)
    with ExitStack() as stack:
        provider = stack.enter_context(Provider().script(call("person"), "Anything else?", call("refund"), "Goodbye."))
        env = {"CUECARD_DB": location, "CUECARD_BASE_URL": provider.url, "CUECARD_MODEL": "m"}
        env |= {"CUECARD_TOKEN_SECRET": SECRET, "CUECARD_SERVER_KEY": "k" * 40}
        count = 2 if location.startswith("postgres") else 1
        servers = [stack.enter_context(Served(tmp_path / "bot.bubble", "--public", env=env)) for _ in range(count)]
        customers_server, operators_server = servers[0], servers[-1]
        pages = [stack.enter_context(strict_page(browser)) for _ in range(3)]
        sam = Console(pages[0]).sign_in(operators_server.url, "Sam").shows("#inbox-note", "Nobody is waiting.")
        kim = Console(pages[1]).sign_in(operators_server.url, "Kim").shows("#inbox-note", "Nobody is waiting.")
        assert f"{operators_server.url}/console/" in operators_server.log

        # Both operators press the button, and Sam's request arrives first.
        pages[2].goto(customers_server.url)
        chat = Chat(pages[2]).bot("How can I help?").user("A person, please").shows("#log", "waiting for a person")
        chat.user("Is anyone there?")
        for operator in (sam, kim):
            operator.poll().shows("#arrival", "is waiting: Wants a person").open("Wants a person")
            operator.shows("#log", "Is anyone there?")
        delayed = []
        kim.page.route("**/takeover", lambda route: delayed.append(route))
        kim.click("Take over")
        sam.take_over()
        delayed.pop().continue_()
        kim.page.unroute("**/takeover")
        kim.shows("#problem", "Sam took this conversation first.").shows("#holder", "With Sam")
        expect(kim.button("Send reply")).to_be_disabled()
        sam.reply("Sam here.").shows("#log", "Sam here.").click("Release")

        # Kim steps in at an open question, so the customer's yes is for her.
        chat.bot("Anything else?").user("A refund").bot("Which order?").user("1042").bot("Refund order 1042?")
        kim.take_over().reply("Kim here. Is it the lamp?")
        chat.shows("#log", "Is it the lamp?").user("Yes")
        expect(kim.bubbles).to_have_text(BEFORE_THE_CRASH)

        for server in servers:
            server.kill()
        kim.reply("Is it broken?").shows("#outbox", "Not sent yet").poll().shows("#away", "The server is away")
        chat.user("It flickers")
        for server in servers:
            server.start()
        Console(chat.page).poll()
        kim.shows("#log", "Is it broken?").shows("#log", "It flickers").shows("#holder", "With you")
        expect(kim.page.locator("#away")).to_be_hidden()

        kim.reply("We will repair it.").shows("#log", "We will repair it.").click("Release")
        chat.shows("#log", "We will repair it.").bot("Refund order 1042?").click("No").bot("Goodbye.")

        said = [text.strip() for text in chat.bubbles.all_inner_texts()]
        during = said[len(BEFORE_THE_CRASH) : -len(AFTER_THE_CRASH)]
        assert sorted(during) == DURING_THE_CRASH
        assert said == BEFORE_THE_CRASH + during + AFTER_THE_CRASH
        sam.page.reload()
        for operator in (sam, kim):
            expect(operator.bubbles).to_have_text(said)
            expect(operator.page.locator("#outbox")).to_be_empty()
        assert len(provider.requests) == 4
        assert json.dumps('Human colleague "Kim": We will repair it.')[1:-1] in json.dumps(provider.requests[-1])
