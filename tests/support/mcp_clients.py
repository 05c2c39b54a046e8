"""Fixtures that give clients of the test servers."""

import sys
from contextlib import ExitStack

import pytest

from cuecard.mcp import Client
from tests.support import mcp_old, mcp_shop


def listing(*names, **fields):
    return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names], **fields}


@pytest.fixture
def old():
    """Starts the old server, with some results replaced."""
    with ExitStack() as stack:
        yield lambda results=None, **options: stack.enter_context(mcp_old.start(results, **options))


@pytest.fixture(scope="module", params=["stdio", "http"])
def shop(request):
    if request.param == "stdio":
        with Client(sys.executable, args=[mcp_shop.__file__], namespace="shop") as client:
            yield client
    else:
        with mcp_shop.over_http() as url, Client(url, namespace="shop") as client:
            yield client
