"""A network between a browser and a test's server, with the latency that loopback lacks."""

import asyncio
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Link:
    """`with Link(server.url) as link:` gives `link.url`, the same address over a TCP proxy.

    Bytes take `latency` seconds in each direction.
    """

    def __init__(self, url, latency=0.06):
        self._target, self.latency = urlsplit(url), latency
        self._loop, self._flowing = asyncio.new_event_loop(), asyncio.Event()
        self._connections, self._refusing = set(), False

    def __enter__(self):
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self._server = self._run(asyncio.start_server(self._connect, "127.0.0.1", 0))
        self.url = self._target._replace(netloc=f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}").geturl()
        self.restore()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def freeze(self):
        """Hold all bytes back and keep the connections open, as a stopped server or a dead Wi-Fi does."""
        self._loop.call_soon_threadsafe(self._flowing.clear)

    def cut(self):
        """Drop the open connections with their bytes, and any new ones."""
        self._refusing = True
        self._run(self._drop())

    def restore(self):
        self._refusing = False
        self._loop.call_soon_threadsafe(self._flowing.set)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _drop(self):
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _connect(self, from_browser, to_browser):
        self._connections.add(connection := asyncio.current_task())
        writers = [to_browser]
        try:
            with suppress(OSError, ExceptionGroup, asyncio.CancelledError):
                if self._refusing:
                    return
                from_server, to_server = await asyncio.open_connection(self._target.hostname, self._target.port)
                writers.append(to_server)
                async with asyncio.TaskGroup() as group:
                    for reader, writer in ((from_browser, to_server), (from_server, to_browser)):
                        under_way = asyncio.Queue()
                        group.create_task(self._read(reader, under_way))
                        group.create_task(self._write(under_way, writer))
        finally:
            self._connections.discard(connection)
            for writer in writers:
                writer.close()

    async def _read(self, reader, under_way):
        while data := await reader.read(65_536):
            under_way.put_nowait((self._loop.time() + self.latency, data))
        under_way.put_nowait((self._loop.time() + self.latency, b""))

    async def _write(self, under_way, writer):
        while True:
            due, data = await under_way.get()
            await asyncio.sleep(due - self._loop.time())
            await self._flowing.wait()
            if not data:
                return writer.write_eof()
            writer.write(data)
            await writer.drain()
