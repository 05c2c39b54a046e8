"""A prompt's outline: the template's own text, with a numbered gap wherever a value was written.

Roles, markers and links are looked for in the outline. Values go back in last, so that nothing in them is ever read as
structure.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from cuecard.errors import ScriptRuntimeError

MAX_CHARACTERS = 4_000_000
GAP = "\0"


class TemplateError(ScriptRuntimeError):
    """Broken Liquid, at this offset in this template."""

    def __init__(self, message: str, template: str, offset: int) -> None:
        super().__init__(message)
        self.template, self.offset = template, offset


class TemplateText(str):
    """Text that stands in the template itself."""


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else msgspec.json.encode(value, enc_hook=str.__str__).decode()


def pieces(outline: str, values: Sequence[Any]) -> Iterator[str]:
    for index, part in enumerate(outline.split(GAP)):
        yield as_text(values[int(part)]) if index % 2 else TemplateText(part)


class OutlineBuffer:
    """What a template writes to: its own text goes into `outline`, and everything else into `values`."""

    def __init__(self) -> None:
        self.outline: list[str] = []
        self.values: list[str] = []
        self.size = 0

    def write(self, text: str) -> int:
        self.size += len(text) or 1
        if self.size > MAX_CHARACTERS:
            raise ScriptRuntimeError(f"the prompt is longer than {MAX_CHARACTERS:,} characters")
        if isinstance(text, TemplateText):
            self.outline.append(text)
        else:
            self.outline.append(f"{GAP}{len(self.values)}{GAP}")
            self.values.append(text)
        return len(text)
