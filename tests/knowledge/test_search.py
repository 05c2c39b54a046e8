"""Searching a folder: languages, embeddings, and what a later start need not do again."""

import pytest

from cuecard import Client, Knowledge
from cuecard.errors import UsageError
from cuecard.knowledge import catalog
from tests.support.serving import until


def found(knowledge, query, **options):
    return [passage.source for passage in knowledge.search(query, **options)]


def test_the_best_passage_comes_first_and_nothing_fits_a_stranger(folder):
    knowledge = Knowledge(
        folder({"a.md": "# Shipping\nReturned parcels cost more.", "b.md": "# Returns\nThey are free."})
    )
    assert found(knowledge, "How do I return it?") == ["b.md", "a.md"]
    assert found(knowledge, "returns", limit=1) == ["b.md"]
    assert found(knowledge, "Are they a parrot?") == found(knowledge, " ") == []
    with pytest.raises(UsageError, match="`limit` counts passages"):
        knowledge.search("returns", limit=-1)


def test_one_long_section_does_not_fill_the_first_places(folder):
    files = {"long.md": "# Returns\n" + "Pack the return well. " * 200, "b.md": "Return it.", "c.md": "Return it soon."}
    knowledge = Knowledge(folder(files | {"other.md": "Parrots."}))
    assert found(knowledge, "pack a return") == ["long.md", "b.md", "c.md", "long.md", "long.md"]


def test_an_empty_folder_finds_nothing(folder):
    assert found(Knowledge(folder({})), "returns") == []


def test_a_locale_prefers_its_language_and_region_and_still_finds_the_others(folder):
    files = {f"{code}.md": f"---\nlocale: {code}\n---\n# A\nPayPal" for code in ("de", "en-GB", "en-US")}
    knowledge = Knowledge(folder(files | {"plain.md": "# A\nPayPal", "only.md": "Klarna"}), locale="nl")
    assert found(knowledge, "PayPal", locale="en_US")[:2] == ["en-US.md", "en-GB.md"]
    assert found(knowledge, "PayPal", locale="en_GB")[:2] == ["en-GB.md", "en-US.md"]
    assert found(knowledge, "PayPal", locale="nl_BE")[0] == "plain.md"
    assert found(knowledge, "Klarna", locale="de") == ["only.md"]


@pytest.fixture
def large(folder, monkeypatch):
    """A folder that is worth a cache, and the names of the files that are read from it."""
    read, read_file = [], catalog.read_file
    monkeypatch.setattr(catalog, "read_file", lambda path, name: read.append(name) or read_file(path, name))
    return folder({f"{number:03}.txt": f"Item n{number} costs $9." for number in range(200)}), read


def test_a_later_start_reads_only_what_changed(large, folder):
    root, read = large
    first = Knowledge(root)
    read.clear()
    assert Knowledge(root).search("n7") == first.search("n7") != []
    assert not read and not first.is_outdated()
    folder({"007.txt": "Item n7 costs $4.", "new.txt": "Parrots."})
    (root / "008.txt").unlink()
    later = Knowledge(root)
    assert read == ["007.txt", "new.txt"] and first.is_outdated()
    assert later.search("n7")[0].text.endswith("$4.")
    assert (found(later, "n8"), found(later, "n9"), found(later, "parrot")) == ([], ["009.txt"], ["new.txt"])


def test_reading_shows_progress_and_goes_on_after_an_interruption(large, monkeypatch, capsys):
    def interrupted(path, name):
        if name == "150.txt":
            raise KeyboardInterrupt
        return read_file(path, name)

    (root, read), read_file = large, catalog.read_file
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("cuecard.knowledge.progress.QUIET_SECONDS", 0)
        patch.setattr(catalog, "read_file", interrupted)
        Knowledge(root)
    assert "150/200" in capsys.readouterr().err
    read.clear()
    assert len(Knowledge(root).passages) == 200 and len(read) == 50


def test_a_cache_that_is_damaged_or_cannot_be_written_costs_only_time(large, tmp_path, monkeypatch, caplog):
    root, _ = large
    Knowledge(root)
    files = list((tmp_path / "cache/knowledge").iterdir())
    for file in files:
        file.write_bytes(file.read_bytes().replace(b"n7", b"n8"))
    assert len(files) == 2 and found(Knowledge(root), "n7") == ["007.txt"]
    monkeypatch.setattr("cuecard.knowledge.cache.user_cache_path", lambda name: root / "000.txt")
    assert found(Knowledge(root), "n7") == ["007.txt"]
    assert "cannot be written" in caplog.text


def test_too_many_files_are_refused(folder, monkeypatch):
    monkeypatch.setattr("cuecard.knowledge.files.MAX_FILES", 2)
    with pytest.raises(UsageError, match="more than 2 files"):
        Knowledge(folder(dict.fromkeys(["a.md", "b.md", "c.md"], "Text.")))


ARTICLES = {"a.md": "# Refunds\nThey take days.", "b.md": "# Shipping\nIt costs little.\n## Abroad\nIt costs more."}


@pytest.fixture
def model(provider):
    return Client(provider.url, max_retries=0), "e"


def test_a_restart_embeds_nothing_and_a_deploy_only_what_changed(folder, provider, model, database, tmp_path):
    root, embedded = folder(ARTICLES), provider.embeddings.texts
    assert found(Knowledge(root), "my money") == []
    assert found(Knowledge(root, model, store=database, name="help"), "my money") == ["a.md"]
    embedded.clear()
    Knowledge(root, model, store=database, name="help")
    assert embedded == []
    folder({"b.md": ARTICLES["b.md"].replace("more", "double")})
    Knowledge(root.rename(tmp_path / "deployed"), model, store=database, name="help")
    assert embedded == ["Shipping > Abroad\nIt costs double."]


def test_without_a_store_vectors_are_kept_in_the_users_cache(folder, provider, model):
    Knowledge(folder(ARTICLES), model)
    provider.embeddings.texts.clear()
    assert found(Knowledge(folder({}), model), "my money") == ["a.md"]
    assert provider.embeddings.texts == ["my money"]


def test_a_large_folder_starts_with_the_vectors_of_its_own_model(large, provider, model):
    root, embedded = large[0], provider.embeddings.texts
    (root / "a.md").write_text(ARTICLES["a.md"])
    Knowledge(root, model, store=":memory:")
    embedded.clear()
    assert found(Knowledge(root, model, store=":memory:"), "my money")[0] == "a.md" and embedded == ["my money"]
    assert found(Knowledge(root), "my money") == []
    Knowledge(root, (model[0], "other"), store=":memory:")
    assert len(embedded) == 403  # the query, and each passage with and without its text


def test_search_goes_by_words_while_the_service_is_down(folder, provider, model, monkeypatch):
    monkeypatch.setattr("cuecard.knowledge.base.RETRY_SECONDS", 0)
    provider.embeddings.down = True
    knowledge = Knowledge(folder(ARTICLES), model)
    assert (found(knowledge, "refund"), found(knowledge, "my money")) == (["a.md"], [])
    provider.embeddings.down = False
    until(lambda: found(knowledge, "my money") == ["a.md"])
    provider.embeddings.down = True
    assert found(knowledge, "refund") == ["a.md"]


def test_articles_are_embedded_again_when_the_model_behind_a_name_changes(folder, provider, model, monkeypatch):
    monkeypatch.setattr("cuecard.knowledge.base.RETRY_SECONDS", 0)
    knowledge = Knowledge(folder(ARTICLES), model)
    provider.embeddings.size = 128
    assert found(knowledge, "refund") == ["a.md"]
    until(lambda: found(knowledge, "my money") == ["a.md"])


def test_the_benchmark_searches_its_articles_by_meaning(tmp_path):
    from benchmarks import knowledge as benchmark

    benchmark.write_bot(tmp_path / "bot", 20)
    knowledge = Knowledge(tmp_path / "bot/help", benchmark.RandomVectors())
    assert len(knowledge.passages) == 60 and len(knowledge.search(knowledge.passages[0].title)) >= 3
