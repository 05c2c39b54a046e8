import threading

import numpy as np
import pytest

from cuecard import Client
from cuecard.errors import ProviderError, UsageError
from cuecard.search import service
from cuecard.search.embedders import embedder_for
from tests.support.provider import Raw


def test_a_name_reaches_its_provider_with_its_key(provider, monkeypatch):
    provider.key = "secret-key"
    monkeypatch.setenv("CUECARD_BASE_URL", provider.url)
    monkeypatch.setenv("CUECARD_API_KEY", "secret-key")
    embedder = embedder_for("openai:text-embedding-3-small")
    assert (embedder.id, provider.requests) == ("openai:text-embedding-3-small", [])
    assert np.linalg.norm(embedder.query("Hello")) == pytest.approx(1)
    assert provider.requests == [{"model": "text-embedding-3-small", "input": ["Hello"]}]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("", '`embedding` is "local"'),
        (True, '`embedding` is "local"'),
        ("openai:", '`embedding` is "local"'),
        ("text-embedding-3-small", '`embedding` is "local"'),
        ("opnai:e", "did you mean `openai`"),
        ("claude:e", "has no embeddings"),
    ],
)
def test_a_name_that_cannot_work_is_refused(name, complaint):
    with pytest.raises(UsageError, match=complaint):
        embedder_for(name)


def test_a_model_gets_the_prefixes_that_it_was_trained_with(provider):
    embedder = embedder_for((Client(provider.url), "intfloat/multilingual-e5-large"))
    embedder.query("Where?")
    list(embedder.passages(["Here."]))
    assert provider.embeddings.texts == ["query: Where?", "passage: Here."]


def test_texts_are_fitted_to_the_limits_of_a_request(provider, embedder):
    provider.embeddings.most, provider.embeddings.longest = 2, 300
    [matrix] = embedder.passages(["one", "", "two " * 200, "lone \ud800", "three"])
    assert provider.embeddings.texts == ["one", "-", ("two " * 200)[:236], "lone ?", "three"]
    assert [int(np.argmax(matrix @ embedder.query(text))) for text in ("one", "two", "three")] == [0, 2, 4]


@pytest.mark.parametrize(
    "data",
    [
        None,
        [],
        [{}, {}],
        [{"embedding": []}] * 2,
        [{"embedding": "AAAA"}] * 2,
        [{"embedding": [1] * n} for n in (1, 2)],
    ],
)
def test_a_malformed_answer_is_the_providers_fault(provider, embedder, data):
    provider.script(Raw({"data": data}))
    with pytest.raises(ProviderError, match="embeddings"):
        list(embedder.passages(["one", "two"]))


def test_a_silent_service_is_waited_for_once(provider, embedder, monkeypatch):
    monkeypatch.setattr(service, "URGENT_SECONDS", 0.3)
    provider.script(Raw([end := threading.Event()]))
    assert [embedder.query("one"), embedder.query("two")] == [None, None]
    assert provider.embeddings.texts == []
    end.set()
