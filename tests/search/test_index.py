import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuecard.search.cache import VectorCache
from cuecard.search.index import Document, Index
from cuecard.storage import open_database
from cuecard.words import words

DOCUMENTS = [
    Document("We pay within five days.", "Refunds"),
    Document("It takes two days, and is free.", "Delivery"),
    Document("Ask at the till. Cards give no refunds.", "Gift cards"),
    Document("De pakketten staan bij de ingang.", "Parkeren", "nl-BE"),
]


def found(index, query, **options):
    return [hit.position for hit in index.search(query, **options)]


def embedded(documents, embedder):
    index = Index.build(documents)
    assert index.embed(documents, VectorCache(open_database(":memory:"), embedder))
    return index


def test_words_match_by_their_stems_and_headings_count_most():
    index = Index.build(DOCUMENTS)
    assert found(index, "Is it refunded?") == [0, 2]
    assert found(index, "Is it refunded?", limit=1) == [0]
    assert found(index, "Waar is mijn pakket?") == [3]


@pytest.mark.parametrize("query", ["What is the capital of Peru?", "", " ", "???"])
def test_nothing_fits(query, embedder):
    assert found(Index.build(DOCUMENTS), query) == found(embedded(DOCUMENTS, embedder), query) == []


def test_the_preferred_language_comes_first():
    index = Index.build([Document("Wifi", language=language) for language in ("en", "de", "fr")])
    assert [found(index, "wifi", language=language)[0] for language in ("de-AT", "fr", "en")] == [1, 2, 0]


def test_meaning_finds_what_words_miss_until_the_service_is_down(embedder, provider, caplog):
    index = embedded(DOCUMENTS, embedder)
    assert found(index, "When will my parcel arrive?") == [1]
    provider.embeddings.down = True
    assert found(index, "When will my parcel arrive?") == []
    assert found(index, "delivery") == [1]
    assert caplog.text.count("searching by words alone") == 1
    provider.embeddings.down = False
    assert found(index, "When will my parcel arrive?") == [1]


def test_shared_words_do_not_outweigh_a_much_nearer_meaning(embedder):
    others = [Document(f"topic{number} and some more words", f"Some other heading{number}") for number in range(10)]
    documents = [Document("parcel", "Shipping"), Document("", "Delivery of a puppy, meat and money"), *others]
    assert found(embedded(documents, embedder), "delivery") == [0, 1]


def test_an_outage_while_indexing_leaves_words(embedder, provider):
    index, provider.embeddings.down = Index.build(DOCUMENTS), True
    assert not index.embed(DOCUMENTS, VectorCache(open_database(":memory:"), embedder))
    assert (index.embedded, found(index, "delivery")) == (False, [1])


def test_a_saved_index_searches_alike(embedder):
    index = embedded(DOCUMENTS, embedder)
    saved = index.to_bytes()
    assert Index.from_bytes(saved, embedder).search("money for cards") == index.search("money for cards")
    assert Index.from_bytes(saved).search("cards") == Index.build(DOCUMENTS).search("cards")
    assert found(Index.from_bytes(Index.build([]).to_bytes()), "cards") == []
    with pytest.raises(ValueError, match="not a saved index"):
        Index.from_bytes(saved[:-1])


def test_meaning_is_found_in_an_index_too_large_to_compare_in_full(embedder, provider, monkeypatch):
    monkeypatch.setattr("cuecard.search.vectors.COMPARED_NUMBERS", 0)
    provider.embeddings.size = 100
    documents = [Document(f"topic{n % 50} item{n // 50}") for n in range(2000)] + DOCUMENTS
    assert found(embedded(documents, embedder), "parcel")[0] == 2001


@pytest.mark.parametrize(
    ("query", "heading", "language"),
    [
        ("resrvation", "Reservation", "en"),
        ("fiets", "Fietsen", "nl"),
        ("Gepäckstücke", "Gepäck", "de"),
        ("猫", "小猫很好", ""),
    ],
)
def test_a_variant_of_a_word_matches(query, heading, language):
    assert found(Index.build([Document("", "Other", language), Document("", heading, language)]), query) == [1]


def test_a_short_english_word_does_not_match_what_it_starts():
    assert found(Index.build([Document("Reset your password")]), "pass") == []


@settings(max_examples=60)
@given(
    st.lists(st.builds(Document, st.text(), st.text(), st.sampled_from(["", "nl", "zh", "x y"])), max_size=4), st.text()
)
def test_any_texts_can_be_indexed_saved_and_searched(documents, query):
    index = Index.build(documents)
    hits = index.search(query, 3, "nl")
    assert hits == Index.from_bytes(index.to_bytes()).search(query, 3, "nl")
    assert all(0 <= hit.position < len(documents) and hit.score > 0 for hit in hits)
    for position, document in enumerate(documents):
        assert not words(document.heading) or position in found(index, document.heading)
