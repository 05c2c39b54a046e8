"""The `cuecard` command."""

import os
import pty
import subprocess
import sys
import termios
import time
from pathlib import Path

from benchmarks.job import cpu_of

CUECARD = [sys.executable, "-m", "cuecard"]
MAIN = 'dialog main, do: ask "Yes?"\n'
DIALOG = """
dialog topic_N, trigger: "topic N" do
  _size = ask "Which size?", expecting: ["Small", "Large"]
  if _size == "Small", do: say "A small one, number N."
end
"""


def _model(job):
    return ["--base-url", job.url, "--model", "mock", "--db", job.db]


def _duration(expected, *arguments):
    started = time.perf_counter()
    output = subprocess.check_output([*CUECARD, *arguments], stdin=subprocess.DEVNULL, text=True)
    assert expected in output, output
    return (time.perf_counter() - started) * 1e3


async def start(job, dialogs):
    """From start to exit. `chat` greets, and then finds its input at an end."""
    script = Path(job.folder, "topics.bubble")
    script.write_text(MAIN + "".join(DIALOG.replace("N", str(number)) for number in range(dialogs)))
    return {
        "help": _duration("Commands", "--help"),
        "check": _duration("No problems", "check", script),
        "chat": _duration("Yes?", "chat", script, *_model(job)),
    }


async def markdown(job, blocks):
    """The CPU time in which `chat` draws an answer whose blocks, of about 40 bytes, come 1 ms apart."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (40, 100))
    environment = os.environ | {"TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1"}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    chat = subprocess.Popen([*CUECARD, "chat", *_model(job)], env=environment, **streams)
    os.close(terminal)

    def until(mark):
        shown = bytearray()
        while mark not in shown[-10_000:]:
            shown += os.read(screen, 4096)
        return shown

    def answer(blocks):
        os.write(screen, f"markdown={blocks} pace=1\r".encode())
        shown = until(b"done")
        os.write(screen, b"/none\r")  # its error comes once the answer has been drawn for good
        return shown + until(b"no command")

    try:
        until(b"\x1b[?2004h")  # it has begun to read keys
        answer(4)
        before = cpu_of(chat.pid)
        assert answer(blocks).count(b"another") >= blocks // 4
        return {"cpu": cpu_of(chat.pid) - before}
    finally:
        chat.kill()
        chat.wait()
        os.close(screen)
