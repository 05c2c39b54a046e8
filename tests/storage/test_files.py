"""A SQLite store's files: backed up, restored, mixed up, damaged and deleted."""

import asyncio
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest
from click.testing import CliRunner

from cuecard.cli import main
from cuecard.errors import StorageError
from cuecard.memory.kv import Store
from cuecard.storage import open_database
from cuecard.storage.health import Health
from cuecard.storage.kv import put
from tests.support.postgres import new_database


@pytest.fixture
def db(tmp_path):
    return tmp_path / "chats #1?.db"


def cuecard(db, *arguments):
    result = CliRunner().invoke(main, ["conversations", *map(str, arguments), "--db", str(db)], catch_exceptions=False)
    return result.exit_code, result.output


@contextmanager
def writer(db):
    """Gives a function that has another process set `n`, with so many bytes beside it. In the end that is killed."""
    code = f"""
import sys
from cuecard.memory.kv import Store
from cuecard.storage import open_database
store = Store(open_database({str(db)!r}))
for line in sys.stdin:
    n, size = map(int, line.split())
    store.set(f"filler {{n}}", "x" * size)
    store.set("n", n)
    print(flush=True)"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:

        def write(n, size=10):
            print(n, size, file=process.stdin, flush=True)
            assert process.stdout.readline()

        yield write
        process.kill()


def number(db):
    with closing(open_database(db)) as database:
        return Store(database).get("n")


def test_a_backup_beside_a_writer_is_restored_over_its_crash(db, tmp_path):
    with writer(db) as write:
        write(1)
        assert cuecard(db, "backup", backup := tmp_path / "backup.db")[0] == 0
        write(2)
        assert "is in use" in cuecard(db, "restore", backup)[1]
    assert "already exists" in cuecard(db, "backup", backup)[1]
    assert (backup.stat().st_mode & 0o777, list(tmp_path.glob("backup*"))) == (0o600, [backup])
    assert cuecard(db, "restore", backup)[0] == 0
    [earlier] = tmp_path.glob("*-until-*/*.db")
    assert (number(db), number(earlier)) == (1, 2)


@pytest.mark.parametrize("content", [b"", b"not a database" * 100, None], ids=["empty", "foreign", "torn"])
def test_a_bad_backup_replaces_nothing(db, tmp_path, content):
    with closing(open_database(db)) as database:
        Store(database).set("n", 1)
    (backup := tmp_path / "backup.db").write_bytes(db.read_bytes()[:-9000] if content is None else content)
    status, output = cuecard(db, "restore", backup)
    assert (status, "backup.db" in output, number(db)) == (1, True, 1)


@pytest.mark.parametrize("size", [10, 5_000_000], ids=["the same log", "a later log"])
@pytest.mark.parametrize("method", ["command", "vacuum"])
def test_a_backup_that_is_copied_over_a_crashed_store_does_not_get_its_log(db, tmp_path, method, size):
    backup = tmp_path / "backup.db"
    with writer(db) as write:
        write(1)
        if method == "command":
            cuecard(db, "backup", backup)
        else:
            with closing(sqlite3.connect(db)) as connection:
                connection.execute("VACUUM INTO ?", (str(backup),))
        write(2, size)
    shutil.copy(backup, db)
    with pytest.raises(StorageError, match="-wal does not belong"):
        open_database(db)
    assert db.read_bytes() == backup.read_bytes()
    db.with_name(f"{db.name}-wal").unlink()
    assert number(db) == 1


def test_a_crashed_store_opens_with_its_own_log_also_after_changes_by_hand_and_a_move(db, tmp_path_factory):
    with writer(db) as write, writer(db) as other:
        for n in range(6):
            (write if n % 2 else other)(n, 1_500_000)
        with closing(sqlite3.connect(db)) as connection:
            connection.executescript("CREATE INDEX mine ON entries (key); PRAGMA wal_checkpoint")
    moved = shutil.copytree(db.parent, tmp_path_factory.mktemp("moved") / "data", copy_function=shutil.copyfile)
    assert number(moved / db.name) == number(db) == 5


def test_an_old_sqlite_is_named(db, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(StorageError, match=r"needs SQLite 3\.35"):
        open_database(db)


@pytest.mark.parametrize("ending", ["", "-wal"])
def test_nothing_is_acknowledged_into_a_deleted_file(db, ending):
    store = Store(open_database(db))
    store.set("n", 1)
    db.with_name(db.name + ending).unlink()
    with pytest.raises(StorageError, match="was deleted"):
        store.set("n", 2)


def check(database):
    asyncio.run(Health(database).check())


def test_damage_that_no_query_has_met_is_unhealthy(db):
    with closing(database := open_database(db)):
        Store(database).set("n", "x" * 50_000)
        check(database)
    with db.open("r+b") as file:
        file.seek(-20_000, 2)
        file.write(b"\xff" * 8192)
    with pytest.raises(StorageError, match="damaged"):
        check(database)


def test_a_store_with_room_for_only_small_writes_is_unhealthy(db):
    def limit(pages):
        with database.transaction() as connection:
            [(used,)] = connection.execute("PRAGMA page_count")
            connection.execute(f"PRAGMA max_page_count = {used + pages}")

    database = open_database(db)
    limit(2)
    with pytest.raises(StorageError, match="full"), database.transaction() as connection:
        put(connection, "s", "k", bytes(50_000), None)
    with pytest.raises(StorageError, match="full"):
        check(database)
    limit(1000)
    check(database)


def test_a_database_that_does_not_answer_is_unhealthy(server_url, monkeypatch):
    monkeypatch.setattr("cuecard.storage.health.WRITE_SECONDS", 0.05)
    with closing(database := open_database(new_database(server_url))), database.transaction() as connection:
        connection.execute("LOCK probes")
        with pytest.raises(StorageError, match="has taken no write"):
            check(database)


def test_a_read_only_database_is_unhealthy(server_url):
    database = open_database(new_database(server_url))
    check(database)
    with database.transaction() as connection:
        connection.execute(f"ALTER DATABASE {connection.raw.info.dbname} SET default_transaction_read_only = on")
    database.close()
    with pytest.raises(StorageError, match="read-only"), closing(database):
        check(database)
