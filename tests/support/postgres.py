"""A throw-away PostgreSQL server on loopback."""

import os
import pickle
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
from filelock import FileLock

from cuecard.storage import open_database
from tests.support.cli import read_until
from tests.support.programs import require

PASSWORD = "kept-out-of-errors"


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Postgres:
    def __init__(self, *settings):
        self._programs = Path(require("initdb")).resolve().parent
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self.folder = Path(tempfile.mkdtemp(prefix="cuecard-postgres-"))
        if self._user:
            shutil.chown(self.folder, self._user)
        port = _free_port()
        self.url = f"postgresql://cuecard:{PASSWORD}@127.0.0.1:{port}"
        (self.folder / "password").write_text(PASSWORD)
        self._run(
            "initdb", "--no-sync", "-U", "cuecard", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale"
        )
        with (self.folder / "data/postgresql.conf").open("a") as file:
            print(
                f"port={port}",
                "listen_addresses='127.0.0.1'",
                "unix_socket_directories=''",
                *settings,
                sep="\n",
                file=file,
            )

    def start(self):
        self._run("pg_ctl", "start", "--log=log")

    def crash(self):
        """Stop with no checkpoint, so that the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def back_up(self):
        self._run("pg_basebackup", "--dbname", self.url, "--checkpoint=fast", "--no-sync", data="backup")

    def restore(self):
        """Lose all that has happened since `back_up`."""
        self.crash()
        shutil.rmtree(self.folder / "data")
        (self.folder / "backup").rename(self.folder / "data")
        self.start()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.crash()
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments, data="data"):
        command = [self._programs / program, *arguments, "-D", data]
        subprocess.run(command, cwd=self.folder, user=self._user, stdout=subprocess.DEVNULL, check=True)


@contextmanager
def pgbouncer(url):
    """The URL of the same database through PgBouncer, in session mode and otherwise with its defaults."""
    server, port, program = urlsplit(url), _free_port(), require("pgbouncer")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    folder = Path(tempfile.mkdtemp(prefix="cuecard-pgbouncer-"))
    if user:
        shutil.chown(folder, user)
    (folder / "users").write_text(f'"{server.username}" "{server.password}"\n')
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = plain\nauth_file = {folder / 'users'}\npool_mode = session\n"
    )
    with subprocess.Popen([program, folder / "pgbouncer.ini"], user=user, stderr=subprocess.PIPE, text=True) as process:
        try:
            read_until(process.stderr, "process up")
            threading.Thread(target=process.stderr.read, daemon=True).start()  # a full pipe would stop it
            yield url.replace(f":{server.port}/", f":{port}/")
        finally:
            process.kill()
            shutil.rmtree(folder)


def new_database(server_url):
    """The URL of an empty database."""
    name = f"test_{os.urandom(6).hex()}"
    with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server_url}/{name}"


@cache
def _shared_server(config, folder):
    """The URL of the one server that the processes of a test run share. The last to leave stops it."""
    record = folder / "postgres"

    @contextmanager
    def users():
        with FileLock(folder / "postgres.lock"):
            state = pickle.loads(record.read_bytes()) if record.exists() else {"count": 0}
            yield state
            record.write_bytes(pickle.dumps(state))

    def leave():
        with users() as state:
            state["count"] -= 1
            if not state["count"]:
                state["server"].__exit__()

    with users() as state:
        if not state["count"]:
            state["server"] = Postgres("fsync=off", "max_connections=500").__enter__()
        state["count"] += 1
    config.add_cleanup(leave)
    return state["server"].url


@pytest.fixture(scope="session")
def server_url(request, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    return _shared_server(request.config, folder.parent if hasattr(request.config, "workerinput") else folder)


_reused_database = cache(new_database)


def empty_store(server_url):
    """The URL of a store with nothing in it. Emptying one is much quicker than creating one."""
    with open_database(url := _reused_database(server_url)).transaction() as connection:
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'cuecard' AND tablename <> ALL('{format,channel}')"
        connection.execute("".join(f"DELETE FROM {table};" for (table,) in connection.execute(tables)))
    return url
