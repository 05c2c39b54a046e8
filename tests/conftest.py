import pytest
from hypothesis import HealthCheck, settings

from tests.support.bots import play as play
from tests.support.provider import Provider

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture
def provider():
    with Provider() as server:
        yield server
