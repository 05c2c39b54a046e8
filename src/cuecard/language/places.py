"""Pointing at a mistake in a file."""

from cuecard.errors import Place, Problem, ScriptError


def error(place: Place, message: str, code: str = "data") -> ScriptError:
    return ScriptError(Problem(place, code, message))


def place_at(file: str, before: str) -> Place:
    """The place that follows this much of a file's text."""
    return Place(file, before.count("\n") + 1, len(before) - before.rfind("\n"))
