"""Moving from one machine to a cluster."""

from cuecard.errors import UsageError
from cuecard.storage.database import Database

_TABLES = (
    "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name <> 'probes'"
    " ORDER BY rowid"
)


def copy(source: Database, target: Database) -> int:
    """Copy all of a SQLite store into an empty one on PostgreSQL, or nothing. Gives the number of conversations."""
    if source.url or not target.url:
        raise UsageError("a copy goes from a SQLite file to a postgresql:// URL")
    from cuecard.storage.postgres import Postgres

    assert isinstance(target, Postgres)
    with source.transaction(write=False) as old, target.transaction() as new:
        tables = [name for (name,) in old.execute(_TABLES)]
        new.execute(f"LOCK {', '.join(tables)} IN EXCLUSIVE MODE")
        for table in tables:
            if new.execute(f"SELECT 1 FROM {table} LIMIT 1").rowcount:
                raise UsageError(f"the store {target.name} already holds {table}; copy into an empty database")
            with new.raw.cursor().copy(f"COPY {table} FROM STDIN") as rows:
                for row in old.execute(f"SELECT * FROM {table}"):
                    rows.write_row(row)
        for table in ("conversations", "memory_scopes"):
            new.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'key'), max(key)) FROM {table}")
        new.execute(f"ANALYZE {', '.join(tables)}")
        return int(old.execute("SELECT count(*) FROM conversations").fetchone()[0])
