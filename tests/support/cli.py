"""The commands as real processes, each test with data and cache folders of its own."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pexpect

BIN = Path(sys.executable).parent


class Shell:
    """Runs commands in `folder`. No model can be downloaded from here, and none is configured."""

    def __init__(self, folder):
        self.folder = folder
        kept = {name: value for name, value in os.environ.items() if not re.match("CUECARD_|.*_API_KEY|NO_COLOR", name)}
        homes = {"HOME": str(folder), "XDG_DATA_HOME": str(folder / "data"), "XDG_CACHE_HOME": str(folder / "cache")}
        self.env = kept | homes | {"HF_HUB_OFFLINE": "1", "TERM": "xterm-256color", "PYTHONUTF8": "1"}
        self.env["PATH"] = os.pathsep.join([str(BIN), os.environ["PATH"]])

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, "utf-8")

    def use(self, provider):
        self.env |= {"CUECARD_BASE_URL": provider.url, "CUECARD_MODEL": "m"}

    def run(self, program, *args, input=""):
        with self.start(program, *args) as process:
            out, err = process.communicate(input)
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    @contextmanager
    def start(self, program, *args):
        """A process on pipes, whose input stays open."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        text = {"encoding": "utf-8", "errors": "surrogateescape", "bufsize": 1}
        with subprocess.Popen([BIN / program, *args], cwd=self.folder, env=self.env, **pipes, **text) as process:
            try:
                yield process
            finally:
                process.kill()

    def terminal(self, program, *args):
        """A process on a pseudo-terminal."""
        options = {"cwd": self.folder, "env": self.env, "encoding": "utf-8", "dimensions": (40, 100), "timeout": 60}
        return pexpect.spawn(str(BIN / program), list(args), **options)


def read_until(stream, wanted):
    """The lines up to the first that holds `wanted`."""
    lines = []
    for line in stream:
        lines.append(line.rstrip("\n"))
        if wanted in line:
            return lines
    raise AssertionError(f"{wanted!r} never came, only {lines}")
