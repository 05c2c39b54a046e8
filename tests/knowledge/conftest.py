import pytest

from tests.search.conftest import database, server_url  # noqa: F401


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("cuecard.knowledge.cache.user_cache_path", lambda name: tmp_path / "cache")


@pytest.fixture
def folder(tmp_path):
    """Writes files, by their paths, into one folder, and gives that."""
    root = tmp_path / "help"
    root.mkdir()

    def write(files):
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return root

    return write
