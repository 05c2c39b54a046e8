import pytest

from cuecard import Client
from cuecard.search.cache import VectorCache
from cuecard.search.embedders import embedder_for

TEXTS = [f"article number{n}" for n in range(150)]


def test_only_what_is_missing_is_embedded(database, embedder, provider):
    first = VectorCache(database, embedder).vectors(["one", "two", "one"])
    second = VectorCache(database, embedder).vectors(["two", "three", "one"])
    assert provider.embeddings.texts == ["one", "two", "three"]
    assert (second[[2, 0, 2]] == first).all()


def test_an_interruption_keeps_the_requests_so_far(database, embedder, provider):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        VectorCache(database, embedder).vectors(TEXTS, interrupt)
    steps = []
    VectorCache(database, embedder).vectors(TEXTS, lambda *step: steps.append(step))
    assert steps == [(0, 86), (64, 86), (86, 86)]
    assert provider.embeddings.texts == TEXTS


def test_models_and_collections_are_kept_apart(database, embedder, provider):
    help, blog = VectorCache(database, embedder, "help"), VectorCache(database, embedder, "blog")
    help.vectors(["one", "two"])
    blog.vectors(["one"])
    VectorCache(database, embedder_for((Client(provider.url), "other")), "help").vectors(["two"])
    help.keep_only(["two"])
    assert provider.embeddings.texts == ["one", "two", "one", "two"]
    provider.embeddings.texts.clear()
    blog.vectors(["one"])
    help.vectors(["one", "two"])
    assert provider.embeddings.texts == ["one"]


def test_vectors_of_another_size_under_the_same_name_are_replaced(database, embedder, provider):
    cache = VectorCache(database, embedder)
    cache.vectors(["one", "two", "three"])
    provider.embeddings.size = 32
    assert cache.vectors(["one", "four"]).shape == (2, 32)
    assert cache.vectors(["one", "two", "three"]).shape == (3, 32)
