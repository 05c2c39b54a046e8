"""Every blocking call of a client, a memory, a store and an MCP client can be awaited instead."""

import asyncio
import sys
import threading
from contextlib import aclosing

import pytest

from cuecard import Client, mcp
from cuecard.errors import ProviderError, UsageError
from cuecard.memory import Memory, kv
from scriptling.ai import memory
from tests.support import mcp_shop
from tests.support.provider import Raw
from tests.support.provider_talk import chunk, error


@pytest.mark.parametrize(
    ("cls", "others"),
    [
        (Client, {"reply"}),
        (Memory, set()),
        (kv.Store, {"transaction"}),
        (mcp.Client, {"call_tool_raw", "read_skill_file"}),
    ],
)
def test_no_public_method_lacks_one(cls, others):
    methods = {name for name, value in vars(cls).items() if callable(value) and not name.startswith("_")} - others
    assert {name for name in methods if not name.endswith("_async") and f"{name}_async" not in methods} == set()


def test_a_client(provider):
    client = Client(provider.url, max_retries=0)
    provider.script("One", "<think>Hm</think>Two", Raw({"data": [{"id": "m"}]}), Raw({"data": [{"embedding": [1]}]}))

    async def main():
        assert (await client.completion_async("m", "Hi")).choices[0].message.content == "One"
        assert await client.ask_async("m", "Hi") == "Two"
        assert (await client.models_async()).data[0].id == "m"
        assert (await client.embedding_async("m", "Hi")).data[0].embedding == [1]

    asyncio.run(main())


def test_a_stream_arrives_in_pieces_and_raises_its_failure(provider):
    client, seen = Client(provider.url, max_retries=0), threading.Event()
    provider.script(Raw([chunk(content="a"), seen, chunk(content="b"), chunk("stop")]), error(500))

    async def read():
        async with aclosing(client.completion_stream_async("m", "Hi", timeout=20)) as chunks:
            return [seen.set() or piece.choices[0].delta.content async for piece in chunks if piece.choices]

    assert asyncio.run(read()) == ["a", "b", None]
    with pytest.raises(ProviderError, match="500"):
        asyncio.run(read())


def test_a_store_that_is_busy_does_not_hold_up_the_loop(tmp_path):
    held, released = threading.Event(), threading.Event()

    def hold(store):
        with store.transaction():
            held.set()
            assert released.wait(20)

    async def main():
        store = await kv.open_async(tmp_path)
        holder = asyncio.create_task(asyncio.to_thread(hold, store))
        await asyncio.to_thread(held.wait)
        mem = memory.new(store)
        writes = asyncio.gather(store.incr_async("n", delta=2), mem.remember_async("Lena rows"))
        asyncio.get_running_loop().call_later(0.01, released.set)
        await asyncio.gather(holder, writes)
        found = await store.get_async("n"), (await mem.recall_async("rows"))[0].content
        await store.close_async()
        return found

    assert asyncio.run(main()) == (2, "Lena rows")


def test_an_mcp_client():
    client = mcp.Client(sys.executable, args=[mcp_shop.__file__], namespace="shop")

    async def main():
        async with client:
            return (await client.tools_async())[0].name, await client.call_tool_async("stock", {"product": "teapot"})

    assert asyncio.run(main()) == ("shop__search", {"left": 3})
    with pytest.raises(UsageError, match="closed"):
        client.refresh_tools()


def test_an_mcp_clients_command_starts_while_the_loop_goes_on(tmp_path):
    gate = tmp_path / "gate"
    wait = f"import os, runpy, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.01)\n"
    script = f"{wait}runpy.run_path({mcp_shop.__file__!r}, run_name='__main__')"

    async def main():
        asyncio.get_running_loop().call_soon(gate.touch)
        async with await mcp.Client.create_async(sys.executable, "shop", args=["-c", script]) as client:
            return await client.call_tool_async("stock", {"product": "teapot"})

    assert asyncio.run(main()) == {"left": 3}
