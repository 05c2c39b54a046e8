"""A bot's folders of articles: where they are, and what is wrong with them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from cuecard.errors import Diagnostic, Location, UsageError
from cuecard.knowledge.catalog import read_catalog
from cuecard.knowledge.files import list_files


def locate(bot: Path, folder: str) -> Path:
    """The real path of one of a bot's folders. The bot's own would offer its private files to customers."""
    path = Path(os.path.realpath(bot / folder))
    if bot not in path.parents:
        raise UsageError(f"the articles in `{folder}` must be in a folder of their own, inside the bot's")
    if not path.is_dir():
        raise UsageError(f"there is no folder `{folder}` with articles in the bot's folder")
    return path


def article_files(bot: Path, folders: Iterable[str]) -> list[Path]:
    return [Path(file.path) for folder in folders for file in list_files(str(locate(bot, folder)))[0].values()]


def check_folders(bot: Path, named: Mapping[str, Location], *, read: bool) -> list[Diagnostic]:
    """An error for each folder that cannot be used, and if they are to be `read`, the warnings about their files."""
    problems = []
    for folder, place in named.items():
        try:
            path = locate(bot, folder)
            catalog = read_catalog(str(path)) if read else None
        except UsageError as error:
            problems.append(Diagnostic(place, "knowledge", str(error)))
            continue
        if catalog and not catalog.passages:
            problems.append(Diagnostic(place, "knowledge", f"the folder `{folder}` holds no article", "warning"))
        for problem in catalog.problems if catalog else ():
            file = str(PurePosixPath(folder, problem.place.file))
            problems.append(replace(problem, place=replace(problem.place, file=file)))
    return problems
