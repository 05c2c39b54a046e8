import compileall
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.bots import play as play
from tests.support.browser import chromium, firefox
from tests.support.provider import Provider

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--firefox", action="store_true", help="run the tests that use a browser, and only them, in Firefox"
    )


def pytest_configure(config):
    """Where Python may write no bytecode, each process that a test starts would compile the whole package again."""
    compileall.compile_dir(config.rootpath / "src", quiet=1)


def pytest_xdist_auto_num_workers():
    """Many tests wait for a server, a browser or a timeout, so a core has room for two."""
    return min(2 * (os.cpu_count() or 1), 8)


def pytest_collection_modifyitems(config, items):
    if config.getoption("firefox"):
        items[:] = [item for item in items if "browser" in item.fixturenames]
        for item in items:
            if marker := item.get_closest_marker("chromium_only"):
                item.add_marker(pytest.mark.skip(reason=marker.args[0]))


@pytest.fixture(scope="module")
def browser(pytestconfig):
    """It cannot last for the session, since Playwright keeps an event loop running in the tests' thread."""
    with firefox() if pytestconfig.getoption("firefox") else chromium() as browser:
        yield browser


@pytest.fixture
def provider():
    with Provider() as server:
        yield server
