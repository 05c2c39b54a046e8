"""The `embedding` of `app.yaml`."""

import shutil

import pytest
from msgspec.structs import replace

from cuecard import Bot, Client
from cuecard.bots.bot import check_bot
from cuecard.errors import ScriptError
from cuecard.models.providers import PROVIDERS
from cuecard.testing import call
from tests.knowledge.conftest import own_cache  # noqa: F401

PROMPTS = """
prompts:
  - {id: helper, text: "system: Help.", memory: true, tools: [{type: knowledge, folder: help}]}
"""


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "first" / "help").mkdir(parents=True)
    (folder / "delivery.md").write_text("# Delivery\n\nTwo days.")
    (folder.parent / "main.bubble").write_text("dialog main, do: agentloop @prompts.helper")
    (folder.parent / "prompts.yaml").write_text(PROMPTS)
    (folder.parent / "app.yaml").write_text("id: shop\nmodel: m\nembedding: openai:e\n")
    return folder.parent


@pytest.mark.parametrize("route", [lambda url: {"base_url": url}, lambda url: {"client": Client(url)}])
def test_articles_and_memories_are_found_by_meaning(folder, provider, route):
    calls = call("memory_remember", content="Moved to Berlin"), call("memory_recall", query="home")
    provider.script(*calls, call("knowledge_search", query="parcel"), "Done.")
    with Bot.load(folder, **route(provider.url)) as bot:
        bot.conversation(user_id="u1").start()
    _, recalled, searched = (one["content"] for one in provider.requests[-1]["messages"] if one["role"] == "tool")
    assert "Moved to Berlin" in recalled
    assert "Two days." in searched


def test_a_deploy_to_another_path_embeds_only_what_changed(folder, provider, tmp_path):
    Bot.load(folder, base_url=provider.url, store=tmp_path / "db").close()
    provider.embeddings.texts.clear()
    second = shutil.copytree(folder, tmp_path / "second")
    (second / "help" / "refunds.md").write_text("# Refunds\n\nFive days.")
    Bot.load(second, base_url=provider.url, store=tmp_path / "db").close()
    assert sorted(provider.embeddings.texts) == ["Refunds", "Refunds\nFive days."]


@pytest.mark.parametrize(("model", "key"), [("ollama:m", "Bearer secret-key"), ("claude:m", None)])
def test_the_key_of_the_chat_model_goes_to_no_other_provider(folder, provider, monkeypatch, model, key):
    monkeypatch.setitem(PROVIDERS, "ollama", replace(PROVIDERS["ollama"], url=provider.url))
    monkeypatch.setenv("CUECARD_BASE_URL", provider.url)
    (folder / "app.yaml").write_text(f"model: {model}\napi_key: secret-key\nembedding: ollama:e\n")
    Bot.load(folder).close()
    assert [headers.get("authorization") for headers in provider.headers] == [key]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("minilm", "a provider and its model"), ("claude:e", "has no embeddings"), ("local:big", "local:multilingual")],
)
def test_a_name_that_cannot_work_is_reported_at_its_place(folder, name, complaint):
    (folder / "app.yaml").write_text(f"id: shop\nembedding: {name}\n")
    [problem] = check_bot(folder)
    assert (problem.place.file, problem.place.line, complaint in problem.message) == ("app.yaml", 2, True)
    with pytest.raises(ScriptError, match=complaint):
        Bot.load(folder)
