"""The files of a help centre, and how to tell that one has changed."""

import hashlib
import os
import re
from typing import NamedTuple

import msgspec

from cuecard.errors import Diagnostic, UsageError
from cuecard.knowledge.articles import warning
from cuecard.language.project.folder import SKIPPED
from cuecard.text import replace_surrogates

MAX_FILES = 200_000
MAX_BYTES = 2_000_000_000

_NO_ARTICLE = re.compile(
    r"^\.|^~\$|~$|^(thumbs\.db|desktop\.ini)$|\.(avif|css|gif|ico|jpe?g|js|map|mov|mp[34]|png|svg|ttf|web[mp]|woff2?)$",
    re.IGNORECASE,
)
"""Hidden files, those of editors and file managers, and what pages load."""


class File(NamedTuple):
    path: str
    stamp: tuple[int, int, int]
    """Its size, and when its content and its entry last changed. Copying tools can keep the first two."""


def list_files(root: str) -> tuple[dict[str, File], list[Diagnostic]]:
    """The files under a folder's real path, by relative path, and what was passed over. No link leads out of it."""
    files: dict[str, File] = {}
    problems: list[Diagnostic] = []
    pending, seen, entries, size = [(root, "")], {root}, 0, 0
    while pending:
        folder, prefix = pending.pop()
        for entry in _entries(folder):
            if (entries := entries + 1) > MAX_FILES or size > MAX_BYTES:
                raise UsageError(f"{root} holds more than {MAX_FILES:,} files or {MAX_BYTES:,} bytes of articles")
            if _NO_ARTICLE.search(entry.name) or entry.name in SKIPPED:
                continue
            name, path = prefix + replace_surrogates(entry.name), entry.path
            if entry.is_symlink():
                path = os.path.realpath(path)
                if os.path.commonpath([root, path]) != root or not os.path.exists(path):  # noqa: PTH110
                    problems.append(warning(name, "this link gives no text, as it leads to nothing inside the folder"))
                    continue
            if entry.is_file():
                status = entry.stat()
                size += status.st_size
                files[name] = File(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
            elif entry.is_dir() and path not in seen:
                seen.add(path)
                pending.append((path, f"{name}/"))
    return dict(sorted(files.items())), problems


def digest_of(files: dict[str, File]) -> bytes:
    """It changes when any of them does."""
    return hashlib.sha256(msgspec.msgpack.encode({name: file.stamp for name, file in files.items()})).digest()


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name))
    except OSError as reason:
        raise UsageError(f"cannot read the articles in {folder}: {reason.strerror}") from None
