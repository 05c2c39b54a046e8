import pytest

from tests.storage.conftest import database, location, server_url  # noqa: F401


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("cuecard.knowledge.cache.user_cache_path", lambda name: tmp_path / "cache")
