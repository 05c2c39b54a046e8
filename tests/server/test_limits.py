"""What one visitor can make a server spend, store and hold open."""

import base64
import json
import resource
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from cuecard.cli import main
from cuecard.server.access import Limits
from cuecard.testing import ScriptedModel
from tests.server import test_api
from tests.server.test_api import AGENT, KEY, STREAM, said
from tests.support.serving import Served, until

hold, serve = test_api.hold, test_api.serve
ELSEWHERE = {"x-forwarded-for": "192.0.2.1"}
NO_TOKENS = "Sorry, the limit on use from your network has been reached. Please try again later."


def attach(site, content, type="image/png", **options):
    url = f"data:{type};base64,{base64.b64encode(content).decode()}"
    body = {"type": "user_attachment", "payload": {"type": "file", "url": url}}
    return site.http.post(f"{site.path}/inputs", json=body, **options)


def test_a_visitors_message_is_limited_in_all_its_parts(serve):
    site = serve(key="sesame", public=True).open()
    assert site.send("é" * 16_000).is_success and site.send("x" * 16_001, headers=KEY).is_success
    long = "x" * 16_001
    for type, payload in [
        ("user_message", {"text": long}),
        ("user_message", {"text": "x", "data": {"note": long}}),
        ("user_attachment", {"type": "file", "url": "data:,x", "caption": long}),
        ("user_attachment", {"type": "file", "url": f"https://example.com/{long}"}),
    ]:
        refused = site.http.post(f"{site.path}/inputs", json={"type": type, "payload": payload})
        assert (refused.status_code, "`message_characters` is 16,000" in refused.text) == (413, True)


@pytest.mark.parametrize("limit", ["tokens_per_minute", "tokens_per_hour"])
def test_tokens_count_for_an_address_across_its_conversations(serve, limit):
    model = ScriptedModel(*["Yes."] * 20)
    site = serve(AGENT, model, key="sesame", public=True, limits=Limits(**{limit: 1500}))
    assert [said(site.open().send("word" * 1000)) for _ in range(2)] == [["Yes."]] * 2
    for refused in site.send("More"), site.http.post("/conversations"):
        assert (refused.status_code, f"`{limit}` is 1,500" in refused.text) == (429, True)
    assert said(site.send("More", headers=KEY)) == ["Yes."]
    assert said(site.open(headers=ELSEWHERE).send("Hi", headers=ELSEWHERE)) == ["Yes."]


def test_writing_to_a_person_needs_no_tokens(serve):
    model = ScriptedModel(*["Yes."] * 2)
    site = serve(AGENT, model, key="sesame", public=True, limits=Limits(tokens_per_minute=500)).open()
    site.send("word" * 1000)
    assert site.http.post(f"{site.path}/takeover", json={"name": "Sam"}, headers=KEY).is_success
    assert site.send("Hello, Sam").status_code == 200
    assert site.http.post(f"{site.path}/close", headers=KEY).is_success
    assert site.send("More").status_code == 429


def test_messages_that_were_let_in_together_stop_at_the_limit(serve, hold):
    source = """
    dialog main, do: say "Hello."
    dialog trigger: "^slow$", do: perform hold
    dialog __unknown__, do: say LLM.complete(LLM.prompt(text: "user: {{ message }}")).text"""
    model = ScriptedModel(*["Yes."] * 5)
    site = serve(source, model, public=True, limits=Limits(tokens_per_minute=1500)).open()
    for text in ["slow", *["word" * 1000] * 4]:
        assert site.send(text, wait=False).status_code == 202
    hold.set()
    until(lambda: said(site.actions()).count(NO_TOKENS) == 2)
    assert len(model.requests) == 2


@pytest.mark.parametrize(("limit", "others"), [("open_requests", 200), ("open_requests_in_all", 429)])
def test_open_streams_are_limited_and_that_is_logged_once(serve, caplog, limit, others):
    site = serve(key="sesame", public=True, limits=Limits(**{limit: 3})).open()
    path = f"{site.path}/actions"
    with ExitStack() as stack:
        streams = [stack.enter_context(site.http.stream("GET", path, headers=STREAM)) for _ in range(5)]
        assert [stream.status_code for stream in streams] == [200, 200, 200, 429, 429]
        assert streams[-1].headers["connection"] == "close"
        assert site.http.get(path, headers=ELSEWHERE).status_code == others
        assert site.http.get(path, headers=KEY).is_success and site.http.get("/healthz").is_success
    assert caplog.text.count(f"`{limit}` is 3") == 1
    until(lambda: site.http.get(path).is_success)


def test_the_command_takes_limits_and_keeps_descriptors_in_hand(tmp_path):
    (tmp_path / "main.bubble").write_text('dialog main, do: say "Hello."')

    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (60, 80))

    arguments = tmp_path, "--public", "--db", tmp_path / "chats.db", "--limit", "message_characters=5"
    with Served(*arguments, preexec_fn=few_files) as server, ExitStack() as stack:
        path = "/conversations/" + server.http.post("/conversations").json()["id"]
        assert server.http.post(f"{path}/messages", json={"text": "123456"}).status_code == 413
        streams = [stack.enter_context(server.http.stream("GET", f"{path}/actions", headers=STREAM)) for _ in range(90)]
        assert [stream.status_code for stream in streams] == [200] * 40 + [429] * 50


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("tokens_per_our=1", "did you mean `tokens_per_hour`"),
        ("inbox_depth=-1", "needs a number"),
        ("inbox_depth=1.5", "int"),
    ],
)
def test_a_wrong_limit_is_explained(given, words):
    result = CliRunner().invoke(main, ["serve", "bot", "--limit", given])
    assert (result.exit_code, words in result.output) == (2, True)


def test_an_upload_is_served_with_its_conversations_access(serve):
    site = serve(public=True).open()
    attach(site, photo := bytes(range(256)) * 2000)
    assert len(json.dumps(site.actions())) < 1000
    first, url = site.path, site.actions()[1]["payload"]["url"]
    served = site.http.get(f"{first}/{url}")
    assert (served.content, served.headers["content-type"]) == (photo, "image/png")
    assert site.http.get(f"{site.open().path}/{url}").status_code == 404
    assert site.http.get(f"{first}/uploads/%00").status_code == 404
    site.http.delete(first)
    assert site.http.get(f"{first}/{url}").status_code == 404


@pytest.mark.parametrize("type", ["text/html", "image/svg+xml", "text/javascript", "image/png\r\nx: y", "video/x+xml"])
def test_an_upload_never_runs_as_a_page_or_a_script(serve, type):
    site = serve(public=True).open()
    attach(site, b"<script>alert(1)</script>", type)
    headers = site.http.get(f"{site.path}/{site.actions()[1]['payload']['url']}").headers
    assert (headers["content-type"], headers["content-disposition"]) == ("application/octet-stream", "attachment")
    assert headers["x-content-type-options"] == "nosniff" and "sandbox" in headers["content-security-policy"]


def test_a_document_is_saved_with_the_extension_that_opens_it(serve):
    site = serve(public=True).open()
    attach(site, b"%PDF-1.4", "application/pdf")
    headers = site.http.get(f"{site.path}/{site.actions()[1]['payload']['url']}").headers
    assert headers["content-disposition"] == 'attachment; filename="upload.pdf"'


def test_uploads_have_a_quota_for_each_conversation_and_each_address(serve):
    site = serve(public=True, limits=Limits(upload_bytes=25_000, upload_bytes_per_hour=55_000)).open()
    answers = [attach(site, letter * 10_000) for letter in (b"a", b"b", b"a", b"c")]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 413]
    assert "`upload_bytes` is 25,000" in answers[-1].text
    answers = [attach(site.open(), b"d" * 10_000) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [200, 429]
    assert "`upload_bytes_per_hour` is 55,000" in answers[-1].text
    assert attach(site, b"d" * 10_000, headers=ELSEWHERE).is_success


def test_a_visitors_upload_must_be_what_it_is_sent_as(serve):
    site = serve(public=True).open()

    def send(kind, claimed, content):
        payload = {"type": kind, "url": f"data:{claimed};base64,{base64.b64encode(content).decode()}"}
        return site.http.post(f"{site.path}/inputs", json={"type": "user_attachment", "payload": payload})

    pdf, png = b"%PDF-1.4\n", b"\x89PNG\r\n\x1a\n"
    assert "it is sent as image, but its content is application/pdf" in send("image", "image/png", pdf).text
    wrong = [("image", "image/png", b"words"), ("image", "image/png", b""), ("video", "video/mp4", png)]
    assert [send(*one).status_code for one in [*wrong, ("audio", "text/plain", b"words")]] == [400] * 4
    right = [("image", "image/jpeg", png), ("audio", "audio/mpeg", b"ID3\x04"), ("file", "image/png", pdf)]
    assert [send(*one).status_code for one in right] == [200] * 3
