"""Pointing at a mistake in a file."""

from cuecard.errors import Diagnostic, Location, ScriptError


def error(place: Location, message: str, code: str = "data") -> ScriptError:
    return ScriptError(Diagnostic(place, code, message))


def place_at(file: str, before: str) -> Location:
    """The place that follows this much of a file's text."""
    return Location(file, before.count("\n") + 1, len(before) - before.rfind("\n"))
