import runpy
import threading
from http.server import HTTPServer
from pathlib import Path

import pytest

from cuecard.bots.bot import check_bot
from tests.support.bot_tests import cuecard
from tests.support.mcp_shop import over_http

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("name", ["booking", "shop", "support"])
def test_an_example_is_clean_and_its_tests_reach_every_dialog(name, monkeypatch):
    monkeypatch.delenv("ORDERS_TOKEN", raising=False)
    assert check_bot(EXAMPLES / name) == []
    result = cuecard("test", EXAMPLES / name, "--restart-everywhere")
    assert result.exit_code == 0, result.output
    assert "never reached" not in result.output


def test_the_storefronts_bot_is_clean():
    assert check_bot(EXAMPLES / "storefront/bot") == []


def test_the_support_bot_works_with_its_own_servers(monkeypatch):
    monkeypatch.setenv("ORDERS_TOKEN", "a-test-token")
    orders, stock = (runpy.run_path(EXAMPLES / "support" / file) for file in ("orders_api.py", "stock_server.py"))
    with HTTPServer(("127.0.0.1", 0), orders["Orders"]) as api, over_http(stock["server"].streamable_http_app()) as url:
        monkeypatch.setenv("ORDERS_URL", f"http://127.0.0.1:{api.server_port}")
        monkeypatch.setenv("STOCK_URL", url)
        threading.Thread(target=api.serve_forever, args=(0.01,)).start()
        try:
            result = cuecard("test", EXAMPLES / "support", "--backends", "--restart-everywhere")
        finally:
            api.shutdown()
    assert result.exit_code == 0, result.output
    assert orders["REFUNDS"] == {2001: {"reference": "R2001"}}
