"""The web chat under real fingers and on real networks. What depends on timing runs over a link with latency."""

import asyncio
import re
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from cuecard import Bot
from cuecard.errors import ProviderError
from cuecard.events import Text
from cuecard.server import create_app
from cuecard.server.access import Limits
from cuecard.testing import ScriptedModel
from tests.support.browser import Chat, mounted, over_slow_link, strict_page
from tests.support.serving import until

SCRIPT = Path(__file__).with_name("fingers.bubble")
LONG_REPLY = "".join(f"Paragraph {number} of a long reply.\n\n" for number in range(60))


class TroubledModel(ScriptedModel):
    """Until it has `recovered`, it does what the user last said: it hangs, stalls or is down."""

    def __init__(self):
        super().__init__()
        self.recovered, self.tries = threading.Event(), 0

    async def reply(self, request, emit=None):
        trouble, text = request.messages[-1].text, "Ready."
        self.tries += 1
        if trouble == "down" and not self.recovered.is_set():
            await asyncio.sleep(0.1)
            raise ProviderError("overloaded", status=503)
        if trouble in ("hang", "stall", "down"):
            text = LONG_REPLY if trouble == "stall" else "Back."
            if trouble == "stall":
                emit(Text(text))
            await asyncio.to_thread(self.recovered.wait, 60)
        return self.script(text).answer(request)


MODEL = TroubledModel()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    shutil.copy(SCRIPT, folder)
    (folder / "app.yaml").write_text('title: Lemon\ncolor: "#ffe14d"\nprofile_picture: logo.svg')
    (folder / "words.yaml").write_text("hello: {$i18n: true, en: Hello, nl: Hallo}")
    (folder / "logo.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="77" height="77"/>')
    with (
        Bot.load(folder, client=MODEL, model="m") as bot,
        mounted(create_app(bot, public=True, limits=Limits(backoff_seconds=0.2))) as url,
    ):
        yield url


@pytest.fixture
def model():
    MODEL.recovered.clear()
    MODEL.tries = 0
    yield MODEL
    MODEL.recovered.set()


@pytest.fixture(scope="module")
def page(browser):
    with strict_page(browser, viewport={"width": 360, "height": 640}) as page:
        page.clock.install()  # it runs as usual, and can be put forward
        yield page


@pytest.fixture(scope="module")
def link(page, shop):
    with over_slow_link(page, shop) as link:
        yield link


@pytest.fixture
def chat(page, link):
    """A new conversation on the one page that these tests share."""
    link.restore()
    page.unroute_all()
    page.clock.resume()
    page.clock.fast_forward(2000)  # past the guard of the last test's last tap
    chat = Chat(page).new_chat().bot("Hello.")
    page.clock.fast_forward(2000)
    return chat


def reload(page, link):
    latency, link.latency = link.latency, 0  # its scripts come at once, to save time
    page.reload()
    link.latency = latency


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def middle(locator):
    expect(locator).to_be_visible()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def said_until_end(chat):
    """All bubbles from the third on, once a last message has gone there and back, and so all before it."""
    chat.user("end")
    expect(chat.bubbles.filter(has_text="Got end")).to_be_visible()
    return [text for text in chat.bubbles.all_inner_texts()[2:] if text not in ("end", "Got end")]


def record_texts(page, selector):
    """Gives a function that lists each text that the element has had from now on."""
    texts = page.locator(selector).evaluate_handle("""node => {
        const texts = [node.textContent];
        const note = () => texts.at(-1) !== node.textContent && texts.push(node.textContent);
        new MutationObserver(note).observe(node, { childList: true, subtree: true, characterData: true });
        return texts;
    }""")
    return texts.json_value


# Trouble


@pytest.mark.parametrize("trouble", ["hang", "stall"])
def test_a_model_that_falls_silent_is_reported_in_the_conversation(chat, page, model, trouble):
    chat.user("agent").bot("Ready.").user(trouble)
    expect(page.locator("#draft" if trouble == "stall" else "#typing")).to_be_visible()
    page.clock.fast_forward(5000)
    expect(page.get_by_role("main")).to_contain_text("taking longer than usual", timeout=10_000)
    expect(page.locator("#connection")).to_have_text("Delayed")
    model.recovered.set()
    chat.shows("#connection", "Online")
    expect(page.get_by_role("main")).not_to_contain_text("taking longer")


def test_a_model_that_is_down_is_reported_steadily_while_the_server_tries_again(chat, page, model):
    chat.user("agent").bot("Ready.")
    headings = record_texts(page, "#connection")
    chat.user("down")
    until(lambda: model.tries >= 5)
    assert headings() == ["Online", "Delayed"]
    chat.shows("main", "We cannot answer just now")
    model.recovered.set()
    chat.bot("Back.").shows("#connection", "Online")
    expect(page.get_by_role("main")).not_to_contain_text("We cannot answer")


def test_a_message_that_no_turn_takes_up_is_reported_too(chat, page):
    page.route("**/inputs?*", lambda route: route.fulfill(status=202, json={}))
    with page.expect_response("**/inputs?*"):
        chat.user("one")
    until(lambda: page.clock.run_for(1000) or "taking longer" in page.get_by_role("main").inner_text())
    expect(page.get_by_text("Not sent yet")).to_have_count(0)


def test_a_frozen_server_is_noticed_by_its_silence(chat, page, link):
    link.freeze()
    page.clock.run_for(9000)
    expect(page.locator("#connection")).to_have_text("Reconnecting…", timeout=10_000)
    chat.shows("main", "There is no connection").user("one")
    link.restore()
    chat.bot("Got one").shows("#connection", "Online")
    expect(page.get_by_role("main")).not_to_contain_text("no connection")
    assert said_until_end(chat) == ["Got one"]


def test_seven_tabs_all_send_and_receive_and_outlast_the_one_that_has_the_stream(browser, shop):
    with strict_page(browser) as first:
        pages = [first, *(first.context.new_page() for _ in range(6))]
        for page in pages:
            page.goto(shop)
            Chat(page).bot("Hello.")
        for number, page in enumerate(pages):
            Chat(page).user(f"tab {number}").bot(f"Got tab {number}")
        pages.pop().close()
        Chat(first).user("last")
        said = [*(f"tab {number}" for number in range(7)), "last"]
        for page in pages:
            expect(page.locator("#log .bot .bubble")).to_have_text(["Hello.", *(f"Got {text}" for text in said)])


# Taps


def test_a_double_tap_buys_once_and_shows_that_it_was_taken(chat, page):
    chat.user("shop")
    spot = middle(button(page, "Add kettle"))
    page.mouse.dblclick(*spot, delay=20)
    assert said_until_end(chat) == ["Added a kettle."]
    page.clock.fast_forward(2000)
    chat.click("Add kettle")
    expect(button(page, "Add kettle")).to_have_attribute("data-tap", "taken")
    chat.bot("Added a kettle.")


def test_a_key_that_is_held_down_buys_once(chat, page):
    chat.user("shop")
    button(page, "Add kettle").focus()
    page.keyboard.down("Enter")
    chat.bot("Added a kettle.")
    until(lambda: page.clock.fast_forward(1000) or not button(page, "Add kettle").get_attribute("data-tap"))
    page.keyboard.down("Enter")  # as a keyboard repeats it
    page.keyboard.up("Enter")
    assert said_until_end(chat) == ["Added a kettle."]


def test_a_second_tap_does_not_land_on_the_next_question(chat, page):
    chat.user("filler\n" * 30).user("order").bot("Wrap it?")  # with a full screen, each Yes is on the same spot
    spot = middle(button(page, "Yes"))
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)  # so that a slow machine makes no slow finger
    page.mouse.click(*spot)
    chat.bot("Insure it?")
    page.clock.run_for(250)
    assert until(lambda: middle(button(page, "Yes")) == pytest.approx(spot, abs=10))
    page.mouse.click(*spot)
    page.clock.resume()
    assert said_until_end(chat).count("Yes") == 1
    chat.click("No").bot("Insured: No.")


def test_taps_without_a_connection_are_one_purchase_even_across_a_reload(chat, page, link):
    chat.user("shop")
    spot = middle(button(page, "Add kettle"))
    page.route("**/inputs?*", lambda route: route.abort())
    for _ in range(3):
        page.mouse.click(*spot)
        page.clock.fast_forward(2000)
    reload(page, link)
    page.mouse.click(*middle(button(page, "Add kettle")))
    state = button(page, "Add kettle").get_attribute("data-tap")
    page.unroute("**/inputs?*")
    assert (said_until_end(chat), state) == (["Added a kettle."], "pending")


def test_a_second_tap_for_the_location_answers_nothing(chat, page):
    page.evaluate("() => { window.asked = []; navigator.geolocation.getCurrentPosition = (give) => asked.push(give) }")
    give = "asked.shift()?.({ coords: { latitude: 1, longitude: 2 } })"
    chat.user("route")
    states = []
    for name, following in [("Use my location", "Via?"), ("Use my location", "To?"), ("Location", "Back to?")]:
        for _ in range(2):
            page.mouse.click(*middle(button(page, name)))
            page.clock.fast_forward(2000)
        states.append(button(page, name).get_attribute("data-tap"))
        page.evaluate(give)
        chat.bot(following)
        page.evaluate(give)
        page.clock.fast_forward(2000)
    assert said_until_end(chat)[:6] == ["From?", "1, 2", "Via?", "1, 2", "To?", "Back to?"]
    chat.bot("Back to?")
    assert states == ["pending"] * 3


def test_a_tap_that_another_device_has_overtaken_is_refused(chat, page, link, shop):
    chat.user("order").bot("Wrap it?")
    id = page.evaluate("JSON.parse(localStorage['cuecard /help/ id'])")
    link.freeze()
    assert page.request.post(f"{shop}conversations/{id}/messages", data={"text": "No"}).ok
    chat.click("Yes")
    link.restore()
    chat.shows("#notice", "no longer available").bot("Insure it?").click("No").bot("Insured: No.")


def test_a_visitor_can_press_event_buttons_that_have_no_type(chat):
    chat.user("untyped").click("Add mug").shows("#log", "Added a mug.")
    chat.click("Add pillow").shows("#log", "Added a pillow.")


def test_a_postback_shows_its_title_and_answers_no_question(chat, page):
    chat.user("name").bot("Your name?").click("Track")
    expect(chat.bubbles).to_have_text(["Hello.", "name", "Your name?", "Track", "On its way.", "Your name?"])
    chat.user("Ann").bot("Hello Ann.")


# Endings


def test_typing_on_while_the_chat_ends_loses_nothing(chat, page):
    chat.user("bye")
    page.keyboard.type("One")
    chat.shows("#ended", "has ended")
    page.keyboard.type(" more thing\n")
    expect(chat.bubbles).to_have_text(["Hello.", "bye", "Goodbye."])
    expect(chat.box).to_have_value("One more thing")
    chat.click("Start again").bot("Hello.").click("Send").bot("Got One more thing")


def test_a_space_just_after_the_ending_presses_nothing(chat, page):
    chat.user("bye").shows("#ended", "has ended")
    page.keyboard.type(" \n")
    expect(chat.bubbles).to_have_text(["Hello.", "bye", "Goodbye."])


def test_thanks_that_cross_the_goodbye_do_not_restart_the_bot(chat, page, link):
    link.freeze()
    chat.user("bye").user("Thanks!")
    link.restore()
    chat.shows("#log", "Thanks!")
    reload(page, link)
    chat.shows("#ended", "has ended")
    expect(chat.bubbles).to_have_text(["Hello.", "bye", "Goodbye.", "Thanks!"])


def test_new_chat_asks_first_and_leaves_nothing_of_the_last_person_in_any_tab(browser, shop):
    with strict_page(browser) as page:
        page.goto(shop)
        chat = Chat(page).bot("Hello.").user("one").bot("Got one")
        chat.box.fill("my card number is")
        (other := page.context.new_page()).goto(shop)
        expect(Chat(other).box).to_have_value("my card number is")
        opened = []
        page.context.on("request", lambda request: "conversations?" in request.url and opened.append(request))

        chat.click("New chat").click("Keep this chat").bot("Got one")
        chat.click("New chat").click("Start new chat")
        for tab in (chat, Chat(other)):
            expect(tab.bubbles).to_have_text(["Hello."])
            expect(tab.box).to_have_value("")
        assert len(opened) == 1


# The view


def test_the_view_stays_where_it_is_when_a_long_reply_ends(chat, page, model):
    chat.user("agent").bot("Ready.").user("stall")
    expect(page.get_by_text("Paragraph 59 ")).to_be_in_viewport()
    page.mouse.move(180, 300)
    page.mouse.wheel(0, -900)
    line = page.get_by_text("Paragraph 30 ").locator("visible=true")
    expect(line).to_be_in_viewport()
    page.wait_for_timeout(200)  # for the wheel to come to rest
    before = line.bounding_box()["y"]
    model.recovered.set()
    chat.shows("#log", "Paragraph 59")
    expect(page.locator("#draft")).to_be_hidden()
    assert line.bounding_box()["y"] == pytest.approx(before, abs=1)


def test_quick_replies_outlast_an_early_message_and_a_reload(chat, page, link):
    link.freeze()
    chat.user("menu").user("hmm")
    link.restore()
    expect(chat.bubbles).to_have_text(["Hello.", "menu", "Pick one.", "hmm"])
    reload(page, link)
    chat.click("Tea").bot("Got Tea")


def test_a_message_says_that_it_is_not_sent_yet(chat, page, link):
    link.cut()
    chat.user("one").shows("#outbox", "Not sent yet")
    link.restore()
    chat.bot("Got one")
    expect(page.get_by_text("Not sent yet")).to_have_count(0)


def test_an_unsent_message_of_the_released_page_is_sent(chat, page, link):
    unsent = [{"id": "1-2-3-4", "type": "user_message", "payload": {"text": "one"}, "seen": 1}]
    page.evaluate("unsent => localStorage['cuecard /help/ outbox'] = JSON.stringify(unsent)", unsent)
    reload(page, link)
    chat.bot("Got one")


def test_a_message_says_that_it_is_too_long_even_for_a_trusted_caller(browser):
    with (
        Bot.load(SCRIPT, client=MODEL, model="m") as bot,
        mounted(create_app(bot)) as url,
        strict_page(browser) as page,
    ):
        page.goto(url)
        chat = Chat(page).bot("Hello.").user("x" * 100_001).shows("#notice", "too long")
        expect(chat.box).to_have_value("x" * 100_001)


# Language, looks and ratings


def test_the_page_speaks_the_browsers_language_and_tells_the_bot(browser, shop):
    with strict_page(browser, locale="nl-BE", timezone_id="Europe/Brussels") as page:
        page.goto(shop)
        expect(page.locator("html")).to_have_attribute("lang", "nl")
        page.get_by_role("textbox", name="Bericht").fill("me")
        page.keyboard.press("Enter")
        Chat(page).shows("#log", "nl_BE in Europe/Brussels")
        page.get_by_role("textbox", name="Bericht").fill("bye")
        Chat(page).click("Versturen").shows("#ended", "Dit gesprek is beëindigd.").shows("#log", "U:bye")


def test_a_browser_in_a_language_that_the_bot_lacks_is_understood_in_the_bots(browser, shop):
    with strict_page(browser, locale="ja") as page:
        page.goto(shop)
        Chat(page).shows("#log", "Hello.").box.fill("party")
        page.keyboard.press("Enter")
        Chat(page).shows("#log", "How many?").box.fill("there are four of us")
        page.keyboard.press("Enter")
        Chat(page).shows("#log", "A party of 4.")


def test_a_language_tag_that_is_not_well_formed_is_passed_over(browser, shop):
    with strict_page(browser) as page:
        page.add_init_script("Object.defineProperty(navigator, 'language', { value: 'en-US@posix' })")
        page.goto(shop)
        expect(page.locator("#log")).to_contain_text("Hello.")


def test_every_word_is_in_all_six_languages_with_the_same_values(chat, page):
    files = (Path(create_app.__code__.co_filename).parent / "web" / "words").glob("*.js")
    tables = [page.evaluate("name => import(`./words/${name}`).then(words => words.default)", f.name) for f in files]
    keys = [key for table in tables for key in table]
    assert len(keys) == len(set(keys)) > 30
    for key, texts in (item for table in tables for item in table.items()):
        assert list(texts) == ["en", "nl", "de", "fr", "es", "pt"], key
        assert len({frozenset(re.findall(r"\{\w+\}", text)) for text in texts.values()}) == 1, key


def contrast(*colors):
    """As WCAG 2 defines it, for two colours like `rgb(1, 2, 3)`."""

    def luminance(color):
        scale = 1 if color.startswith("color(srgb") else 255
        levels = [float(level) / scale for level in re.findall(r"[\d.]+", color)[:3]]
        red, green, blue = (one / 12.92 if one <= 0.04045 else ((one + 0.055) / 1.055) ** 2.4 for one in levels)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue

    darker, lighter = sorted(map(luminance, colors))
    return (lighter + 0.05) / (darker + 0.05)


RESOLVE_COLORS = """async (colors) => {
    const { palette } = await import("./chat/colors.js");
    const probe = document.body.appendChild(document.createElement("p"));
    const resolve = (name) => ((probe.style.color = `var(--${name})`), getComputedStyle(probe).color);
    return colors.map((color) => {
        for (const entry of Object.entries(palette(color))) document.documentElement.style.setProperty(...entry);
        const pairs = [["on-fill", "fill"], ...["page", "raised", "soft", "tint"].map((name) => ["accent", name])];
        return pairs.map((pair) => pair.map(resolve));
    });
}"""


def test_the_bots_colour_and_picture_show_and_text_is_readable_on_any_colour(chat, page):
    chat.user("one").bot("Got one").shows("h1", "Lemon")
    expect(page.locator(".user .bubble")).to_have_css("background-color", "rgb(255, 225, 77)")
    expect(page.locator(".user .bubble")).to_have_css("color", "rgb(0, 0, 0)")
    expect(page.locator("header img")).to_have_js_property("naturalWidth", 77)
    colors = [f"#{red}{green}{blue}" for red in "0378cf" for green in "0378cf" for blue in "0378cf"]
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        for color, pairs in zip(colors, page.evaluate(RESOLVE_COLORS, colors), strict=True):
            assert min(contrast(*pair) for pair in pairs) >= 4.5, (scheme, color)


def test_a_rating_is_kept_changed_and_taken_back(chat, page, link, shop):
    path = f"{shop}conversations/{page.evaluate('JSON.parse(localStorage[`cuecard /help/ id`])')}/ratings"
    up, down = button(page, "Helpful"), button(page, "Not helpful")
    up.click()
    until(lambda: page.request.get(path).json() == {"1": "up"})
    reload(page, link)
    expect(up).to_have_attribute("aria-pressed", "true")
    down.press("Enter")
    until(lambda: page.request.get(path).json() == {"1": "down"})
    down.press("Enter")
    until(lambda: page.request.get(path).json() == {})

    page.route("**/ratings", lambda route: route.abort())
    up.press("Enter")
    chat.shows("#notice", "could not be saved")
    expect(up).to_have_attribute("aria-pressed", "false")
