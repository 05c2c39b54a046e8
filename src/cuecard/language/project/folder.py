"""A bot's files on disk, as the texts that make up one version of it."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from cuecard.errors import Diagnostic, ScriptError, UsageError
from cuecard.language.project.knowledge import may_name_folders
from cuecard.language.project.loader import read_source
from cuecard.language.project.settings import FILES, read_settings, read_text

SUFFIXES = (".bubble", ".yaml", ".yml", ".json", ".csv", ".tsv")
SKIPPED = ("node_modules", "__pycache__", "__MACOSX")
MAX_ENTRIES = 20_000
MAX_CHARACTERS = 20_000_000


def read_folder(path: str | Path) -> dict[str, str]:
    """The scripts and data in a folder, or one script, by relative path. Raises `UsageError` or `ScriptError`.

    These texts are stored, so `app.yaml` is rewritten to the part that holds no secret: the `bot` fields and `dev`.
    """
    path = Path(path)
    name, found = path.resolve().name if path.is_dir() else path.stem, list_files(path)
    if not any(file.lower().endswith(".bubble") for file in found):
        raise UsageError(f"there is no bot at {path}: a bot is a .bubble file, or a folder that holds one")
    files, size = {}, 0
    problems: list[Diagnostic] = []
    for file in sorted(found):
        try:
            files[file] = read_text(found[file], file)
        except ScriptError as error:
            problems += error.problems
        if (size := size + len(files.get(file, ""))) > MAX_CHARACTERS:
            raise UsageError(f"the files in {path} hold more than {MAX_CHARACTERS:,} characters")
    if problems:
        raise ScriptError(*problems)
    settings = read_settings(path, {}, strict=False)
    public = settings.bot | {"id": settings.id or name, "dev": settings.dev}
    return files | {FILES[0]: msgspec.json.encode(public).decode().replace("${", "$${")}


def list_files(path: Path) -> dict[str, Path]:
    """The files that a bot is read from, by relative path, apart from its settings and its Python."""
    if path.is_dir():
        return _files_in(path.resolve())
    if path.is_file():
        return {path.name: path}
    raise UsageError(f"there is no bot at {path}: no such folder or file")


def _files_in(root: Path) -> dict[str, Path]:
    """Articles are no part of the program, so a folder is left out once any file has named it as theirs."""

    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}")

    found: dict[str, Path] = {}
    articles: set[Path] = set()
    entries = 0
    for parent, folders, names in os.walk(root, onerror=refuse):
        if Path(parent) in articles:
            folders.clear()
            continue
        if (entries := entries + len(folders) + len(names)) > MAX_ENTRIES:
            raise UsageError(f"{root} holds more than {MAX_ENTRIES:,} files; give the bot a folder of its own")
        folders.sort(key=lambda name: (name.lower() != "prompts", name))
        for file in (Path(parent, name) for name in names if name.lower().endswith(SUFFIXES)):
            target = Path(os.path.realpath(file))
            private = file.name.lower() in FILES or target.name.lower() in FILES
            if not (private or _skipped(file)) and target.is_relative_to(root) and target.is_file():
                found[name := file.relative_to(root).as_posix()] = file
                named = (Path(os.path.realpath(root / folder)) for folder in _article_folders(file, name))
                articles.update(folder for folder in named if root in folder.parents)
        folders[:] = [name for name in folders if not (_skipped(Path(parent, name)) or Path(parent, name) in articles)]
    return {name: file for name, file in found.items() if articles.isdisjoint(file.parents)}


def _article_folders(file: Path, name: str) -> list[str]:
    with suppress(ScriptError):  # it is reported when the file is read for the program
        if file.suffix.lower() not in (".csv", ".tsv") and may_name_folders(text := read_text(file, name)):
            return list(read_source({name: text}).knowledge)
    return []


def _skipped(path: Path) -> bool:
    """Whether it is hidden, an office program's lock file, or made by a tool."""
    environment = os.path.lexists(path / "pyvenv.cfg") or os.path.lexists(path / "conda-meta")
    return path.name.startswith((".", "~$")) or path.name in SKIPPED or environment


def folder_of(bot: str | os.PathLike[str]) -> Path:
    """The folder to which the names of a bot's files are relative."""
    return Path(bot) if Path(bot).is_dir() else Path(bot).parent
