"""A conversation on a terminal. Finished text scrolls away above a live part: open block, status and prompt."""

import asyncio
import os
import re
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, redirect_stderr, redirect_stdout
from functools import lru_cache
from io import TextIOBase
from typing import TextIO, cast

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import DynamicCompleter, WordCompleter
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.renderer import CPR_Support
from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.text import Text

from cuecard.errors import inert
from cuecard.terminal.markdown import Blocks, markdown
from cuecard.terminal.plain import Plain
from cuecard.terminal.text import Quoting, Styled, spans

FRAME_SECONDS = 0.08
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
STYLES = {
    "user": "bold cyan",
    "thinking": "purple",
    "tool": "dim",
    "choice": "green",
    "system": "yellow",
    "log": "dim",
    "error": "red",
}


class Screen(Plain):
    """Any thread may show things. They are drawn with the next frame, or at once while there is no prompt."""

    interactive = True

    def __init__(self) -> None:
        super().__init__()
        self._rich = Console(file=sys.stdout, force_jupyter=False)
        self._lock, self._unwritten, self._last_role = threading.RLock(), list[str](), ""
        self._blocks, self._role, self._label, self._begun = Blocks(), "", "", False
        self._typed, self._arrived = deque[tuple[str | None, int]](), asyncio.Event()
        self._mark = self._drawn_mark = 0
        self._live = ANSI("")
        self._draw_open = lru_cache(1)(self._draw)
        keys = KeyBindings()
        self._prompt: PromptSession[str] = PromptSession(
            lambda: self._live,
            completer=DynamicCompleter(self._completer),
            complete_while_typing=Condition(lambda: bool(self._completer())),
            key_bindings=keys,
            erase_when_done=True,
        )
        keys.add("c-c")(lambda _: os.kill(os.getpid(), signal.SIGINT))  # as the terminal would, were it not raw
        keys.add("c-d", filter=Condition(lambda: not self._prompt.default_buffer.text))(lambda _: self._enter(None))
        keys.add("escape", eager=Condition(lambda: bool(self.activity)))(lambda _: self.on_escape and self.on_escape())
        self._prompt.default_buffer.accept_handler = self._accept
        self._app = app = self._prompt.app
        app.min_redraw_interval, app.ttimeoutlen = FRAME_SECONDS, 0.05
        app.renderer.cpr_support = CPR_Support.NOT_SUPPORTED  # the live part needs no place of its own on the screen
        app.before_render += self._compose
        app.after_render += lambda _: app.invalidate() if self.activity else None

    # Input

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        self._typed, self._arrived, started = deque(), asyncio.Event(), asyncio.Event()
        with (
            closing(cast(TextIO, _Printed(self))) as printed,
            redirect_stdout(printed),
            redirect_stderr(printed if sys.stderr.isatty() else sys.stderr),
        ):
            running = asyncio.create_task(
                self._app.run_async(started.set, set_exception_handler=False, handle_sigint=False)
            )
            running.add_done_callback(lambda _: started.set())
            running.add_done_callback(lambda _: self._enter(None))  # the terminal may hang up
            try:
                await started.wait()
                yield
            finally:
                if self._app.is_running and not self._app.is_done:
                    self._app.exit()
                await asyncio.gather(running, return_exceptions=True)
                self._write()

    async def read(self) -> str | None:
        while not self._typed:
            self._arrived.clear()
            await self._arrived.wait()
        line, self.seen = self._typed.popleft()
        return line

    def _completer(self) -> WordCompleter | None:
        if not self._prompt.default_buffer.text.startswith("/"):
            return None
        return WordCompleter([*self.completions], meta_dict=self.completions, sentence=True)

    def _accept(self, buffer: Buffer) -> bool:
        if buffer.text.strip():
            self._enter(buffer.text)
            if self.on_line:
                self.on_line()
        return False

    def _enter(self, line: str | None) -> None:
        self._typed.append((line, self._drawn_mark))
        self._arrived.set()

    # Output

    def show(self, text: str, role: str, label: str = "") -> None:
        if role in ("log", "error") and not os.isatty(2):
            return super().show(text, role, label)
        with self._lock:
            joined = not self._last_role or role == "choice" or {role, self._last_role} <= {"tool", "log"}
            drawn = self._draw(text, role, label, self._rich.width)
            self._unwritten.append(drawn if joined else f"\n{drawn}")
            self._last_role = role
        return self.refresh()

    def stream(self, text: str, role: str, label: str = "") -> None:
        with self._lock:
            if role != self._role:
                self.end_stream()
                self._role, self._label = role, label
            self._blocks.add(text)
        self.refresh()

    def end_stream(self, *, void: bool = False) -> None:
        with self._lock:
            if not void:
                self._commit(self._blocks.rest())
            elif self._begun:
                self.show("(The unfinished text above is void.)", "system")
            self._blocks, self._role, self._begun = Blocks(), "", False

    def mark(self, number: int) -> None:
        self._mark = number
        self.refresh()

    def clear(self) -> None:
        with self._lock:
            self._unwritten, self._last_role = ["\x1b[H\x1b[2J"], ""
        self.refresh()

    def refresh(self) -> None:
        if self._app.is_running:
            self._app.invalidate()
        else:
            self._write()

    def _commit(self, blocks: str) -> None:
        if blocks.strip():
            self.show(blocks.strip("\n"), self._role, self._label)
            self._label, self._begun = "", True

    def _compose(self, _: object) -> None:
        """Before each frame: write what is finished, and draw the live part anew."""
        with self._lock:
            self._commit(self._blocks.take_finished())
            if self._unwritten:
                self._app.renderer.erase()
                self._write()
            self._drawn_mark = self._mark
            (width, height), (text, whole) = self._rich.size, self._blocks.preview()
            role = self._role if whole or self._role != "assistant" else "source"
            live = ["\n" + self._draw_open(text.strip("\n"), role, self._label, width)] if text.strip() else []
        live += ["\n" + self._draw(line, "tool", "", width) for line, _ in self._typed if line]
        spinner = f"{SPINNER[int(time.monotonic() / FRAME_SECONDS) % len(SPINNER)]} {self.activity}"
        status = " · ".join(filter(None, [*self.status, self.activity and spinner]))
        lines = "".join([*live, "\n", status and self._draw(status, "tool", "", width)]).split("\n")
        self._live = ANSI("\n".join(lines[-max(height - 4, 2) :]) + "\x1b[1;36m› \x1b[0m")

    def _write(self) -> None:
        with self._lock:
            output, text, self._unwritten = self._app.output, "".join(self._unwritten), []
            output.write_raw(text)
            output.flush()

    def _draw(self, text: str, role: str, label: str, width: int) -> str:
        """A message, as lines with escapes. Only our own get through: Markdown has ways to spell any character."""
        body: RenderableType
        if role == "assistant" and not isinstance(text, Styled):
            body = markdown(*map(inert, text.parts if isinstance(text, Quoting) else [text]))
        else:
            pieces = ((inert(piece), color) for piece, color in spans(text))
            body = Text.assemble("› " if role == "user" else "", *pieces, style=STYLES.get(role, ""))
        options, drawn = self._rich.options.update_width(width), []
        for part in [Text(inert(label), f"bold {STYLES.get(role, '')}"), body] if label else [body]:
            segments = [Segment(inert(piece), style) for piece, style, _ in self._rich.render(part, options)]
            with self._rich.capture() as capture:
                self._rich.print(Segments(segments), crop=False)
            drawn.append("\n".join(map(_trimmed, capture.get().split("\n"))).strip("\n") + "\n")
        return "".join(drawn)


class _Printed(TextIOBase):
    """Puts what tools and libraries print above the prompt, line by line."""

    encoding = "utf-8"

    def __init__(self, screen: Screen) -> None:
        self._screen, self._line = screen, ""

    def write(self, text: str) -> int:
        lines, newline, self._line = (self._line + text).rpartition("\n")
        if newline:
            self._screen.show(lines, "tool")
        self._line = self._line.rpartition("\r")[2]  # a progress bar overwrites itself
        return len(text)

    def fileno(self) -> int:
        return 1

    def close(self) -> None:
        if self._line:
            self.write("\n")


def _trimmed(line: str) -> str:
    """Without Rich's padding, which would wrap when the window narrows."""
    return line.rstrip() if re.sub(r"\x1b\[[\d;]*m", "", line).strip() else ""
