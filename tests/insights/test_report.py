"""Periods, prices and the ways to get a report: the command, the routes and CSV."""

import csv
import io
import json
import shutil
import time
from datetime import datetime

import pytest
from click.testing import CliRunner
from starlette.testclient import TestClient

from cuecard import Bot
from cuecard.cli import main
from cuecard.server import create_app
from cuecard.server.tokens import Tokens
from cuecard.storage import open_database
from cuecard.storage.copying import copy
from tests.storage.releases.write import HERE
from tests.storage.test_releases import load_unmigrated
from tests.support.bots import Chat
from tests.support.insights import LOOP, billed, figures, outcomes
from tests.support.postgres import empty_store, new_database

KEY = {"authorization": "Bearer sesame"}
NUMBER = 'dialog main, do: ask "How many?", expecting: ["One", "Two"]'
HOSTILE = ["=HYPERLINK(1)", "+b", "-c", "@d", "\t=e", " =f", "007", 'g;=1,"\n=2', "[red]\x1b[2Jé"]


def stats(*arguments):
    return CliRunner().invoke(main, ["stats", *map(str, arguments)], env={"CUECARD_DB": None})


@pytest.fixture
def bot(tmp_path):
    (tmp_path / "main.bubble").write_text(NUMBER)
    (tmp_path / "app.yaml").write_text("id: counter")
    bot = Bot.load(tmp_path, store=tmp_path / "cuecard.db")
    conversation = bot.conversation("c1")
    conversation.start()
    for text in HOSTILE:
        conversation.send(text)
    return bot


def test_days_are_those_of_the_bots_zone_or_of_a_stated_one_also_when_the_clocks_change(play, location):
    chat = play(LOOP, files={"app.yaml": "timezone: Europe/Amsterdam"}, store=location)
    for moment in ("03-30T23:59+01", "03-31T00:00+01", "03-31T23:59+02", "04-01T00:00+02", "04-03T12:00+02"):
        chat.now = datetime.fromisoformat(f"2030-{moment}").timestamp()
        chat.model.script(billed("Hello."))
        chat.switch(id=moment).start()

    def days(**query):
        found = figures(chat.loaded, by="day", **query)
        assert [day["model_requests"] for day in found["groups"]] == [day["conversations"] for day in found["groups"]]
        return {day["key"][5:]: day["conversations"] for day in found["groups"]}

    assert days(since="all") == {"03-30": 1, "03-31": 2, "04-01": 1, "04-02": 0, "04-03": 1}
    assert days(since="2030-03-31", until="2030-03-31") == {"03-31": 2}
    assert days(since="2030-03-31", until="2030-04-01", timezone="Asia/Kathmandu") == {"03-31": 2, "04-01": 2}
    assert days(since="2h") == {"04-03": 1}


@pytest.mark.parametrize(
    ("provider", "model", "usage", "cost"),
    [
        ("openai", "gpt-4o-2024-08-06", [(1000, 100, 0)], 0.0035),
        ("openai", "gpt-4o", [(1000, 100, 1000)], 0.00225),
        ("claude", "claude-haiku-4-5", [(1000, 100, 400)], 0.00114),
        ("gemini", "gemini-2.5-pro", [(150_000, 0, 0), (150_000, 0, 0)], 0.375),
        ("gemini", "gemini-2.5-pro", [(50_000, 0, 0), (250_000, 0, 0)], 0.6875),  # a long prompt costs double
        ("gemini", "gemma-3", [(1000, 100, 0)], None),  # listed, but without a price
        ("openai", "house-model", [(10**30, -5, 0)], None),
        ("ollama", "deepseek-r1", [(1000, 100, 0)], None),
        ("openai", "house-model", [(1000, 100, 0)], None),
    ],
)
def test_the_cost_follows_the_list_price_of_each_request(play, provider, model, usage, cost):
    source = f'dialog main, do: repeat {len(usage)}, do: LLM.complete(LLM.prompt(text: "user: Hi"))'
    chat = play(source, *(billed("Hello.", *one, model=model) for one in usage))
    chat.model.provider_name, chat.now = provider, datetime.fromisoformat("2026-03-17T12:00Z").timestamp()
    assert figures(chat.start().loaded)["cost"] == cost


def test_the_command_and_the_route_give_the_same_figures_and_a_visitor_gets_none(bot):
    printed = json.loads(stats("--db", bot.database.path, "--json", "--by", "version", "--since", "all").stdout)
    assert (printed["conversations"], printed["with_operator"], printed["model_requests"]) == (1, 0, 0)
    with TestClient(create_app(bot, key="sesame", public=True), "http://127.0.0.1") as http:
        assert http.get("/insights?by=version&since=all", headers=KEY).json() | {"until": ""} == printed | {"until": ""}
        table = http.get("/insights/not_understood.csv", headers=KEY)
        assert table.content == stats("--db", bot.database.path, "--csv", "not_understood").stdout_bytes
        assert [http.get(path).status_code for path in ("/insights", "/insights/summary.csv")] == [401, 401]
        for wrong in ("?since=7", "?sinse=7d", "?by=week", "?timezone=Mars", "?until=9999-12-31", "?by=day&since=999w"):
            assert http.get(f"/insights{wrong}", headers=KEY).status_code == 400
        assert http.get("/insights/secrets.csv", headers=KEY).status_code == 404


def test_an_operator_gets_handles_that_open_the_conversations_and_a_customer_gets_nothing(bot):
    conversation = bot.conversation()
    conversation.start()
    conversation.send(f"it is {conversation.id}")
    tokens = Tokens(secret := "s" * 32)
    sam = {"authorization": f"Bearer {tokens.sign_operator('Sam', 60)}"}
    with TestClient(create_app(bot, key="sesame", token_secret=secret), "http://127.0.0.1") as http:
        found, table = (http.get(path, headers=sam) for path in ("/insights", "/insights/not_understood.csv"))
        assert conversation.id not in found.text + table.text and "it is " in table.text
        [example] = next(one for one in found.json()["not_understood"] if "it is" in one["text"])["examples"]
        actions = http.get(f"/operator/conversations/{example['conversation']}/actions", headers=sam).json()["actions"]
        assert [one["type"] for one in actions if one["id"] == example["action"]] == ["user_message"]
        customer = {"authorization": f"Bearer {tokens.sign('u1', {}, 60)}"}
        assert http.get("/insights", headers=customer).status_code == 401


def test_in_a_spreadsheet_and_a_terminal_users_text_stays_text(bot):
    exported = stats("--db", bot.database.path, "--csv", "not_understood", "--by", "day").stdout_bytes
    rows = list(csv.DictReader(io.StringIO(exported.decode("utf-8-sig"), newline="")))
    assert sorted(row["text"].replace("'", "") for row in rows) == sorted(HOSTILE)
    assert all(row["text"][0] in "'g" and row["count"] == "1" for row in rows)
    for cells in csv.reader(io.StringIO(exported.decode("utf-8-sig"), newline=""), delimiter=";"):
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    shown = stats("--db", bot.database.path, "--by", "day").stdout
    assert "[red]\\x1b[2Jé" in shown and "\x1b" not in shown


@pytest.mark.parametrize("table", ["summary", "funnels", "models", "conversations"])
def test_each_table_has_its_rows_and_an_unknown_cost_is_not_zero(play, tmp_path, table):
    source = 'dialog main do\n ask "Well?"\n LLM.complete(LLM.prompt(text: "user: Hi"))\nend'
    chat = play(source, billed("Hello.", model="house-model"), store=tmp_path / "cuecard.db")
    chat.now = time.time()
    chat.start().user("Hi")
    [row] = csv.DictReader(io.StringIO(stats("--db", chat.store.path, "--csv", table).stdout_bytes.decode("utf-8-sig")))
    assert (row["answered"] == "1") if table == "funnels" else (row["tokens"], row["cost"]) == ("1100", "")
    assert "unknown" in stats("--db", chat.store.path).stdout


def test_without_db_the_command_names_the_stores_that_servers_made(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.delenv("CUECARD_DB", raising=False)
    (served := tmp_path / "cuecard" / "shop-0123abcd.db").parent.mkdir()
    served.touch()
    assert f"--db {served}" in stats().stderr
    open_database(served.with_name("cuecard.db")).close()
    assert f"--db {served}" in stats().stderr


def test_the_command_says_what_is_wrong(bot, tmp_path):
    store = bot.database.path
    assert "No conversation began" in stats("--db", store, "--since", "3d", "--until", "2d").stdout
    assert "an age such as 7d" in stats("--db", store, "--since", "7").stderr
    assert "not before its end" in stats("--db", store, "--since", "1d", "--until", "2d").stderr
    assert "there is no store" in stats("--db", tmp_path / "other.db").stderr
    (tmp_path / "app.yaml").write_text("id: second")
    Bot.load(tmp_path, store=store).conversation().start()
    assert "choose one with --bot: `counter`, `second`" in stats("--db", store).stderr
    assert "did you mean `counter`" in stats("--db", store, "--bot", "conter").stderr
    assert json.loads(stats("--db", store, "--bot", "second", "--json").stdout)["not_understood"] == []


def test_a_report_holds_up_no_turn(bot):
    with bot.database.snapshot() as connection:
        before = connection.execute("SELECT count(*) FROM visits").fetchone()
        bot.conversation().start()
        assert connection.execute("SELECT count(*) FROM visits").fetchone() == before
    assert figures(bot)["conversations"] == 2


def test_a_copy_has_the_same_figures(bot, server_url):
    copy(bot.database, open_database(url := empty_store(server_url)))
    copied, original = (
        stats("--db", store, "--json", "--until", "2999-01-01", "--since", "all") for store in (url, bot.database.path)
    )
    assert json.loads(copied.stdout) == json.loads(original.stdout)


@pytest.mark.parametrize("on_postgres", [False, True], ids=["sqlite", "postgres"])
def test_a_conversation_from_format_1_is_counted_and_goes_on_as_the_same_one(tmp_path, request, on_postgres):
    store = shutil.copy(HERE / "format-1.sqlite", tmp_path)
    if on_postgres:
        load_unmigrated(store, store := new_database(request.getfixturevalue("server_url")))
        request.addfinalizer(open_database(store).close)
    chat = Chat(HERE / "bot", billed("Anything else?"), store=store)
    found = figures(chat.loaded, since="all")
    assert (outcomes(found), found["first_reply_seconds"]["count"]) == ({"abandoned": 1}, 1)
    assert (found["model_requests"], found["cost"], found["funnels"]) == (0, None, [])
    found = figures(chat.user("No").loaded, since="all")
    assert (outcomes(found), found["model_requests"]) == ({"finished": 1}, 1)
