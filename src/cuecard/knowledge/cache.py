"""What has been made of a large folder, kept in the user's cache folder so that the next start need not make it again.

Any of it can be made again, so a cache that is missing, damaged or cannot be written costs only time.
"""

import hashlib
import logging
import os
import tempfile
import time
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

log = logging.getLogger(__name__)

KEPT_SECONDS = 30 * 86400
"""A file that has not been used for so long is removed, since its folder may be gone."""


def cache_folder() -> Path:
    return user_cache_path("cuecard") / "knowledge"


class CacheFile:
    def __init__(self, root: str, kind: str) -> None:
        self._path = cache_folder() / f"{hashlib.sha256(os.fsencode(root)).hexdigest()[:32]}.{kind}"

    def read(self, key: bytes = b"") -> memoryview | None:
        """What was written under the same key, by the same code."""
        try:
            stored = memoryview(self._path.read_bytes())
        except OSError:
            return None
        with suppress(OSError):
            os.utime(self._path)
        return stored[4:] if stored[:4] == _checksum(key, stored[4:]) else None

    def write(self, data: bytes, key: bytes = b"") -> None:
        folder = self._path.parent
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                with (whole := Path(scratch, "whole")).open("wb") as file:
                    file.writelines([_checksum(key, data), data])
                whole.replace(self._path)
            for other in folder.glob(f"*{self._path.suffix}"):
                if other.stat().st_mtime < time.time() - KEPT_SECONDS:
                    other.unlink(missing_ok=True)
        except OSError as error:
            log.warning("the articles will be read again at the next start, as %s cannot be written: %s", folder, error)


def _checksum(key: bytes, data: bytes | memoryview) -> bytes:
    return zlib.crc32(data, zlib.crc32(_code_digest() + key)).to_bytes(4)


@cache
def _code_digest() -> bytes:
    """That of the code which reads and indexes, so that an upgrade never uses what an older version made."""
    package = Path(__file__).parents[1]
    files = [file for name in ("knowledge", "search", "language/project") for file in (package / name).rglob("*.py")]
    files += [package / name for name in ("text.py", "words.py")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).digest()
