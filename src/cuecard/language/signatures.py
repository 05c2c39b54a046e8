"""What the checks know about a statement or built-in function, which the runtime defines."""

from msgspec import Struct

UPLOADS = ("image", "file", "audio", "video", "location")
"""The atoms that `expecting:` takes."""


class Signature(Struct, frozen=True):
    least: int
    most: int
    """How many arguments it takes. Trailing pairs count as one more argument unless it has `options`."""
    options: frozenset[str] = frozenset()
    any_options: bool = False
    converses: bool = False
    """It speaks, waits for the user or changes the dialog stack, so that only a dialog may use it."""
    statement: bool = False
    """Written alone as a bare word, it is a call and not a variable."""
