"""All the passages of a folder. Of a large one, only the files that have changed are read again."""

from pathlib import Path

import msgspec
from msgspec import Struct

from cuecard.errors import Diagnostic
from cuecard.knowledge.cache import CacheFile
from cuecard.knowledge.files import File, digest_of, list_files
from cuecard.knowledge.progress import progress_bar
from cuecard.knowledge.readers import Contents, read_file
from cuecard.messages import Passage

CACHED_FROM_BYTES = 200_000
CACHED_FROM_FILES = 200
"""A smaller folder is read in a moment, and leaves nothing on disk."""


class Catalog(Struct):
    digest: bytes
    is_large: bool
    problems: list[Diagnostic]
    passages: list[Passage] = []
    locales: list[str] = []
    """One for each passage, or "" if its article names none."""


class _Entry(Struct, array_like=True, gc=False):
    stamp: tuple[int, int, int]
    contents: Contents


def read_catalog(root: str) -> Catalog:
    files, problems = list_files(root)
    is_large = len(files) >= CACHED_FROM_FILES or sum(file.stamp[0] for file in files.values()) >= CACHED_FROM_BYTES
    catalog = Catalog(digest_of(files), is_large, problems)
    entries = _read_changed(files, CacheFile(root, "passages") if is_large else None)
    for name in files:
        contents = entries[name].contents
        catalog.passages += contents.passages
        catalog.locales += contents.locales
        catalog.problems += contents.problems
    catalog.problems.sort(key=lambda problem: problem.place)
    return catalog


def _read_changed(files: dict[str, File], cache: CacheFile | None) -> dict[str, _Entry]:
    stored = cache.read() if cache else None
    known = msgspec.msgpack.decode(stored, type=dict[str, _Entry]) if stored else {}
    entries = {name: entry for name, entry in known.items() if name in files and entry.stamp == files[name].stamp}
    changed = [name for name in files if name not in entries]
    try:
        with progress_bar("Reading articles") as progress:
            for done, name in enumerate(changed, 1):
                entries[name] = _Entry(files[name].stamp, read_file(Path(files[name].path), name))
                progress(done, len(changed))
    finally:  # also after Ctrl-C, so that the next start goes on from here
        if cache and (changed or len(entries) != len(known)):
            cache.write(msgspec.msgpack.encode(entries))
    return entries
