"""The text of a file, as it looks to its author."""

import re
from pathlib import Path

from cuecard.errors import Location
from cuecard.language.diagnostics import error
from cuecard.language.project.settings import read_text
from cuecard.text import as_typed

_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")


def visible_text(path: Path, file: str) -> str:
    """Without what pasting leaves behind, such as a no-break space after `#`, which would undo a heading."""
    text = read_text(path, file)
    if "\0" in text:  # as in UTF-16 without a byte order mark
        raise error(Location(file, 1, 1), "it holds NUL characters, so it is not UTF-8 text; save it as UTF-8")
    return as_typed(_COLOUR_CODE.sub("", text))
