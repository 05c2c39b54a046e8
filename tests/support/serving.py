"""A real `cuecard serve` process on loopback, which can be killed and started again on the same port."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time

import httpx2


class Served:
    """`with Served(bot, "--db", path) as server:` gives `server.url`, and `server.http`, a client for it."""

    def __init__(self, *arguments, env=None, **popen):
        self.arguments, self.popen, self.port = list(map(str, arguments)), popen, 0
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("CUECARD_")} | (env or {})
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115 - it outlives restarts

    def start(self):
        known = len(self.log)
        main = [sys.executable, "-c", "from cuecard.cli import main; main()"]
        command = [*main, "serve", *self.arguments, "--port", str(self.port)]
        self.process = subprocess.Popen(command, env=self.env, stdout=self._log, stderr=self._log, **self.popen)
        try:
            found = until(lambda: re.search(r"127.0.0.1:(\d+)/", self.log[known:]) or self.process.poll() is not None)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.kill()
            raise
        self.port, self.url = int(found[1]), f"http://127.0.0.1:{found[1]}"
        return self

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 26, 0).decode()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Shut down gracefully."""
        self.process.terminate()
        self.process.wait(60)

    def restart(self):
        self.kill()
        return self.start()

    def __enter__(self):
        self.start()
        self.http = httpx2.Client(base_url=self.url, timeout=60, trust_env=False)
        return self

    def __exit__(self, *_):
        self.http.close()
        self.kill()
        self._log.close()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def events(response):
    """The events of a streamed response, as (name, data)."""
    name = None
    for line in response.iter_lines():
        if line.startswith("event: "):
            name = line[7:]
        elif line.startswith("data: "):
            yield name, json.loads(line[6:])
