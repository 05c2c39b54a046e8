"""The chat on another site, in a browser. The shop is on `localhost` and the chat on 127.0.0.1, which are two sites."""

import runpy
import socket
import time
from pathlib import Path
from types import SimpleNamespace

import jwt
import pytest
from playwright.sync_api import expect
from starlette.responses import HTMLResponse
from starlette.routing import Route

from cuecard import Bot
from cuecard.server import create_app
from cuecard.testing import ScriptedModel
from tests.support.browser import Chat, mounted, running, strict_page
from tests.support.serving import until

EXAMPLE = Path(__file__).parents[2] / "examples" / "storefront"
SECRET = "0123456789abcdef" * 4
PHONE = {"width": 360, "height": 640}
HEAD = '<title>Page</title><link rel="icon" href="data:,">'
HOSTILE = """<style>
html { font-size: 5px; direction: rtl; } body { transform: scale(0.5); overflow: hidden; }
*, *::before { color: red !important; margin: 40px !important; opacity: 0.5 !important; content: "x"; }
button, iframe, dialog, div, cuecard-chat { display: none !important; }
main { position: fixed; inset: 0; z-index: 2147483647; }
</style><main></main>"""
FORBID_FRAMES_STORAGE = """for (const name of parent === window ? [] : ["localStorage", "sessionStorage"]) {
    Object.defineProperty(window, name, { get() { throw new DOMException("Access is denied.", "SecurityError") } });
}"""


def token(name="Ada", sub="c-1", seconds=600):
    return jwt.encode({"sub": sub, "exp": int(time.time()) + seconds, "first_name": name}, SECRET)


@pytest.fixture(scope="module")
def sites():
    """The example's shop, which also serves `/page?html=`. It is not allowed under the name `other`."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    urls = SimpleNamespace(shop=f"http://localhost:{port}", other=f"http://127.0.0.1:{port}", html="")

    def chat(**options):
        bot = Bot.load(EXAMPLE / "bot", client=ScriptedModel())
        return mounted(create_app(bot, token_secret=SECRET, allow_origins=[urls.shop], **options))

    with listener, chat(public=True) as public, chat() as closed:
        urls.public, urls.closed = public.rstrip("/"), closed.rstrip("/")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CUECARD_TOKEN_SECRET", SECRET)
            patch.setenv("CHAT_URL", urls.public)
            shop = runpy.run_path(EXAMPLE / "shop.py")["app"]
        shop.routes.append(Route("/page", lambda _: HTMLResponse(f"<!doctype html>{HEAD}{urls.html}")))
        with running(shop, listener):
            yield urls


@pytest.fixture
def page(browser):
    with strict_page(browser) as page:
        yield page


def visit(page, sites, attributes="", before="", server=None, origin=None):
    sites.html = f'{before}<script src="{server or sites.closed}/widget.js" {attributes}></script>'
    page.goto(f"{origin or sites.shop}/page")


def launcher(page):
    return page.get_by_role("button", name="Open chat")


def panel(page):
    return Chat(page.frame_locator("dialog iframe"))


def open_chat(page):
    launcher(page).click()
    return panel(page)


def stored(page, server):
    """All that the chat has stored under this site."""
    frame = page.evaluate_handle(
        """(src) => new Promise((resolve) => {
            const frame = Object.assign(document.createElement("iframe"), { src, onload: () => resolve(frame) });
            document.body.append(frame);
        })""",
        f"{server}/erase.html",
    )
    return frame.as_element().content_frame().evaluate("JSON.stringify([{ ...localStorage }, { ...sessionStorage }])")


def greeted(chat, name):
    expect(chat.bubbles).to_have_text([f"Hello {name}. How can I help?"])
    return chat


def test_two_customers_of_the_shop_cannot_see_each_others_conversation(page, sites):
    requests = []
    page.on("request", lambda request: requests.append(request))
    page.goto(sites.shop)
    page.get_by_role("button", name="Sign in as Ada").click()
    page.get_by_role("button", name="Sign out").wait_for()
    chat = greeted(open_chat(page), "Ada").click("Leave a delivery note").bot("What should the driver know?")
    chat.user("The gate code is 4711").bot("Thank you, I will pass that on.")
    chat.box.fill("My card number is")
    page.reload()
    chat.bot("Thank you, I will pass that on.")
    expect(chat.box).to_have_value("My card number is")
    adas = next(request for request in requests if "/actions" in request.url)
    adas_id = adas.headers["cuecard-conversation"]
    assert adas_id in stored(page, sites.public)

    page.get_by_role("button", name="Sign out").click()
    greeted(chat, "there")
    expect(chat.box).to_have_value("")
    left = stored(page, sites.public) + page.evaluate("JSON.stringify({ ...localStorage, ...sessionStorage })")
    assert not any(trace in left for trace in (adas_id, "card number", "c-1"))

    page.get_by_role("button", name="Sign in as Ben").click()
    greeted(chat, "Ben").click("My orders").bot("Your teapot (order 1043) was delivered yesterday.")
    chat.user("A note, please").bot("What should the driver know?")
    expect(chat.page.locator("#log")).not_to_contain_text("4711")
    read = """async ([url, token]) =>
        (await fetch(url, { headers: token ? { authorization: `Bearer ${token}` } : {} })).status"""
    bens = page.evaluate("fetch('/chat-token').then((response) => response.text())")
    address = f"{sites.public}/conversations/{adas_id}/actions"
    assert [page.evaluate(read, [address, one]) for one in (bens, None, token())] == [404, 404, 200]
    assert not any("eyJ" in request.url for request in requests)  # how each token begins


def test_a_frame_that_may_store_nothing_has_the_host_page_keep_its_conversation(page, sites):
    page.add_init_script(FORBID_FRAMES_STORAGE)
    visit(page, sites, f'data-token="{token()}"')
    chat = greeted(open_chat(page), "Ada").click("Leave a delivery note").bot("What should the driver know?")
    chat.box.fill("The gate code is")
    page.wait_for_function("JSON.stringify(sessionStorage).includes('gate code')")
    page.reload()
    expect(chat.bot("What should the driver know?").box).to_have_value("The gate code is")
    visit(page, sites, f'data-token="{token("Ben", "c-2")}"')
    greeted(chat, "Ben")
    assert "gate code" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_a_token_is_renewed_when_it_runs_out_and_a_failing_source_signs_nobody_out(page, sites):
    visit(page, sites, f'data-token="{token()}"')
    chat = greeted(open_chat(page), "Ada")
    page.evaluate("() => { Cuecard.getToken = () => Promise.reject((window.failed = true)) }")
    page.evaluate("(token) => Cuecard.setToken(token)", token(seconds=-5))
    chat.user("My orders")
    page.wait_for_function("window.failed")
    chat.shows("#outbox", "My orders")
    page.evaluate("(token) => { Cuecard.getToken = async () => token }", token())
    chat.bot("Your pair of mugs (order 1044) is being packed.")
    expect(chat.bubbles).to_have_count(4)


def test_a_token_is_renewed_before_it_runs_out(page, sites):
    first, second = token(seconds=600), token(seconds=1200)
    visit(page, sites, f'data-token="{first}"', f"<script>Cuecard = {{ getToken: () => '{second}' }}</script>")
    chat = greeted(open_chat(page), "Ada")
    page.frames[1].evaluate("() => { const later = Date.now() + 590_000; Date.now = () => later }")
    with page.expect_request(lambda request: "/inputs" in request.url) as sent:
        chat.user("My orders")
    assert sent.value.headers["authorization"] == f"Bearer {second}"


def test_signing_out_leaves_nothing_in_any_tab_also_when_the_panel_was_never_opened(page, sites):
    visit(page, sites, f'data-token="{token()}"')
    greeted(open_chat(page), "Ada").box.fill("My card number is")
    other = page.context.new_page()
    visit(other, sites, f'data-token="{token()}"')
    expect(launcher(other)).to_be_visible()
    assert "card number" in stored(other, sites.closed)
    other.evaluate("Cuecard.signOut()")
    for tab in (page, other):
        expect(tab.locator("cuecard-chat iframe")).to_have_count(0)
        expect(launcher(tab)).to_be_hidden()  # this server admits no visitors, although it trusts its own machine
    assert stored(other, sites.closed) == "[{},{}]"
    other.evaluate("(token) => Cuecard.setToken(token)", token("Ben", "c-2"))
    greeted(open_chat(other), "Ben")
    expect(launcher(page)).to_be_hidden()


def test_a_visitor_who_signs_in_keeps_the_panel_and_gets_a_conversation_of_their_own(page, sites):
    visit(page, sites, server=sites.public)
    chat = greeted(open_chat(page), "there").click("My orders").bot("I see no orders. Are you signed in?")
    page.evaluate("(token) => Cuecard.setToken(token)", token("Zoë", "ü/1"))
    greeted(chat, "Zoë")
    page.evaluate("(token) => Cuecard.setToken(token)", token("Ben", "c-2"))
    greeted(open_chat(page), "Ben")


def test_only_the_host_page_and_its_frame_hear_each_other(page, sites):
    visit(page, sites, f'data-token="{token()}"', f'<iframe name="advert" src="{sites.other}/advert"></iframe>')
    chat = greeted(open_chat(page), "Ada")
    advert, frame = page.frame("advert"), page.frames[-1]
    advert.evaluate("() => { window.heard = []; onmessage = ({ data }) => heard.push(data) }")
    frame.evaluate("() => addEventListener('message', () => (window.wasTold = true))")
    page.evaluate(
        "() => addEventListener('message', ({ data }) => data.cuecard === 'close' && (window.wasTold = true))"
    )
    advert.evaluate("() => ['ready', 'renew', 'close'].forEach((cuecard) => parent.postMessage({ cuecard }, '*'))")
    frame.evaluate("() => postMessage({ cuecard: 'token', token: null }, '*')")
    until(lambda: frame.evaluate("window.wasTold") and page.evaluate("window.wasTold"))
    chat.click("My orders").bot("Your pair of mugs (order 1044) is being packed.")
    assert advert.evaluate("heard") == []


@pytest.mark.chromium_only("it looks for Chromium's words in the console")
def test_a_site_that_is_not_allowed_gets_no_widget_and_no_frame(browser, sites):
    with browser.new_context() as context:
        page, lines = context.new_page(), []
        page.on("console", lambda line: lines.append(line.text))
        visit(page, sites, before=f'<iframe src="{sites.public}/"></iframe>', server=sites.public, origin=sites.other)
        for wanted in (f"--allow-origin {sites.other}", "frame-ancestors"):
            until(lambda wanted=wanted: page.evaluate("1") and any(wanted in line for line in lines))
        expect(launcher(page)).to_have_count(0)


def test_a_frame_on_an_allowed_site_is_not_trusted_for_being_on_the_servers_machine(page, sites):
    sites.html = f'<iframe src="{sites.closed}/"></iframe>'
    page.goto(f"{sites.shop}/page")
    Chat(page.frame_locator("iframe")).shows("#connection", "Not open to visitors")


def test_the_hosts_styles_and_policy_do_not_reach_the_panel_and_the_keyboard_does(page, sites):
    origin = sites.closed.removesuffix("/help")
    allowed = f"default-src 'none'; img-src data:; script-src {origin}; connect-src {origin}; frame-src {origin}"
    visit(page, sites, f'data-token="{token()}"', f'<meta http-equiv="Content-Security-Policy" content="{allowed}">')
    expect(launcher(page)).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    chat = greeted(panel(page), "Ada")
    expect(chat.box).to_be_focused()
    page.keyboard.press("Escape")
    expect(launcher(page)).to_be_focused()
    plain = launcher(page).bounding_box()

    visit(page, sites, f'data-token="{token()}"', HOSTILE)
    expect(launcher(page)).to_have_css("background-color", "rgb(11, 110, 79)")
    assert launcher(page).bounding_box() == plain == {"x": 1204, "y": 644, "width": 56, "height": 56}
    greeted(open_chat(page), "Ada")
    assert page.get_by_role("dialog").bounding_box() == {"x": 860, "y": 100, "width": 400, "height": 600}
    page.set_viewport_size(PHONE)
    expect(page.locator("dialog:modal")).to_be_visible()
    until(lambda: page.get_by_role("dialog").bounding_box() == {"x": 0, "y": 0, **PHONE})
    page.get_by_role("button", name="Close chat").click()
    page.reload()
    expect(launcher(page)).to_be_visible()
    expect(page.locator("iframe")).to_have_count(0)


def test_a_page_that_comes_with_an_expired_token_asks_for_a_new_one(page, sites):
    source = f"<script>Cuecard = {{ getToken: () => '{token()}' }}</script>"
    visit(page, sites, f'data-token="{token(seconds=-5)}"', source)
    expect(launcher(page)).to_be_visible()


def test_the_launcher_comes_once_the_site_and_the_chat_answer_again(page, sites):
    page.clock.install()
    answers = {"**/chat-token": [{"status": 502}, {"body": token()}], "**/about": [{"status": 503, "json": {}}]}
    for address, queue in answers.items():
        page.route(address, lambda route, _, queue=queue: route.fulfill(**queue.pop(0)), times=len(queue))
    visit(page, sites, 'data-token-url="/chat-token"')
    until(lambda: page.clock.fast_forward(1000) or launcher(page).is_visible(), seconds=30)
    assert not any(answers.values())
