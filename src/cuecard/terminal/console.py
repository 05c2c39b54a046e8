"""The console: messages out, lines and slash commands in, on a terminal or through pipes."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cached_property, partial
from typing import NamedTuple

from cuecard import blocking
from cuecard.errors import did_you_mean
from cuecard.terminal.plain import Plain
from cuecard.terminal.text import Styled, from_spans, spans


class Command(NamedTuple):
    description: str
    run: Callable[[str], object]


class Console:
    """A console that scrolls line by line. It has no panels, so `main_panel` gives the console itself."""

    def __init__(self) -> None:
        self._labels: dict[str, str] = {}
        self._registered: dict[str, Command] = {}
        self._built_in: Mapping[str, Command] = {}
        self._on_submit: Callable[[str], object] | None = None
        self._stream = "assistant", ""

    @cached_property
    def view(self) -> Plain:
        if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
            return Plain()
        from cuecard.terminal.screen import Screen

        return Screen()

    # Output

    def main_panel(self) -> Console:
        return self

    def add_message(self, *parts: object, label: str = "", role: str = "") -> None:
        """Show the parts, with spaces between. An `assistant`'s text is Markdown, unless some of it is `styled`."""
        texts = [part if isinstance(part, str) else str(part) for part in parts]
        text = texts[0] if len(texts) == 1 else " ".join(texts)
        if any(isinstance(part, Styled) for part in texts):
            text = from_spans([span for part in texts for span in [(" ", ""), *spans(part)]][1:])
        self.view.show(text, *self._heading(role, label))

    def stream_start(self, label: str = "", role: str = "") -> None:
        self.stream_end()
        self._stream = role, label

    def stream_chunk(self, text: str) -> None:
        self.stream_as(text, *self._stream)

    def stream_as(self, text: str, role: str, label: str = "") -> None:
        self.view.stream(text, *self._heading(role, label))

    def stream_end(self) -> None:
        self.view.end_stream()

    def clear(self) -> None:
        self.view.clear()

    def set_labels(self, user: str = "", assistant: str = "", system: str = "") -> None:
        """Name the speakers. An empty name leaves that one as it is."""
        given = {"user": user, "assistant": assistant, "system": system}
        self._labels |= {role: label for role, label in given.items() if label}

    def set_status(self, left: str = "", right: str = "") -> None:
        self.view.status = left, right
        self.view.refresh()

    def spinner_start(self, text: str = "Working") -> None:
        self.view.activity = text
        self.view.refresh()

    def spinner_stop(self) -> None:
        self.spinner_start("")

    def _heading(self, role: str, label: str) -> tuple[str, str]:
        role = role or "assistant"
        return role, label or self._labels.get(role, "")

    # Input

    def register_command(self, name: str, description: str, fn: Callable[[str], object]) -> None:
        """Add `/name`. `fn` gets the rest of the line."""
        self._registered["/" + name.removeprefix("/")] = Command(description, fn)

    def on_submit(self, fn: Callable[[str], object]) -> None:
        self._on_submit = fn

    def on_escape(self, fn: Callable[[], object]) -> None:
        self.view.on_escape = fn

    def run(self) -> None:
        """Give each line to the `on_submit` function, until `/exit`, Ctrl-C or the end of input."""

        async def serve() -> None:
            async with self.session({}):
                while (line := await self.read()) is not None:
                    if self._on_submit:
                        await self._call(self._on_submit, line)

        with suppress(KeyboardInterrupt):
            blocking.run(serve())

    @asynccontextmanager
    async def session(self, commands: Mapping[str, Command]) -> AsyncIterator[None]:
        """Take input for the length of a block, with these commands under the registered ones."""
        self._built_in = commands
        async with self.view.opened():
            yield

    async def read(self) -> str | None:
        """The next message, or None when the user leaves. Commands are run on the way."""
        while True:
            commands = {**self._built_in, **self._registered}
            self.view.completions = {name: one.description for name, one in commands.items()} | {"/exit": "Leave"}
            if (line := await self.view.read()) is None:
                return None
            if not (line := line.strip()):
                continue
            if self.view.interactive:
                self.add_message(line, role="user")
            name = line.split(maxsplit=1)[0]
            if name in commands:
                await self._call(commands[name].run, line.removeprefix(name).strip())
            if name == "/exit":  # even if a program has added to what it does
                return None
            if name in commands:
                continue
            if not (commands and re.fullmatch(r"/\w+", name)):  # such as a path
                return line
            self.add_message(f"There is no command {name}{did_you_mean(name, self.view.completions)}", role="error")

    async def _call(self, function: Callable[[str], object], text: str) -> None:
        try:
            await blocking.call(partial(function, text))
        except Exception as error:
            self.report(error)

    def report(self, error: Exception) -> None:
        """Show a failure that the session outlives."""
        if isinstance(error, BrokenPipeError):
            raise error
        self.add_message(f"Error: {str(error) or type(error).__name__}", role="error")


shared = Console()
