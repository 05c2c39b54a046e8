import pytest

from cuecard.storage import open_database
from tests.support.postgres import empty_store, server_url  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "cuecard.db")
    return empty_store(request.getfixturevalue("server_url"))


@pytest.fixture
def database(location):
    return open_database(location)
