import pytest

from cuecard import Client
from cuecard.search.embedders import embedder_for
from cuecard.storage import open_database
from tests.support.postgres import empty_store, server_url  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    is_sqlite = request.param == "sqlite"
    database = open_database(":memory:" if is_sqlite else empty_store(request.getfixturevalue("server_url")))
    yield database
    database.close()


@pytest.fixture
def embedder(provider):
    return embedder_for((Client(provider.url, max_retries=0), "e"))
