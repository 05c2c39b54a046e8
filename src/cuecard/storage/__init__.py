"""What outlives the process, and the choice between the two kinds of store."""

import os
import re
from pathlib import Path

from cuecard.errors import UsageError, missing_extra
from cuecard.storage.database import Database


def is_url(location: object) -> bool:
    return bool(re.match(r"\s*[\w+]{2,}://", str(location)))


def open_database(location: str | os.PathLike[str] | Database) -> Database:
    """The store at a `postgresql://` URL, or in a file, which is created if need be, readable by its owner only."""
    if isinstance(location, Database):
        return location
    if not is_url(location):
        from cuecard.storage.sqlite import SQLite, open_file

        return SQLite() if location == ":memory:" else open_file(Path(location))
    if not (url := str(location).strip()).startswith(("postgresql://", "postgres://")):
        raise UsageError(f"a store is a file's path or a postgresql:// URL, not a {url.partition(':')[0]}:// URL")
    try:
        from cuecard.storage.postgres import open_url
    except ImportError as error:
        raise missing_extra("postgres", "PostgreSQL") from error
    return open_url(url)
