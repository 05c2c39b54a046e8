"""A conversation as lines of text, for pipes and files."""

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from cuecard import blocking
from cuecard.errors import inert
from cuecard.text import strip_bom

ASIDES = ("thinking", "log", "error")
"""The roles that are no part of the conversation, and go to stderr."""


class Plain:
    """Shows a message only when it is final, and reads a line only when one is wanted."""

    interactive = False

    def __init__(self) -> None:
        # What only a screen has a place for.
        self.status, self.activity = ("", ""), ""
        self.completions: dict[str, str] = {}
        self.on_line: Callable[[], object] | None = None
        self.on_escape: Callable[[], object] | None = None
        self.seen: int | None = None
        """The last mark that was showing when the latest line read was entered. A piped line has seen all."""
        self._streams: dict[tuple[str, str], list[str]] = {}

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        yield

    async def read(self) -> str | None:
        """The next line, or None at the end of input."""
        line = await blocking.call(sys.stdin.readline, abandonable=True)
        return strip_bom(line) or None

    def show(self, text: str, role: str, label: str = "") -> None:
        print(inert(f"{label}: {text}" if label else text), file=sys.stderr if role in ASIDES else None, flush=True)

    def stream(self, text: str, role: str, label: str = "") -> None:
        """Take the next piece of a message."""
        self._streams.setdefault((role, label), []).append(text)

    def end_stream(self, *, void: bool = False) -> None:
        streams, self._streams = self._streams, {}
        for (role, label), pieces in streams.items():
            if not void and (text := "".join(pieces).strip()):
                self.show(text, role, label)

    def mark(self, number: int) -> None:
        """Number all that has been shown so far, for `seen`."""

    def clear(self) -> None:
        """Do nothing, since output to a pipe or file cannot be erased."""

    def refresh(self) -> None:
        """Show the current status and activity."""
