"""Signed-in customers and the sites that embed the chat, over HTTP."""

import json
import re
import time
import uuid
from contextlib import ExitStack

import jwt
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from cuecard import Agent, Bot
from cuecard.bots.bot import check_bot
from cuecard.cli import main
from cuecard.errors import UsageError
from cuecard.server import create_app
from cuecard.server.access import Limits
from cuecard.server.operations import OPERATIONS
from cuecard.server.tokens import TokenError, Tokens
from cuecard.testing import ScriptedModel

SECRET = "0123456789abcdef" * 4
SHOP = "https://shop.example"
KEY = {"authorization": "Bearer sesame"}
STREAM = {"accept": "text/event-stream"}
BOT = """
dialog main, do: say "Hello #{user.name}."
dialog __unknown__, do: say "Got #{message}"
dialog trigger: "^who$", do: say json_encode(user)
dialog trigger: "^bye$", do: close
dialog trigger: "^keep$" do
  tag "secret"
  user.city = "Oslo"
  user.plan = "kept"
  remember user.city
  remember user.plan
end
dialog attachment: :file, do: say attachment.url
dialog event: "paid", do: say "Paid."
"""


def token(sub="ann", secret=SECRET, algorithm="HS256", **claims):
    claims = {"sub": sub, "exp": int(time.time()) + 600} | claims
    return jwt.encode({name: value for name, value in claims.items() if value is not None}, secret, algorithm)


def bearer(*arguments, **claims):
    return {"authorization": f"Bearer {token(*arguments, **claims)}"}


def said(response):
    assert response.status_code == 200, response.text
    return [action["payload"]["message"] for action in response.json()["actions"] if action["type"] == "text"]


class Site(TestClient):
    def open(self, headers, **body):
        response = self.post("/conversations", headers=headers, json=body)
        assert response.status_code == 200, response.text
        return f"/conversations/{response.json()['id']}"

    def say(self, path, text, headers):
        return said(self.post(f"{path}/messages", headers=headers, json={"text": text}))

    def user(self, path, headers):
        return json.loads(self.say(path, "who", headers)[-1])

    def run(self, thread, headers, *messages):
        messages = [{"id": uuid.uuid4().hex, "role": role, "content": text} for role, text in messages]
        return self.post("/ag-ui", headers=headers, json={"threadId": thread, "runId": "r", "messages": messages})


def deltas(response):
    events = [json.loads(line[6:]) for line in response.text.splitlines() if line.startswith("data: ")]
    return [event.get("delta") or event["message"] for event in events if event.keys() & {"delta", "message"}]


@pytest.fixture
def serve(tmp_path):
    """The client is on loopback, and the app under a prefix."""

    def serve(host=None, **options):
        (tmp_path / "main.bubble").write_text(BOT)
        host = host or Bot.load(tmp_path, client=ScriptedModel(), store=tmp_path / "chats.db")
        chat = create_app(host, **{"key": "sesame", "token_secret": SECRET, "allow_origins": [SHOP]} | options)
        app = Starlette(routes=[Mount("/chat", chat)], lifespan=chat.lifespan)
        return stack.enter_context(Site(app, base_url="http://127.0.0.1/chat", client=("127.0.0.1", 1)))

    with ExitStack() as stack:
        yield serve


def conversations(tmp_path, *arguments):
    result = CliRunner().invoke(main, ["conversations", *arguments, "--db", str(tmp_path / "chats.db")], input="y\n")
    assert result.exit_code == 0, result.output
    return result.stdout


def test_claims_are_fields_of_user_that_neither_a_claim_nor_the_body_can_forge(serve):
    site = serve()
    ann = bearer(
        name="Ann", roles=["a"], id="bob", user_id="bob", frontend="staff", trusted=True, locale="nl-BE", jti="1"
    )
    path = site.open(ann, locale="fr", timezone="Asia/Tokyo")
    assert site.user(path, ann) == {
        "id": "ann",
        "user_id": "ann",
        "frontend": "web",
        "locale": "nl_BE",
        "timezone": "Asia/Tokyo",
        "name": "Ann",
        "roles": ["a"],
        "trusted": True,
    }
    assert site.post("/conversations", headers=ann, json={"user_id": "bob"}).status_code == 401
    assert site.post("/conversations", headers=ann, json={"claims": {"plan": "gold"}}).status_code == 400
    odd = bearer(locale=7, timezone="Mars/Olympus")
    user = site.user(site.open(odd, locale="fr", timezone="Asia/Tokyo"), odd)
    assert (user["locale"], user["timezone"]) == ("fr", "Asia/Tokyo")


def test_user_follows_the_latest_token_also_after_a_restart_and_over_what_is_remembered(serve):
    site = serve()
    path, other = site.open(bearer(name="Ann", vip=True)), site.open(bearer(plan="gold"))
    renewed = bearer(name="Anna", plan="free")
    assert {name: site.user(path, renewed).get(name) for name in ("name", "vip")} == {"name": "Anna", "vip": None}
    site.say(path, "keep", renewed)
    site.say(path, "bye", renewed)
    assert site.say(path, "hi", renewed)[0] == "Hello Anna."
    assert site.user(path, renewed)["plan"] == "free"
    user = site.user(other, bearer(plan="gold"))
    assert (user["city"], user["plan"]) == ("Oslo", "gold")
    assert "city" not in site.user(site.open(bearer("bob")), bearer("bob"))


@pytest.mark.parametrize("public", [True, False])
def test_to_anyone_else_a_customers_conversation_is_like_one_that_does_not_exist(serve, public):
    site, ann = serve(public=public), bearer()
    path = site.open(ann)
    file = {"type": "user_attachment", "payload": {"type": "file", "url": "data:application/octet-stream;base64,AAAA"}}
    [upload] = said(site.post(f"{path}/inputs", headers=ann, json=file))
    requests = [
        ("GET", "/actions", None, {}),
        ("GET", "/actions", None, STREAM),
        ("GET", f"/{upload}", None, {}),
        ("GET", "/ratings", None, {}),
        ("POST", "/ratings", {"action": 1, "rating": "up"}, {}),
        ("POST", "/messages", {"text": "hi"}, {}),
        ("POST", "/inputs", file, {}),
        ("POST", "/events/paid", {}, {}),
        ("DELETE", "", None, {}),
    ]
    assert len(requests) - 1 == sum("{id}" in one.path and not one.operators for one in OPERATIONS)  # none is left out
    before = site.get(f"{path}/actions", headers=ann).json()
    for stranger, status in [(bearer("bob"), 404), ({}, 404 if public else 401), (bearer(exp=1), 401)]:
        for method, rest, body, more in requests:
            real, unknown = (
                site.request(method, start + rest, json=body, headers=stranger | more)
                for start in (path, f"/conversations/{uuid.uuid4().hex}")
            )
            assert (real.status_code, real.text) == (status, unknown.text), (method, rest)
        run = site.run(path.rpartition("/")[2], stranger, ("user", "hi"))
        assert (run.status_code, run.text) == (status, real.text)
    assert site.get(f"{path}/actions", headers=ann).json() == before
    assert site.get(f"{path}/{upload}", headers=ann).content == bytes(3)
    assert site.get(f"{path}/actions", headers=KEY).status_code == 200
    assert site.delete(path, headers=ann).status_code == 204


def test_a_customer_has_a_visitors_rights_and_limits_and_only_their_own_conversations(serve):
    site, ann = serve(public=True, dev=True, limits=Limits(message_characters=20, messages_per_minute=7)), bearer()
    path = site.open(ann)
    site.say(path, "keep", ann)
    assert "secret" in site.get(f"{path}/actions", headers=KEY).text
    assert "secret" not in site.get(f"{path}/actions", headers=ann).text
    assert site.post(f"{path}/events/paid", headers=ann).status_code == 403
    assert site.get("/conversations", headers=ann).status_code == 401
    assert site.get("/inspector/", headers=ann).status_code == 401
    assert site.get(f"{site.open({})}/actions", headers=ann).status_code == 404
    assert site.get(f"{site.open(KEY, user_id='bob')}/actions", headers=ann).status_code == 404
    opened_for_ann = site.open(KEY, user_id="ann")
    assert "name" not in site.user(opened_for_ann, bearer(name="Ann"))
    assert site.get(f"{opened_for_ann}/actions").status_code == 200
    assert site.post(f"{path}/messages", headers=ann, json={"text": "x" * 21}).status_code == 413
    assert [site.post(f"{path}/messages", headers=ann, json={"text": "x"}).status_code for _ in range(9)][-1] == 429


def test_no_claim_opens_an_operators_route(serve):
    site, ann = serve(), bearer(operator="Ann", role="operator", kind="operator", trusted=True)
    id = site.open(ann).rpartition("/")[2]
    theirs = [(one.method, re.sub("{.*?}", id, one.path)) for one in OPERATIONS if one.operators]
    assert {site.request(method, path, headers=ann).status_code for method, path in theirs} in ({401}, {403})


def test_a_bad_token_is_refused_with_its_reason_and_is_never_a_visitor_or_trusted(serve, caplog):
    deep = json.loads("[" * 20 + "]" * 20)
    reasons = {
        token(exp=1): "has expired",
        token(exp=None): '"exp"',
        token(sub=None): '"sub"',
        token(sub=""): "`sub` is printable text",
        token(sub="a\nb"): "`sub` is printable text",
        token(sub=7): "must be a string",
        token(exp=int(time.time() * 1000)): "give it in seconds",
        token(exp=float("inf")): "refused",
        token(exp=[1]): "refused",
        token(nbf=time.time() + 600): "not yet valid",
        token(aud="billing"): "another service",
        token(secret="x" * 64): "Signature verification failed",
        token(algorithm="HS512"): "alg value is not allowed",
        token(secret=None, algorithm="none"): "alg value is not allowed",
        token(notes="x" * 8000): "limited to 8,000 bytes",
        token(deep=deep): "nested over 10 levels",
        token(name="\ud800"): "cannot be stored",
        "sesame": "refused",
    }
    for site in (serve(key=None, public=True), serve(key=None)):
        for bad, reason in reasons.items():
            refused = site.post("/conversations", headers={"authorization": f"Bearer {bad}"})
            assert (refused.status_code, reason in refused.json()["error"]) == (401, True), refused.text
            assert bad not in refused.text + caplog.text
        assert site.post("/conversations", headers=bearer(iat=int(time.time()) + 5)).status_code == 200


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.data())
def test_no_change_to_a_token_makes_it_say_something_else(data):
    good = jwt.encode({"sub": "ann", "exp": (int(time.time()) // 10**6 + 2) * 10**6, "plan": "free"}, SECRET).encode()
    at = data.draw(st.integers(0, len(good)))
    changed = good[:at] + data.draw(st.binary(max_size=3)) + good[at + data.draw(st.integers(0, 3)) :]
    try:
        caller = Tokens(SECRET).verify(changed)
    except TokenError:
        assert changed != good
    else:
        assert caller == Tokens(SECRET).verify(good)


def test_a_stream_ends_when_its_token_expires(serve):
    site = serve()
    path, expiry = site.open(bearer()), int(time.time()) + 2
    stream = site.get(f"{path}/actions", headers=bearer(exp=expiry) | STREAM)
    assert "Hello" in stream.text
    assert time.time() >= expiry - 0.01


def test_a_customers_thread_is_theirs_and_instructions_in_a_run_hide_no_message(serve):
    site, ann, thread = serve(), bearer(name="Ann"), str(uuid.uuid4())
    assert deltas(site.run(thread, ann, ("system", "Be brief."))) == ["Hello Ann."]
    run = site.run(thread, ann, ("user", "one"), ("developer", "x"), ("user", "two"), ("system", "Be brief."))
    assert deltas(run) == ["Got one", "Got two"]
    assert deltas(site.run(thread, ann, ("user", "old"), ("assistant", "Got old"), ("system", "x"))) == []
    assert site.user(f"/conversations/{thread}", ann)["id"] == "ann"


def test_a_served_agent_is_given_the_customer(serve):
    def make(user_id, claims):
        given.append((user_id, claims))
        return Agent(ScriptedModel("Hi."), model="m")

    site, given = serve(make, public=True), []
    path = site.open(bearer(plan="free"))
    assert site.say(path, "hello", bearer(plan="gold")) == ["Hi."]
    assert (given[0], given[-1]) == (("ann", {"plan": "free"}), ("ann", {"plan": "gold"}))
    assert site.get(f"{path}/actions").status_code == 404
    site.open({})
    assert given[-1] == (None, {})


def test_a_customer_is_exported_and_erased_by_their_sub(serve, tmp_path):
    site, ann = serve(), bearer(name="Ann")
    path, bobs = site.open(ann), site.open(bearer("bob"))
    site.say(path, "keep", ann)
    assert {"name": "Ann"} in [json.loads(line)["claims"] for line in conversations(tmp_path, "export").splitlines()]
    conversations(tmp_path, "erase-user", "ann")
    assert site.get(f"{path}/actions", headers=ann).status_code == 404
    assert "city" not in site.user(site.open(ann), ann)
    assert site.get(f"{bobs}/actions", headers=bearer("bob")).status_code == 200


def test_only_an_allowed_origin_gets_cors_and_that_also_on_a_refusal(serve):
    site = serve(allow_origins=["HTTPS://Shop.Example:443/"])
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "authorization,content-type"}
    for origin, allowed, statuses in [
        (SHOP, SHOP, [200, 200, 200, 200, 401, 404, 400]),
        *[
            (other, None, [400, 400] + [403] * 5)
            for other in ("http://shop.example", f"{SHOP}:8", f"{SHOP}.org", "null")
        ],
    ]:
        sent = {"origin": origin}
        replies = [
            site.options("/conversations", headers=sent | asking),
            site.options("/ag-ui", headers=sent | asking),
            site.post("/conversations", headers=sent | bearer()),
            site.run(str(uuid.uuid4()), sent | bearer()),
            site.post("/conversations", headers=sent),
            site.get("/conversations/1/actions", headers=sent | bearer()),
            site.post("/ag-ui", headers=sent | bearer()),
        ]
        assert [reply.status_code for reply in replies] == statuses
        assert {reply.headers.get("access-control-allow-origin") for reply in replies} == {allowed}
        assert not any("access-control-allow-credentials" in reply.headers for reply in replies)


def test_a_header_can_keep_a_conversations_id_out_of_the_path(serve):
    site = serve(allow_origins=[SHOP])
    id = site.post("/conversations", headers=bearer()).json()["id"]
    named = {"cuecard-conversation": id}
    assert said(site.post("/conversations/-/messages", json={"text": "Hi"}, headers=bearer() | named)) == ["Got Hi"]
    assert site.get("/conversations/-/actions", headers=bearer() | named).json()["id"] == id
    assert site.get("/operator/conversations/-", headers=KEY | named).json()["user_id"] == "ann"
    assert site.get("/conversations/-/actions", headers=bearer("ben") | named).status_code == 404
    assert site.get("/conversations/-/actions", headers=bearer()).status_code == 404
    assert site.get("/conversations/other/actions", headers=bearer() | named).status_code == 404
    asking = {"access-control-request-method": "DELETE", "access-control-request-headers": "cuecard-conversation"}
    assert site.options("/conversations/-", headers={"origin": SHOP} | asking).status_code == 200
    assert site.delete("/conversations/-", headers=bearer() | named).status_code == 204


def test_an_allowed_origin_frames_the_chat_alone_and_is_not_trusted_for_being_local(serve):
    site = serve(key=None, dev=True)
    framers = {
        page: site.get(page).headers["content-security-policy"].partition("frame-ancestors ")[2]
        for page in ("/", "/erase.html", "/inspector/", "/about")
    }
    assert framers == {
        "/": f"'self' {SHOP}",
        "/erase.html": f"'self' {SHOP}",
        "/inspector/": "'self'",
        "/about": "'self'",
    }
    assert site.get("/conversations").status_code == 200
    for embedded in ({"origin": SHOP}, {"cuecard-framed": "1"}):
        assert site.get("/conversations", headers=embedded).status_code == 401
        assert site.post("/conversations", headers=embedded).status_code == 401
        for page in ("/inspector/", "/inspector/conversations/1"):
            refused = site.get(page, headers=embedded)
            assert (refused.status_code, refused.headers.get("access-control-allow-origin")) == (403, None)


def test_a_site_that_sends_a_token_is_told_when_the_server_has_no_secret(serve):
    site = serve(key=None, token_secret=None, public=True)
    refused = site.post("/conversations", headers=bearer() | {"origin": SHOP})
    assert (refused.status_code, "no CUECARD_TOKEN_SECRET" in refused.text) == (401, True)
    assert site.post("/conversations", headers=bearer()).status_code == 200  # an outer app's own token


def test_a_short_secret_or_a_wrong_origin_stops_the_start(serve):
    with pytest.raises(UsageError, match="at least 32 bytes"):
        serve(token_secret="x" * 31)
    for origin in ("*", "shop.example", "https://*.example", f"{SHOP}/help", f"{SHOP}; script-src *", "null"):
        with pytest.raises(UsageError, match="an allowed origin is like"):
            serve(allow_origins=[origin])


def test_the_token_command_makes_one_that_the_server_takes(serve):
    def make(*arguments, secret=SECRET):
        return CliRunner().invoke(main, ["token", "--user", "ann", *arguments], env={"CUECARD_TOKEN_SECRET": secret})

    made = make("--claim", "name=Ann=A", "--minutes", "5").stdout.strip()
    assert said(serve().post("/conversations", headers={"authorization": f"Bearer {made}"})) == ["Hello Ann=A."]
    assert jwt.decode(made, SECRET, ["HS256"])["exp"] == pytest.approx(time.time() + 300, abs=60)
    assert "set CUECARD_TOKEN_SECRET" in make(secret=None).stderr
    assert "at least 32 bytes" in make(secret="short").stderr
    assert [make("--claim", claim).exit_code for claim in ("name", "sub=bob")] == [2, 2]


def test_a_rating_is_for_a_bots_message_and_causes_no_turn(serve):
    site = serve(public=True)
    path = site.open({})
    site.say(path, "keep", {})
    site.say(path, "two", {})
    actions = site.get(f"{path}/actions", headers=KEY).json()["actions"]

    def rate(action, rating):
        return site.post(f"{path}/ratings", json={"action": action, "rating": rating}).status_code

    first, last = (action["id"] for action in actions if action["type"] == "text")
    assert [id for id in range(len(actions) + 2) if rate(id, "up") == 204] == [first, last]
    assert [rate(first, "down"), rate(first, "great"), rate(2**62, "up")] == [204, 400, 400]
    assert site.get(f"{path}/ratings").json() == {str(first): "down", str(last): "up"}
    assert rate(first, None) == 204
    assert site.get(f"{path}/ratings").json() == {str(last): "up"}
    assert site.get(f"{path}/actions", headers=KEY).json()["actions"] == actions


def test_a_browsers_unknown_locale_or_zone_does_not_stop_a_visitor(serve):
    site = serve(public=True)
    user = site.user(site.open({}, locale="x-klingon-of-some-length", timezone="Etc/Unknown"), {})
    assert (user["locale"], user["timezone"]) == (None, None)
    assert site.post("/conversations", json={"timezone": "A" * 101}).status_code == 400


@pytest.mark.parametrize(
    ("languages", "locale"),
    [(["ja"], None), (["de-DE", "en-GB", "nl"], "en_GB"), (["en-US@posix", "nl-BE", "en"], "nl_BE"), ([], None)],
)
def test_a_browser_gets_the_first_of_its_languages_that_the_bot_speaks(serve, tmp_path, languages, locale):
    (tmp_path / "words.yaml").write_text("hello: {$i18n: true, en: Hello, nl: Hallo}")
    site = serve(public=True)
    assert site.user(site.open({}, languages=languages), {})["locale"] == locale
    assert site.user(site.open({}, languages=languages, locale="fr"), {})["locale"] == "fr"


def test_app_yaml_gives_a_colour_and_a_picture_from_the_bots_folder_or_the_web(serve, tmp_path):
    def about(settings):
        (tmp_path / "bot/app.yaml").write_text(f"title: Shop\n{settings}")
        site = serve(Bot.load(tmp_path / "bot", client=ScriptedModel()))
        return site.get("/about", headers=bearer()).json(), site.get("/picture")

    (tmp_path / "bot").mkdir()
    (tmp_path / "bot/main.bubble").write_text('dialog main, do: say "Hi."')
    for file in ("bot/logo.svg", "outside.svg"):
        (tmp_path / file).write_text("<svg/>")
    shown, picture = about('color: "#0b6e4f"\nprofile_picture: logo.svg')
    assert shown == {"title": "Shop", "color": "#0b6e4f", "picture": "/chat/picture"}
    assert (picture.text, picture.headers["content-type"]) == ("<svg/>", "image/svg+xml")
    assert "sandbox" in picture.headers["content-security-policy"]
    assert about(f"profile_picture: {SHOP}/a.png")[0] == {"title": "Shop", "picture": f"{SHOP}/a.png"}
    for name in ("../outside.svg", "app.yaml", "missing.png"):
        shown, picture = about(f"profile_picture: {name}")
        assert (shown, picture.status_code) == ({"title": "Shop"}, 404)
        assert [problem.severity for problem in check_bot(tmp_path / "bot")] == ["warning"]
    for color, advice in [("#0b6e4f", "in quotes"), ("red; x", "looks like")]:
        (tmp_path / "bot/app.yaml").write_text(f"title: Shop\ncolor: {color}")
        [problem] = check_bot(tmp_path / "bot")
        assert (problem.place.line, advice in problem.message) == (2, True)
