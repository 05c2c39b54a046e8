import time

import pytest

import scriptling.runtime as runtime
from scriptling.ai import memory
from tests.support.postgres import empty_store, server_url  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    name = f":memory:{request.node.nodeid}"
    store = runtime.kv.open(name if request.param == "sqlite" else empty_store(request.getfixturevalue("server_url")))
    yield store
    store.close()


@pytest.fixture
def mem(store):
    return memory.new(store)


@pytest.fixture
def wait(monkeypatch):
    """Stops the clock at the start of 2030, and gives a function that moves it on."""
    now = [1_893_456_000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return lambda seconds=0, days=0: now.insert(0, now[0] + seconds + days * 86400)
