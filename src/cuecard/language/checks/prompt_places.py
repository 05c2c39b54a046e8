"""Where the parts of a prompt are written."""

import re
from functools import reduce
from itertools import islice
from operator import getitem
from typing import Any

from cuecard.errors import Location, ScriptRuntimeError
from cuecard.language.diagnostics import place_at
from cuecard.language.project.data import Keys
from cuecard.language.project.loader import Entry, Source
from cuecard.language.prompts.outlines import TemplateError
from cuecard.language.prompts.prompt import ToolReference

_WORD = re.compile(r"\{[{%]|\w{1,50}|[^\s'\"\\]")


class PromptPlaces:
    """`written` is a prompt's entry in a file, or the call in a script, which then stands for all its parts."""

    def __init__(self, source: Source, written: Entry | Location) -> None:
        self._source, self._written = source, written
        self._fields: dict[str, Any] = {}
        if isinstance(written, Entry):
            self._fields = reduce(getitem, written.keys, written.document.value)

    def of_field(self, *keys: str | int) -> Location:
        return self._written.place(*keys) if isinstance(self._written, Entry) else self._written

    def of_tool(self, tool: ToolReference) -> Location:
        for index, given in enumerate(self._fields.get("tools") or ()):
            if given["type"] == tool.type and tool.name in given.values():
                return self.of_field("tools", index)
        return self.of_field("tools")

    def of_link(self, name: str) -> Location:
        for keys, text in self._texts().items():
            if (offset := text.find(f"urn:tool_call:{name})")) >= 0:
                return self._in_text(keys, text, offset)
        return self.of_field("text")

    def of_error(self, error: ScriptRuntimeError) -> Location:
        for keys, text in self._texts().items():
            if isinstance(error, TemplateError) and error.template == text:
                return self._in_text(keys, text, error.offset)
        return self.of_field("text")

    def _texts(self) -> dict[Keys, str]:
        text = self._fields.get("text")
        versions: dict[Keys, Any] = {("text",): text}
        if isinstance(text, dict):
            versions = {("text", locale): version for locale, version in text.items()}
        return {keys: version for keys, version in versions.items() if isinstance(version, str)}

    def _in_text(self, keys: Keys, text: str, offset: int) -> Location:
        """YAML changes a text's spaces and quotes, but a word's nth occurrence in it is also the nth in the file."""
        field = self.of_field(*keys)
        if not (word := _WORD.search(text, offset)):
            return field
        written = self._source.files[field.file]
        line_start = sum(map(len, written.split("\n")[: field.line - 1])) + field.line - 1
        value_start = written.find(":", line_start + field.column - 1) + 1
        matches = re.compile(re.escape(word[0])).finditer(written, value_start)
        found = next(islice(matches, text.count(word[0], 0, word.start()), None), None)
        return place_at(field.file, written[: found.start()]) if found else field
