from tests.storage.conftest import location as location
from tests.support.postgres import server_url as server_url
