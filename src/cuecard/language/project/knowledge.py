"""The folders of articles that a bot names, in a prompt's tools or in `Knowledge.search`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cuecard.errors import Location
from cuecard.language import nodes as n

DEFAULT_FOLDER = "help"


def may_name_folders(text: str) -> bool:
    return "knowledge" in text or "Knowledge" in text


def named_folders(
    forms: Sequence[n.TopLevel], data: Mapping[str, Any], places: Mapping[str, Location]
) -> dict[str, Location]:
    """Each with the first place that names it. Only a name that is written out counts."""
    folders: dict[str, Location] = {}
    for node in n.walk(tuple(forms)):
        if (folder := _in_script(node)) is not None:
            folders.setdefault(folder, node.place)
    constants = {f"prompts.{id}": prompt for id, prompt in (data.get("prompts") or {}).items()} | dict(data)
    for name, value in constants.items():
        for folder in _in_data(value):
            folders.setdefault(folder, places[name])
    return folders


def _in_script(node: n.Node) -> str | None:
    match node:
        case n.Call(name="Knowledge.search"):
            options = n.options_of(node)
            return _written(options["folder"]) if "folder" in options else DEFAULT_FOLDER
        case n.MapOf() if _written(node.pairs().get("type")) == "knowledge":
            return _written(node.pairs().get("folder"))
    return None


def _written(node: n.Expression | None) -> str | None:
    match node:
        case n.Scalar(value=str(text)) | n.Symbol(name=text):
            return text
    return None


def _in_data(value: Any) -> Iterator[str]:
    match value:
        case {"type": "knowledge", "folder": str(folder)}:
            yield folder
        case dict() | list():
            for item in value.values() if isinstance(value, dict) else value:
                yield from _in_data(item)
