import pytest

from tests.storage.conftest import location as location
from tests.support.browser import chromium
from tests.support.postgres import server_url as server_url


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser
